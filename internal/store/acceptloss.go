package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/amqd/amqd/internal/store/engine"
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
	lock, err := engine.TryLock(opts.FS, opts.Dir)
	if err != nil && engine.IsLockHeld(err) {
		return nil, "", errInUse
	} else if err != nil {
		return nil, "", err
	}
	defer lock.Close()
	opts.FS = lock.Disk()
	if err := errors.Join(finishInstall(opts), finishSalvage(opts)); err != nil {
		return nil, "", err
	}
	if err := engine.RestoreMarkers(opts.FS, opts.FS.PathJoin(opts.Dir, storeFolder)); err != nil {
		return nil, "", err
	}
	kept, err = nextKeptFolder(opts)
	if err != nil {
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

// cutLogs ends the logs at the last write before which none is missing.
func (x *inspection) cutLogs(kept string) error {
	x.close()
	disk := x.opts.FS
	if err := engine.CutLogs(disk, disk.PathJoin(x.opts.Dir, storeFolder), *x.end, kept); err != nil {
		return err
	}
	return writeConfirmation(x.opts, confirmNow(progress{}))
}
