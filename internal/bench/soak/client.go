package soak

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/amqd/amqd/openwire"
)

// A sender's send returns nil once the broker has confirmed all the payloads.
type sender interface {
	send(context.Context, *flow, []payload) error
	disconnect()
}

// A conn is a connection that can receive as well, from one destination.
type conn interface {
	sender
	subscribe(ctx context.Context, from openwire.Destination, durable string) error
	receive(context.Context) (delivery, error)
}

type delivery struct {
	body        string
	redelivered bool
	ack         func() error
}

func (p Ports) dial(ctx context.Context, over protocol, clientID string) (conn, error) {
	switch over {
	case overSTOMP:
		return dialSTOMP(ctx, p.STOMP, clientID)
	case overAMQP:
		return dialAMQP(ctx, p.AMQP, clientID)
	case overMQTT:
		return dialMQTT(ctx, p.MQTT, clientID)
	case overWebSocket:
		return dialWebSocket(ctx, p.WebSocket, clientID)
	default:
		return dialOpenWire(ctx, p.OpenWire, clientID)
	}
}

// abruptly chooses the one client in three that closes its socket without telling the broker.
func abruptly() bool { return rand.N(3) == 0 }

// awaitTick wakes all clients together, which costs far less CPU than waking each alone.
func awaitTick(ctx context.Context) {
	sleep(ctx, time.Until(time.Now().Truncate(tick).Add(tick)))
}

// forRandomTime repeats step for 2 to 17 seconds. A step that is cut short by the end of that time has not failed.
func forRandomTime(ctx context.Context, step func(limited context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, 2*time.Second+rand.N(15*time.Second))
	defer cancel()
	for limited.Err() == nil {
		if err := step(limited); err != nil && !errors.Is(err, limited.Err()) {
			return err
		}
	}
	return ctx.Err()
}

// atEachTick repeats step, for a client that never disconnects, until one fails.
func atEachTick(ctx context.Context, step clientRun) error {
	for ; ctx.Err() == nil; awaitTick(ctx) {
		if err := withTimeout(step)(ctx); err != nil {
			return err
		}
	}
	return ctx.Err()
}
