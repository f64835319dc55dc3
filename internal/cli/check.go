package cli

import (
	"errors"
	"fmt"

	"github.com/amqd/amqd/internal/config"
)

type checkCommand struct {
	Files []string `arg:"" optional:"" name:"file" help:"YAML or an activemq.xml; a later file overrides an earlier one."`
	Quiet bool     `short:"q" help:"Print only warnings and errors."`
	settingFlags
}

func (c *checkCommand) Run(term *terminal) error {
	_, report := c.load(c.Files...)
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
	_, err := fmt.Fprintln(term.out, "The broker would start:", tally)
	return err
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
