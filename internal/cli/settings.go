package cli

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/uri"
)

// settingFlags are the flags of every subcommand that reads the broker's settings.
type settingFlags struct {
	Config       []string `placeholder:"FILE" sep:"none" help:"Read settings from YAML or an activemq.xml; a later file overrides an earlier one ($AMQD_CONFIG)."`
	Data         string   `env:"AMQD_DATA" placeholder:"DIR" help:"Keep messages in DIR (default ./data)."`
	Memory       *bool    `env:"AMQD_MEMORY" help:"Keep messages in memory only."`
	Name         string   `env:"AMQD_NAME" placeholder:"NAME" help:"Name the broker (default localhost)."`
	SlowConsumer string   `env:"AMQD_SLOW_CONSUMER" placeholder:"RATE" help:"Report consumers of any destination that are slower than RATE, such as 10/s."`
	OpenWire     string   `env:"AMQD_OPENWIRE" name:"openwire" placeholder:"HOST:PORT" help:"Listen for OpenWire here, or \"off\" (default 127.0.0.1:61616)."`
	STOMP        string   `env:"AMQD_STOMP" name:"stomp" placeholder:"HOST:PORT" help:"Listen for STOMP here, or \"off\" (default 127.0.0.1:61613)."`
	AMQP         string   `env:"AMQD_AMQP" name:"amqp" placeholder:"HOST:PORT" help:"Listen for AMQP 1.0 here, such as 127.0.0.1:5672 (default off)."`
	MQTT         string   `env:"AMQD_MQTT" name:"mqtt" placeholder:"HOST:PORT" help:"Listen for MQTT here, such as 127.0.0.1:1883 (default off)."`
	HTTP         string   `env:"AMQD_HTTP" name:"http" placeholder:"HOST:PORT" help:"Serve the console and API here, or \"off\" (default 127.0.0.1:8161)."`
	Waive        []string `env:"AMQD_WAIVE" placeholder:"NAME" help:"Start without this unsupported part of an activemq.xml."`
	SharedData   *bool    `env:"AMQD_SHARED_DATA" help:"Say that any standby has the same data directory, whose lock replaces a waived one."`

	AllowWithoutLogin *bool `env:"AMQD_ALLOW_WITHOUT_LOGIN" help:"Listen beyond loopback although clients need no login."`
}

// load reads the settings from the files of --config, then from more, then from variables and flags.
func (f *settingFlags) load(more []string, checks ...func(config.Config) config.Report) (config.Config, config.Report) {
	in := config.Inputs{Files: slices.Concat(f.Config, more), Env: os.Environ(), Waive: f.Waive, Checks: checks}
	if len(in.Files) == 0 {
		in.Files = strings.FieldsFunc(os.Getenv("AMQD_CONFIG"), func(r rune) bool { return r == ',' })
	}
	for i, file := range in.Files {
		in.Files[i] = strings.TrimPrefix(strings.TrimPrefix(file, "xbean:"), "file:") // as `activemq console` takes it
	}
	for _, flag := range []struct{ name, path, value string }{
		{"data", "data", f.Data},
		{"memory", "memory", boolText(f.Memory)},
		{"shared-data", "shared_data", boolText(f.SharedData)},
		{"allow-without-login", "allow_without_login", boolText(f.AllowWithoutLogin)},
		{"name", "name", f.Name},
		{"slow-consumer", "slow_consumer.threshold", f.SlowConsumer},
		{"openwire", "listen.openwire", f.OpenWire},
		{"stomp", "listen.stomp", f.STOMP},
		{"amqp", "listen.amqp", f.AMQP},
		{"mqtt", "listen.mqtt", f.MQTT},
		{"http", "listen.http", f.HTTP},
	} {
		from := origin(flag.name, flag.value)
		switch {
		case flag.value == "":
		case strings.HasPrefix(flag.path, "listen.") && strings.HasPrefix(from, "AMQD_") && isForClients(flag.value):
			in.Checks = append(in.Checks, func(config.Config) (report config.Report) {
				report.Add(config.NoEffect, config.Source{File: from}, "is a URL or a list, which tells commands where to connect, and not the broker where to listen")
				return report
			})
		default:
			in.Flags = append(in.Flags, config.Flag{Origin: from, Path: flag.path, Value: flag.value})
		}
	}
	return config.Load(in)
}

// isForClients reports whether a variable that the broker shares with its commands has a value that only they can use.
func isForClients(address string) bool {
	return strings.Contains(address, "://") || strings.Contains(address, ",") || uri.IsFailover(address)
}

// boolText returns "" for a flag that was not given.
func boolText(flag *bool) string {
	if flag == nil {
		return ""
	}
	return strconv.FormatBool(*flag)
}

// origin names the variable that gave a flag its value, or else the flag.
func origin(flag, value string) string {
	if variable := "AMQD_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_")); os.Getenv(variable) == value {
		return variable
	}
	return "--" + flag
}
