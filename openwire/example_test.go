package openwire_test

import (
	"bytes"
	"fmt"
	"log"

	"github.com/amqd/amqd/openwire"
)

func Example() {
	m := &openwire.Message{Destination: openwire.Queue("orders")}
	m.SetText("two coffees")

	format := openwire.DefaultFormat()
	frame, err := openwire.NewEncoder(format).Append(nil, m)
	if err != nil {
		log.Fatal(err)
	}

	reader := openwire.NewReader(bytes.NewReader(frame))
	reader.SetFormat(format)
	command, err := reader.Read()
	if err != nil {
		log.Fatal(err)
	}
	if m, ok := command.(*openwire.Message); ok {
		text, err := m.Text()
		fmt.Println(m.Destination, text, err)
	}
	// Output: queue://orders two coffees <nil>
}
