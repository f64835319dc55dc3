package engine

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/sirupsen/logrus"
)

// pebbleFormat is pinned. Older formats cannot tell a damaged log from a torn
// one, and a newer one is a change of amqd's own format.
const pebbleFormat = pebble.FormatValueSeparation

// DefaultMemTableBytes is how much is written between flushes.
const DefaultMemTableBytes = 8 << 20

const (
	// memTables is how many may exist before a write waits for a flush.
	memTables = 3
	// cacheMemTables is the size of the block cache, in memtables. Pebble counts
	// the memtables against the cache, so this bounds the two together.
	cacheMemTables = 5
	// logStrides is in how many steps a new log grows to the size of its memtable.
	logStrides = 32
	// Values from separateBytes up go to blob files, which compactions leave alone.
	separateBytes = 256
	// blobGarbageRatio is the share of dead values at which blob files are rewritten.
	blobGarbageRatio = 0.15
	// damageRetryDelay is how long Pebble is kept from reading a damaged file again in the background.
	damageRetryDelay = 10 * time.Second
)

// Options say where a database lives and what it is for.
type Options struct {
	FS     vfs.FS
	Dir    string // the data directory
	Folder string // the subfolder that Pebble owns
	Logger logrus.FieldLogger

	Files         *FileCache // nil: one of its own
	MemTableBytes int64      // zero: DefaultMemTableBytes

	// Unlogged turns the write-ahead log off, so that a crash loses what was not flushed.
	Unlogged bool
	// Temporary skips every sync, and deletes the folder at Close.
	Temporary bool
	// Keys whose first byte is below InlineKeysEnd change often. They get tables of their own, and
	// their values never go to blob files.
	InlineKeysEnd byte

	// KeepFreeBytes, if not nil, returns the free disk space that compactions must leave.
	KeepFreeBytes func() int64
	// DiskFull reports whether any garbage is worth a compaction. Only [DB.NoteDeleted] needs it.
	DiskFull func() bool
	// DescribeKeys says in words what a damaged table with these first and last keys holds.
	DescribeKeys func(first, last []byte) string
	// OnDamage hears of the damage that Pebble finds. If it is nil, damage fails the database.
	OnDamage func(*DamageError)
}

func (db *DB) pebbleOptions() *pebble.Options {
	memTableBytes := cmp.Or(db.opts.MemTableBytes, DefaultMemTableBytes)
	o := &pebble.Options{
		FS:                          db.guard,
		Logger:                      pebbleLogger{db.opts.Logger},
		FormatMajorVersion:          pebbleFormat,
		DisableWAL:                  db.opts.Unlogged,
		MemTableSize:                uint64(memTableBytes),
		MemTableStopWritesThreshold: memTables,
		CacheSize:                   cacheMemTables * memTableBytes,
		FileCache:                   db.opts.Files,
		MaxOpenFiles:                256,     // if there is no FileCache
		MaxManifestFileSize:         2 << 20, // it is read twice at every start
		// If compactions cannot proceed, on a full disk or around a damaged table,
		// a write that waited for them would never end.
		L0StopWritesThreshold: math.MaxInt32,
		EventListener: &pebble.EventListener{
			BackgroundError: db.reportBackgroundError,
			CompactionEnd:   func(info pebble.CompactionInfo) { db.compactions.lastErr.Store(&info.Err) },
			DataCorruption:  func(info pebble.DataCorruptionInfo) { db.reportDamage(db.damageFrom(info)) }, // the default exits
			BlobFileRewriteBegin: func(info pebble.BlobFileRewriteInfo) {
				db.guard.rewriting.Store(new(db.guard.PathJoin(db.guard.folder, info.Input.DiskFileNum.String()+blobSuffix)))
			},
			BlobFileRewriteEnd: func(info pebble.BlobFileRewriteInfo) {
				if info.Err != nil && !errors.Is(info.Err, pebble.ErrCancelledCompaction) {
					db.compactions.lastErr.Store(&info.Err)
					db.reportBackgroundError(info.Err) // Pebble does not
				}
			},
		},
	}
	for level := range o.Levels {
		o.Levels[level].BlockSize = 16 << 10
		o.TargetFileSizes[level] = 4 * memTableBytes // counts the blobs it refers to
	}
	// Most bodies are consumed before compression could pay for itself.
	o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })

	o.Experimental.CompactionScheduler = &db.compactions
	o.Experimental.FileCacheShards = fileCacheShards
	o.Experimental.EnableColumnarBlocks = func() bool { return true }
	o.Experimental.ValueSeparationPolicy = db.separationPolicy
	o.Experimental.SpanPolicyFunc = pebble.MakeStaticSpanPolicyFunc(pebble.DefaultComparer.Compare,
		pebble.KeyRange{Start: []byte{0}, End: []byte{db.opts.InlineKeysEnd}},
		pebble.SpanPolicy{ValueStoragePolicy: pebble.ValueStorageLowReadLatency})
	return o
}

func (db *DB) separationPolicy() pebble.ValueSeparationPolicy {
	policy := pebble.ValueSeparationPolicy{
		Enabled:               true,
		MinimumSize:           separateBytes,
		MaxBlobReferenceDepth: 100,
		RewriteMinimumAge:     0, // nothing would come back for a file that was too young
		TargetGarbageRatio:    blobGarbageRatio,
	}
	if db.sweeper.paused() {
		policy.TargetGarbageRatio = 1 // no rewrites, as each reads a whole file
	}
	return policy
}

func (db *DB) reportBackgroundError(err error) {
	if db.guard.compactionsStopped() {
		return
	}
	damage, isDamaged := errors.AsType[*DamageError](db.Explain(err))
	if isDamaged && !errors.Is(err, loadError(&db.compactions.lastErr)) {
		// This is Pebble's reader of table statistics, which holds no lock, and would retry in a busy loop.
		db.reportDamage(damage)
		select {
		case <-time.After(damageRetryDelay):
		case <-db.sweeper.ctx.Done():
		}
		return
	}
	db.compactions.pause()
	db.sweeper.pause()
	if isDamaged {
		db.reportDamage(damage)
	} else {
		db.opts.Logger.WithError(err).Warn("the store could not compact its files and will try again")
	}
}

type pebbleLogger struct{ log logrus.FieldLogger }

func (l pebbleLogger) Infof(format string, args ...any)  { l.log.Debugf("pebble: "+format, args...) }
func (l pebbleLogger) Errorf(format string, args ...any) { l.log.Errorf("pebble: "+format, args...) }

// Fatalf must not return. With write errors stopped by the guard, only a broken
// invariant of Pebble's leads here.
func (pebbleLogger) Fatalf(format string, args ...any) {
	panic(fmt.Sprintf("pebble: "+format, args...))
}
