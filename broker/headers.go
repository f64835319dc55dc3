package broker

import "github.com/amqd/amqd/openwire"

func (h *Headers) appliesTo(m *openwire.Message) bool {
	return h != nil && (len(m.BrokerPath) == 0 || h.IncludeBridged)
}

// setHeaders applies the policy of the destination that m is addressed to.
func (b *Broker) setHeaders(m *openwire.Message, now int64) {
	if !b.rules.headers || m.Destination.IsComposite() {
		return
	}
	h := b.rules.policy(m.Destination).Headers
	if !h.appliesTo(m) {
		return
	}
	if h.Persistent != nil {
		m.Persistent = *h.Persistent
	}
	if h.Restamp {
		stamping := TimeStamping{DefaultTTL: h.DefaultTTL, MaxTTL: h.MaxTTL, FutureOnly: h.FutureOnly, IncludeBridged: true}
		stamping.apply(m, now)
	}
}

// mustPersist reports whether the plan reaches a destination that stores every message.
// The copies share their headers, so all of them are then persistent.
func (b *Broker) mustPersist(p plan) bool {
	if !b.rules.headers {
		return false
	}
	for _, d := range p.destinations {
		if h := d.policy.Headers; h.appliesTo(p.msg) && h.Persistent != nil && *h.Persistent {
			return true
		}
	}
	return false
}
