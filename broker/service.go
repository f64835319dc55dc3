package broker

import (
	"fmt"
	"strings"

	"github.com/amqd/amqd/openwire"
)

// A service answers the requests that are sent to one of the broker's own names.
type service func(work *Deferred, from *Connection, request *openwire.Message) error

func (b *Broker) service(name openwire.Destination) service {
	switch {
	case hasPrefixFold(name.Name, schedulerName):
		return b.manageJobs
	case b.opts.Statistics && hasPrefixFold(name.Name, statisticsPrefix):
		return b.reportStatistics
	}
	return nil
}

func hasPrefixFold(s, prefix string) bool {
	return len(s) >= len(prefix) && strings.EqualFold(s[:len(prefix)], prefix)
}

func (c *Connection) request(work *Deferred, serve service, m *openwire.Message) error {
	if m.Destination.IsComposite() {
		return fmt.Errorf("%w: a request to the broker cannot be part of a composite name", ErrInvalidDestination)
	}
	if !m.ReplyTo.IsZero() {
		if _, err := c.writable(m.ReplyTo); err != nil {
			return err
		}
	}
	return serve(work, c, m)
}

// reply sends a service's answer, in the name of the one who asked.
func (b *Broker) reply(work *Deferred, to *Connection, request, m *openwire.Message) error {
	m.Destination, m.Persistent, m.MessageID = request.ReplyTo, false, openwire.MessageID{}
	m.Type = openwire.NewString("Advisory")
	b.stamp(work, m)
	p, err := b.route(work, m, to)
	if err != nil {
		return err
	}
	if o := b.checkLimits(p, nil); o != nil {
		return o
	}
	ch := change{b: b}
	ch.add(work, p)
	ch.commit(work, nil)
	return nil
}
