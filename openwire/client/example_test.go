package client_test

import (
	"context"
	"fmt"
	"log"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

func Example() {
	ctx := context.Background()
	conn, err := client.Dial(ctx, "127.0.0.1:61616", client.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()

	orders := openwire.Queue("orders")
	if err := conn.Send(ctx, orders, client.NewText("two coffees")); err != nil {
		log.Fatal(err)
	}
	consumer, err := conn.Consume(ctx, orders, client.ConsumerOptions{})
	if err != nil {
		log.Fatal(err)
	}
	delivery, err := consumer.Receive(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(delivery.Text())
}

func ExampleConn_Browse() {
	ctx := context.Background()
	conn, err := client.Dial(ctx, "127.0.0.1:61616", client.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()

	for m, err := range conn.Browse(ctx, openwire.Queue("orders"), "region = 'eu'") {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(m.MessageID)
	}
}

// This moves one message to another queue, so that it is never in both or in neither.
func ExampleTx() {
	ctx := context.Background()
	conn, err := client.Dial(ctx, "127.0.0.1:61616", client.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close() // rolls back what is not committed

	consumer, err := conn.Consume(ctx, openwire.Queue("orders"), client.ConsumerOptions{Ack: client.ClientAck})
	if err != nil {
		log.Fatal(err)
	}
	delivery, err := consumer.Receive(ctx)
	if err != nil {
		log.Fatal(err)
	}
	tx, err := conn.Begin(ctx)
	if err != nil {
		log.Fatal(err)
	}
	if err := tx.Ack(delivery); err != nil {
		log.Fatal(err)
	}
	if err := tx.Send(ctx, openwire.Queue("orders.paid"), delivery.Message); err != nil {
		log.Fatal(err)
	}
	if err := tx.Commit(ctx); err != nil {
		log.Fatal(err)
	}
}
