package server

import "github.com/amqd/amqd/openwire"

// A BridgeHost takes care of the clients that are other brokers.
type BridgeHost any

// bridging is a conversation's part in a network of brokers. Its methods run on the reader's goroutine.
type bridging struct {
	peer *openwire.BrokerInfo
}

// intercept sees each command first. An error ends the connection.
func (b *bridging) intercept(_ *conversation, command openwire.Command) (handled bool, err error) {
	if info, ok := command.(*openwire.BrokerInfo); ok && b.peer == nil {
		b.peer = info
	}
	return false, nil
}

func (b *bridging) fromBroker() bool { return b.peer != nil }

// loggedIn follows each accepted ConnectionInfo.
func (b *bridging) loggedIn(*conversation) error { return nil }

// accept returns what, beside its selector, narrows the messages of a consumer.
func (b *bridging) accept(*conversation, *openwire.ConsumerInfo) func(*openwire.Message) bool {
	return nil
}

// end runs once the outbox is aborted, before the client is logged out.
func (b *bridging) end(*conversation) {}

// takeOver has the socket, c.reader and the encoder to itself, once intercept
// has returned errHandOver and all that was queued has been written.
func (b *bridging) takeOver(*conversation, *openwire.Encoder) {}
