package admin_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/amqd/amqd/internal/trouble"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

// The worker has a connection for each message, as Spring's has without a cache.
func TestWorkerKeepsOneNameAcrossItsConnections(t *testing.T) {
	const factory = "ID:host-40001-1798212538000-1"
	s := startSite(t, settings(t, "destinations: [{queue: orders, slow_consumer: {threshold: 100/s, check_period: 1s}}]"))
	dial := func(clientID string) *client.Conn {
		conn, err := client.Dial(s.ctx, s.server.Addr("openwire").String(), client.Options{ClientID: clientID})
		s.ok(err)
		return conn
	}
	orders, shop := openwire.Queue("orders"), dial("shop")
	defer shop.Close()
	for range 1000 {
		s.ok(shop.Send(s.ctx, orders, client.NewText("order")))
	}
	connections := 0
	attempt := func() {
		connections++
		conn := dial(fmt.Sprint(factory, ":", connections))
		_, err := conn.Consume(s.ctx, orders, client.ConsumerOptions{Prefetch: 1, Ack: client.ClientAck})
		s.ok(err)
		time.Sleep(100 * time.Millisecond)
		s.ok(conn.Close())
	}
	s.until("it is slow", func() bool {
		attempt()
		return len(s.trouble()) > 0
	})
	attempt()
	var entries []trouble.Entry
	s.until("its episode has ended", func() bool {
		entries = s.trouble()
		return !entries[0].Ended.IsZero()
	})
	if !strings.HasPrefix(entries[0].ClientID, factory) {
		t.Errorf("the record is %+v, want the client %s", entries, factory)
	}
}
