package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/amqd/amqd/internal/bench/soak"
)

type soakCommand struct {
	Duration time.Duration `default:"1h" help:"How long the traffic runs."`
}

func (sc *soakCommand) Validate() error {
	if sc.Duration < soak.Shortest {
		return fmt.Errorf("a duration of %v leaves no room for the restarts; give %v or more", sc.Duration, soak.Shortest)
	}
	return nil
}

func (sc *soakCommand) Run(ctx context.Context, r *rig) error {
	var ports soak.Ports
	for _, port := range []*string{&ports.OpenWire, &ports.STOMP, &ports.AMQP, &ports.MQTT, &ports.WebSocket, &ports.HTTP} {
		var err error
		*port, err = freeAddress()
		if err != nil {
			return err
		}
	}
	dir, err := os.MkdirTemp(r.Out, "data-")
	if err != nil {
		return err
	}
	b := &soakedBroker{rig: r, dir: dir, address: ports.OpenWire}
	if err := os.WriteFile(b.config(), []byte(ports.Config()), 0o644); err != nil {
		return err
	}
	if err := soak.Run(ctx, b, ports, sc.Duration, os.Stdout); err != nil {
		return errors.Join(err, fmt.Errorf("the broker's data is kept in %s", dir))
	}
	return os.RemoveAll(dir)
}

// A soakedBroker is one amqd, launched again and again on the same data.
type soakedBroker struct {
	rig          *rig
	dir, address string
	process      *process
}

func (b *soakedBroker) config() string { return filepath.Join(b.dir, "amqd.yaml") }

func (b *soakedBroker) Start(ctx context.Context) error {
	args := []string{"serve", "--config", b.config(), "--data", filepath.Join(b.dir, "data")}
	cmd := exec.Command(b.rig.Amqd, append(args, b.rig.AmqdArgs...)...)
	p, err := launch(ctx, cmd, b.address, filepath.Join(b.rig.Out, "soak.log"))
	if err == nil {
		b.process = p
	}
	return err
}

func (b *soakedBroker) Kill() { b.process.kill() }

func (b *soakedBroker) Terminate() error { return b.process.terminate() }

func (b *soakedBroker) DiskBytes() float64 { return diskUse(b.dir) }
