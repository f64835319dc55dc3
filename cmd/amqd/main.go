// Command amqd is a message broker that takes the place of ActiveMQ Classic.
package main

import (
	"os"
	_ "time/tzdata" // cron entries follow TZ, and the image has no zone files

	"github.com/amqd/amqd/internal/cli"
)

func main() {
	os.Exit(cli.Main(os.Args[1:]))
}
