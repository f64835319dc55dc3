package broker

import (
	"fmt"
	"slices"

	"github.com/amqd/amqd/openwire"
)

// AddDemand opens a bridge's consumer of queues, which stands for consumers on
// another broker. Its messages go to courier, not to the outbox, and need no
// acknowledgement. info names the peer and the hop limit in its
// AdditionalPredicate. See AddConsumer for accept.
func (c *Connection) AddDemand(info *openwire.ConsumerInfo, forwarder *Forwarder, accept func(*openwire.Message) bool) error {
	return c.do(func(work *Deferred) error {
		if !c.opts.Bridge || info.AdditionalPredicate == nil || !info.Destination.IsQueue() {
			return fmt.Errorf("%w: demand for %s takes a bridge, a queue and a hop limit", ErrInvalidDestination, info.Destination)
		}
		consumer, err := c.newConsumer(info, accept)
		if err != nil {
			return err
		}
		consumer.filter.demand = &demand{
			forwarder: forwarder,
			native:    forwarder.isNative(),
			peer:      info.AdditionalPredicate.NetworkBrokerID,
			hopLimit:  int(info.AdditionalPredicate.MessageTTL),
			distance:  len(info.BrokerPath),
			static:    len(info.NetworkConsumerPath) < len(info.BrokerPath),
		}
		if err := c.start(work, consumer, consumer.prefetch); err != nil {
			consumer.leave(work, NoneDelivered, false)
			return err
		}
		return nil
	})
}

// A demand is what the broker knows of the way to another broker's consumers.
type demand struct {
	forwarder *Forwarder
	native    bool // the peer is an amqd
	peer      openwire.BrokerID
	hopLimit  int  // negative is none
	distance  int  // in hops
	static    bool // a setting asks for the messages, and no consumer
}

// leadsOnward is Classic's rule: no broker twice, and only so many.
func (d *demand) leadsOnward(m *openwire.Message) bool {
	return (d.hopLimit < 0 || len(m.BrokerPath) < d.hopLimit) && !slices.Contains(m.BrokerPath, d.peer)
}

// mayReplay reports whether m may break that rule once no local consumer wants
// it: to go back, or to follow consumers that it has reached once already.
func (d *demand) mayReplay(m *openwire.Message, p *Policy) bool {
	return !d.static && (d.native || p.Replay.WhenNoConsumers) &&
		(hasArrived(m) || p.RedistributionDelay != nil || slices.Contains(m.BrokerPath, d.peer))
}

// hasArrived reports whether m has been at a broker whose own consumers asked
// for it. The hop limit has then done its work, and must not strand m if they
// leave. The mark is a field that is stored and relayed, and that Classic has
// long ceased to use.
func hasArrived(m *openwire.Message) bool { return m.ReceivedByDFBridge && len(m.BrokerPath) > 0 }

// arrives reports whether m counts as having arrived once it has crossed.
func (d *demand) arrives(m *openwire.Message) bool {
	return hasArrived(m) || !d.static && d.distance == 1 || !d.leadsOnward(m)
}

// DurableConsumers describes each durable subscription, online or not, as its consumer would.
func (b *Broker) DurableConsumers() (all []*openwire.ConsumerInfo) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for key, q := range b.durables {
		all = append(all, &openwire.ConsumerInfo{
			Destination: q.name, ClientID: key.clientID, SubscriptionName: key.name, Selector: q.sub.durable.selector,
		})
	}
	return all
}
