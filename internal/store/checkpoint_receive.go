package store

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/dustin/go-humanize"

	"github.com/amqd/amqd/internal/store/fileutil"
)

// A checkpoint that arrives from another node moves through these folders on
// its way to storeFolder, so that a crash leaves the old store or the new one.
const (
	receivingFolder = "store.receiving" // incomplete, or not yet verified
	receivedFolder  = "store.received"  // will replace the store, whatever happens
)

var storeFileName = regexp.MustCompile(`^` + storeFolder + `/(\w[\w.-]*)$`)

// Receive unpacks and syncs what [Checkpoint.WriteTar] wrote, beside the store
// in opts.Dir, for [Install]. It reads no further than the archive's end.
func Receive(opts Options, r io.Reader) error {
	disk := opts.withDefaults().FS
	dir := disk.PathJoin(opts.Dir, receivingFolder)
	err := errors.Join(disk.RemoveAll(dir), disk.MkdirAll(dir, fileutil.PrivateFolder))
	for archive := tar.NewReader(r); err == nil; {
		var header *tar.Header
		header, err = archive.Next()
		if errors.Is(err, io.EOF) {
			return fileutil.SyncDirectory(disk, dir)
		} else if err == nil {
			err = checkRoom(opts.withDefaults(), header.Size)
		}
		if err == nil {
			err = receiveFile(disk, dir, header.Name, archive)
		}
	}
	return errors.Join(err, disk.RemoveAll(dir))
}

// checkRoom keeps a copy out of the reserve, which the store beside it may need.
func checkRoom(opts Options, size int64) error {
	usage, err := opts.FS.GetDiskUsage(opts.Dir)
	reserve := opts.reserve(int64(usage.TotalBytes))
	if err == nil && int64(usage.AvailBytes)-size < reserve && usage.TotalBytes > 0 {
		return fmt.Errorf("%w: %s has no room for the copy and the reserve of %s; free disk space",
			ErrDiskFull, opts.Dir, humanize.IBytes(uint64(reserve)))
	}
	return nil
}

func receiveFile(disk vfs.FS, dir, name string, r io.Reader) error {
	if name == formatFile {
		line, err := io.ReadAll(io.LimitReader(r, 256))
		if err == nil && string(line) != FormatFirst.line() && string(line) != FormatMoves.line() {
			err = fmt.Errorf("the copy has %q and this amqd has %q; use the version of amqd that made it", line, LatestFormat.line())
		}
		return err
	}
	match := storeFileName.FindStringSubmatch(name)
	if match == nil {
		return fmt.Errorf("the checkpoint holds %.80q, which is no file of a store", name)
	}
	f, err := disk.Create(disk.PathJoin(dir, match[1]), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, r)
	return errors.Join(err, f.Sync(), f.Close())
}

// Install replaces the store in opts.Dir, which must be closed, with the one last received.
func Install(opts Options) error {
	disk := opts.withDefaults().FS
	if err := disk.Rename(disk.PathJoin(opts.Dir, receivingFolder), disk.PathJoin(opts.Dir, receivedFolder)); err != nil {
		return err
	}
	return ResumeInstall(opts)
}

// ResumeInstall finishes an Install that a crash interrupted, and drops what
// was received without one.
func ResumeInstall(opts Options) error {
	opts = opts.withDefaults()
	disk := opts.FS
	if err := disk.RemoveAll(disk.PathJoin(opts.Dir, receivingFolder)); err != nil {
		return err
	}
	return finishInstall(opts)
}

func finishInstall(opts Options) error {
	disk := opts.FS
	if found, err := opts.has(receivedFolder); !found {
		return err
	}
	store := disk.PathJoin(opts.Dir, storeFolder)
	for _, step := range []func() error{
		func() error { return fileutil.SyncDirectory(disk, opts.Dir) },
		func() error { return disk.RemoveAll(store) },
		func() error { return fileutil.SyncDirectory(disk, opts.Dir) },
		func() error { return disk.Rename(disk.PathJoin(opts.Dir, receivedFolder), store) },
		func() error { return fileutil.SyncDirectory(disk, opts.Dir) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}
