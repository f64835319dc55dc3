package network_test

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

var (
	orders = openwire.Queue("orders")
	prices = openwire.Topic("prices.eu")
	ctx    = context.Background()
)

// A user is a client of one node. Each of its actions lets the network settle.
type user struct {
	*client.Conn
	w *world
}

func (n *node) connect(options client.Options) user {
	n.w.t.Helper()
	socket, err := n.w.dial("", n.name)
	n.w.check(err)
	conn, err := client.New(ctx, socket, options)
	n.w.check(err)
	n.w.t.Cleanup(func() { _ = socket.Close() })
	return user{conn, n.w}
}

func (n *node) user() user { return n.connect(client.Options{}) }

// text returns a persistent message whose property "kind" is the first letter of its text.
func text(body string) *openwire.Message {
	m := client.NewText(body)
	if err := m.SetProperties(map[string]any{"kind": body[:1]}); err != nil {
		panic(err)
	}
	return m
}

// send sends a message for each word.
func (u user) send(to openwire.Destination, words string) {
	u.w.t.Helper()
	for word := range strings.FieldsSeq(words) {
		u.w.check(u.Send(ctx, to, text(word)))
	}
	settle()
}

// An inbox is a consumer, and what it has been sent.
type inbox struct {
	*client.Consumer
	w *world

	mu  sync.Mutex
	got []*openwire.Message
}

func (u user) open(from openwire.Destination, options client.ConsumerOptions) *inbox {
	u.w.t.Helper()
	in := &inbox{w: u.w}
	options.Handler = func(d client.Delivery) {
		in.mu.Lock()
		defer in.mu.Unlock()
		in.got = append(in.got, d.Message)
	}
	var err error
	in.Consumer, err = u.Consume(ctx, from, options)
	u.w.check(err)
	settle()
	return in
}

func (u user) consume(from openwire.Destination) *inbox {
	u.w.t.Helper()
	return u.open(from, client.ConsumerOptions{})
}

// only consumes the messages of one kind.
func (u user) only(kind string, from openwire.Destination) *inbox {
	u.w.t.Helper()
	return u.open(from, client.ConsumerOptions{Selector: "kind = '" + kind + "'"})
}

// stall opens a consumer that is too busy ever to take a message.
func (u user) stall(from openwire.Destination) *inbox {
	u.w.t.Helper()
	consumer, err := u.Consume(ctx, from, client.ConsumerOptions{Pull: true})
	u.w.check(err)
	settle()
	return &inbox{Consumer: consumer, w: u.w}
}

func (in *inbox) close() {
	in.w.t.Helper()
	in.w.check(in.Close(ctx))
	settle()
}

func (in *inbox) take() []*openwire.Message {
	in.mu.Lock()
	defer in.mu.Unlock()
	got := in.got
	in.got = nil
	return got
}

// want checks all that has come since it was last called.
func (in *inbox) want(words string) []*openwire.Message {
	in.w.t.Helper()
	got := in.take()
	if texts := textsOf(got); texts != words {
		in.w.t.Fatalf("the consumer got %q, not %q", texts, words)
	}
	if slices.ContainsFunc(got, func(m *openwire.Message) bool { return m.RedeliveryCounter > 0 }) {
		in.w.t.Fatalf("some of %q are marked as redelivered", words)
	}
	return got
}

func textsOf(messages []*openwire.Message) string {
	texts := make([]string, len(messages))
	for i, m := range messages {
		texts[i], _ = m.Text()
	}
	return strings.Join(texts, " ")
}

func (n *node) depth(d openwire.Destination) (size int64) {
	for _, stats := range n.broker.Destinations(d) {
		size += stats.Size
	}
	return size
}

func (n *node) wantDepth(d openwire.Destination, want int64) {
	n.w.t.Helper()
	if got := n.depth(d); got != want {
		n.w.t.Fatalf("%s has %d messages in %s, not %d", n.name, got, d, want)
	}
}
