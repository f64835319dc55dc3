// Bench measures real broker processes on this machine, over loopback. It needs Linux, for /proc.
//
// The targets in mk/bench.mk build what it launches and pass it their variables.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"
)

// A rig holds what every command needs to launch brokers.
type rig struct {
	Amqd     string   `default:"bin/amqd" type:"path" help:"The amqd binary."`
	AmqdArgs []string `sep:" " help:"More arguments for amqd serve, between spaces."`
	Java     string   `default:"interop/bench" type:"path" help:"The compiled Maven project."`
	Nats     string   `default:"bin/nats" type:"path" help:"The directory with nats-server and its client."`
	Out      string   `default:"dist/bench" type:"path" help:"Where results and logs go, and for a while the brokers' data."`
}

func main() {
	var commands struct {
		Rig       rig              `embed:""`
		Compare   compareCommand   `cmd:"" help:"Run the workloads against amqd, Classic, Artemis and nats-server."`
		Soak      soakCommand      `cmd:"" help:"Run mixed traffic through restarts, account for every message, and check that amqd stays level."`
		SoakChurn soakChurnCommand `cmd:"" help:"Check that amqd's CPU and memory stay level under amq-4853."`
		Stress    stressCommand    `cmd:"" help:"Play random mixes against amqd under a memory cap and on a small disk, and account for every message."`
		Scale     scaleCommand     `cmd:"" help:"Measure amqd's costs at one size and at ten times that."`
		Depth     depthCommand     `cmd:"" help:"Measure amqd with deep queues, and its use of the disk."`
		Group     groupCommand     `cmd:"" help:"Compare the persistent rate of three replicating nodes with that of one broker."`
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	parsed := kong.Parse(&commands, kong.Name("bench"), kong.Vars{"scaleParts": scaleParts}, kong.BindTo(ctx, (*context.Context)(nil)))
	parsed.FatalIfErrorf(os.MkdirAll(commands.Rig.Out, 0o755))
	err := parsed.Run(&commands.Rig)
	stop()
	parsed.FatalIfErrorf(err)
}
