package store

import (
	"context"
	"fmt"
	"time"

	"github.com/amqd/amqd/internal/store/engine"
	"github.com/amqd/amqd/internal/store/fileutil"
)

// Lock takes the data directory's lock, creating the directory if need be. While
// another broker holds the lock it calls waiting, once, and waits until the lock
// is free or ctx ends. The lock ends with Close or with the process.
func Lock(ctx context.Context, opts Options, waiting func()) (*engine.DirectoryLock, error) {
	opts = opts.withDefaults()
	lock, err := waitForLock(ctx, opts, waiting)
	if err != nil {
		return nil, fmt.Errorf("lock the data directory %s: %w", opts.Dir, err)
	}
	if opts.FS == engine.SystemDisk {
		if err := makePrivate(lock.Dir()); err != nil {
			opts.Logger.WithError(err).Warn("other users may be able to read the data directory")
		}
	}
	return lock, nil
}

func waitForLock(ctx context.Context, opts Options, waiting func()) (*engine.DirectoryLock, error) {
	if _, err := inspectDirectory(opts); err != nil {
		return nil, err
	}
	if err := fileutil.MakeDirectory(opts.FS, opts.Dir); err != nil {
		return nil, err
	}
	for {
		lock, err := engine.TryLock(opts.FS, opts.Dir)
		if err == nil || !engine.IsLockHeld(err) {
			return lock, err
		}
		if waiting != nil {
			waiting()
			waiting = nil
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(engine.LockInterval):
		}
	}
}
