package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/amqd/amqd/internal/replica"
	"github.com/amqd/amqd/internal/store"
)

type verifyCommand struct {
	Path string `arg:"" optional:"" env:"AMQD_DATA" default:"./data" help:"A stopped broker's data directory, a backup, or - for a backup on standard input (default ./data)."`
}

func (c *verifyCommand) Run(ctx context.Context, term *terminal) error {
	report, remedy, err := c.verify(ctx, term)
	if err != nil {
		return err
	}
	printDamage(term.out, report)
	if !report.Sound() {
		return fmt.Errorf("%s is damaged, and %s can be read; %s", c.Path, contentsOf(report), remedy)
	}
	_, err = fmt.Fprintf(term.out, "%s is sound: %s.\n", c.Path, contentsOf(report))
	return err
}

func (c *verifyCommand) verify(ctx context.Context, term *terminal) (report *store.Report, remedy string, err error) {
	backup := term.in
	if c.Path != "-" {
		f, err := os.Open(c.Path)
		if err != nil {
			return nil, "", err
		}
		defer f.Close()
		info, err := f.Stat()
		if err != nil {
			return nil, "", err
		}
		if info.IsDir() {
			return verifyDirectory(ctx, store.Options{Dir: c.Path})
		}
		backup = f
	}
	report, err = store.VerifyBackup(ctx, newProgressReader(ctx, backup, term.err))
	return report, "use another backup, or restore this one and run amqd accept-loss on the result", err
}

func verifyDirectory(ctx context.Context, dir store.Options) (report *store.Report, remedy string, err error) {
	if replica.CheckSingle(dir) != nil {
		report, err = replica.Verify(ctx, dir)
		return report, "it is a node of a group, so empty the directory and let the node copy the store from the others", err
	}
	report, err = store.Verify(ctx, dir)
	return report, store.Remedy(dir.Dir), err
}

type acceptLossCommand struct {
	Data string `env:"AMQD_DATA" default:"./data" placeholder:"DIR" help:"The stopped broker's data directory (default ./data)."`
}

func (c *acceptLossCommand) Run(ctx context.Context, term *terminal) error {
	dir := store.Options{Dir: c.Data}
	if err := errors.Join(replica.CheckSingle(dir), store.CheckOwner(c.Data)); err != nil {
		return err
	}
	report, kept, err := store.AcceptLoss(ctx, dir)
	if err != nil {
		return err
	}
	if report.Sound() {
		_, err = fmt.Fprintf(term.out, "Nothing is lost. %s has %s.\n", c.Data, contentsOf(report))
		return err
	}
	printDamage(term.out, report)
	if kept != "" {
		fmt.Fprintf(term.out, "The files that were replaced are in %s. Delete that folder when you no longer want them.\n", kept)
	}
	_, err = fmt.Fprintf(term.out, "The loss is accepted. %s now has %s, and the broker can start.\n", c.Data, contentsOf(report))
	return err
}

func printDamage(w io.Writer, report *store.Report) {
	for _, damage := range report.Damage {
		fmt.Fprintln(w, printable(damage.Error()))
	}
	for _, loss := range report.Losses {
		fmt.Fprintln(w, printable(loss))
	}
}

func contentsOf(report *store.Report) string { return count(int(report.Messages), "message") }
