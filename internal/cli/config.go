package cli

import (
	"fmt"

	"github.com/amqd/amqd/internal/config"
)

type configCommand struct {
	Files []string `arg:"" optional:"" name:"file" help:"YAML or an activemq.xml; a later file overrides an earlier one."`
	settingFlags
}

func (c *configCommand) Run(term *terminal) error {
	settings, report := c.load(c.Files)
	for _, warning := range report.At(config.Warning) {
		fmt.Fprintln(term.err, warning)
	}
	if err := report.Err(); err != nil {
		return err
	}
	text, err := config.YAML(settings)
	if err != nil {
		return err
	}
	_, err = term.out.Write(text)
	return err
}
