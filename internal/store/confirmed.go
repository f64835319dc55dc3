package store

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"strings"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/amqd/amqd/internal/store/fileutil"
)

// Damage at the end of a log looks like a write that a crash tore, and a deleted
// log or store looks like none. So the store numbers its writes, and a file
// outside it says how far they were confirmed. A store that has less is refused.
//
// The file is overwritten after each sync of the log, so it is never ahead. It is
// synced only now and then, so a commit still costs one sync. A crash of the process
// loses nothing of it, and after a power cut it vouches for all but the last second.
const (
	confirmedFile         = "CONFIRMED"
	confirmedSyncInterval = time.Second
)

// progress counts what a store has done in its life. Every write stores it, in the head.
type progress struct {
	writes         uint64
	added, removed uint64 // refs
}

// A confirmation is the progress at the last sync, and the time of that.
type confirmation struct {
	progress
	at int64 // epoch seconds; 0 until there is a single broker's store
}

func confirmNow(p progress) confirmation { return confirmation{p, time.Now().Unix()} }

// line has a fixed length, to be overwritten in place.
func (c confirmation) line() []byte {
	line := fmt.Appendf(make([]byte, 0, 96), "%20d %20d %20d %20d", c.writes, c.added, c.removed, c.at)
	return fmt.Appendf(line, " %08x\n", crc32.ChecksumIEEE(line))
}

// readConfirmation reports false if the file is missing or damaged.
func readConfirmation(opts Options) (c confirmation, ok bool, err error) {
	text, err := fileutil.ReadSmall(opts.FS, opts.FS.PathJoin(opts.Dir, confirmedFile))
	if errors.Is(err, fs.ErrNotExist) || fileutil.IsUnreadable(err) {
		return confirmation{}, false, nil
	} else if err != nil {
		return confirmation{}, false, err
	}
	if _, err := fmt.Sscan(text, &c.writes, &c.added, &c.removed, &c.at); err != nil || !strings.HasPrefix(text, string(c.line())) {
		return confirmation{}, false, nil
	}
	return c, true, nil
}

// writeConfirmation is durable at once.
func writeConfirmation(opts Options, c confirmation) error {
	f, err := opts.FS.OpenReadWrite(opts.FS.PathJoin(opts.Dir, confirmedFile), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(c.line(), 0)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return fileutil.SyncDirectory(opts.FS, opts.Dir)
}

// A confirmer keeps the file up to date. The commits are safe without it, so its
// failures, as on a disk too full to create it, are logged and stop nothing.
type confirmer struct {
	store *Store

	mu      sync.Mutex
	file    vfs.File    // nil until it could be opened
	timer   *time.Timer // not nil while a sync is scheduled
	failing bool
}

// record is called once a write is synced, and before anyone is told.
func (c *confirmer) record(p progress) {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.openLocked()
	if err == nil {
		_, err = c.file.WriteAt(confirmNow(p).line(), 0)
	}
	c.reportLocked(err)
	if err == nil && c.timer == nil {
		c.timer = time.AfterFunc(confirmedSyncInterval, c.sync)
	}
}

func (c *confirmer) openLocked() error {
	if c.file != nil {
		return nil
	}
	opts := c.store.opts
	f, err := opts.FS.OpenReadWrite(opts.FS.PathJoin(opts.Dir, confirmedFile), vfs.WriteCategoryUnspecified)
	if err == nil {
		c.file = f
	}
	return err
}

func (c *confirmer) report(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reportLocked(err)
}

func (c *confirmer) reportLocked(err error) {
	if err != nil && !c.failing {
		c.store.opts.Logger.WithError(err).Warnf("%s is not up to date, so damage to the latest changes could go unnoticed", confirmedFile)
	}
	c.failing = err != nil
}

func (c *confirmer) sync() {
	if err := c.store.db.Acquire(); err != nil {
		return
	}
	defer c.store.db.Release()
	c.mu.Lock()
	c.timer = nil
	f := c.file
	c.mu.Unlock()
	c.report(f.SyncData())
}

// close needs the engine to be closed.
func (c *confirmer) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.file == nil {
		return
	}
	var err error
	if c.timer != nil {
		c.timer.Stop()
		err = c.file.SyncData()
	}
	err = errors.Join(err, c.file.Close())
	if c.store.db.Err() == nil {
		c.reportLocked(err)
	}
}
