// This example starts a broker, queues 50,000 orders, and browses for a few of
// them with a selector. Run it with: go run ./examples/browse
package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/amqd/amqd"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

const selector = "region = 'eu' AND total > 49990"

var orders = openwire.Queue("orders")

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	server, err := amqd.Start(ctx, amqd.Config{Memory: true, Listen: amqd.Listen{OpenWire: "127.0.0.1:0"}})
	if err != nil {
		return err
	}
	defer func() { _ = server.Close() }()
	conn, err := client.Dial(ctx, server.Addr("openwire").String(), client.Options{})
	if err != nil {
		return err
	}
	if err := fill(ctx, conn); err != nil {
		return err
	}

	fmt.Println("browsing", orders, "for", selector)
	for m, err := range conn.Browse(ctx, orders, selector) {
		if err != nil {
			return err
		}
		text, err := m.Text()
		if err != nil {
			return err
		}
		fmt.Println(text)
	}
	return nil
}

func fill(ctx context.Context, conn *client.Conn) error {
	regions := []string{"eu", "us", "asia"}
	for i := range 50_000 {
		region := regions[i%len(regions)]
		m := client.NewText(fmt.Sprintf("order %d, for %s", i, region))
		if err := m.SetProperties(map[string]any{"region": region, "total": i}); err != nil {
			return err
		}
		if err := conn.SendAsync(ctx, orders, m); err != nil {
			return err
		}
	}
	return conn.Flush(ctx)
}
