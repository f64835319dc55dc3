package broker

import (
	"container/list"
	"fmt"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/internal/store"
)

// A Courier moves queue messages to one other broker, so that each ends up on
// exactly one of the two:
//
//  1. The store notes which messages are about to leave, and for where.
//  2. The bridge takes them, and sends them.
//  3. The peer confirms each once it has synced, and only then is it removed here.
//
// If the link breaks or either broker dies during the second step, the peer may
// or may not have a message. Such a message is in doubt: no other consumer gets
// it, and it is sent again when the peer is back, which recognises a repeat. So
// a Courier outlives its links, and is rebuilt from the store.
type Courier struct {
	b    *Broker
	name string

	// mu guards the fields below, and the couriers' lots and parcels. No other
	// lock is taken under it.
	mu       sync.Mutex
	link     *CourierLink // nil while there is none
	lots     list.List    // of *lot, oldest first
	ready    []*Parcel    // for the link to take
	patience *time.Timer  // ends the doubt, if the peer stays away
	// away is since when no link has got as far as Take. One that the peer turns away does not count.
	away time.Time
}

// maxDoubt is how long messages wait for a peer that may have them. After that
// it would not recognise a repeat either.
const maxDoubt = store.RememberFor

// CourierLink describes the bridge that carries a Courier's parcels.
type CourierLink struct {
	// Wake is called when there is something to Take. It must not block.
	Wake func()
	// Native says that the peer is an amqd, to which messages may always return.
	Native bool
}

// network is what a broker keeps for its bridges.
type network struct {
	started   time.Time
	forwarded duplicates

	mu       sync.Mutex
	couriers map[string]*Courier
}

func (b *Broker) courier(name string) *Courier {
	n := &b.network
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.couriers == nil {
		n.couriers = map[string]*Courier{}
	}
	if n.couriers[name] == nil {
		n.couriers[name] = &Courier{b: b, name: name}
	}
	return n.couriers[name]
}

func (n *network) stop() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, c := range n.couriers {
		c.mu.Lock()
		stopTimer(c.patience)
		c.mu.Unlock()
	}
}

// OpenCourier gives a link the courier of that name, which must stand for the
// same peer after a restart. What is in doubt is ready to be taken again.
func (b *Broker) OpenCourier(name string, link CourierLink) (*Courier, error) {
	c := b.courier(name)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.link != nil {
		return nil, fmt.Errorf("another bridge is already forwarding as %q", name)
	}
	c.link = &link
	stopTimer(c.patience)
	for l := range c.eachLot {
		c.offerLocked(l.parcels)
	}
	return c, nil
}

func (c *Courier) eachLot(yield func(*lot) bool) {
	for place := c.lots.Front(); place != nil; {
		l := place.Value.(*lot)
		if place = place.Next(); !yield(l) {
			return
		}
	}
}

func (c *Courier) isNative() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.link != nil && c.link.Native
}

// offerLocked has the link send those of the parcels that wait.
func (c *Courier) offerLocked(parcels []Parcel) {
	for i := range parcels {
		if p := &parcels[i]; p.state == parcelWaiting {
			p.state, c.ready = parcelOffered, append(c.ready, p)
		}
	}
	c.link.Wake()
}

// Take returns the parcels to send, in order. Each is owed one call of
// Delivered, Refused or Undeliverable, unless Close comes first.
func (c *Courier) Take() []*Parcel {
	c.mu.Lock()
	defer c.mu.Unlock()
	parcels := c.ready
	c.ready, c.away = nil, time.Time{}
	for _, p := range parcels {
		p.state = parcelSent
	}
	return parcels
}

// Close ends the link. What it took and did not answer for is in doubt, and the
// rest goes back to its queue.
func (c *Courier) Close(t *Turn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.link, c.ready = nil, nil
	now := time.Now()
	for l := range c.eachLot {
		for i := range l.parcels {
			switch p := &l.parcels[i]; {
			case p.state == parcelSent && p.doubted.IsZero():
				p.state, p.doubted = parcelWaiting, now
			case p.isOpen() && p.doubted.IsZero():
				p.closeLocked(parcelReturning)
			case p.isOpen():
				p.state = parcelWaiting
			}
		}
		l.trimLocked(t)
	}
	c.awaitPeerLocked()
}

func (c *Courier) awaitPeerLocked() {
	if c.away.IsZero() {
		c.away = time.Now()
	}
	if stopTimer(c.patience); c.lots.Len() > 0 {
		c.patience = c.b.after(maxDoubt-time.Since(c.away), c.giveUp)
	}
}

// giveUp returns what is in doubt to its queues: better twice than never.
func (c *Courier) giveUp(t *Turn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.link != nil {
		return
	}
	count := 0
	for l := range c.eachLot {
		for i := range l.parcels {
			if p := &l.parcels[i]; p.isOpen() {
				p.closeLocked(parcelReturning)
				count++
			}
		}
		l.trimLocked(t)
	}
	c.b.log.WithFields(logrus.Fields{"bridge": c.name, "messages": count}).
		Warn("a peer has stayed away too long; unconfirmed messages are back in their queues, though it may have them too")
}

// Unconfirmed counts the messages that have left their queues under the name of
// a courier, and for which its peer has not answered.
func (b *Broker) Unconfirmed() map[string]int {
	b.network.mu.Lock()
	defer b.network.mu.Unlock()
	counts := map[string]int{}
	for name, c := range b.network.couriers {
		c.mu.Lock()
		for l := range c.eachLot {
			counts[name] += l.open
		}
		c.mu.Unlock()
	}
	return counts
}
