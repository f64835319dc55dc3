package engine

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/record"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/amqd/amqd/internal/store/fileutil"
)

// Pebble takes damage anywhere in its manifest for a torn tail. It then opens as
// of that point and deletes every later table, without a word. To tell the two
// apart, syncedFile records how much of the manifest has been synced.
const syncedFile = "SYNCED"

// A manifestFile keeps syncedFile up to date.
type manifestFile struct {
	*guardedFile
	path   string
	length int64
}

func (f *manifestFile) Write(p []byte) (int, error) {
	f.length += int64(len(p))
	return f.guardedFile.Write(p)
}

func (f *manifestFile) Sync() error {
	_ = f.guardedFile.Sync() // after a failure the guard discards the writes below
	disk := f.guard
	synced, _ := disk.OpenReadWrite(disk.PathJoin(disk.PathDir(f.path), syncedFile), vfs.WriteCategoryUnspecified)
	_, err := synced.WriteAt([]byte(syncedLine(disk.PathBase(f.path), f.length)), 0)
	return errors.Join(err, synced.SyncData(), synced.Close())
}

// syncedLine has a fixed length, to be overwritten in place.
func syncedLine(manifest string, length int64) string {
	claim := fmt.Sprintf("%-30s %20d", manifest, length)
	return fmt.Sprintf("%s %08x\n", claim, crc32.ChecksumIEEE([]byte(claim)))
}

// syncedLength returns 0 if syncedFile is absent, torn or about another manifest.
func syncedLength(disk vfs.FS, manifest string) (int64, error) {
	text, err := fileutil.ReadSmall(disk, disk.PathJoin(disk.PathDir(manifest), syncedFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	var name string
	var length int64
	if _, err := fmt.Sscan(text, &name, &length); err == nil && text == syncedLine(disk.PathBase(manifest), length) {
		return length, nil
	}
	return 0, nil
}

// CheckManifest refuses a store whose list of tables is damaged or gone. It
// reports whether Pebble has yet to finish creating the store.
func CheckManifest(disk vfs.FS, dir string) (fresh bool, err error) {
	names, err := disk.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	found, err := pebble.Peek(dir, disk)
	if err != nil {
		return false, err
	}
	fresh = !found.Exists || found.FormatMajorVersion < pebbleFormat
	if fresh && slices.ContainsFunc(names, IsTable) {
		return false, &DamageError{File: dir, Cost: WholeStore, Cause: errors.New("it has tables but lacks a marker file")}
	}
	if !found.Exists {
		return true, nil
	}
	return fresh, readManifest(disk, found.ManifestFilename)
}

func readManifest(disk vfs.FS, path string) error {
	synced, err := syncedLength(disk, path)
	if err != nil {
		return err
	}
	f, err := disk.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return &DamageError{File: path, Cost: WholeStore, Cause: err}
	} else if err != nil {
		return err
	}
	defer f.Close()
	for records := record.NewReader(f, 0); records.Offset() < synced; {
		offset := records.Offset()
		r, err := records.Next()
		if err == nil {
			_, err = io.Copy(io.Discard, r)
		}
		if errors.Is(err, io.EOF) || record.IsInvalidRecord(err) {
			cause := fmt.Errorf("only %d of its %d synced bytes can be read", offset, synced)
			return &DamageError{File: path, Cost: WholeStore, Cause: cause}
		} else if err != nil {
			return err
		}
	}
	return nil
}
