package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/amqd/amqd/loadtest"
)

func TestLoadtestSizes(t *testing.T) {
	for text, want := range map[string]int{"16": 16, "4KiB": 4096, "1 mb": 1e6, "0": 0, "15": 0, "2GiB": 0, "-1": 0, "big": 0} {
		command := loadtestCommand{Workload: "transient", OpenWire: []string{"unused"}, Size: text, Duration: time.Second, Timeout: time.Second}
		options, err := command.options()
		if (err != nil) != (want == 0) || err == nil && options.Size != want {
			t.Errorf("--size %s gave %d, %v; want %d (0: an error)", text, options.Size, err, want)
		}
	}
}

func TestLoadtestDoesNotReplaceAZero(t *testing.T) {
	for want, change := range map[string]func(*loadtestCommand){
		"--connections cannot be 0": func(c *loadtestCommand) { c.Connections = new(0) },
		"--consumers cannot be 0":   func(c *loadtestCommand) { c.Workload, c.Consumers = "churn-crowded", new(0) },
		"--depth cannot be 0":       func(c *loadtestCommand) { c.Workload, c.Depth = "deep-browse", new(0) },
		"--pause cannot be 0":       func(c *loadtestCommand) { c.Workload, c.Pause = "amq-4853", new(time.Duration) },
		"--duration cannot be 0":    func(c *loadtestCommand) { c.Duration = 0 },
		"--timeout cannot be 0":     func(c *loadtestCommand) { c.Timeout = 0 },
		"<nil>":                     func(c *loadtestCommand) { c.Consumers, c.Pause = new(0), new(time.Duration) },
	} {
		command := loadtestCommand{Workload: "churn", OpenWire: []string{"unused"}, Size: "16", Duration: time.Second, Timeout: time.Second}
		change(&command)
		if got := fmt.Sprint(command.Validate()); !strings.HasPrefix(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestLoadtestProgressShowsTheLatestRate(t *testing.T) {
	var out strings.Builder
	show := progressPrinter(&out)
	show(loadtest.Progress{Phase: loadtest.WarmingUp, Elapsed: time.Second, Operations: 10})
	show(loadtest.Progress{Phase: loadtest.Measuring})
	show(loadtest.Progress{Phase: loadtest.Measuring, Elapsed: time.Second, Operations: 5000})
	show(loadtest.Progress{Phase: loadtest.Measuring, Elapsed: 2 * time.Second, Operations: 7000})
	want := "warming up 1s 10 done 10/s measuring 1s 5,000 done 5,000/s measuring 2s 7,000 done 2,000/s"
	if got := strings.Join(strings.Fields(out.String()), " "); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
