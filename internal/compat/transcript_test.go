package compat_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

// A transcript is what clients find in a broker. Each stored directory is kept
// with the one that its own release gave, so the wording here must never change.
type transcript struct{ strings.Builder }

func (w *transcript) linef(format string, args ...any) { fmt.Fprintf(w, format+"\n", args...) }

func (w *transcript) message(m *openwire.Message) {
	properties, err := m.Properties()
	body := fmt.Sprintf("%q", m.Content)
	if len(m.Content) > 60 {
		body = fmt.Sprintf("%d bytes, sha256 %x", len(m.Content), sha256.Sum256(m.Content))
	}
	w.linef("  %s to %s, kind %d: %s", m.MessageID, m.Destination, m.Kind, body)
	w.linef("    sent %d, expires %d, priority %d, persistent %t, redeliveries %d, compressed %t",
		m.Timestamp, m.Expiration, m.Priority, m.Persistent, m.RedeliveryCounter, m.Compressed)
	if len(properties) > 0 || err != nil {
		w.linef("    properties %q, error %v", typed(properties), err)
	}
	for _, header := range []struct{ name, value string }{
		{"correlation id", m.CorrelationID.String}, {"type", m.Type.String}, {"group", m.GroupID.String},
		{"reply to", m.ReplyTo.Name}, {"first sent to", m.OriginalDestination.Name},
	} {
		if header.value != "" {
			w.linef("    %s %s", header.name, header.value)
		}
	}
	if m.Blob != nil {
		w.linef("    blob %s %s", m.Blob.RemoteBlobURL, m.Blob.MimeType)
	}
	w.amqp(m)
}

func typed(properties map[string]any) map[string]string {
	texts := map[string]string{}
	for name, value := range properties {
		texts[name] = fmt.Sprintf("%T %[1]v", value)
	}
	return texts
}

// look lists what a broker holds, and changes nothing.
func look(n node) (string, error) {
	var w transcript
	for _, list := range []struct{ name, fields string }{
		{"queues", "name size"},
		{"topics", "name"},
		{"subscriptions", "client_id name topic selector pending"},
		{"jobs", "id destination due cron period_ms repeats_left redelivery"},
		{"branches", "id sends acks destinations"},
	} {
		items, err := n.list(list.name)
		if err != nil {
			return "", err
		}
		w.linef("%s:", list.name)
		for _, item := range items {
			if strings.HasPrefix(fmt.Sprint(item["name"]), "ActiveMQ.Advisory.") {
				continue
			}
			var row []string
			for field := range strings.FieldsSeq(list.fields) {
				row = append(row, fmt.Sprintf("%s=%v", field, item[field]))
			}
			w.linef("  %s", strings.Join(row, " "))
		}
	}
	err := errors.Join(w.browseAll(n), w.trace(n))
	return w.String(), err
}

// trace adds nothing for data without history.
func (w *transcript) trace(n node) error {
	answer, err := n.get("/api/v1/trace?selector=" + url.QueryEscape(keptProperty+" = 0"))
	if err != nil {
		return err
	}
	var trace service.Trace
	err = json.Unmarshal(answer, &trace)
	for _, story := range trace.Stories {
		w.linef("trace %s: %v", story.ID, story.Message.Body)
		for _, e := range story.Events {
			if e.What != "interrupted" { // whose time is that of this start
				w.linef("  %d %s in %s, client %q, user %q, other %q", e.Time.UnixMilli(), e.What, e.Destination, e.ClientID, e.User, e.Other)
			}
		}
	}
	return err
}

func (w *transcript) browseAll(n node) error {
	queues, err := n.list("queues")
	if err != nil {
		return err
	}
	conn, err := client.Dial(n.t.Context(), n.Addr("openwire").String(), client.Options{})
	if err != nil {
		return err
	}
	defer conn.Close()
	for _, queue := range queues {
		w.linef("browse %s:", queue["name"])
		for m, err := range conn.Browse(n.t.Context(), openwire.Queue(fmt.Sprint(queue["name"])), "") {
			if err != nil {
				return err
			}
			w.message(m)
		}
	}
	return nil
}

// useHeading parts the transcript of look from that of use.
const useHeading = "after the branches have committed:"

// use finishes what the stored broker had left open, and consumes all that it holds.
func use(n node) string {
	var w transcript
	t, conn := n.t, n.dial("")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	consume := func(conn *client.Conn, from openwire.Destination, options client.ConsumerOptions, count any) {
		t.Helper()
		consumer := must(conn.Consume(ctx, from, options))(t)
		for range int(count.(float64)) {
			w.message(must(consumer.Receive(ctx))(t).Message)
		}
		check(t, errors.Join(consumer.Close(ctx), conn.Flush(ctx)))
	}

	for _, branch := range must(conn.Recover(ctx))(t) {
		check(t, branch.Commit(ctx))
	}
	w.linef(useHeading)
	w.finishImports(n)

	w.linef("the other broker consumes %s:", exports.Name)
	peer := startPeer(t, n.Addr("openwire"))
	consume(peer.dial(""), exports, client.ConsumerOptions{}, 1.0)
	eventually(t, func() error { return wantEmpty(n, exports.Name) })
	check(t, peer.Close())

	for _, s := range must(n.list("subscriptions"))(t) {
		w.linef("resume %s of %s:", s["name"], s["client_id"])
		subscriber := n.dial(s["client_id"].(string))
		options := client.ConsumerOptions{Durable: s["name"].(string), Selector: s["selector"].(string), NoLocal: s["name"] == noLocalSubscription}
		consume(subscriber, openwire.Topic(s["topic"].(string)), options, s["pending"])
	}
	for _, queue := range must(n.list("queues"))(t) {
		if queue["name"] == broker.ReceiptQueue { // it is paused, and keeps the receipt of a file
			continue
		}
		w.linef("consume %s:", queue["name"])
		consume(conn, openwire.Queue(queue["name"].(string)), client.ConsumerOptions{}, queue["size"])
	}
	return w.String()
}

func wantEmpty(n node, name string) error {
	queues, err := n.list("queues")
	for _, queue := range queues {
		if queue["name"] == name && queue["size"] != 0.0 {
			return fmt.Errorf("%s still holds %v", name, queue["size"])
		}
	}
	return err
}
