package engine

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	crdberrors "github.com/cockroachdb/errors"
	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/block"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/amqd/amqd/internal/store/fileutil"
)

// openChecked opens a file for Pebble to read.
func openChecked(disk vfs.FS, path string, opts ...vfs.OpenOption) (vfs.File, error) {
	switch {
	case strings.HasPrefix(disk.PathBase(path), optionsPrefix):
		// Pebble only compares these with its options, and would refuse the store for a typo in them.
		return vfs.NewMemFile(nil), nil
	case strings.HasSuffix(path, blobSuffix):
		if err := checkBlob(disk, path, false); err != nil {
			return nil, err
		}
	case !strings.HasSuffix(path, tableSuffix):
		return disk.Open(path, opts...)
	}
	return openBlocks(disk, path, opts...)
}

// A blockFile is a table or a blob file. It checks each block before Pebble does,
// for Pebble searches a bad block for the flipped bit, with no way to stop it,
// and that takes hours for a large message. It also counts a bad sector as damage.
type blockFile struct {
	vfs.File
	disk vfs.FS
	path string
	size int64
}

func openBlocks(disk vfs.FS, path string, opts ...vfs.OpenOption) (vfs.File, error) {
	f, err := disk.Open(path, opts...)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return &blockFile{f, disk, path, info.Size()}, nil
}

var errChecksum = errors.New("its checksum is wrong")

// ReadAt reads one block with its trailer, or the footer: Pebble reads nothing else.
func (f *blockFile) ReadAt(p []byte, offset int64) (int, error) {
	err := f.readBlock(f.File, p, offset)
	if err != nil {
		// The read may have been wrong, or a sound copy may have been moved into the file's place.
		if again, openErr := f.disk.Open(f.path); openErr == nil {
			err = f.readBlock(again, p, offset)
			_ = again.Close() // nothing was written
		}
	}
	switch {
	case err == nil:
		return len(p), nil
	case !errors.Is(err, errChecksum) && !errors.Is(err, io.EOF) && !fileutil.IsUnreadable(err):
		return 0, err
	}
	cause := errors.New(fmt.Sprintf("the %d bytes from byte %d on cannot be read: ", len(p), offset) + err.Error())
	if strings.HasSuffix(f.path, blobSuffix) {
		return 0, &DamageError{File: f.path, Cost: blobCost, Cause: cause}
	}
	return 0, crdberrors.Mark(cause, pebble.ErrCorruption) // Pebble adds which keys the table holds
}

func (f *blockFile) readBlock(from vfs.File, p []byte, offset int64) error {
	if n, err := from.ReadAt(p, offset); n < len(p) {
		return cmp.Or(err, io.EOF)
	}
	if isFooter := offset+int64(len(p)) == f.size; isFooter || len(p) < block.TrailerLen {
		return nil
	}
	summed := len(p) - 4
	if binary.LittleEndian.Uint32(p[summed:]) != pebbleChecksum(p[:summed]) {
		return errChecksum
	}
	return nil
}

// CheckFile reads every block of a table or a blob file. It returns a [*DamageError] for damage.
func CheckFile(disk vfs.FS, path string) error {
	if strings.HasSuffix(path, blobSuffix) {
		return checkBlob(disk, path, true)
	}
	err := readTable(disk, path)
	if _, failed := errors.AsType[*fs.PathError](err); err == nil || failed && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return &DamageError{File: path, Cost: "the keys and small messages that it holds", Cause: err}
}

func readTable(disk vfs.FS, path string) error {
	f, err := openBlocks(disk, path)
	if err != nil {
		return err
	}
	readable, err := sstable.NewSimpleReadable(f)
	if err != nil {
		return errors.Join(err, f.Close())
	}
	var options pebble.Options
	options.EnsureDefaults()
	r, err := sstable.NewReader(context.Background(), readable, options.MakeReaderOptions())
	if err != nil {
		return errors.Join(err, f.Close())
	}
	return errors.Join(r.ValidateBlockChecksums(), r.Close())
}
