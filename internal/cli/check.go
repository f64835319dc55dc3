package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/config"
)

type checkCommand struct {
	Files []string `arg:"" optional:"" name:"file" help:"YAML or an activemq.xml; a later file overrides an earlier one."`
	Quiet bool     `short:"q" help:"Print only warnings and errors."`
	settingFlags
}

func (c *checkCommand) Run(term *terminal) error {
	settings, report := c.load(c.Files, auth.Check, checkDataDirectory)
	for _, finding := range report {
		if !c.Quiet || finding.Level >= config.Warning {
			fmt.Fprintln(term.out, finding)
		}
	}
	failures, warnings := len(report.At(config.Error)), len(report.At(config.Warning))
	tally := count(failures, "error") + ", " + count(warnings, "warning")
	if failures > 0 {
		return errors.New("the broker would not start: " + tally)
	}
	if !settings.Memory && !c.Quiet {
		data, err := filepath.Abs(config.WithDefaults(settings).Data)
		if err != nil {
			return err
		}
		fmt.Fprintln(term.out, "The store is the folder", data)
	}
	_, err := fmt.Fprintln(term.out, "The broker would start:", tally)
	return err
}

// checkDataDirectory finds a file that stands where the store needs a directory. Whether
// it may be written is left to the start, since another user may be running the check.
func checkDataDirectory(c config.Config) (report config.Report) {
	for path := config.WithDefaults(c).Data; !c.Memory && path != filepath.Dir(path); path = filepath.Dir(path) {
		if info, err := os.Stat(path); err == nil && !info.IsDir() {
			report.Add(config.Error, config.SourceOf(c, "data"), "%s is a file, and the store needs a directory there", path)
		}
	}
	return report
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
