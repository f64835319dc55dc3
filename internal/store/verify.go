package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/amqd/amqd/internal/store/engine"
)

// A Report says what a data directory holds, and what damage has cost it.
type Report struct {
	Damage   []error  // each a [*engine.DamageError]
	Losses   []string // the messages that cannot be read, in a sentence for each queue
	Messages int64    // that can be read
}

// Sound reports whether all that was confirmed can be read.
func (r *Report) Sound() bool { return len(r.Damage)+len(r.Losses) == 0 }

// note records damage, and returns any other error.
func (r *Report) note(err error) error {
	damage, ok := errors.AsType[*engine.DamageError](err)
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

// VerifyReplica is [Verify] for a node of a group, whose log checkLog reads while the directory is locked.
func VerifyReplica(ctx context.Context, opts Options, checkLog func() error) (*Report, error) {
	opts = opts.withDefaults()
	return verify(ctx, opts, func(x *inspection) error {
		if !x.history.exists && x.Sound() {
			return &engine.DamageError{File: opts.FS.PathJoin(opts.Dir, storeFolder), Cost: engine.WholeStore, Cause: engine.ErrMissing}
		}
		return checkLog()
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
	if found, _ := opts.has(engine.LockFile); found {
		lock, err := engine.TryLock(opts.FS, opts.Dir)
		if err == nil {
			defer lock.Close()
		} else if engine.IsLockHeld(err) {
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
