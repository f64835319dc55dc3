package store

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	checkpointsFolder = "amqd-checkpoints"
	tarBlock          = 512
)

// A Checkpoint is the store as it was at one instant. Its files are hard links,
// so it is quick to take, but it keeps their disk space until Close.
type Checkpoint struct {
	store  *Store
	dir    string
	files  []tar.Header
	format Format
}

// Checkpoint captures every commit that is done. A failure to do so leaves the store in service.
func (s *Store) Checkpoint() (*Checkpoint, error) {
	c := &Checkpoint{store: s, dir: s.opts.FS.PathJoin(s.opts.Dir, checkpointsFolder, rand.Text())}
	if err := c.take(); err != nil {
		_ = c.Close() // the next Open removes what is left
		return nil, fmt.Errorf("take a checkpoint of %s: %w", s.opts.Dir, err)
	}
	return c, nil
}

func (c *Checkpoint) take() error {
	s := c.store
	if err := s.Flush(); err != nil {
		return err
	}
	if err := s.acquire(); err != nil {
		return err
	}
	defer s.users.Done()
	if err := errors.Join(c.link(), s.disk.failure()); err != nil {
		return err
	}
	c.format = s.Format()
	names, err := s.opts.FS.List(c.dir)
	if err != nil {
		return err
	}
	slices.Sort(names)
	for _, name := range names {
		if strings.HasSuffix(name, logSuffix) {
			if err := c.emptyLog(name); err != nil {
				return err
			}
		}
		info, err := s.opts.FS.Stat(s.opts.FS.PathJoin(c.dir, name))
		if err != nil {
			return err
		}
		c.files = append(c.files, tarHeader(storeFolder+"/"+name, info.Size()))
	}
	return nil
}

// emptyLog drops what Pebble copied of a log. The flush has put all that counts
// into tables, and a log that is copied as it is written can have a gap, which reads as damage.
func (c *Checkpoint) emptyLog(name string) error {
	disk := c.store.opts.FS
	f, err := disk.Create(disk.PathJoin(c.dir, name), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	return f.Close()
}

// link survives Pebble's panic at a failed sync of the checkpoint's folder, which comes with no lock held.
func (c *Checkpoint) link() (err error) {
	defer func() {
		failure := recover()
		if cause, _ := failure.(error); errors.As(cause, new(*fs.PathError)) {
			err = cause
		} else if failure != nil {
			panic(failure)
		}
	}()
	return c.store.db.Load().Checkpoint(c.dir)
}

func tarHeader(name string, size int64) tar.Header {
	return tar.Header{Typeflag: tar.TypeReg, Name: name, Size: size, Mode: privateFile, Format: tar.FormatGNU}
}

// Size returns the number of bytes that WriteTar writes.
func (c *Checkpoint) Size() int64 {
	size := int64(4 * tarBlock) // the format file with its header, and the end mark
	for _, f := range c.files {
		size += tarBlock + (f.Size+tarBlock-1)/tarBlock*tarBlock
	}
	return size
}

// WriteTar streams the checkpoint as a tar archive, which unpacks to a data directory.
func (c *Checkpoint) WriteTar(w io.Writer) error {
	archive := tar.NewWriter(w)
	format := tarHeader(formatFile, int64(len(c.format.line())))
	if err := archive.WriteHeader(&format); err != nil {
		return err
	}
	if _, err := io.WriteString(archive, c.format.line()); err != nil {
		return err
	}
	disk := c.store.opts.FS
	for _, header := range c.files {
		if err := archive.WriteHeader(&header); err != nil {
			return err
		}
		f, err := disk.Open(disk.PathJoin(c.dir, disk.PathBase(header.Name)))
		if err != nil {
			return err
		}
		_, err = io.CopyN(archive, f, header.Size)
		if err := errors.Join(err, f.Close()); err != nil {
			return err
		}
	}
	return archive.Close()
}

// Verify reads the whole checkpoint against its checksums. It returns a
// [*DamageError] if the files that it shares with the store are damaged.
func (c *Checkpoint) Verify(ctx context.Context) error {
	s := c.store
	db, err := pebble.Open(c.dir, s.readOnlyOptions(readOnlyDisk{FS: s.opts.FS}))
	if err == nil {
		if err = readEverything(ctx, db); err == nil {
			err = c.checkHidden(ctx, db)
		}
		err = errors.Join(err, db.Close())
	}
	err = s.explain(err)
	if damage, ok := errors.AsType[*DamageError](err); ok && strings.Contains(damage.File, checkpointsFolder) {
		damage.File = s.opts.FS.PathJoin(s.disk.folder, s.opts.FS.PathBase(damage.File))
	}
	return err
}

// checkHidden reads what later writes have hidden. For a single broker it leaves out
// the bodies, or a damaged one would prevent backups even after it was purged.
func (c *Checkpoint) checkHidden(ctx context.Context, db *pebble.DB) error {
	if c.store.role != roleSingle {
		return db.CheckLevels(nil)
	}
	disk := c.store.opts.FS
	for _, name := range filesInUse(db) {
		if !strings.HasSuffix(name, tableSuffix) {
			continue
		}
		if err := cmp.Or(ctx.Err(), checkFile(disk, disk.PathJoin(c.dir, name))); err != nil {
			return err
		}
	}
	return nil
}

func readEverything(ctx context.Context, db *pebble.DB) error {
	it, err := db.NewIter(nil)
	if err != nil {
		return err
	}
	defer it.Close()
	for ok := it.First(); ok; ok = it.Next() {
		if _, err := it.ValueAndErr(); err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return it.Error()
}

// Close deletes the checkpoint.
func (c *Checkpoint) Close() error { return c.store.opts.FS.RemoveAll(c.dir) }

// dropCheckpoints deletes those that a crash left behind.
func (s *Store) dropCheckpoints() error {
	if found, err := s.opts.has(checkpointsFolder); !found {
		return err
	}
	return s.opts.FS.RemoveAll(s.opts.FS.PathJoin(s.opts.Dir, checkpointsFolder))
}
