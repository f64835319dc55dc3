package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/gzip"

	"github.com/amqd/amqd/internal/store/engine"
)

// Backup writes every commit that is done, as a gzipped tar of a data directory.
// It checks the files first, so that a damaged store yields an error and no backup.
func (s *Store) Backup(ctx context.Context, w io.Writer) (err error) {
	c, err := s.Checkpoint()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	if err := c.Verify(ctx); err != nil {
		if damage, ok := errors.AsType[*engine.DamageError](err); ok {
			s.logDamage(damage)
		}
		return s.withRemedy(err)
	}
	// Besides the space, gzip brings a checksum and a length.
	compressed, err := gzip.NewWriterLevel(w, gzip.BestSpeed)
	if err != nil {
		return err
	}
	if err := c.WriteTar(compressed); err != nil {
		return err
	}
	return compressed.Close()
}

// Restore makes a data directory of what Backup wrote. The directory must hold
// no store, and after a failure it still holds none.
func Restore(ctx context.Context, opts Options, r io.Reader) error {
	opts = opts.withDefaults()
	ctx, refuse := context.WithCancelCause(ctx)
	defer refuse(nil)
	lock, err := Lock(ctx, opts, func() { refuse(errors.New("a broker is using it")) })
	if err != nil {
		return err
	}
	defer lock.Close()
	names, err := opts.FS.List(opts.Dir)
	if err != nil {
		return err
	}
	isData := func(name string) bool { return !isHarmless(name) && name != formatFile && name != receivingFolder }
	if slices.ContainsFunc(names, isData) {
		return fmt.Errorf("%s holds a broker's data already; restore into an empty directory", opts.Dir)
	}
	if err := claimDirectory(opts); err != nil {
		return err
	}
	if err := unpack(opts, r); err != nil {
		return errors.Join(fmt.Errorf("read the backup: %w", err), ResumeInstall(opts))
	}
	if err := writeConfirmation(opts, confirmNow(progress{})); err != nil {
		return err
	}
	return Install(opts)
}

func unpack(opts Options, r io.Reader) error {
	archive, err := gzip.NewReader(r)
	if err != nil {
		return fmt.Errorf("it is not what amqd backup writes: %w", err)
	}
	if err := Receive(opts, archive); err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, archive); err != nil { // the checksum is at the end
		return err
	}
	fresh, err := engine.CheckManifest(opts.FS, opts.FS.PathJoin(opts.Dir, receivingFolder))
	if err == nil && fresh {
		return errors.New("it holds no store")
	}
	return err
}
