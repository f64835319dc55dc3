package replica

import (
	"context"
	"errors"
	"io/fs"

	"github.com/amqd/amqd/internal/store"
)

// Verify is [store.Verify] for a stopped node's data directory. It finds the damage for which the node would not start.
func Verify(ctx context.Context, dir store.Options) (*store.Report, error) {
	dir = Options{Store: dir}.withDefaults().Store
	synced, err := syncedIndex(dir)
	if err != nil {
		return nil, err
	}
	report, err := store.VerifyReplica(ctx, dir, synced)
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
