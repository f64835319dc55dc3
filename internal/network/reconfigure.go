package network

import (
	"context"
	"reflect"
	"slices"

	"github.com/amqd/amqd/internal/config"
)

// Reconfigure has the network keep up these connectors, in place of those that it had.
//
// A link whose settings are the same stays connected, and takes its keys and frame size anew for
// its next dial. Any other stops as it would with the broker, once its peer has answered for what it
// has forwarded. A link that has given up starts again. Reconfigure waits for none of this.
func (n *Network) Reconfigure(connectors []Connector) {
	n.mu.Lock()
	defer n.mu.Unlock()
	retired := slices.Clone(n.links)
	var links, added []*link
	for _, c := range connectors {
		for _, plan := range c.Links {
			i := slices.IndexFunc(retired, func(l *link) bool { return l.is(c, plan) && !l.hasEnded() })
			if i < 0 {
				l := newLink(n, c, plan)
				links, added = append(links, l), append(added, l)
				continue
			}
			retired[i].connector.Store(&c)
			links = append(links, retired[i])
			retired = slices.Delete(retired, i, i+1)
		}
	}
	n.links = links
	if n.running == nil {
		return
	}
	for _, l := range retired {
		l.log.Info("the bridge stops, since its settings have changed or gone")
		l.stop()
	}
	n.stopping = slices.DeleteFunc(append(n.stopping, retired...), (*link).hasEnded)
	for _, l := range added {
		n.startLocked(l)
	}
}

// startLocked runs a link once those of its name have stopped, since both brokers would refuse it as their double.
func (n *Network) startLocked(l *link) {
	ctx, stop := context.WithCancel(n.running)
	l.stop = stop
	earlier := slices.DeleteFunc(slices.Clone(n.stopping), func(old *link) bool { return old.settings.name != l.settings.name })
	n.goroutines.Go(func() {
		defer close(l.ended)
		for _, old := range earlier {
			<-old.ended
		}
		l.run(ctx)
	})
}

// is reports whether l is the link that a connector asks for with plan.
func (l *link) is(c Connector, plan config.Link) bool {
	own := l.connector.Load()
	return reflect.DeepEqual(l.plan, plan) && reflect.DeepEqual(l.settings, newSettings(c.BridgePlan)) &&
		own.RemoteUser == c.RemoteUser && own.RemotePassword == c.RemotePassword
}

func (l *link) hasEnded() bool {
	select {
	case <-l.ended:
		return true
	default:
		return false
	}
}
