package store

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/sirupsen/logrus"
)

// pebbleFormat is pinned. Older formats cannot tell a damaged log from a torn
// one, and a newer one is a change of amqd's own format.
const pebbleFormat = pebble.FormatValueSeparation

const (
	defaultMemTableBytes = 8 << 20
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
)

func (s *Store) openSpill() error {
	if err := claimDirectory(s.opts); err != nil {
		return err
	}
	return s.openEngine()
}

func (s *Store) openEngine() error {
	fresh, err := checkManifest(s.opts.FS, s.path())
	if err != nil {
		return err
	}
	dir, err := canonicalPath(s.opts.FS, s.opts.Dir)
	if err != nil {
		return err
	}
	s.disk.folder = s.opts.FS.PathJoin(dir, s.opts.FS.PathBase(s.path()))
	options := s.engineOptions()
	s.disk.logStride = int(options.MemTableSize / logStrides)
	db, err := pebble.Open(s.disk.folder, options)
	if err != nil {
		return cmp.Or(s.disk.failure(), s.explainOpen(err))
	}
	s.db.Store(db)
	s.applier.db, s.applier.out = db, db.NewBatch()
	if err := s.checkBlobsExist(db); err != nil {
		return cmp.Or(s.disk.failure(), err)
	}
	s.compactions.resume()
	if fresh && !s.scratch {
		// Pebble starts its first log before it adopts the format, so that log
		// would lack the marks that expose damage. A flush starts another.
		err = db.Flush()
	}
	return cmp.Or(s.disk.failure(), err)
}

func (s *Store) engineOptions() *pebble.Options {
	memTableBytes := cmp.Or(s.opts.MemTableBytes, defaultMemTableBytes)
	if s.scratch && s.opts.MemTableBytes == 0 {
		memTableBytes /= 2
	}
	o := &pebble.Options{
		FS:                          s.disk,
		Logger:                      engineLogger{s.opts.Logger},
		FormatMajorVersion:          pebbleFormat,
		DisableWAL:                  s.unlogged(),
		MemTableSize:                uint64(memTableBytes),
		MemTableStopWritesThreshold: memTables,
		CacheSize:                   cacheMemTables * memTableBytes,
		FileCache:                   s.opts.Files,
		MaxOpenFiles:                256,     // if there is no FileCache
		MaxManifestFileSize:         2 << 20, // it is read twice at every start
		// If compactions cannot proceed, on a full disk or around a damaged table,
		// a write that waited for them would never end.
		L0StopWritesThreshold: math.MaxInt32,
		EventListener: &pebble.EventListener{
			BackgroundError: s.reportBackgroundError,
			CompactionEnd:   func(info pebble.CompactionInfo) { s.compactions.lastErr.Store(&info.Err) },
			DataCorruption:  s.reportDamage, // the default exits
			BlobFileRewriteBegin: func(info pebble.BlobFileRewriteInfo) {
				s.disk.rewriting.Store(new(s.disk.PathJoin(s.disk.folder, info.Input.DiskFileNum.String()+blobSuffix)))
			},
			BlobFileRewriteEnd: func(info pebble.BlobFileRewriteInfo) {
				if info.Err != nil && !errors.Is(info.Err, pebble.ErrCancelledCompaction) {
					s.compactions.lastErr.Store(&info.Err)
					s.reportBackgroundError(info.Err) // Pebble does not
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

	o.Experimental.CompactionScheduler = &s.compactions
	o.Experimental.FileCacheShards = fileCacheShards
	o.Experimental.EnableColumnarBlocks = func() bool { return true }
	o.Experimental.ValueSeparationPolicy = s.separationPolicy
	o.Experimental.SpanPolicyFunc = pebble.MakeStaticSpanPolicyFunc(pebble.DefaultComparer.Compare,
		pebble.KeyRange{Start: []byte{0}, End: []byte{bookkeepingEnd}},
		pebble.SpanPolicy{ValueStoragePolicy: pebble.ValueStorageLowReadLatency})
	return o
}

func (s *Store) separationPolicy() pebble.ValueSeparationPolicy {
	policy := pebble.ValueSeparationPolicy{
		Enabled:               true,
		MinimumSize:           separateBytes,
		MaxBlobReferenceDepth: 100,
		RewriteMinimumAge:     0, // nothing would come back for a file that was too young
		TargetGarbageRatio:    blobGarbageRatio,
	}
	if s.sweeper.paused() {
		policy.TargetGarbageRatio = 1 // no rewrites, as each reads a whole file
	}
	return policy
}

func (s *Store) reportBackgroundError(err error) {
	if s.disk.compactionsStopped() {
		return
	}
	damage, isDamaged := errors.AsType[*DamageError](s.explain(err))
	if isDamaged && !errors.Is(err, loadError(&s.compactions.lastErr)) {
		// This is Pebble's reader of table statistics, which holds no lock, and would retry in a busy loop.
		s.logDamage(damage)
		select {
		case <-time.After(recheckInterval):
		case <-s.sweeper.ctx.Done():
		}
		return
	}
	s.compactions.pause()
	s.sweeper.pause()
	if isDamaged {
		s.logDamage(damage)
	} else {
		s.opts.Logger.WithError(err).Warn("the store could not compact its files and will try again")
	}
}

type engineLogger struct{ log logrus.FieldLogger }

func (l engineLogger) Infof(format string, args ...any)  { l.log.Debugf("pebble: "+format, args...) }
func (l engineLogger) Errorf(format string, args ...any) { l.log.Errorf("pebble: "+format, args...) }

// Fatalf must not return. With write errors stopped by the guard, only a broken
// invariant of Pebble's leads here.
func (engineLogger) Fatalf(format string, args ...any) {
	panic(fmt.Sprintf("pebble: "+format, args...))
}
