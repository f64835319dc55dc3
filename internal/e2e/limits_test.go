package e2e

import (
	"io"
	"net"
	"testing"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

func TestConnectionLimitsRefuseOnlyWhileReached(t *testing.T) {
	for setting, yaml := range map[string]string{
		"limits.connections": "limits: {connections: 2}",
		"max_connections":    "listeners: [{address: '127.0.0.1:0', max_connections: 2}]",
	} {
		g := startGuarded(t, guardedSettings(t, yaml))
		first, second := g.as("ann", ""), g.as("ann", "")
		if _, err := g.dial(client.Options{}); err == nil || !g.logged(setting) {
			t.Fatalf("a third connection got %v; want it refused, and %s named in the log", err, setting)
		}
		g.ok(g.send(second, openwire.Queue("q")))
		g.ok(first.Close())
		for _, err := g.dial(client.Options{}); err != nil; _, err = g.dial(client.Options{}) {
			g.ok(g.ctx.Err()) // until the broker has seen the socket close
		}
	}
}

func TestFrameSizeLimit(t *testing.T) {
	g := startGuarded(t, guardedSettings(t, "limits: {frame_size: 64KiB}"))
	queue := openwire.Queue("q")
	g.ok(g.as("ann", "").Send(g.ctx, queue, client.NewBytes(make([]byte, 60<<10))))
	if err := g.as("ann", "").Send(g.ctx, queue, client.NewBytes(make([]byte, 65<<10))); err == nil {
		t.Error("a message beyond the frame size was taken")
	}
	if n := g.depth(g.as("ann", ""), "q"); n != 1 {
		t.Errorf("the queue holds %d messages, want 1", n)
	}
}

func TestSilentClientIsClosedAfterTheHandshakeTime(t *testing.T) {
	g := startGuarded(t, guardedSettings(t, `
limits: {handshake_timeout: 20ms}
tls: {key_store: ../auth/testdata/client.p12, key_store_password: storepass}
listeners:
  - {name: plain, address: "127.0.0.1:0"}
  - {name: secure, address: "127.0.0.1:0", tls: true}
  - {name: auto, address: "127.0.0.1:0", protocol: auto}`))
	for _, listener := range []string{"plain", "secure", "auto"} {
		socket, err := net.Dial("tcp", g.server.Addr(listener).String())
		g.ok(err)
		deadline, _ := g.ctx.Deadline()
		g.ok(socket.SetDeadline(deadline))
		_, err = io.Copy(io.Discard, socket)
		g.ok(err)
		g.ok(g.ctx.Err()) // else it was the broker's stop that closed it
		g.ok(socket.Close())
	}
}

func TestDestinationLimit(t *testing.T) {
	g := startGuarded(t, guardedSettings(t, "limits: {destinations: 2}"))
	conn := g.as("ann", "")
	g.ok(g.send(conn, openwire.Queue("a,b")))
	g.throws("ResourceAllocationException", g.send(conn, openwire.Topic("c")))
	_, err := conn.TempQueue(g.ctx)
	g.throws("ResourceAllocationException", err)
	g.ok(conn.DeleteDestination(g.ctx, openwire.Queue("a")))
	g.ok(g.send(conn, openwire.Topic("c")))
}

func TestConsumerLimitIsForEachConnection(t *testing.T) {
	g := startGuarded(t, guardedSettings(t, "limits: {consumers_per_connection: 1}"))
	conn, queue := g.as("ann", ""), openwire.Queue("q")
	first := g.consumer(conn, queue, client.ConsumerOptions{})
	_, err := conn.Consume(g.ctx, queue, client.ConsumerOptions{})
	g.throws("ResourceAllocationException", err)
	g.consumer(g.as("ann", ""), queue, client.ConsumerOptions{})
	g.ok(first.Close(g.ctx))
	g.consumer(conn, queue, client.ConsumerOptions{})
}
