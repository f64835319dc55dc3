package advisory

import (
	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
)

var (
	bridgeTopic         = openwire.Topic(prefix + "NetworkBridge")
	forwardFailureTopic = openwire.Topic(prefix + "NetworkBridge.ForwardFailure")
)

// A Bridge forwards from this broker to another.
type Bridge struct {
	Peer            *openwire.BrokerInfo // published as it is: leave out any password
	CreatedByDuplex bool                 // the peer dialled
	RemoteAddress   string
}

// AnnounceBridge publishes the start of a bridge, and returns what publishes its stop.
func (a *AdvisoryBroker) AnnounceBridge(work *broker.Deferred, b Bridge) (stop func(*broker.Deferred)) {
	if a.opts.Off {
		return func(*broker.Deferred) {}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.bridges.add(&b, &b)
	a.publish(work, bridgeTopic, nil, b.started)
	return func(work *broker.Deferred) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.bridges.remove(&b)
		a.publish(work, bridgeTopic, nil, func() content {
			return content{subject: b.Peer, properties: properties{"started": false}}
		})
	}
}

func (b *Bridge) started() content {
	p := properties{"started": true, "createdByDuplex": b.CreatedByDuplex, "remoteIp": b.RemoteAddress}
	return content{subject: b.Peer, properties: p}
}

// ForwardFailed publishes a message that a bridge's peer has refused.
func (a *AdvisoryBroker) ForwardFailed(work *broker.Deferred, m *openwire.Message, cause *openwire.Throwable) {
	if !a.opts.Off {
		a.publish(work, forwardFailureTopic, nil, func() content {
			return content{subject: m, properties: properties{"cause": cause.Message}}
		})
	}
}
