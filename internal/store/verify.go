package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// A Report says what a data directory holds, and what damage has cost it.
type Report struct {
	Damage   []error  // each a [*DamageError]
	Losses   []string // the messages that cannot be read, in a sentence for each queue
	Messages int64    // that can be read
}

// Sound reports whether all that was confirmed can be read.
func (r *Report) Sound() bool { return len(r.Damage)+len(r.Losses) == 0 }

// note records damage, and returns any other error.
func (r *Report) note(err error) error {
	damage, ok := errors.AsType[*DamageError](err)
	if !ok {
		return err
	}
	r.Damage = append(r.Damage, damage)
	return nil
}

var errInUse = errors.New("a broker is using it; stop the broker first")

// Verify reads every file and message of a stopped broker's data directory, and changes nothing.
func Verify(ctx context.Context, opts Options) (*Report, error) {
	return verify(ctx, opts.withDefaults(), func(*inspection) error { return nil })
}

// VerifyReplica is [Verify] for a node of a group, whose [Log] was synced up to an index.
func VerifyReplica(ctx context.Context, opts Options, synced uint64) (*Report, error) {
	opts = opts.withDefaults()
	return verify(ctx, opts, func(x *inspection) error {
		if !x.history.exists && x.Sound() {
			return &DamageError{File: opts.FS.PathJoin(opts.Dir, storeFolder), Cost: wholeStore, cause: errMissing}
		}
		return checkGroupLog(ctx, opts, synced)
	})
}

func verify(ctx context.Context, opts Options, checkMore func(*inspection) error) (_ *Report, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("verify %s: %w", opts.Dir, err)
		}
	}()
	if err := checkClaimed(opts); err != nil {
		return nil, err
	}
	// No broker can be using a directory that has no lock file, or that cannot be written.
	if found, _ := opts.has(lockFile); found {
		lock, err := tryLock(opts)
		if err == nil {
			defer lock.Close()
		} else if isLockHeld(err) {
			return nil, errInUse
		}
	}
	x, err := inspect(ctx, opts)
	if err != nil {
		return nil, err
	}
	defer x.close()
	if err := x.readMessages(ctx, nil); err != nil {
		return nil, err
	}
	if err := x.note(checkMore(x)); err != nil {
		return nil, err
	}
	return &x.Report, nil
}

func checkClaimed(opts Options) error {
	if _, err := opts.FS.Stat(opts.Dir); err != nil {
		return err
	}
	claimed, err := inspectDirectory(opts)
	if err == nil && !claimed {
		return fmt.Errorf("%w: it has no %s file", ErrForeignDirectory, formatFile)
	}
	return err
}

// checkGroupLog reads the log that a node of a group keeps beside its store.
func checkGroupLog(ctx context.Context, opts Options, synced uint64) error {
	dir := opts.FS.PathJoin(opts.Dir, logFolder)
	fresh, err := checkManifest(opts.FS, dir)
	if err != nil {
		return err
	}
	if fresh {
		return &DamageError{File: dir, Cost: logCost, cause: errMissing}
	}
	log, err := openReadOnly(roleLog, opts, readOnlyDisk{})
	if err != nil {
		return err
	}
	defer log.Close()
	for _, name := range filesInUse(log.db.Load()) {
		if err := errors.Join(ctx.Err(), checkFile(opts.FS, opts.FS.PathJoin(dir, name))); err != nil {
			return err
		}
	}
	_, last, err := (&Log{log}).Bounds()
	if err == nil && last < synced {
		return &DamageError{File: dir, Cost: logCost, cause: fmt.Errorf("it ends at entry %d, but was synced up to %d", last, synced)}
	}
	return err
}

// VerifyBackup restores a backup into a temporary directory, and verifies that.
func VerifyBackup(ctx context.Context, backup io.Reader) (*Report, error) {
	dir, err := os.MkdirTemp("", "amqd-verify-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	err = Restore(ctx, Options{Dir: dir}, backup)
	if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Op == "write" {
		return nil, fmt.Errorf("%w; the backup is unpacked under %s, so set TMPDIR to a folder with room for it", err, os.TempDir())
	} else if err != nil {
		return nil, err
	}
	return Verify(ctx, Options{Dir: dir})
}
