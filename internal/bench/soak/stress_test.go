package soak

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/amqd/amqd"
)

var smallLimits = Limits{Memory: 64 << 20, Disk: 512 << 20}

func TestASeedDecidesItsMix(t *testing.T) {
	distinct := map[string]bool{}
	for seed := range uint64(100) {
		mix := DrawMix(seed, smallLimits)
		if again := DrawMix(seed, smallLimits); mix.String() != again.String() {
			t.Fatalf("seed %d gave\n%v\nand then\n%v", seed, mix, again)
		}
		distinct[mix.String()] = true
		for _, l := range mix.loads {
			if copies := l.count * l.fanOut; copies < 1 || copies > maxCopies || int64(copies*l.size) > 4*smallLimits.MaxResident() {
				t.Errorf("seed %d is out of bounds: %v", seed, l)
			}
		}
	}
	if len(distinct) < 100 {
		t.Errorf("100 seeds gave %d mixes", len(distinct))
	}
}

// An embedded is a lone broker that a mix does not restart.
type embedded struct {
	Group
	server *amqd.Server
}

func (e embedded) Ports() Ports {
	return Ports{OpenWire: e.server.Addr("openwire").String(), HTTP: e.server.Addr("http").String()}
}

func TestAMildMixBalances(t *testing.T) {
	file := filepath.Join(t.TempDir(), "amqd.yaml")
	if err := os.WriteFile(file, []byte(smallLimits.Config()), 0o600); err != nil {
		t.Fatal(err)
	}
	settings, err := amqd.LoadConfig(file)
	if err != nil {
		t.Fatal(err)
	}
	settings.Data, settings.Listen = t.TempDir(), amqd.Listen{OpenWire: "127.0.0.1:0", HTTP: "127.0.0.1:0"}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	logger, _ := logtest.NewNullLogger()
	server, err := amqd.Start(ctx, settings, amqd.WithLogger(logger))
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()

	mix := &Mix{limits: smallLimits, interruption: noRestart, loads: []*load{
		{flow: flow{name: "transacted"}, shape: toQueue, fanOut: 1, transaction: 2, online: true},
		{flow: flow{name: "expired", ttl: time.Millisecond}, shape: toDurables, fanOut: 3, nonAckers: 1},
		{flow: flow{name: "scheduled", delay: time.Millisecond, transient: true}, shape: toVirtualTopic, fanOut: 3},
	}}
	for _, l := range mix.loads {
		l.size, l.count, l.senders, l.prefetch = 100, 10, 1, 5
	}
	if err := Stress(ctx, embedded{server: server}, mix, io.Discard); err != nil {
		t.Fatal(err)
	}
	for i, want := range []int{8, 30, 30} { // the fifth transaction is rolled back
		if got := accounts(mix.loads[i].accounts).total().confirmed; got != want {
			t.Errorf("%s had %d copies confirmed, want %d", mix.loads[i].name, got, want)
		}
	}
}
