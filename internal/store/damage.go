package store

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	crdberrors "github.com/cockroachdb/errors"
	"github.com/cockroachdb/pebble/v2"
)

// A DamageError reports stored data that fails its checksum or is missing.
type DamageError struct {
	File string
	Cost string // what cannot be read, in words
	// Skipped lists the messages that a read left out and went past. If it is
	// empty, the damage ended the read. They may be removed like any others, but
	// may lack their Size, which then stays in the queue's Bytes until it is empty.
	Skipped []Ref
	Scratch bool // Skipped are a scratch store's

	cause error
}

func (e *DamageError) Error() string {
	cause, _, _ := strings.Cut(e.cause.Error(), "\n")
	return fmt.Sprintf("%s is damaged, which affects %s (%s)", e.File, e.Cost, cause)
}

func (e *DamageError) Unwrap() error { return e.cause }

// explain turns Pebble's report of corruption into a DamageError.
func (s *Store) explain(err error) error {
	if _, explained := errors.AsType[*DamageError](err); explained || !pebble.IsCorruptionError(err) {
		return err
	}
	if info := pebble.ExtractDataCorruptionInfo(err); info != nil {
		return s.damageFrom(*info)
	}
	return &DamageError{File: s.path(), Cost: wholeStore, cause: err}
}

// Pebble names some damaged files only in the text of its errors.
var (
	replayedLog = regexp.MustCompile(`replaying wal (\d+)`)
	lostTable   = regexp.MustCompile(`L\d: (\d+): .*(unknown to the objstorage provider|size mismatch)`)
)

const (
	logCost    = "the latest confirmed changes to all queues"
	wholeStore = "the whole store"
)

func (s *Store) explainOpen(err error) error {
	if match := lostTable.FindStringSubmatch(err.Error()); match != nil {
		return &DamageError{File: s.opts.FS.PathJoin(s.path(), match[1]+tableSuffix), Cost: wholeStore, cause: err}
	}
	if match := replayedLog.FindStringSubmatch(crdberrors.FlattenDetails(err)); match != nil && pebble.IsCorruptionError(err) {
		return &DamageError{File: s.opts.FS.PathJoin(s.path(), fmt.Sprintf("%06s.log", match[1])), Cost: logCost, cause: err}
	}
	return s.explain(err)
}

func isDamage(err error) bool {
	_, explained := errors.AsType[*DamageError](err)
	return explained || pebble.IsCorruptionError(err)
}

func (s *Store) damageFrom(info pebble.DataCorruptionInfo) *DamageError {
	return &DamageError{File: info.Path, Cost: s.catalog.cost(info.Bounds.Start, info.Bounds.End.Key), cause: info.Details}
}

func (s *Store) reportDamage(info pebble.DataCorruptionInfo) { s.logDamage(s.damageFrom(info)) }

func (c *catalog) describe(id QueueID) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if q := c.queues[id]; q != nil {
		return q.record.describe()
	}
	return "a deleted queue"
}

// cost says what a table with these first and last keys holds.
func (c *catalog) cost(first, last []byte) string {
	if len(first) == 0 || len(last) == 0 {
		return blobCost // Pebble knows no bounds for a blob file
	}
	var parts []string
	if first[0] < bookkeepingEnd {
		parts = append(parts, "the records of queues, transactions and recent sends")
	}
	if first[0] <= prefixBody && last[0] >= prefixBody {
		parts = append(parts, "messages sent in transactions or to several subscribers")
	}
	if last[0] >= prefixMessages {
		parts = append(parts, c.queuesBetween(first, last)...)
	}
	return cmp.Or(strings.Join(parts, ", "), "only deleted queues")
}

func (c *catalog) queuesBetween(first, last []byte) []string {
	const listed = 10
	from, to := keyPrefix(0), keyPrefix(keyNumber(last))
	if first[0] == prefixMessages {
		from = keyPrefix(keyNumber(first))
	}
	var span string
	bothRefs := len(first) == refKeyLen && len(last) == refKeyLen
	if from == to && bothRefs && first[keyRangeStartLen-1] == last[keyRangeStartLen-1] {
		span = fmt.Sprintf(" from sequence %d to %d", refSequence(first), refSequence(last))
	}
	var names []string
	c.mu.Lock()
	for _, q := range c.queues {
		if from <= q.keyPrefix && q.keyPrefix <= to && len(q.keyRanges) > 0 {
			names = append(names, q.record.describe()+span)
		}
	}
	c.mu.Unlock()
	slices.Sort(names)
	if len(names) > listed {
		return append(names[:listed], fmt.Sprintf("%d more queues", len(names)-listed))
	}
	return names
}
