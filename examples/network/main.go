// This example starts two bridged brokers, and shows messages following their
// consumer from one to the other and back. Run it with: go run ./examples/network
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

const delay = 2 * time.Second

var orders = openwire.Queue("orders")

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	west, err := start(ctx, "west")
	if err != nil {
		return err
	}
	defer func() { _ = west.Close() }()
	east, err := start(ctx, "east", amqd.Bridge{To: "tcp://" + west.Addr("openwire").String(), Duplex: true})
	if err != nil {
		return err
	}
	defer func() { _ = east.Close() }()

	if err := send(ctx, east, 6); err != nil {
		return err
	}
	fmt.Println("sent 6 orders to east; they stay on a broker for", delay, "after its last consumer has left")
	if err := visit(ctx, "east", east); err != nil {
		return err
	}
	if err := visit(ctx, "west", west); err != nil {
		return err
	}
	return visit(ctx, "east", east)
}

func start(ctx context.Context, name string, bridges ...amqd.Bridge) (*amqd.Server, error) {
	return amqd.Start(ctx, amqd.Config{
		Name: name, Memory: true, Listen: amqd.Listen{OpenWire: "127.0.0.1:0"}, Network: bridges,
		Destinations: []amqd.Destination{{Queue: "orders", RedistributionDelay: new(delay)}},
	})
}

func send(ctx context.Context, to *amqd.Server, count int) error {
	conn, err := client.Dial(ctx, to.Addr("openwire").String(), client.Options{})
	if err != nil {
		return err
	}
	for i := range count {
		if err := conn.Send(ctx, orders, client.NewText(fmt.Sprint("order ", i+1))); err != nil {
			return err
		}
	}
	return conn.Close()
}

// visit consumes two orders at one broker, and leaves.
func visit(ctx context.Context, name string, server *amqd.Server) error {
	conn, err := client.Dial(ctx, server.Addr("openwire").String(), client.Options{})
	if err != nil {
		return err
	}
	consumer, err := conn.Consume(ctx, orders, client.ConsumerOptions{})
	if err != nil {
		return err
	}
	fmt.Println("the consumer connects to", name)
	began := time.Now()
	for range 2 {
		m, err := consumer.Receive(ctx)
		if err != nil {
			return err
		}
		text, err := m.Text()
		if err != nil {
			return err
		}
		fmt.Printf("  %s after %.1fs; bridges crossed: %d\n", text, time.Since(began).Seconds(), len(m.BrokerPath))
	}
	return conn.Close()
}
