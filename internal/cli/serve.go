package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/node"
)

type serveCommand struct {
	settingFlags
	LogFormat string  `env:"AMQD_LOG_FORMAT" enum:"text,json" default:"text" help:"Log as text or json."`
	LogLevel  *string `env:"AMQD_LOG_LEVEL" enum:"debug,info,warn,error" help:"Log from this level up: debug, info, warn or error (default: the setting log_level, or info)."`
}

func (c *serveCommand) Run(ctx context.Context, term *terminal) error {
	log, err := c.logger(term.err)
	if err != nil {
		return err
	}
	err = c.serve(ctx, log)
	if err != nil && c.LogFormat == "json" {
		logLines(log, err) // a collector would drop plain text, and the reason with it
		return errLogged
	}
	return err
}

func (c *serveCommand) serve(ctx context.Context, log logrus.FieldLogger) error {
	// Until this, SIGHUP ends the process; a start may be long.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)

	settings, err := c.settings(log)
	if err != nil {
		return err
	}
	var budget atomic.Int64
	followBudget := func(c config.Config) { budget.Store(config.Policies(c).Limits.Memory) }
	followBudget(settings)
	defer tuneCollector(budget.Load, config.ContainerMemory())()
	server, err := node.Start(ctx, settings, node.Options{
		Logger: log, Read: func() (config.Config, error) { return c.settings(log) }, OnReload: followBudget,
	})
	if err != nil {
		if ctx.Err() != nil && errors.Is(err, context.Cause(ctx)) {
			return nil
		}
		return err
	}
	for {
		select {
		case <-hangups:
			_, _ = server.Reload() // which logs the outcome
		case <-server.Done():
			return server.Err()
		}
	}
}

// settings reads the settings, and logs their warnings.
func (c *serveCommand) settings(log logrus.FieldLogger) (config.Config, error) {
	settings, report := c.load(nil, auth.Check, checkDataDirectory)
	for _, warning := range report.At(config.Warning) {
		log.Warn(warning.Text())
	}
	if c.LogLevel != nil {
		settings.LogLevel = *c.LogLevel
	}
	return settings, report.Err()
}

func (c *serveCommand) logger(out io.Writer) (*logrus.Logger, error) {
	const timestamp = "2006-01-02T15:04:05.000Z07:00"
	log := logrus.New()
	log.Out, log.Formatter = out, &logrus.TextFormatter{FullTimestamp: true, TimestampFormat: timestamp}
	if c.LogFormat == "json" {
		log.Formatter = &logrus.JSONFormatter{TimestampFormat: timestamp, DisableHTMLEscape: true}
	}
	if c.LogLevel == nil {
		return log, nil
	}
	return log, log.Level.UnmarshalText([]byte(*c.LogLevel))
}

func logLines(log logrus.FieldLogger, err error) {
	for line := range strings.SplitSeq(err.Error(), "\n") {
		log.Error(line)
	}
}
