package engine

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	crdberrors "github.com/cockroachdb/errors"
	"github.com/cockroachdb/pebble/v2"
)

// A DamageError reports stored data that fails its checksum or is missing.
type DamageError struct {
	File  string
	Cost  string // what cannot be read, in words
	Cause error
}

func (e *DamageError) Error() string {
	cause, _, _ := strings.Cut(e.Cause.Error(), "\n")
	return fmt.Sprintf("%s is damaged, which affects %s (%s)", e.File, e.Cost, cause)
}

func (e *DamageError) Unwrap() error { return e.Cause }

// The most common values of [DamageError.Cost].
const (
	LogCost    = "the latest confirmed changes to all queues"
	WholeStore = "the whole store"
)

// ErrMissing is the Cause of damage to a database of which nothing is left.
var ErrMissing = errors.New("it is missing or empty")

// IsDamage reports whether an error is a DamageError, or one that Explain would turn into one.
func IsDamage(err error) bool {
	_, explained := errors.AsType[*DamageError](err)
	return explained || pebble.IsCorruptionError(err)
}

// Explain turns Pebble's report of corruption into a DamageError, and returns any other error as it is.
func (db *DB) Explain(err error) error {
	if _, explained := errors.AsType[*DamageError](err); explained || !pebble.IsCorruptionError(err) {
		return err
	}
	if info := pebble.ExtractDataCorruptionInfo(err); info != nil {
		return db.damageFrom(*info)
	}
	return &DamageError{File: db.Path(), Cost: WholeStore, Cause: err}
}

// Pebble names some damaged files only in the text of its errors.
var (
	replayedLog = regexp.MustCompile(`replaying wal (\d+)`)
	lostTable   = regexp.MustCompile(`L\d: (\d+): .*(unknown to the objstorage provider|size mismatch)`)
)

func (db *DB) explainOpen(err error) error {
	if match := lostTable.FindStringSubmatch(err.Error()); match != nil {
		return &DamageError{File: db.opts.FS.PathJoin(db.Path(), match[1]+tableSuffix), Cost: WholeStore, Cause: err}
	}
	if match := replayedLog.FindStringSubmatch(crdberrors.FlattenDetails(err)); match != nil && pebble.IsCorruptionError(err) {
		return &DamageError{File: db.opts.FS.PathJoin(db.Path(), fmt.Sprintf("%06s.log", match[1])), Cost: LogCost, Cause: err}
	}
	return db.Explain(err)
}

func (db *DB) damageFrom(info pebble.DataCorruptionInfo) *DamageError {
	damage := &DamageError{File: info.Path, Cost: blobCost, Cause: info.Details}
	first, last := info.Bounds.Start, info.Bounds.End.Key
	if len(first) > 0 && len(last) > 0 { // Pebble knows no bounds for a blob file
		damage.Cost = db.opts.DescribeKeys(first, last)
	}
	return damage
}

func (db *DB) reportDamage(damage *DamageError) {
	if db.opts.OnDamage == nil {
		db.Fail(damage)
		return
	}
	db.opts.OnDamage(damage)
}
