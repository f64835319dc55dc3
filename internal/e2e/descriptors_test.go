//go:build unix

package e2e

import (
	"net/http"
	"syscall"
	"testing"

	"github.com/amqd/amqd"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

// startWithFewFiles lowers the process's limit only for the start, so that the test's own sockets do not count.
func startWithFewFiles(t *testing.T, settings amqd.Config, files uint64) *guarded {
	setLimit := func(limit syscall.Rlimit) {
		if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
			t.Fatal(err)
		}
	}
	var usual syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &usual); err != nil {
		t.Fatal(err)
	}
	setLimit(syscall.Rlimit{Cur: files, Max: usual.Max})
	defer setLimit(usual)
	return startGuarded(t, settings)
}

func TestConnectionsLeaveTheStoreItsDescriptors(t *testing.T) {
	const files, storeNeeds = 200, 80
	g := startWithFewFiles(t, amqd.Config{Data: t.TempDir(), Listen: amqd.Listen{OpenWire: "127.0.0.1:0", HTTP: "127.0.0.1:0"}}, files)
	sender := g.as("ann", "")
	untilRefused := func(connect func() error) (taken int) {
		for taken < files && connect() == nil {
			taken++
		}
		return taken
	}
	clients := untilRefused(func() error {
		_, err := g.dial(client.Options{})
		return err
	})
	operators := untilRefused(func() error {
		keeper := &http.Client{Transport: &http.Transport{}} // of one idle connection
		t.Cleanup(keeper.CloseIdleConnections)
		response, err := keeper.Head("http://" + g.server.Addr("http").String() + "/healthz")
		if err != nil {
			return err
		}
		return response.Body.Close()
	})
	if clients == 0 || operators == 0 || clients+operators > files-storeNeeds {
		t.Errorf("of %d descriptors, clients got %d and HTTP got %d", files, clients, operators)
	}
	if !g.logged("raise the limit on open files") {
		t.Error("the log does not say what to raise")
	}
	g.ok(g.send(sender, openwire.Queue("q")))
}
