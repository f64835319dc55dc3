package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	logtest "github.com/sirupsen/logrus/hooks/test"
	"go.uber.org/goleak"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/amqd/amqd"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/node"
	"github.com/amqd/amqd/internal/store/storetest"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

var ordersQueue = openwire.Queue("orders")

// An embedded is a broker on loopback that ends with its test.
type embedded struct {
	running
	server *amqd.Server // nil after embedOnDisk
	t      *testing.T
}

// running is what an amqd.Server and a node.Node have in common.
type running interface {
	Addr(listener string) net.Addr
	Ready() <-chan struct{}
	Done() <-chan struct{}
	Err() error
	Close() error
}

func embed(t *testing.T, config amqd.Config, options ...amqd.Option) embedded {
	t.Helper()
	logger, _ := logtest.NewNullLogger()
	config.Listen.OpenWire = "127.0.0.1:0"
	server, err := amqd.Start(t.Context(), config, append([]amqd.Option{amqd.WithLogger(logger)}, options...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Close() })
	return embedded{running: server, server: server, t: t}
}

// embedOnDisk puts the data directory on a disk that the test can break.
func embedOnDisk(t *testing.T, disk vfs.FS) embedded {
	t.Helper()
	logger, _ := logtest.NewNullLogger()
	settings := config.Config{Data: "data", Listen: config.Listen{OpenWire: "127.0.0.1:0"}}
	started, err := node.Start(t.Context(), settings, node.Options{Logger: logger, Disk: disk})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = started.Close() })
	return embedded{running: started, t: t}
}

// eventually retries f, which waits for something that gives no signal.
func (e embedded) eventually(f func() error) {
	e.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if err := f(); err == nil {
			return
		} else if time.Now().After(deadline) {
			e.t.Fatal(err)
		}
	}
}

func (e embedded) dial() (conn *client.Conn) {
	e.t.Helper()
	e.eventually(func() (err error) {
		conn, err = client.Dial(e.t.Context(), e.Addr("openwire").String(), client.Options{})
		return err
	})
	e.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (e embedded) send(text string) {
	e.t.Helper()
	if err := e.dial().Send(e.t.Context(), ordersQueue, client.NewText(text)); err != nil {
		e.t.Fatal(err)
	}
}

func (e embedded) texts() (texts []string) {
	e.t.Helper()
	for m, err := range e.dial().Browse(e.t.Context(), ordersQueue, "") {
		if err != nil {
			e.t.Fatal(err)
		}
		text, _ := m.Text()
		texts = append(texts, text)
	}
	return texts
}

func TestCloseLeavesNothingRunning(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	e := embed(t, amqd.Config{Data: t.TempDir(), Listen: amqd.Listen{STOMP: "127.0.0.1:0", HTTP: "127.0.0.1:0"}})
	conn := e.dial()
	if err := errors.Join(conn.Send(t.Context(), ordersQueue, client.NewText("m1")), e.Close()); err != nil {
		t.Fatal(err)
	}
	<-conn.Done()
}

func TestAStandbyTakesOverWithTheMessages(t *testing.T) {
	config := amqd.Config{Data: t.TempDir(), Listen: amqd.Listen{HTTP: "127.0.0.1:0"}}
	active, standby := embed(t, config), embed(t, config)
	active.send("m1")
	if addr := standby.Addr("openwire"); addr != nil {
		t.Fatalf("the standby listens for clients on %v", addr)
	}
	if err := active.Close(); err != nil {
		t.Fatal(err)
	}
	<-standby.Ready()
	for _, probe := range []string{"/healthz", "/readyz"} {
		response, err := http.Get("http://" + standby.Addr("http").String() + probe)
		if err != nil {
			t.Fatal(err)
		}
		if _ = response.Body.Close(); response.StatusCode != http.StatusOK {
			t.Errorf("%s answers %s after the takeover", probe, response.Status)
		}
	}
	if got := standby.texts(); !slices.Equal(got, []string{"m1"}) {
		t.Errorf("the standby has %q", got)
	}
	if err := embed(t, config).Close(); err != nil {
		t.Errorf("stopping a standby: %v", err)
	}
}

func TestABrokerIsRebuiltAfterItsDiskFailed(t *testing.T) {
	disk := storetest.NewDisk()
	e := embedOnDisk(t, disk)
	e.send("confirmed")
	conn := e.dial()
	disk.FailFrom(disk.Steps())
	if err := conn.Send(t.Context(), ordersQueue, client.NewText("unknown")); err == nil {
		t.Fatal("a failed disk confirmed a send")
	}
	<-conn.Done()
	disk.Heal()
	e.eventually(func() error { return e.dial().Send(t.Context(), ordersQueue, client.NewText("later")) })
	if got := e.texts(); got[0] != "confirmed" || got[len(got)-1] != "later" {
		t.Errorf("the queue has %q", got)
	}
}

func TestAFullDiskRefusesSendsWhileConsumersDrain(t *testing.T) {
	disk := storetest.NewDisk()
	disk.SetCapacity(1 << 30)
	e := embedOnDisk(t, disk)
	e.send("early")
	conn, ctx := e.dial(), t.Context()
	hog, err := disk.Create("hog", vfs.WriteCategoryUnspecified)
	if err == nil {
		err = errors.Join(hog.Preallocate(0, 1<<30-disk.Used()-16<<20), hog.Close())
	}
	if err != nil {
		t.Fatal(err)
	}
	e.eventually(func() error {
		if err := conn.Send(ctx, openwire.Queue("filler"), client.NewText("m")); err == nil || !strings.Contains(err.Error(), "the disk is full") {
			return fmt.Errorf("a send to a full disk: %w", err)
		}
		return nil
	})
	consumer, err := conn.Consume(ctx, ordersQueue, client.ConsumerOptions{})
	if err != nil {
		t.Fatal(err)
	}
	_, err = consumer.Receive(ctx)
	if err = errors.Join(err, consumer.Close(ctx)); err != nil {
		t.Fatal(err)
	}
	disk.SetCapacity(1 << 40)
	e.eventually(func() error { return conn.Send(ctx, ordersQueue, client.NewText("late")) })
	if got := e.texts(); !slices.Equal(got, []string{"late"}) {
		t.Errorf("the queue has %q", got)
	}
}

func TestABusyPortStopsTheStartAndFreesTheRest(t *testing.T) {
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = busy.Close() }()
	logger, _ := logtest.NewNullLogger()
	config := amqd.Config{Data: t.TempDir(), Listen: amqd.Listen{OpenWire: busy.Addr().String()}}
	if _, err := amqd.Start(context.Background(), config, amqd.WithLogger(logger)); err == nil || !strings.Contains(err.Error(), "already in use") {
		t.Fatalf("got the error %v", err)
	}
	embed(t, config).send("the data directory is free again")
}

// Single sends are written by their sender's goroutine, until the socket takes only part of one.
func TestAClientThatStopsReadingLaterGetsEveryMessageWhole(t *testing.T) {
	const count, size = 1500, 16 << 10 // more than any socket buffers
	e, ctx := embed(t, amqd.Config{Memory: true}), t.Context()
	resume, got := make(chan struct{}), make(chan *openwire.Message, count)
	_, err := e.dial().Consume(ctx, ordersQueue, client.ConsumerOptions{Prefetch: count, Handler: func(d client.Delivery) {
		<-resume
		got <- d.Message
	}})
	producer := e.dial()
	for i := 0; i < count && err == nil; i++ {
		err = producer.Send(ctx, ordersQueue, client.NewBytes(bytes.Repeat([]byte{byte(i)}, size)))
	}
	if close(resume); err != nil {
		t.Fatal(err)
	}
	for i := range count {
		if m := <-got; !bytes.Equal(m.Content, bytes.Repeat([]byte{byte(i)}, size)) {
			t.Fatalf("message %d is damaged or out of order", i)
		}
	}
}

// A long run of acks is read in batches, from a socket that is muted meanwhile.
func TestAConnectionIsHeardDuringAndAfterAStreamOfAcks(t *testing.T) {
	const count = 1500 // more than the prefetch, so the last need the acks of the first
	e, ctx := embed(t, amqd.Config{Memory: true}), t.Context()
	producer, consumer, got := e.dial(), e.dial(), make(chan struct{}, count)
	_, err := consumer.Consume(ctx, ordersQueue, client.ConsumerOptions{Handler: func(client.Delivery) { got <- struct{}{} }})
	for _, silence := range []time.Duration{0, 20 * time.Millisecond} {
		for i := 0; i < count && err == nil; i++ {
			err = producer.SendAsync(ctx, ordersQueue, client.NewText("order"))
		}
		if err != nil {
			t.Fatal(err)
		}
		for range count {
			<-got
		}
		time.Sleep(silence)
		soon, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		if err := consumer.Flush(soon); err != nil {
			t.Fatalf("a request after %v of silence: %v", silence, err)
		}
	}
}
