package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/internal/admin/api"
	"github.com/amqd/amqd/internal/admin/importer"
	"github.com/amqd/amqd/internal/kahadb"
	"github.com/amqd/amqd/internal/migrate"
	"github.com/amqd/amqd/internal/uri"
)

// fromDirectory reports whether --from is a path, and not a URL or a bare HOST:PORT.
func (c *migrateCommand) fromDirectory() bool {
	if _, err := os.Stat(c.From); err == nil {
		return true
	}
	_, err := migrate.ParseAddresses(c.From)
	return err != nil && c.From != "" && !strings.Contains(c.From, "://") && !uri.IsFailover(c.From)
}

func (c *migrateCommand) runDirectory(ctx context.Context, term *terminal) error {
	directory, err := kahadb.Open(ctx, c.From, kahadb.Options{IndexPath: c.FromIndex})
	if err != nil {
		return errors.New(printable(err.Error()))
	}
	defer directory.Close()
	if err := c.checkAdmin(ctx); err != nil {
		return err
	}
	report, cutShort := migrate.RunDirectory(ctx, directory, migrationTarget{&c.httpFlags}, c.options(term))
	if err := c.printDirectoryCounts(term, report); err != nil {
		return err
	}
	for _, note := range report.Notes {
		fmt.Fprintln(term.err, "Note:", printable(note))
	}
	return c.directoryOutcome(term, report, cutShort)
}

func (c *migrateCommand) printDirectoryCounts(term *terminal, report *migrate.Report) error {
	if c.JSON {
		return printJSON(term.out, report)
	}
	if len(report.Lines) == 0 {
		return nil
	}
	return printTable(term.out, "BACKLOG,IN CLASSIC,COPIED,COPIED BEFORE,IN AMQD", report.Lines, func(l *migrate.Line) []any {
		return []any{l.Name, countOrUnknown(l.InSource), l.Moved, l.Repeated, countOrUnknown(l.InTarget)}
	})
}

func (c *migrateCommand) directoryOutcome(term *terminal, report *migrate.Report, cutShort error) error {
	problems := report.Problems()
	lines := slices.Concat(report.Losses, problems)
	switch {
	case cutShort != nil && len(report.Lines) == 0:
		lines = append(lines, cutShort.Error())
	case cutShort != nil:
		lines = append(lines, cutShort.Error(), "stopped before the end; run it again, and it goes on from there")
	case len(lines) > 0 && c.DryRun:
		lines = append(lines, "a migration now would copy all but these")
	case len(problems) > 0:
		lines = append(lines, "all else was copied; see to these, and run it again")
	case len(lines) > 0:
		lines = append(lines, "all that could be read was copied")
	case c.DryRun:
		fmt.Fprintln(term.err, "Nothing was changed, and nothing is in the way.")
	default:
		fmt.Fprintln(term.err, "All is in amqd. Classic's files still hold it too, so do not start Classic on them again.")
	}
	var failures []error
	for _, line := range lines {
		failures = append(failures, errors.New(printable(line)))
	}
	return errors.Join(failures...)
}

func (t migrationTarget) Receipts(ctx context.Context, after browser.Position) (list importer.ReceiptList, err error) {
	err = t.call(ctx, http.MethodGet, fmt.Sprintf("%s?after=%d", api.ReceiptsPath, after), nil, &list)
	return list, err
}
