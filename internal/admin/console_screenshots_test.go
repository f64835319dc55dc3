package admin_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

// keepBusy sends orders, of which a consumer's selector misses some, until the test ends.
func (s *site) keepBusy(shop, billing *client.Conn) {
	_, err := billing.Consume(s.ctx, openwire.Queue("orders"), client.ConsumerOptions{Selector: "region = 'eu'", Handler: func(client.Delivery) {}})
	s.ok(err)
	var traffic sync.WaitGroup
	s.Cleanup(traffic.Wait)
	traffic.Go(func() {
		for tick, n := 0, 0; s.ctx.Err() == nil; tick++ {
			for range 8 + int(5*math.Sin(float64(tick)/70)) {
				n++
				m := textWith(s, fmt.Sprintf(`{"order": %d, "total": %d.50}`, 48000+n, n*37%400), map[string]any{"region": []string{"eu", "eu", "eu", "EU"}[n%4]})
				_ = shop.SendAsync(s.ctx, openwire.Queue("orders"), m) // the pages would show it
			}
			time.Sleep(100 * time.Millisecond)
		}
	})
}

// TestConsoleScreenshots stages a busy broker, and saves each page to the directory AMQD_SCREENSHOTS, light and dark, wide and narrow.
func TestConsoleScreenshots(t *testing.T) {
	dir, program := tool(t, "AMQD_SCREENSHOTS", "screenshot"), tool(t, "AMQD_CHROMIUM", "screenshot")
	s := newSite(t, "name: east\nmemory: false\ndestinations: [{queue: tight, store_limit: 1KiB}, {queue: invoices, history: {keep: 1h}}]")
	shop, billing := s.dial("shop"), s.dial("billing-eu")
	s.keepBusy(shop, billing)
	s.stock(shop, openwire.Queue("invoices"), 40)
	s.reject(billing, "invoices", "java.sql.SQLException: no customer 4711", "java.lang.NullPointerException: total", "java.sql.SQLException: no customer 815")
	s.stock(shop, openwire.Queue(longName("eu-7")), 3)
	s.ok(s.consume(billing, openwire.Topic("prices"), client.ConsumerOptions{Durable: "audit"}).Close(s.ctx))
	s.consume(billing, openwire.Topic("*"), client.ConsumerOptions{Prefetch: 2})
	s.stock(shop, openwire.Topic("prices"), 5)
	s.schedule(shop, 4)
	s.block(s.dial("archiver"))

	c := s.browser(program)
	s.ok(os.MkdirAll(dir, 0o750))
	for _, scene := range []struct {
		name, page string
		then       func()
	}{
		{name: "overview"}, {name: "queues", page: "queues"}, {name: "topics", page: "topics"}, {name: "topic", page: "topics/prices"},
		{name: "subscription", page: "subscriptions/billing-eu/audit"}, {name: "dead-letters", page: "dead-letters"},
		{"group", "dead-letters", func() { c.follow("2") }},
		{name: "jobs", page: "jobs"}, {"job", "jobs", func() { c.followIn("td", "ID:") }},
		{name: "consumers", page: "consumers"}, {name: "connections", page: "connections"}, {"connection", "connections", func() { c.follow("blocked") }},
		{name: "advisories", page: "advisories"}, {name: "storage", page: "storage"}, {name: "broker", page: "broker"},
		{name: "long-name", page: "queues/" + longName("eu-7")}, {name: "messages", page: "queues/ActiveMQ.DLQ?at=messages"},
		{name: "trace", page: "trace?destination=invoices&selector=n<2"}, {"replay", "queues/invoices", func() { c.click("header", "Replay") }},
		{"import", "queues/invoices", func() { c.click("header", "Import") }}, {"purge", "queues/ActiveMQ.DLQ?selector=n>0", func() { c.click("form", "Purge") }},
		{"message", "queues/orders", func() { c.openMessage(0) }},
		{"edit", "queues/ActiveMQ.DLQ", func() { c.click("td", "Edit") }},
		{"send", "topics/prices", func() {
			c.click("header", "Send")
			c.enter("kind", "map")
			c.addValue("entry", "price", "double", "12.5")
			c.evaluate("document.querySelector('details').open = true")
		}},
		{name: "queue", page: "queues/orders"}, // last, so that its charts have filled
	} {
		c.visit(scene.page)
		if scene.then != nil {
			scene.then()
		}
		time.Sleep(2 * time.Second) // for a refresh, which brings the rates
		for _, width := range []int{1280, 390} {
			c.resize(width, 900)
			for _, scheme := range []string{"light", "dark"} {
				c.call("Emulation.setEmulatedMedia", `{"features": [{"name": "prefers-color-scheme", "value": %q}]}`, scheme)
				c.photograph(filepath.Join(dir, fmt.Sprintf("%s-%d-%s.png", scene.name, width, scheme)))
			}
		}
		c.resize(1280, 900)
		c.evaluate("document.querySelector('dialog')?.close()")
	}
}
