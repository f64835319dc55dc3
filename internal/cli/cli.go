// Package cli is amqd's command line: subcommands, flags and signals.
//
// Each subcommand is a struct in a file of its own, listed in commands. Its Run
// method may ask for a context.Context, which SIGTERM and SIGINT cancel, and for
// the *terminal. Results go to standard output, and all else to standard error.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/amqd/amqd/internal/release"
)

type commands struct {
	Serve  serveCommand  `cmd:"" default:"withargs" help:"Run the broker. This is the default."`
	Check  checkCommand  `cmd:"" help:"Report what becomes of each setting, and whether the broker would start."`
	Config configCommand `cmd:"" help:"Print the effective settings as YAML, with secrets masked."`

	Migrate migrateCommand `cmd:"" help:"Take over the queues, subscriptions and messages of an ActiveMQ Classic, running or stopped. Or give them back."`

	operatorCommands
	clusterCommands

	Loadtest loadtestCommand `cmd:"" help:"Put a measured load on any OpenWire broker, and check every message."`

	Version kong.VersionFlag `help:"Print the version."`
}

// terminal is the process's standard streams.
type terminal struct {
	in       io.Reader
	out, err io.Writer
}

// The exit codes.
const (
	exitOK = iota
	exitFailed
	exitUsage
)

// errLogged ends a subcommand that has already said why it failed.
var errLogged = errors.New("see the log")

// Main runs the subcommand that args name, and returns the exit code.
func Main(args []string) int {
	term := &terminal{in: os.Stdin, out: os.Stdout, err: os.Stderr}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	parser := kong.Must(new(commands),
		kong.Name("amqd"),
		kong.Description("A message broker that takes the place of ActiveMQ Classic."),
		kong.Vars{"version": "amqd " + release.Version()},
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Bind(term),
	)
	command, err := parser.Parse(args)
	if err != nil {
		fmt.Fprintf(term.err, "amqd: %v\nRun \"amqd --help\" for usage.\n", err)
		return exitUsage
	}
	err = command.Run()
	if err == nil {
		return exitOK
	}
	if !errors.Is(err, errLogged) {
		for line := range strings.SplitSeq(err.Error(), "\n") {
			fmt.Fprintln(term.err, "amqd:", line)
		}
	}
	return exitFailed
}
