package engine

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/amqd/amqd/internal/store/fileutil"
)

var errCompactionsStopped = errors.New("compactions are stopped")

// A guard stands between Pebble and the disk, so that a write error fails the
// store and not the process.
//
// Pebble cannot survive one. In its log or manifest it panics or exits, with its
// locks in a state that rules out recover, and a failed flush is retried for ever
// while writers and Open wait. So the guard records the first error, and from then
// on every change is discarded and reported to Pebble as a success. The disk
// stays as a crash at that moment would have left it, Pebble closes normally, and
// the next Open recovers. Whoever writes must therefore call [DB.Err] afterwards.
//
// The tables that a compaction writes are the exception: Pebble can abandon
// those, so it gets their errors. Its blob writer panics on a failed sync. Nor
// does a failure outside Pebble's own folder, as of a checkpoint, fail the store.
type guard struct {
	vfs.FS
	durable bool // false skips every sync

	// These are set before Pebble opens.
	folder    string // Pebble's
	logStride int
	// canSpare returns an error if the disk cannot spare so many bytes.
	canSpare func(size int64) error

	err       atomic.Pointer[error]
	stopped   atomic.Bool            // no compaction may go on
	rewriting atomic.Pointer[string] // the blob file whose rewrite began last
}

func newGuard(disk vfs.FS, durable bool) *guard { return &guard{FS: disk, durable: durable} }

func (g *guard) outside(name string) bool {
	return g.durable && name != g.folder && g.PathDir(name) != g.folder
}

// failure returns the first error, or nil.
func (g *guard) failure() error {
	if err := g.err.Load(); err != nil {
		return *err
	}
	return nil
}

func (g *guard) fail(cause error) {
	err := fmt.Errorf("the store has failed: %w", cause)
	g.err.CompareAndSwap(nil, &err)
	g.stopCompactions()
}

// attempt makes a change unless the store has failed. It always returns nil.
func (g *guard) attempt(change func() error) error {
	if g.failure() == nil {
		if err := change(); err != nil {
			g.fail(err)
		}
	}
	return nil
}

// change is attempt for a path that may lie outside the folder.
func (g *guard) change(name string, change func() error) error {
	if g.outside(name) {
		return change()
	}
	return g.attempt(change)
}

func (g *guard) open(category vfs.DiskWriteCategory, open func() (vfs.File, error)) *guardedFile {
	f := &guardedFile{File: vfs.NewMemFile(nil), guard: g}
	_ = g.attempt(func() error {
		file, err := open()
		if err == nil && category == logCategory {
			file, err = newLogFile(file, g.logStride)
		}
		if err == nil {
			f.File = file
		}
		return err
	})
	return f
}

func (g *guard) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	return openChecked(g.FS, name, opts...)
}

func (g *guard) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	switch {
	case g.outside(name):
		return g.FS.Create(name, category)
	case category == "pebble-compaction" && strings.HasSuffix(name, tableSuffix):
		return g.createForCompaction(name, category)
	case category == "pebble-blob-file-rewrite":
		if err := g.allowRewrite(*g.rewriting.Load()); err != nil {
			return nil, err
		}
		if err := checkBlob(g.FS, *g.rewriting.Load(), true); err != nil {
			return nil, err
		}
	}
	f := g.open(category, func() (vfs.File, error) { return g.FS.Create(name, category) })
	if g.durable && strings.HasPrefix(g.PathBase(name), manifestPrefix) {
		// Pebble points a marker at the manifest before it syncs either's name.
		_ = g.attempt(func() error { return fileutil.SyncDirectory(g.FS, g.folder) })
		return &manifestFile{guardedFile: f, path: name}, nil
	}
	return f, nil
}

// ReuseForWrite gives up a log that a large message has grown, whose space would otherwise never return.
func (g *guard) ReuseForWrite(oldName, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if info, err := g.Stat(oldName); err == nil && info.Size() > int64(2*logStrides*g.logStride) {
		_ = g.attempt(func() error { return g.FS.Remove(oldName) })
		return g.Create(name, category)
	}
	return g.open(category, func() (vfs.File, error) { return g.FS.ReuseForWrite(oldName, name, category) }), nil
}

func (g *guard) OpenReadWrite(name string, category vfs.DiskWriteCategory, opts ...vfs.OpenOption) (vfs.File, error) {
	return g.open(category, func() (vfs.File, error) { return g.FS.OpenReadWrite(name, category, opts...) }), nil
}

func (g *guard) OpenDir(name string) (vfs.File, error) {
	f, err := g.FS.OpenDir(name)
	if err != nil || g.outside(name) {
		return f, err
	}
	return &guardedFile{File: f, guard: g}, nil
}

func (g *guard) Link(oldName, name string) error {
	return g.change(name, func() error { return g.FS.Link(oldName, name) })
}

func (g *guard) Rename(oldName, name string) error {
	return g.change(name, func() error { return g.FS.Rename(oldName, name) })
}

func (g *guard) MkdirAll(dir string, perm os.FileMode) error {
	return g.change(dir, func() error { return g.FS.MkdirAll(dir, perm) })
}

func (g *guard) RemoveAll(name string) error {
	return g.change(name, func() error { return g.FS.RemoveAll(name) })
}

// Remove must stop with the rest: Pebble deletes a log once it believes that the
// log's contents are flushed.
func (g *guard) Remove(name string) error {
	if g.failure() != nil {
		return nil
	}
	return g.FS.Remove(name)
}

func (g *guard) Unwrap() vfs.FS { return g.FS }

type guardedFile struct {
	vfs.File
	guard *guard
}

func (f *guardedFile) Write(p []byte) (int, error) {
	return len(p), f.guard.attempt(func() error {
		_, err := f.File.Write(p)
		return err
	})
}

func (f *guardedFile) WriteAt(p []byte, offset int64) (int, error) {
	return len(p), f.guard.attempt(func() error {
		_, err := f.File.WriteAt(p, offset)
		return err
	})
}

func (f *guardedFile) sync(sync func() error) error {
	if !f.guard.durable {
		return nil
	}
	return f.guard.attempt(sync)
}

func (f *guardedFile) Sync() error     { return f.sync(f.File.Sync) }
func (f *guardedFile) SyncData() error { return f.sync(f.File.SyncData) }

func (f *guardedFile) SyncTo(length int64) (full bool, _ error) {
	err := f.sync(func() (err error) {
		full, err = f.File.SyncTo(length)
		return err
	})
	return full, err
}

// Preallocate is only advice, which many file systems refuse, and a full disk cannot afford.
func (f *guardedFile) Preallocate(offset, length int64) error {
	if f.guard.failure() == nil && f.guard.canSpare(2*length) == nil {
		_ = f.File.Preallocate(offset, length)
	}
	return nil
}

// Stat is guarded because Pebble calls it on a reused log, and panics if it fails.
func (f *guardedFile) Stat() (vfs.FileInfo, error) {
	info, err := f.File.Stat()
	if err != nil {
		f.guard.fail(err)
		return vfs.NewMemFile(nil).Stat()
	}
	return info, nil
}

func (f *guardedFile) Close() error {
	if err := f.File.Close(); err != nil {
		f.guard.fail(err)
	}
	return nil
}

func (g *guard) createForCompaction(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if g.compactionsStopped() {
		return nil, errCompactionsStopped
	}
	if err := g.canSpare(0); err != nil {
		return nil, err
	}
	f, err := g.FS.Create(name, category)
	if err != nil {
		return nil, err
	}
	return &compactionFile{File: f, guard: g}, nil
}

// allowRewrite comes before a blob file's rewrite, which cannot be abandoned.
func (g *guard) allowRewrite(blob string) error {
	info, err := g.Stat(blob)
	if err != nil {
		return err
	}
	return g.canSpare(info.Size())
}

func (g *guard) stopCompactions()         { g.stopped.Store(true) }
func (g *guard) compactionsStopped() bool { return g.stopped.Load() }

// compactionCheckBytes is how much a compaction writes between looks at the free space.
const compactionCheckBytes = 1 << 20

// A compactionFile lets Close, or a disk that is nearly full, cut a long compaction short.
type compactionFile struct {
	vfs.File
	guard     *guard
	unchecked int // bytes written since the disk was asked
}

func (f *compactionFile) Write(p []byte) (int, error) {
	if f.guard.compactionsStopped() {
		return 0, errCompactionsStopped
	}
	f.unchecked += len(p)
	if f.unchecked >= compactionCheckBytes {
		f.unchecked = 0
		if err := f.guard.canSpare(int64(len(p))); err != nil {
			return 0, err
		}
	}
	return f.File.Write(p)
}

func (f *compactionFile) SyncData() error {
	if !f.guard.durable {
		return nil
	}
	return f.File.SyncData()
}
