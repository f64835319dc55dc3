package engine

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/atomicfs"

	"github.com/amqd/amqd/internal/store/fileutil"
)

// RestoreMarkers writes again Pebble's empty files whose names say which manifest and format are current.
func RestoreMarkers(disk vfs.FS, dir string) error {
	names, _ := disk.List(dir) // CheckManifest reports a folder that cannot be read
	manifests := slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, manifestPrefix) })
	if len(manifests) == 0 {
		return nil
	}
	markers := map[string]string{"manifest": slices.MaxFunc(manifests, byNumber), "format-version": pebbleFormat.String()}
	for name, value := range markers {
		marker, current, err := atomicfs.LocateMarker(disk, dir, name)
		if err != nil {
			return err
		}
		if current == "" {
			err = marker.Move(value)
		}
		if err := errors.Join(err, marker.Close()); err != nil {
			return err
		}
	}
	return nil
}

// CutLogs ends the logs of a database that is not open at a position, and keeps the originals in the
// folder kept. It works from the last log back, so that an interruption leaves no new gap.
func CutLogs(disk vfs.FS, dir string, end LogPosition, kept string) error {
	names, err := disk.List(dir)
	if err != nil {
		return err
	}
	slices.SortFunc(names, byNumber)
	for _, name := range slices.Backward(names) {
		var length int64
		if name == end.Name {
			length = end.Offset
		} else if !end.precedes(name) {
			continue
		}
		path := disk.PathJoin(dir, name)
		if err := keepCopy(disk, path, kept); err != nil {
			return err
		}
		if err := shorten(disk, path, length); err != nil {
			return err
		}
	}
	return nil
}

func keepCopy(disk vfs.FS, path, folder string) error {
	if err := fileutil.MakeDirectory(disk, folder); err != nil {
		return err
	}
	if err := vfs.LinkOrCopy(disk, path, disk.PathJoin(folder, disk.PathBase(path))); err != nil {
		return err
	}
	return fileutil.SyncDirectory(disk, folder)
}

// shorten replaces a file with a copy of its start, since the kept file may be a link to it.
func shorten(disk vfs.FS, path string, length int64) error {
	start := make([]byte, length)
	if length > 0 { // else the file need not be readable
		f, err := disk.Open(path)
		if err != nil {
			return err
		}
		_, err = io.ReadFull(f, start)
		if err := errors.Join(err, f.Close()); err != nil {
			return err
		}
	}
	return fileutil.Replace(disk, path, bytes.NewReader(start))
}
