package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/amqd/amqd/internal/migrate"
)

// returnFlags are those of amqd migrate that go back to Classic.
type returnFlags struct {
	To         string `placeholder:"URL" help:"Go back: move all that amqd has to the Classic at this OpenWire connector."`
	ToUser     string `env:"AMQD_TO_USER" placeholder:"NAME" help:"Log in to that Classic as NAME."`
	ToPassword string `env:"AMQD_TO_PASSWORD" help:"Log in to that Classic with this password."`
	ToCA       string `name:"to-ca" placeholder:"FILE" help:"Use TLS to that Classic, and trust the certificates in this PEM file."`
	ToCert     string `placeholder:"FILE" help:"Use TLS to that Classic, and show it the certificate in this PEM file."`
	ToKey      string `placeholder:"FILE" help:"The key of --to-cert, if that file does not hold it."`
}

func (c *migrateCommand) validateReturn() error {
	switch {
	case c.From != "":
		return errors.New("give --from or --to, and not both")
	case cmp.Or(c.FromCA, c.FromCert, c.FromKey) != "": // to ignore one would send the messages without TLS
		return errors.New("with --to, give --to-ca, --to-cert and --to-key")
	case c.ToKey != "" && c.ToCert == "":
		return errors.New("--to-key needs --to-cert")
	}
	if _, err := migrate.ParseAddresses(c.To); err != nil {
		return fmt.Errorf("--to: %w", err)
	}
	return nil
}

func (c *migrateCommand) runReturn(ctx context.Context, term *terminal) error {
	login, err := classicLogin("--to", loginFlags{c.ToUser, c.ToPassword, c.ToCA}, c.ToCert, c.ToKey)
	if err != nil {
		return err
	}
	classic, err := c.dialClassic(ctx, c.To, login)
	if err != nil {
		return err
	}
	defer classic.Close()
	request := func(ctx context.Context, method, path string, body any) (io.ReadCloser, error) {
		return c.stream(ctx, method, path, body, "*/*")
	}
	report, err := migrate.Return(ctx, request, classic, c.options(term))
	return c.printOutcome(term, report, err)
}

func printReturned(out io.Writer, report *migrate.Report) error {
	return printTable(out, "BACKLOG,MOVED,IN AMQD", report.Lines, func(l *migrate.Line) []any {
		return []any{l.Name, l.Moved, countOrUnknown(l.InTarget)}
	})
}
