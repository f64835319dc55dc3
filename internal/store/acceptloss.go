package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/atomicfs"
)

// keptPrefix starts the name of a folder with the files that AcceptLoss has replaced.
const keptPrefix = "damaged-"

// AcceptLoss makes a sound store of all that can be read of a single broker's
// damaged one, and reports what that has cost. It deletes no file: those that it
// replaces move to the folder kept, which is "" if there were none.
func AcceptLoss(ctx context.Context, opts Options) (report *Report, kept string, err error) {
	opts = opts.withDefaults()
	report, kept, err = acceptLoss(ctx, opts)
	if err != nil {
		return nil, "", fmt.Errorf("accept the loss in %s: %w", opts.Dir, err)
	}
	return report, kept, nil
}

func acceptLoss(ctx context.Context, opts Options) (_ *Report, kept string, err error) {
	if err := checkClaimed(opts); err != nil {
		return nil, "", err
	}
	lock, err := tryLock(opts)
	if err != nil && isLockHeld(err) {
		return nil, "", errInUse
	} else if err != nil {
		return nil, "", err
	}
	defer lock.Close()
	opts.FS = lock.Disk()
	if err := errors.Join(finishInstall(opts), finishSalvage(opts)); err != nil {
		return nil, "", err
	}
	if err := restoreMarkers(opts); err != nil {
		return nil, "", err
	}
	if kept, err = nextKeptFolder(opts); err != nil {
		return nil, "", err
	}
	x, err := inspect(ctx, opts)
	if err != nil {
		return nil, "", err
	}
	defer x.close()
	found := x.Report
	if !x.damagedData {
		err = x.readMessages(ctx, nil)
	}
	switch {
	case err != nil:
	case x.Sound():
		return &x.Report, "", nil
	case x.store == nil || x.damagedData:
		x.Report = found // the copy counts the messages again
		err = x.replaceStore(ctx)
	default:
		err = x.cutLogs(kept)
	}
	if err != nil {
		return nil, "", err
	}
	if _, err := opts.FS.Stat(kept); err != nil {
		kept = ""
	}
	s, err := Open(opts)
	if err != nil {
		return nil, "", err
	}
	return &x.Report, kept, s.Close()
}

func nextKeptFolder(opts Options) (string, error) {
	for n := 1; ; n++ {
		name := fmt.Sprint(keptPrefix, n)
		if found, err := opts.has(name); !found {
			return opts.FS.PathJoin(opts.Dir, name), err
		}
	}
}

// restoreMarkers writes again Pebble's empty files whose names say which manifest and format are current.
func restoreMarkers(opts Options) error {
	dir := opts.FS.PathJoin(opts.Dir, storeFolder)
	names, _ := opts.FS.List(dir) // the inspection reports a folder that cannot be read
	manifests := slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, manifestPrefix) })
	if len(manifests) == 0 {
		return nil
	}
	markers := map[string]string{"manifest": slices.MaxFunc(manifests, byNumber), "format-version": pebbleFormat.String()}
	for name, value := range markers {
		marker, current, err := atomicfs.LocateMarker(opts.FS, dir, name)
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

// byNumber orders the names of Pebble's files of one kind.
func byNumber(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }

// cutLogs ends the logs at the last write before which none is missing. It
// works from the last log back, so that an interruption leaves no new gap.
func (x *inspection) cutLogs(kept string) error {
	disk := x.opts.FS
	dir := disk.PathJoin(x.opts.Dir, storeFolder)
	x.close()
	names, err := disk.List(dir)
	if err != nil {
		return err
	}
	slices.SortFunc(names, byNumber)
	for _, name := range slices.Backward(names) {
		if name != x.end.name && !x.end.precedes(name) {
			continue
		}
		path := disk.PathJoin(dir, name)
		if err := makeDirectory(disk, kept); err != nil {
			return err
		}
		if err := vfs.LinkOrCopy(disk, path, disk.PathJoin(kept, name)); err != nil {
			return err
		}
		if err := syncDirectory(disk, kept); err != nil {
			return err
		}
		if err := shorten(disk, path, x.end.lengthOf(name)); err != nil {
			return err
		}
	}
	return writeConfirmation(x.opts, confirmNow(progress{}))
}

// shorten replaces a file with a copy of its start.
func shorten(disk vfs.FS, path string, length int64) error {
	draft := path + ".draft"
	to, err := disk.Create(draft, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	if length > 0 {
		err = copyStart(disk, to, path, length)
	}
	if err := errors.Join(err, to.Sync(), to.Close()); err != nil {
		return err
	}
	if err := disk.Rename(draft, path); err != nil {
		return err
	}
	return syncDirectory(disk, disk.PathDir(path))
}

func copyStart(disk vfs.FS, to io.Writer, path string, length int64) error {
	from, err := disk.Open(path)
	if err != nil {
		return err
	}
	defer from.Close()
	_, err = io.CopyN(to, from, length)
	return err
}
