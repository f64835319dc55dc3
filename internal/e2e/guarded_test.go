package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/amqd/amqd"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

// A guarded is a broker under test, in which each user's password is its name and "-hunter2".
type guarded struct {
	*testing.T
	ctx    context.Context // bounds every wait
	server *amqd.Server
	log    *logtest.Hook
}

// guardedSettings reads YAML for a broker in memory.
func guardedSettings(t *testing.T, yaml string) amqd.Config {
	t.Helper()
	file := filepath.Join(t.TempDir(), "amqd.yaml")
	if !strings.Contains(yaml, "listeners:") {
		yaml += "\nlisten: {openwire: '127.0.0.1:0'}"
	}
	if err := os.WriteFile(file, []byte(yaml+"\nmemory: true"), 0o600); err != nil {
		t.Fatal(err)
	}
	settings, err := amqd.LoadConfig(file)
	if err != nil {
		t.Fatal(err)
	}
	return settings
}

// startGuarded also fails the test if a password reaches the log.
func startGuarded(t *testing.T, settings amqd.Config) *guarded {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	logger, log := logtest.NewNullLogger()
	logger.SetLevel(logrus.TraceLevel)
	server, err := amqd.Start(ctx, settings, amqd.WithLogger(logger))
	t.Cleanup(cancel)
	g := &guarded{t, ctx, server, log}
	g.ok(err)
	t.Cleanup(func() {
		g.ok(server.Close())
		if g.logged("hunter2") {
			t.Error("a password is in the log")
		}
	})
	return g
}

func (g *guarded) logged(text string) bool {
	return slices.ContainsFunc(g.log.AllEntries(), func(e *logrus.Entry) bool {
		line, _ := e.String()
		return strings.Contains(line, text)
	})
}

// until waits for something that the broker does by itself.
func (g *guarded) until(happened func() bool) {
	g.Helper()
	for !happened() {
		g.ok(g.ctx.Err())
		time.Sleep(time.Millisecond)
	}
}

// auditLine returns the fields of the first line of the audit trail that has the wanted ones, or nil.
func (g *guarded) auditLine(want logrus.Fields) logrus.Fields {
	for _, e := range g.log.AllEntries() {
		matches := e.Data["audit"] != nil
		for name, value := range want {
			matches = matches && fmt.Sprint(e.Data[name]) == fmt.Sprint(value)
		}
		if matches {
			return e.Data
		}
	}
	return nil
}

// audited waits for such a line.
func (g *guarded) audited(want logrus.Fields) logrus.Fields {
	g.Helper()
	g.until(func() bool { return g.auditLine(want) != nil })
	return g.auditLine(want)
}

func (g *guarded) ok(err error) {
	g.Helper()
	if err != nil {
		g.Fatal(err)
	}
}

// throws wants an exception of a class, given without its package.
func (g *guarded) throws(class string, err error) {
	g.Helper()
	thrown, ok := errors.AsType[*openwire.Throwable](err)
	if !ok || !strings.HasSuffix(thrown.Class, "."+class) || strings.Contains(thrown.Message, "hunter2") {
		g.Fatalf("got %v, want a %s that holds no password", err, class)
	}
}

func (g *guarded) dial(options client.Options) (*client.Conn, error) {
	conn, err := client.Dial(g.ctx, g.server.Addr("openwire").String(), options)
	if err == nil {
		g.Cleanup(func() { conn.Close() })
	}
	return conn, err
}

func (g *guarded) as(user, clientID string) *client.Conn {
	g.Helper()
	conn, err := g.dial(client.Options{User: user, Password: user + "-hunter2", ClientID: clientID})
	g.ok(err)
	return conn
}

func (g *guarded) send(conn *client.Conn, to openwire.Destination) error {
	return conn.Send(g.ctx, to, client.NewText("m"))
}

func (g *guarded) consumer(conn *client.Conn, from openwire.Destination, options client.ConsumerOptions) *client.Consumer {
	g.Helper()
	consumer, err := conn.Consume(g.ctx, from, options)
	g.ok(err)
	return consumer
}

func (g *guarded) receive(consumer *client.Consumer) client.Delivery {
	g.Helper()
	delivery, err := consumer.Receive(g.ctx)
	g.ok(err)
	return delivery
}

func (g *guarded) depth(conn *client.Conn, queue string) (n int) {
	g.Helper()
	for _, err := range conn.Browse(g.ctx, openwire.Queue(queue), "") {
		g.ok(err)
		n++
	}
	return n
}
