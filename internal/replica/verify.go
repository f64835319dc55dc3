package replica

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/internal/store/engine"
)

// Verify is [store.Verify] for a stopped node's data directory. It finds the damage for which the node would not start.
func Verify(ctx context.Context, dir store.Options) (*store.Report, error) {
	dir = Options{Store: dir}.withDefaults().Store
	synced, err := syncedIndex(dir)
	if err != nil {
		return nil, err
	}
	report, err := store.VerifyReplica(ctx, dir, func() error { return verifyLog(ctx, dir, synced) })
	if err != nil {
		return nil, err
	}
	id, err := readIdentity(dir)
	switch {
	case errors.Is(err, errBadIdentity):
		report.Losses = append(report.Losses, err.Error())
	case err != nil:
		return nil, err
	case id != nil && id.Damage != "":
		report.Losses = append(report.Losses, "the node refuses to start: "+id.Damage)
	}
	return report, nil
}

// syncedIndex returns how far the log was synced, and creates no file.
func syncedIndex(dir store.Options) (uint64, error) {
	f, err := dir.FS.Open(dir.FS.PathJoin(dir.Dir, syncMarkFile))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer f.Close()
	return syncMark{f}.read()
}

// verifyLog reads every file of the log, which must reach the index up to which it was synced.
func verifyLog(ctx context.Context, dir store.Options, synced uint64) error {
	log := newLog(store.Options{Dir: dir.Dir, FS: dir.FS})
	defer log.Close()
	folder := log.db.Path()
	fresh, err := engine.CheckManifest(dir.FS, folder)
	if err != nil {
		return err
	}
	if fresh {
		return &engine.DamageError{File: folder, Cost: engine.LogCost, Cause: engine.ErrMissing}
	}
	if err := log.db.OpenReadOnly(engine.View{}); err != nil {
		return err
	}
	for _, name := range log.db.FilesInUse() {
		if err := errors.Join(ctx.Err(), engine.CheckFile(dir.FS, dir.FS.PathJoin(folder, name))); err != nil {
			return err
		}
	}
	_, last, err := log.Bounds()
	if err == nil && last < synced {
		cause := fmt.Errorf("it ends at entry %d, but was synced up to %d", last, synced)
		return &engine.DamageError{File: folder, Cost: engine.LogCost, Cause: cause}
	}
	return err
}
