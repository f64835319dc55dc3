package network

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/amqd/amqd/internal/config"
	protocol "github.com/amqd/amqd/internal/protocol/openwire"
	"github.com/amqd/amqd/openwire"
)

var errPreferredIsBack = errors.New("a peer that priorityBackup prefers is back")

func preferred(peers []config.Peer, want bool) []config.Peer {
	return slices.DeleteFunc(slices.Clone(peers), func(p config.Peer) bool { return p.Preferred != want })
}

// stopIfPreferredIsBack calls stop once a peer answers that is preferred to the current one, unless ctx ends first.
func (l *link) stopIfPreferredIsBack(ctx context.Context, current config.Peer, stop context.CancelCauseFunc) {
	better := preferred(l.plan.Peers, true)
	if current.Preferred || len(better) == 0 {
		return
	}
	sayGoodbye := func(w *protocol.Wire) error {
		w.Conn.Send(&openwire.ShutdownInfo{})
		return errPreferredIsBack
	}
	for {
		// The longest pause, since a peer may answer and yet refuse the bridge.
		select {
		case <-ctx.Done():
			return
		case <-time.After(l.plan.Redial.MaxDelay):
		}
		for _, peer := range better {
			if err := l.dial(ctx, peer, sayGoodbye); errors.Is(err, errPreferredIsBack) {
				stop(err)
				return
			}
		}
	}
}
