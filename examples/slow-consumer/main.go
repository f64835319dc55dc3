// This example starts a broker, lets a consumer fall behind, and prints the
// advisory that reports it. Run it with: go run ./examples/slow-consumer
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

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	server, err := amqd.Start(ctx, amqd.Config{
		Memory:       true,
		Listen:       amqd.Listen{OpenWire: "127.0.0.1:0"},
		SlowConsumer: &amqd.SlowConsumer{Threshold: 10, CheckPeriod: time.Second},
	})
	if err != nil {
		return err
	}
	defer func() { _ = server.Close() }()
	conn, err := client.Dial(ctx, server.Addr("openwire").String(), client.Options{ClientID: "billing"})
	if err != nil {
		return err
	}

	advisories, err := conn.Consume(ctx, openwire.Topic("ActiveMQ.Advisory.SlowConsumer.>"), client.ConsumerOptions{})
	if err != nil {
		return err
	}
	orders := openwire.Queue("orders")
	for i := range 100 {
		if err := conn.Send(ctx, orders, client.NewText(fmt.Sprint("order ", i))); err != nil {
			return err
		}
	}
	worker, err := conn.Consume(ctx, orders, client.ConsumerOptions{})
	if err != nil {
		return err
	}
	go dawdle(ctx, worker)

	d, err := advisories.Receive(ctx)
	if err != nil {
		return err
	}
	p, err := d.Properties()
	if err != nil {
		return err
	}
	info := d.DataStructure.(*openwire.ConsumerInfo)
	fmt.Printf("%s: %s takes %.1f messages a second, below the threshold of %v\n", d.Destination.Name, info.ClientID, p["rate"], p["threshold"])
	return nil
}

func dawdle(ctx context.Context, worker *client.Consumer) {
	for _, err := worker.Receive(ctx); err == nil; _, err = worker.Receive(ctx) {
		time.Sleep(300 * time.Millisecond)
	}
}
