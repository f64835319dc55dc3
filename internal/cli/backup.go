package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/internal/store/fileutil"
)

type backupCommand struct {
	File string `arg:"" help:"The .tar.gz to write, or - for standard output."`
	yesFlag
	httpFlags
}

func (c *backupCommand) Run(ctx context.Context, term *terminal) error {
	var written int64
	err := c.writeFile(ctx, term, c.File, func(to io.Writer) (err error) {
		written, err = c.download(ctx, term, to)
		return err
	})
	if err != nil || c.File == "-" {
		return err
	}
	_, err = fmt.Fprintf(term.out, "Wrote %s to %s.\n", size(written), c.File)
	return err
}

// writeFile has write fill a file, or standard output for "-". It asks before it replaces one.
func (f yesFlag) writeFile(ctx context.Context, term *terminal, name string, write func(io.Writer) error) error {
	if name == "-" {
		return write(term.out)
	}
	if info, err := os.Stat(name); err == nil {
		if !info.Mode().IsRegular() {
			return fmt.Errorf("%s is no plain file; name a file to write, or - for standard output", name)
		}
		if err := f.confirm(ctx, term, name+" exists. Replace it?"); err != nil {
			return err
		}
	}
	// Only a complete file gets the name, so a failure leaves an older one in place.
	draft, err := os.CreateTemp(filepath.Dir(name), filepath.Base(name)+".*.partial")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	if err := errors.Join(write(draft), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return fileutil.Rename(vfs.Default, draft.Name(), name)
}

func (c *backupCommand) download(ctx context.Context, term *terminal, to io.Writer) (int64, error) {
	archive, err := c.stream(ctx, http.MethodGet, "/backup", nil, "application/gzip")
	if err != nil {
		return 0, err
	}
	defer archive.Close()
	written, err := io.Copy(to, newProgressReader(ctx, archive, term.err))
	if err != nil {
		return 0, fmt.Errorf("the backup stopped after %s: %w", size(written), err)
	}
	return written, nil
}

type restoreCommand struct {
	File string `arg:"" help:"What amqd backup wrote, or - for standard input."`
	Data string `env:"AMQD_DATA" default:"./data" placeholder:"DIR" help:"The data directory to make, which must be empty (default ./data)."`
}

func (c *restoreCommand) Run(ctx context.Context, term *terminal) error {
	archive := term.in
	if c.File != "-" {
		f, err := os.Open(c.File)
		if err != nil {
			return err
		}
		defer f.Close()
		archive = f
	}
	if err := store.Restore(ctx, store.Options{Dir: c.Data}, newProgressReader(ctx, archive, term.err)); err != nil {
		return err
	}
	_, err := fmt.Fprintf(term.out, "Restored. Start the broker with: amqd serve --data %s\n", c.Data)
	return err
}

// A progressReader says once a second how much has been read, and stops with its context.
type progressReader struct {
	ctx         context.Context
	source      io.Reader
	log         io.Writer
	bytes       int64
	lastPrinted time.Time
}

func newProgressReader(ctx context.Context, source io.Reader, log io.Writer) io.Reader {
	return &progressReader{ctx: ctx, source: source, log: log, lastPrinted: time.Now()}
}

func (r *progressReader) Read(p []byte) (int, error) {
	if err := context.Cause(r.ctx); err != nil {
		return 0, err
	}
	n, err := r.source.Read(p)
	r.bytes += int64(n)
	if time.Since(r.lastPrinted) >= time.Second {
		r.lastPrinted = time.Now()
		fmt.Fprintf(r.log, "%s so far\n", size(r.bytes))
	}
	return n, err
}
