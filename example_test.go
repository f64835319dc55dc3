package amqd_test

import (
	"context"
	"fmt"
	"log"

	"github.com/amqd/amqd"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

// A broker for a test: it keeps nothing on disk, and listens on a free port.
func ExampleStart() {
	ctx := context.Background()
	server, err := amqd.Start(ctx, amqd.Config{Memory: true, Listen: amqd.Listen{OpenWire: "127.0.0.1:0"}})
	check(err)
	defer server.Close()

	conn, err := client.Dial(ctx, server.Addr("openwire").String(), client.Options{})
	check(err)
	defer conn.Close()
	orders := openwire.Queue("orders")
	check(conn.Send(ctx, orders, client.NewText("hello")))
	for message, err := range conn.Browse(ctx, orders, "") {
		check(err)
		text, err := message.Text()
		check(err)
		fmt.Println(text)
	}
	// Output: hello
}

// The settings can come from an activemq.xml, and be changed before the start.
func ExampleLoadConfig() {
	settings, err := amqd.LoadConfig("conf/activemq.xml")
	check(err)
	settings.Data = "/var/lib/amqd"
	server, err := amqd.Start(context.Background(), settings)
	check(err)
	<-server.Done()
	check(server.Err())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
