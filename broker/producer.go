package broker

import (
	"fmt"

	"github.com/amqd/amqd/openwire"
)

type producer struct {
	info         *openwire.ProducerInfo
	destinations []*destination
}

// AddProducer opens a producer, and creates its destination if need be. A
// repeat is ignored. Sending does not depend on it.
func (c *Connection) AddProducer(info *openwire.ProducerInfo) error {
	return c.do(func(work *Deferred) error {
		id := info.ProducerID
		if c.producer(id) != nil {
			return nil
		}
		if limit := c.b.opts.Limits.ConsumersPerConnection; limit > 0 && c.producers >= limit {
			return fmt.Errorf("%w: the connection has %d producers; close some or raise the limit", ErrLimit, limit)
		}
		info := new(*info)
		info.Destination = c.b.dotted(info.Destination)
		p := &producer{info: info}
		if !info.Destination.IsZero() {
			var err error
			if p.destinations, err = c.producerDestinations(work, info.Destination); err != nil {
				return err
			}
		}
		for _, d := range p.destinations {
			d.producers.Add(1)
		}
		c.session(id.SessionID).producers[id.Value] = p
		c.countProducer(p, 1)
		c.b.emit(work, ProducerEvent{Info: info, Connection: c})
		return nil
	})
}

func (c *Connection) producerDestinations(work *Deferred, name openwire.Destination) (found []*destination, err error) {
	names, err := c.writable(name)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if _, ok := c.b.destinations.Load(name); !ok && (name.IsTemporary() || c.b.service(name) != nil) {
			continue // whether it exists is for each send to find
		}
		d, err := c.b.obtain(work, name, c)
		if err != nil {
			return nil, err
		}
		found = append(found, d)
	}
	return found, nil
}

// writable returns the members of name, if the user may send to them all.
func (c *Connection) writable(name openwire.Destination) ([]openwire.Destination, error) {
	return c.allowMembers("send", Write, name)
}

func (c *Connection) producer(id openwire.ProducerID) *producer {
	if s := c.sessions[id.SessionID]; s != nil {
		return s.producers[id.Value]
	}
	return nil
}

func (c *Connection) countProducer(p *producer, n int) {
	if c.producers += n; p.info.WindowSize > 0 {
		c.windowed += n
	}
}

// RemoveProducer closes a producer. An unknown id is ignored.
func (c *Connection) RemoveProducer(id openwire.ProducerID) error {
	return c.do(func(work *Deferred) error {
		if p := c.producer(id); p != nil {
			c.removeProducer(work, p)
		}
		return nil
	})
}

func (c *Connection) removeProducer(work *Deferred, p *producer) {
	id := p.info.ProducerID
	delete(c.sessions[id.SessionID].producers, id.Value)
	c.tidySession(id.SessionID)
	c.countProducer(p, -1)
	for _, d := range p.destinations {
		d.producers.Add(-1)
	}
	c.b.emit(work, ProducerEvent{Info: p.info, Connection: c, Removed: true})
}

// withProducerAck has done also reopen the window of m's producer, if it has one.
func (c *Connection) withProducerAck(m *openwire.Message, done Reply) Reply {
	if c.windowed == 0 || m.ResponseRequired {
		return done
	}
	if p := c.producer(m.ProducerID); p == nil || p.info.WindowSize <= 0 {
		return done
	}
	ack := &openwire.ProducerAck{ProducerID: m.ProducerID, Size: int32(m.Size())}
	return func(work *Deferred, err error) {
		c.outbox.Send(work, ack)
		done(work, err)
	}
}
