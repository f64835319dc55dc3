package network

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/openwire"
)

var errPreferredIsBack = errors.New("a peer that priorityBackup prefers is back")

func preferred(peers []config.Peer, want bool) []config.Peer {
	return slices.DeleteFunc(slices.Clone(peers), func(p config.Peer) bool { return p.Preferred != want })
}

// runUntilPreferredIsBack runs b, and ends it in an orderly way once a peer answers that is preferred to its own.
func (l *link) runUntilPreferredIsBack(ctx context.Context, b *bridge, peer config.Peer) error {
	ctx, cancel := context.WithCancelCause(ctx)
	var watch sync.WaitGroup
	defer watch.Wait()
	defer cancel(nil)
	if better := preferred(l.plan.Peers, true); len(better) > 0 && !peer.Preferred {
		watch.Go(func() {
			l.awaitAny(ctx, better)
			cancel(errPreferredIsBack)
		})
	}
	err := b.run(ctx, l.opening(b))
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// awaitAny returns when one of the peers answers, or ctx ends.
func (l *link) awaitAny(ctx context.Context, peers []config.Peer) {
	for {
		// The longest pause, since a peer may answer and yet refuse the bridge.
		select {
		case <-ctx.Done():
			return
		case <-time.After(l.plan.Redial.MaxDelay):
		}
		for _, peer := range peers {
			socket, wire, err := l.dial(ctx, peer)
			if err != nil {
				continue
			}
			goodbye, _ := wire.Encoder.Append(nil, &openwire.ShutdownInfo{}) // it has no field that could fail
			wire.WriteLast(goodbye)
			_ = socket.Close()
			return
		}
	}
}
