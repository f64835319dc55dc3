package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/api"
	"github.com/amqd/amqd/internal/admin/importer"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/internal/migrate"
	"github.com/amqd/amqd/internal/textfile"
)

type migrateCommand struct {
	From         string `placeholder:"URL|DIR" help:"Classic's OpenWire connector, as tcp://HOST:PORT or ssl://HOST:PORT, or the failover: URL of a pair. Or the data directory or KahaDB folder of a Classic that has stopped."`
	FromIndex    string `placeholder:"DIR" help:"KahaDB's indexDirectory, if its index is not beside its journal."`
	FromUser     string `env:"AMQD_FROM_USER" placeholder:"NAME" help:"Log in to Classic as NAME."`
	FromPassword string `env:"AMQD_FROM_PASSWORD" help:"Log in to Classic with this password."`
	FromCA       string `name:"from-ca" placeholder:"FILE" help:"Use TLS to Classic, and trust the certificates in this PEM file."`
	FromCert     string `placeholder:"FILE" help:"Use TLS to Classic, and show it the certificate in this PEM file."`
	FromKey      string `placeholder:"FILE" help:"The key of --from-cert, if that file does not hold it."`
	DryRun       bool   `help:"Count, and say what is in the way, but move nothing."`
	JSON         bool   `name:"json" help:"Print the counts as JSON."`
	returnFlags
	httpFlags
}

func (c *migrateCommand) Validate() error {
	if c.To != "" {
		return c.validateReturn()
	}
	if c.From == "" {
		return errors.New("give --from, or --to to go back")
	}
	if c.fromDirectory() {
		return nil
	}
	if c.FromIndex != "" {
		return errors.New("--from-index needs a directory as --from")
	}
	if _, err := migrate.ParseAddresses(c.From); err != nil {
		return fmt.Errorf("--from: %w", err)
	}
	if c.FromKey != "" && c.FromCert == "" {
		return errors.New("--from-key needs --from-cert")
	}
	return nil
}

// classicLogin reads the files of the flags whose names begin with flag.
func classicLogin(flag string, given loginFlags, certificateFile, keyFile string) (migrate.Login, error) {
	secure, err := given.tlsConfig()
	if err != nil {
		return migrate.Login{}, errors.New(strings.Replace(err.Error(), "--ca", flag+"-ca", 1))
	}
	if certificateFile != "" {
		pair, err := readKeyPair(certificateFile, cmp.Or(keyFile, certificateFile))
		if err != nil {
			return migrate.Login{}, fmt.Errorf("%s-cert: %w", flag, err)
		}
		secure = cmp.Or(secure, new(tls.Config))
		secure.Certificates = []tls.Certificate{pair}
	}
	return migrate.Login{User: given.User, Password: given.Password, TLS: secure}, nil
}

func readKeyPair(certificateFile, keyFile string) (tls.Certificate, error) {
	certificate, certificateErr := textfile.Read(certificateFile)
	key, keyErr := textfile.Read(keyFile)
	if err := cmp.Or(certificateErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(certificate, key)
}

func (c *migrateCommand) Run(ctx context.Context, term *terminal) error {
	if c.To != "" {
		return c.runReturn(ctx, term)
	}
	if c.fromDirectory() {
		return c.runDirectory(ctx, term)
	}
	login, err := classicLogin("--from", loginFlags{c.FromUser, c.FromPassword, c.FromCA}, c.FromCert, c.FromKey)
	if err != nil {
		return err
	}
	classic, err := c.dialClassic(ctx, c.From, login)
	if err != nil {
		return err
	}
	defer classic.Close()

	report, err := migrate.Run(ctx, classic, migrationTarget{&c.httpFlags}, c.options(term))
	return c.printOutcome(term, report, err)
}

// dialClassic first checks that amqd will let the migration run.
func (c *migrateCommand) dialClassic(ctx context.Context, url string, login migrate.Login) (*migrate.Classic, error) {
	if err := c.checkAdmin(ctx); err != nil {
		return nil, err
	}
	addresses, _ := migrate.ParseAddresses(url) // Validate has seen it
	classic, err := migrate.Dial(ctx, addresses, login, c.DryRun)
	if err != nil {
		return nil, errors.New(printable(err.Error()))
	}
	return classic, nil
}

func (c *migrateCommand) checkAdmin(ctx context.Context) error {
	var state api.Broker
	if err := c.call(ctx, http.MethodGet, "/broker", nil, &state); err != nil {
		return err
	}
	if !state.Caller.Admin {
		return fmt.Errorf("user %q is in no admin group of amqd, which a migration needs; see http.admin_groups", state.Caller.User)
	}
	return nil
}

func (c *migrateCommand) options(term *terminal) migrate.Options {
	lastPrinted := time.Now()
	return migrate.Options{
		DryRun: c.DryRun,
		Progress: func(what string, moved int64) {
			if time.Since(lastPrinted) >= time.Second {
				lastPrinted = time.Now()
				fmt.Fprintf(term.err, "%d moved so far; at %s\n", moved, printable(what))
			}
		},
	}
}

func (c *migrateCommand) printOutcome(term *terminal, report *migrate.Report, cutShort error) error {
	if err := c.print(term.out, report); err != nil {
		return err
	}
	for _, note := range report.Notes {
		fmt.Fprintln(term.err, "Note:", printable(note))
	}
	var failures []error
	for _, problem := range report.Problems() {
		failures = append(failures, errors.New(printable(problem)))
	}
	switch {
	case cutShort != nil && len(report.Lines) == 0:
		return errors.New(printable(cutShort.Error()))
	case cutShort != nil:
		return errors.Join(append(failures,
			errors.New(printable(cutShort.Error())), errors.New("stopped before the end; nothing is lost, so run it again"))...)
	case failures != nil && c.DryRun:
		return errors.Join(append(failures, errors.New("a migration now would leave these behind"))...)
	case failures != nil:
		return errors.Join(append(failures, errors.New("these were left behind; see to them, and run it again"))...)
	case c.DryRun:
		fmt.Fprintln(term.err, "Nothing was changed, and nothing is in the way.")
	case c.To != "":
		fmt.Fprintln(term.err, "Nothing is left in amqd.")
	default:
		fmt.Fprintln(term.err, "Nothing is left in Classic.")
	}
	return nil
}

func (c *migrateCommand) print(out io.Writer, report *migrate.Report) error {
	if c.JSON {
		return printJSON(out, report)
	}
	if len(report.Lines) == 0 {
		return nil
	}
	if c.To != "" {
		return printReturned(out, report)
	}
	return printTable(out, "BACKLOG,MOVED,IN CLASSIC,IN AMQD", report.Lines, func(l *migrate.Line) []any {
		return []any{l.Name, l.Moved, countOrUnknown(l.InSource), countOrUnknown(l.InTarget)}
	})
}

func countOrUnknown(n *int64) any {
	if n == nil {
		return "?"
	}
	return *n
}

// migrationTarget reaches amqd through its HTTP port.
type migrationTarget struct{ *httpFlags }

func (t migrationTarget) Import(ctx context.Context, in importer.Import) (out importer.Imported, err error) {
	err = t.call(ctx, http.MethodPost, api.ImportPath, in, &out)
	return out, err
}

func (t migrationTarget) Contents(ctx context.Context) (migrate.Contents, error) {
	held := migrate.Contents{Queues: map[string]int64{}}
	queues, err := fetchAll[service.Destination](ctx, t.httpFlags, "/queues", url.Values{})
	if err != nil {
		return held, err
	}
	for _, q := range queues {
		held.Queues[q.Name] = q.Size
	}
	var state api.Broker
	if err := t.call(ctx, http.MethodGet, "/broker", nil, &state); err != nil {
		return held, err
	}
	if state.Totals != nil {
		held.Jobs, held.Branches, held.InMemory = state.Jobs, int64(state.Branches), state.InMemory
	}
	held.Subscriptions, err = fetchAll[broker.SubscriptionView](ctx, t.httpFlags, "/subscriptions", url.Values{})
	return held, err
}
