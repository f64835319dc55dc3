package e2e

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/amqd/amqd"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/node"
	"github.com/amqd/amqd/internal/store/storetest"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

func (g *guarded) reload(yaml string) {
	g.Helper()
	g.ok(g.server.Reload(guardedSettings(g.T, yaml)))
}

func (g *guarded) dialAt(address string) (*client.Conn, error) {
	conn, err := client.Dial(g.ctx, address, client.Options{})
	if err == nil {
		g.Cleanup(func() { conn.Close() })
	}
	return conn, err
}

func (g *guarded) at(listener string) *client.Conn {
	g.Helper()
	conn, err := g.dialAt(g.server.Addr(listener).String())
	g.ok(err)
	return conn
}

func TestListenersComeAndGo(t *testing.T) {
	g := startGuarded(t, guardedSettings(t, "listeners: [{address: '127.0.0.1:0'}, {address: '127.0.0.1:0'}]"))
	first, second := g.at("openwire"), g.at("openwire-2")
	kept := g.server.Addr("openwire-2").String()
	g.ok(g.send(second, ordersQueue))
	g.receive(g.consumer(first, ordersQueue, client.ConsumerOptions{Ack: client.ClientAck}))

	// The second takes the name of the first, and keeps its clients all the same.
	g.reload(fmt.Sprintf(`listeners: [{address: '%s', max_connections: 2, wire_format: {version: 9}},
  {name: new, address: '127.0.0.1:0', protocol: auto}, {address: '127.0.0.1:0', protocol: http}]`, kept))
	g.wantClosed(first)
	g.receive(g.consumer(second, ordersQueue, client.ConsumerOptions{})) // what the first held is back
	if version := g.at("openwire").Format().Version; version != 9 || g.server.Addr("openwire-2") != nil {
		t.Errorf("a new client speaks version %d, and the old name has the address %v", version, g.server.Addr("openwire-2"))
	}
	if _, err := g.dialAt(kept); err == nil {
		t.Error("a third client got in, so the one from before the reload does not count")
	}
	g.at("new")

	g.reload(fmt.Sprintf("listeners: [{address: '%s'}, {address: '127.0.0.1:0', protocol: http}]", kept))
	overview, err := g.request("", "GET /api/v1/broker", "")
	g.ok(err)
	if strings.Contains(overview, "auto://") || !strings.Contains(overview, "tcp://"+kept) {
		t.Errorf("the API shows %s", overview)
	}
	g.at("openwire")
	g.reload(fmt.Sprintf("listeners: [{address: '%s'}]\nlimits: {connections: 1}", kept))
	if _, err := g.dialAt(kept); err == nil {
		t.Error("a client got in beyond limits.connections")
	}
	g.ok(second.Flush(g.ctx))
}

func TestAListenerMovesToAnotherHostOnItsPort(t *testing.T) {
	g := startGuarded(t, guardedSettings(t, ""))
	conn := g.at("openwire")
	on := func(host, more string) string {
		return fmt.Sprintf("listeners: [{address: '%s:%d'%s}]", host, g.server.Addr("openwire").(*net.TCPAddr).Port, more)
	}
	g.reload(on("[::ffff:127.0.0.1]", "")) // which cannot be bound beside the old one
	g.ok(conn.Flush(g.ctx))
	g.at("openwire")

	g.reload(on("127.0.0.2", ""))
	g.wantClosed(conn)
	conn = g.at("openwire")
	g.reload(on("127.0.0.2", ", name: openwire, protocol: auto"))
	g.wantClosed(conn)
	g.at("openwire")
}

func TestABadReloadChangesNothing(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	g := startGuarded(t, guardedSettings(t, ""))
	conn, address := g.at("openwire"), g.server.Addr("openwire").String()
	changes := fmt.Sprintf(`log_level: error
composites: [{queue: orders, forward_to: [{queue: other}]}]
security: {users: [{name: ann, password: ann-hunter2}]}
listeners:
  - {address: '%s', protocol: auto}
`, address)
	for last, want := range map[string]string{
		fmt.Sprintf("  - {address: '%s'}", taken.Addr()):             "amqd.yaml:6: listener openwire: " + taken.Addr().String() + " is already in use",
		fmt.Sprintf("audit: {file: %q}", t.TempDir()+"/absent/file"): "amqd.yaml:6: audit.file: ",
	} {
		if err := g.server.Reload(guardedSettings(t, changes+last)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		before := g.depth(conn, "orders")
		g.ok(g.send(g.at("openwire"), ordersQueue)) // without a login, on the port that was freed for a moment
		if g.depth(conn, "orders") != before+1 || g.server.Addr("auto") != nil {
			t.Errorf("a part of the reload with %q is in force", last)
		}
	}
	g.reload("")
	if !g.logged("reloaded users") {
		t.Error("the log level has changed")
	}
}

func TestTheLogLevelFollowsReloads(t *testing.T) {
	logger, _ := logtest.NewNullLogger()
	e := embed(t, amqd.Config{Memory: true, LogLevel: "warn"}, amqd.WithLogger(logger.WithField("part", "broker")))
	for _, step := range []struct {
		was  logrus.Level
		next string
	}{{logrus.WarnLevel, "debug"}, {logrus.DebugLevel, ""}, {logrus.InfoLevel, ""}} {
		if got := logger.GetLevel(); got != step.was {
			t.Errorf("the level is %v, want %v", got, step.was)
		}
		if err := e.server.Reload(amqd.Config{Memory: true, LogLevel: step.next, Listen: amqd.Listen{OpenWire: "127.0.0.1:0"}}); err != nil {
			t.Fatal(err)
		}
	}
}

var toOrders = []amqd.Composite{{Queue: "alias", ForwardTo: []amqd.Target{{Queue: ordersQueue.Name}}}}

// sendThroughAlias needs the listener "added" and the composite toOrders.
func sendThroughAlias(t *testing.T, broker running, text string) error {
	address := broker.Addr("added")
	if address == nil {
		return errors.New("the added listener has not been bound")
	}
	conn, err := client.Dial(t.Context(), address.String(), client.Options{})
	if err != nil {
		return err
	}
	defer conn.Close()
	return conn.Send(t.Context(), openwire.Queue("alias"), client.NewText(text))
}

func TestAReloadSurvivesARebuild(t *testing.T) {
	disk := storetest.NewDisk()
	e := embedOnDisk(t, disk)
	_, err := e.running.(*node.Node).ReloadFrom(func() (config.Config, error) {
		return config.Config{
			Data: "data", Listen: config.Listen{OpenWire: "127.0.0.1:0"},
			Listeners: []config.Listener{{Name: "added", Address: "127.0.0.1:0"}}, Composites: toOrders,
		}, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	conn, address := e.dial(), e.Addr("added").String()
	disk.FailFrom(disk.Steps())
	if err := conn.Send(t.Context(), openwire.Queue("other"), client.NewText("unknown")); err == nil {
		t.Fatal("a failed disk confirmed a send")
	}
	<-conn.Done()
	disk.Heal()
	e.eventually(func() error { return sendThroughAlias(t, e, "later") })
	if got := e.texts(); len(got) == 0 || e.Addr("added").String() != address {
		t.Errorf("the queue has %q, and the listener has moved from %s to %s", got, address, e.Addr("added"))
	}
}

func TestAReloadSurvivesAChangeOfLeader(t *testing.T) {
	t.Parallel()
	configs := groupConfigs(t, nil)
	var nodes []embedded
	for _, config := range configs {
		nodes = append(nodes, embed(t, config))
	}
	leader := onLeader(nodes, holding(t))
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	for i, config := range configs {
		config.Listen.OpenWire, config.Composites = "127.0.0.1:0", toOrders
		config.Listeners = []amqd.Listener{{Name: "added", Address: taken.Addr().String()}}
		if err := nodes[i].server.Reload(config); err == nil {
			t.Errorf("node %d took a port that it could not bind as the leader", i)
		}
		config.Listeners[0].Address = "127.0.0.1:0"
		if err := nodes[i].server.Reload(config); err != nil {
			t.Fatal(err)
		}
	}
	if err := nodes[leader].Close(); err != nil {
		t.Fatal(err)
	}
	rest := append(nodes[:leader:leader], nodes[leader+1:]...)
	turn := 0
	rest[0].eventually(func() error {
		turn++
		return sendThroughAlias(t, rest[turn%2], "m")
	})
	onLeader(rest, holding(t, "m"))
}

// mount puts files in dir as Kubernetes does: each is a link through ..data, which is swapped in one step.
func mount(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	version, err := os.MkdirTemp(dir, "..version")
	for name, text := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(version, name), []byte(text), 0o600))
		if linkErr := os.Symlink(filepath.Join("..data", name), filepath.Join(dir, name)); !errors.Is(linkErr, os.ErrExist) {
			err = errors.Join(err, linkErr)
		}
	}
	next := filepath.Join(dir, "..data_tmp")
	if err = errors.Join(err, os.Symlink(filepath.Base(version), next), os.Rename(next, filepath.Join(dir, "..data"))); err != nil {
		t.Fatal(err)
	}
}

func TestALowerFrameSizeStillDeliversWhatIsQueued(t *testing.T) {
	const listeners = "listeners: [{address: '127.0.0.1:0'}]\n"
	g := startGuarded(t, guardedSettings(t, listeners))
	large := strings.Repeat("x", 100<<10)
	g.ok(g.at("openwire").Send(g.ctx, ordersQueue, client.NewText(large)))
	g.reload(listeners + "limits: {frame_size: 16KiB}")

	conn := g.at("openwire")
	g.receive(g.consumer(conn, ordersQueue, client.ConsumerOptions{}))
	if err := conn.Send(g.ctx, ordersQueue, client.NewText(large[:32<<10])); err == nil || !strings.Contains(err.Error(), "max_frame_size") {
		t.Errorf("a new message above the limit: %v", err)
	}
	g.ok(conn.Flush(g.ctx))
}
