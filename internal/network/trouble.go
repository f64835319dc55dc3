package network

import (
	"fmt"

	"github.com/amqd/amqd/internal/trouble"
)

// outage is a bridge's being down, as the record of trouble has it. peer is the other broker's name, if that is known.
func outage(peer, address string) trouble.Event {
	return trouble.Event{Kind: trouble.BridgeDown, Client: trouble.Client{ID: peer, Address: address}}
}

func (n *Network) recordDown(e trouble.Event, bridge, cause string) {
	n.opts.Trouble.Add(e, func() string { return fmt.Sprintf("bridge %.100q is down: %s", bridge, cause) })
}

func (n *Network) recordUp(e trouble.Event) { n.opts.Trouble.End(e) }
