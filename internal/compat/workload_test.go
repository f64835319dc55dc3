package compat_test

import (
	"bytes"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/amqd/amqd"
	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

// distant is a delay that no test will see end by the real clock.
const distant = 80 * 365 * 24 * time.Hour

// noLocalSubscription must be resumed with noLocal, which the API does not show. Otherwise it would be replaced.
const noLocalSubscription = "no-local"

// user is whom the tests log in as, and so the owner of the stored branch.
const user = "teller"

var (
	orders  = openwire.Queue("orders")
	exports = openwire.Queue("exports")
	prices  = openwire.Topic("prices.eu")
)

var workloadConfig = amqd.Config{Destinations: []amqd.Destination{
	{Queue: "retried", Redelivery: &amqd.Redelivery{InitialDelay: new(distant)}},
	{Queue: "busy", DetectDuplicates: new(false)}, // fingerprints do not compress
	{Queue: "indexed", DetectDuplicates: new(false), Index: &amqd.Index{Properties: []string{"orderId"}}},
	{Queue: "kept.>", History: &amqd.History{Keep: distant}},
	{Queue: "kept.briefly", History: &amqd.History{Keep: time.Millisecond}},
}}

// A workload makes a broker store every kind of record.
type workload struct {
	node
	conn *client.Conn
}

func (w workload) text(text string, properties map[string]any) *openwire.Message {
	m := client.NewText(text)
	check(w.t, m.SetProperties(properties))
	return m
}

func (w workload) send(to openwire.Destination, messages ...*openwire.Message) {
	w.t.Helper()
	for _, m := range messages {
		check(w.t, w.conn.Send(w.t.Context(), to, m))
	}
}

// take sends a message to a queue of its own and receives it, but does not acknowledge it.
func (w workload) take(queue string) (*client.Consumer, client.Delivery) {
	w.t.Helper()
	w.send(openwire.Queue(queue), client.NewText("taken from "+queue))
	consumer := must(w.conn.Consume(w.t.Context(), openwire.Queue(queue), client.ConsumerOptions{Ack: client.IndividualAck}))(w.t)
	return consumer, must(consumer.Receive(w.t.Context()))(w.t)
}

// settle stores what a clean stop leaves in place.
func settle(n node) {
	w := workload{n, n.dial("")}
	w.index()
	w.messages()
	w.subscriptions()
	w.jobs()
	w.branches()
	w.departures()
	w.history()
	w.amqp()
	storeMQTT(n)
	offerImports(n)
	importFile(n, 1)
	check(w.t, w.conn.Close())
}

func (w workload) messages() {
	full := w.text("every header, é世😀", map[string]any{
		"bool": true, "byte": int8(-1), "short": int16(2), "int": int32(3), "long": int64(1) << 40,
		"float": float32(0.5), "double": 0.25, "string": "é世", "bytes": []byte{1, 2}, "null": nil,
	})
	full.CorrelationID, full.Type, full.GroupID = openwire.NewString("c-1"), openwire.NewString("order"), openwire.NewString("g-1")
	full.ReplyTo, full.Expiration = openwire.Queue("replies"), time.Now().Add(distant).UnixMilli()

	table, stream, object, blob, plain := client.NewBytes(nil), client.NewBytes(nil), client.NewBytes([]byte("\xac\xed\x00\x05p")), client.NewBytes(nil), client.NewBytes(nil)
	check(w.t, errors.Join(table.SetMapBody(map[string]any{"total": int32(120)}), stream.SetStreamBody([]any{"a", int64(1)})))
	object.Kind, blob.Kind, plain.Kind = openwire.ObjectMessage, openwire.BlobMessage, openwire.PlainMessage
	blob.Blob = &openwire.Blob{RemoteBlobURL: "file:///orders/1.pdf", MimeType: "application/pdf"}

	var deflated bytes.Buffer
	deflater := zlib.NewWriter(&deflated)
	_, err := deflater.Write(client.NewText("compressed").Content)
	check(w.t, errors.Join(err, deflater.Close()))
	compressed := client.NewText("")
	compressed.Content, compressed.Compressed = deflated.Bytes(), true

	large := client.NewBytes(bytes.Repeat([]byte("large enough for a blob file "), 1000))
	w.send(orders, full, table, stream, object, blob, plain, compressed, large)

	for priority := range uint8(10) {
		m := client.NewText(fmt.Sprint("priority ", priority))
		m.Priority = priority
		w.send(openwire.Queue("priorities"), m)
	}
	w.send(openwire.Queue("shared.a,shared.b"), client.NewText("one body in two queues"))
	must(w.conn.Request(w.t.Context(), &openwire.DestinationInfo{ConnectionID: w.conn.ID(), Destination: openwire.Topic("created")}))(w.t)
}

// index has a segment stored. Most of the messages that it covers are not, which keeps the fixtures small.
func (w workload) index() {
	queue, filler := openwire.Queue("indexed"), client.NewBytes(nil)
	filler.Persistent = false
	w.send(queue, w.text("in a stored index", map[string]any{"orderId": "order-1"}))
	for range browser.SegmentSize - 1 {
		check(w.t, w.conn.SendAsync(w.t.Context(), queue, filler))
	}
	check(w.t, w.conn.Flush(w.t.Context()))
	awaitRest()
}

func (w workload) subscriptions() {
	ctx := w.t.Context()
	for _, s := range []struct {
		topic string
		client.ConsumerOptions
	}{
		{"prices.eu", client.ConsumerOptions{Durable: "selective", Selector: "price > 10"}},
		{"prices.eu", client.ConsumerOptions{Durable: noLocalSubscription, NoLocal: true}},
		{"prices.>", client.ConsumerOptions{Durable: "wildcard"}},
	} {
		conn := w.dial("client-" + s.Durable)
		check(w.t, errors.Join(must(conn.Consume(ctx, openwire.Topic(s.topic), s.ConsumerOptions))(w.t).Close(ctx), conn.Close()))
	}
	w.send(prices, w.text("cheap", map[string]any{"price": 1}), w.text("dear", map[string]any{"price": 20}))
	w.send(openwire.Topic("prices.us,prices.asia"), client.NewText("by a topic that it does not name"))

	virtual := openwire.Queue("Consumer.a.VirtualTopic.events")
	check(w.t, must(w.conn.Consume(ctx, virtual, client.ConsumerOptions{}))(w.t).Close(ctx))
	w.send(openwire.Topic("VirtualTopic.events"), client.NewText("through a virtual topic"))
}

func (w workload) jobs() {
	const delay = "AMQ_SCHEDULED_DELAY"
	w.send(openwire.Queue("scheduled"),
		w.text("delayed", map[string]any{delay: distant.Milliseconds()}),
		w.text("periodic", map[string]any{delay: distant.Milliseconds() + 60_000, "AMQ_SCHEDULED_PERIOD": 3_600_000, "AMQ_SCHEDULED_REPEAT": 2}),
		w.text("by cron", map[string]any{delay: distant.Milliseconds() + 120_000, "AMQ_SCHEDULED_CRON": "0 * * * *"}))
}

func (w workload) branches() {
	ctx := w.t.Context()
	prepare := func(id string, acks ...client.Delivery) *client.Tx {
		tx := must(w.conn.BeginXA(ctx, openwire.XATransactionID{FormatID: 7, GlobalID: id, BranchQualifier: "\x00\xff"}))(w.t)
		for _, d := range acks {
			check(w.t, tx.Ack(d))
		}
		check(w.t, tx.Send(ctx, openwire.Queue("xa.sent"), client.NewText("sent by a branch that is "+id)))
		check(w.t, tx.Send(ctx, prices, w.text("published by a branch that is "+id, map[string]any{"price": 30})))
		must(tx.Prepare(ctx))(w.t)
		return tx
	}
	check(w.t, prepare("committed").Commit(ctx))
	check(w.t, prepare("rolled back").Rollback(ctx))
	_, taken := w.take("xa.acknowledged")
	prepare("prepared", taken)

	large := must(w.conn.BeginXA(ctx, openwire.XATransactionID{FormatID: 7, GlobalID: "large"}))(w.t)
	check(w.t, large.Send(ctx, openwire.Queue("xa.large"), client.NewText("sent before the branch was large")))
	check(w.t, large.Send(ctx, openwire.Queue("xa.large"), client.NewText(strings.Repeat(" ", 4<<20))))
	must(large.Prepare(ctx))(w.t)
}

// departures has messages leave their queues in each way.
func (w workload) departures() {
	ctx := w.t.Context()
	for _, queue := range []string{"poisoned", "retried"} {
		consumer, taken := w.take(queue)
		check(w.t, errors.Join(taken.Poison("rejected"), consumer.Close(ctx)))
	}
	w.send(openwire.Queue("moved"), client.NewText(strings.Repeat("not written again ", 1000)))
	consumer, large := w.take("moved")
	check(w.t, errors.Join(large.Poison("rejected"), consumer.Close(ctx)))

	consumer, _ = w.take("returned")
	check(w.t, consumer.Close(ctx))

	w.send(openwire.Queue("deleted"), client.NewText("deleted with its queue"))
	check(w.t, w.conn.DeleteDestination(ctx, openwire.Queue("deleted")))

	const enoughToRaiseTheFloor = 4200
	busy := openwire.Queue("busy")
	for i := range enoughToRaiseTheFloor + 1 {
		check(w.t, w.conn.SendAsync(ctx, busy, client.NewText(fmt.Sprint("number ", i))))
	}
	consumer = must(w.conn.Consume(ctx, busy, client.ConsumerOptions{}))(w.t)
	for range enoughToRaiseTheFloor {
		must(consumer.Receive(ctx))(w.t)
	}
	check(w.t, consumer.Close(ctx))
}

// keptProperty marks the messages whose stories are in a transcript.
const keptProperty = "kept"

// history leaves past messages, with and without an index, and waiting ones that have a trail.
func (w workload) history() {
	ctx := w.t.Context()
	receive := func(queue string, count int, settle func(client.Delivery) error) {
		for i := range count {
			w.send(openwire.Queue(queue), w.text("kept by "+queue, map[string]any{keptProperty: i}))
		}
		consumer := must(w.conn.Consume(ctx, openwire.Queue(queue), client.ConsumerOptions{Ack: client.IndividualAck}))(w.t)
		for range count {
			check(w.t, settle(must(consumer.Receive(ctx))(w.t)))
		}
		check(w.t, consumer.Close(ctx))
	}
	const enoughForAnIndex = 256
	receive("kept.indexed", enoughForAnIndex, client.Delivery.Ack)
	receive("kept.briefly", 1, client.Delivery.Ack)
	receive("kept.rejected", 1, func(d client.Delivery) error { return d.Poison("rejected") })
	for _, queue := range []string{"kept.returned", "kept.deleted"} {
		receive(queue, 1, func(client.Delivery) error { return nil })
	}
	check(w.t, w.conn.DeleteDestination(ctx, openwire.Queue("kept.deleted")))
	awaitRest()
}

// interrupt begins what only a crash leaves in the store.
func interrupt(n node) {
	w, ctx := workload{n, n.dial("")}, n.t.Context()
	w.send(orders, client.NewText("only in the write-ahead log"))
	w.take("in.flight")
	leaveWill(n)

	// A transaction has a queue of its own once it is large.
	tx, filler := must(w.conn.Begin(ctx))(w.t), client.NewText(strings.Repeat(" ", 5<<20))
	filler.Persistent = false
	check(w.t, errors.Join(tx.Send(ctx, orders, filler), tx.Send(ctx, orders, client.NewText("never committed"))))

	var deaf atomic.Bool
	peer := startPeer(w.t, w.relay(&deaf))
	far := must(peer.dial("").Consume(ctx, exports, client.ConsumerOptions{}))(w.t)
	w.send(exports, client.NewText("proof that the bridge is up"))
	must(far.Receive(ctx))(w.t)
	eventually(w.t, func() error { return wantEmpty(n, exports.Name) })
	deaf.Store(true)
	w.send(exports, client.NewText("on its way over a bridge"))
	must(far.Receive(ctx))(w.t)
}

// relay returns a port that leads one connection to the broker, which hears nothing of it once deaf is set.
func (w workload) relay(deaf *atomic.Bool) net.Addr {
	port := must(net.Listen("tcp", "127.0.0.1:0"))(w.t)
	near := must(net.Dial("tcp", w.Addr("openwire").String()))(w.t)
	w.t.Cleanup(func() { _, _ = port.Close(), near.Close() })
	go func() {
		far, err := port.Accept()
		if err != nil {
			return
		}
		go func() {
			_, _ = io.Copy(far, near) // either end has closed
			_ = far.Close()
		}()
		for buffer := make([]byte, 4096); err == nil; {
			var n int
			if n, err = far.Read(buffer); err == nil && !deaf.Load() {
				_, err = near.Write(buffer[:n])
			}
		}
	}()
	return port.Addr()
}
