package store

import (
	"archive/tar"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/amqd/amqd/internal/store/fileutil"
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
	if err := s.db.Checkpoint(c.dir); err != nil {
		return err
	}
	c.format = s.Format()
	names, err := s.opts.FS.List(c.dir)
	if err != nil {
		return err
	}
	slices.Sort(names)
	for _, name := range names {
		info, err := s.opts.FS.Stat(s.opts.FS.PathJoin(c.dir, name))
		if err != nil {
			return err
		}
		c.files = append(c.files, tarHeader(storeFolder+"/"+name, info.Size()))
	}
	return nil
}

func tarHeader(name string, size int64) tar.Header {
	return tar.Header{Typeflag: tar.TypeReg, Name: name, Size: size, Mode: fileutil.PrivateFile, Format: tar.FormatGNU}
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
// [*engine.DamageError] if the files that it shares with the store are damaged.
func (c *Checkpoint) Verify(ctx context.Context) error {
	// A single broker's damaged body would otherwise prevent backups even after it was purged.
	deletedBodies := c.store.role == roleReplica
	return c.store.db.VerifyCheckpoint(ctx, c.dir, deletedBodies)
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
