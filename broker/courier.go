package broker

import (
	"container/list"
	"fmt"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/internal/store"
)

// A Forwarder moves queue messages to one other broker, so that each ends up on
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
type Forwarder struct {
	b    *Broker
	name string

	// mu guards the fields below, and the couriers' lots and parcels. No other
	// lock is taken under it.
	mu      sync.Mutex
	link    *ForwarderLink // nil while there is none
	batches list.List      // of *lot, oldest first
	ready   []*Forward     // for the link to take
	timeout *time.Timer    // ends the doubt, if the peer stays away
	// away is since when no link has got as far as Take. One that the peer turns away does not count.
	away time.Time
}

// maxDoubt is how long messages wait for a peer that may have them. After that
// it would not recognise a repeat either.
const maxDoubt = store.RememberFor

// ForwarderLink describes the bridge that carries a Courier's parcels.
type ForwarderLink struct {
	// Wake is called when there is something to Take. It must not block.
	Wake func()
	// Native says that the peer is an amqd, to which messages may always return.
	Native bool
}

// network is what a broker keeps for its bridges.
type network struct {
	started   time.Time
	forwarded duplicates

	mu         sync.Mutex
	forwarders map[string]*Forwarder
}

func (b *Broker) forwarder(name string) *Forwarder {
	n := &b.network
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.forwarders == nil {
		n.forwarders = map[string]*Forwarder{}
	}
	if n.forwarders[name] == nil {
		n.forwarders[name] = &Forwarder{b: b, name: name}
	}
	return n.forwarders[name]
}

func (n *network) stop() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, fwd := range n.forwarders {
		fwd.mu.Lock()
		stopTimer(fwd.timeout)
		fwd.mu.Unlock()
	}
}

// OpenCourier gives a link the courier of that name, which must stand for the
// same peer after a restart. What is in doubt is ready to be taken again.
func (b *Broker) OpenCourier(name string, link ForwarderLink) (*Forwarder, error) {
	fwd := b.forwarder(name)
	fwd.mu.Lock()
	defer fwd.mu.Unlock()
	if fwd.link != nil {
		return nil, fmt.Errorf("another bridge is already forwarding as %q", name)
	}
	fwd.link = &link
	stopTimer(fwd.timeout)
	for fb := range fwd.eachForwardBatch {
		fwd.offerLocked(fb.forwards)
	}
	return fwd, nil
}

func (fwd *Forwarder) eachForwardBatch(yield func(*forwardBatch) bool) {
	for place := fwd.batches.Front(); place != nil; {
		fb := place.Value.(*forwardBatch)
		if place = place.Next(); !yield(fb) {
			return
		}
	}
}

func (fwd *Forwarder) isNative() bool {
	fwd.mu.Lock()
	defer fwd.mu.Unlock()
	return fwd.link != nil && fwd.link.Native
}

// offerLocked has the link send those of the parcels that wait.
func (fwd *Forwarder) offerLocked(forwards []Forward) {
	for i := range forwards {
		if fw := &forwards[i]; fw.state == forwardWaiting {
			fw.state, fwd.ready = forwardOffered, append(fwd.ready, fw)
		}
	}
	fwd.link.Wake()
}

// Take returns the parcels to send, in order. Each is owed one call of
// Delivered, Refused or Undeliverable, unless Close comes first.
func (fwd *Forwarder) Take() []*Forward {
	fwd.mu.Lock()
	defer fwd.mu.Unlock()
	forwards := fwd.ready
	fwd.ready, fwd.away = nil, time.Time{}
	for _, fw := range forwards {
		fw.state = forwardSent
	}
	return forwards
}

// Close ends the link. What it took and did not answer for is in doubt, and the
// rest goes back to its queue.
func (fwd *Forwarder) Close(work *Deferred) {
	fwd.mu.Lock()
	defer fwd.mu.Unlock()
	fwd.link, fwd.ready = nil, nil
	now := time.Now()
	for fb := range fwd.eachForwardBatch {
		for i := range fb.forwards {
			switch fw := &fb.forwards[i]; {
			case fw.state == forwardSent && fw.doubted.IsZero():
				fw.state, fw.doubted = forwardWaiting, now
			case fw.isOpen() && fw.doubted.IsZero():
				fw.closeLocked(forwardReturning)
			case fw.isOpen():
				fw.state = forwardWaiting
			}
		}
		fb.trimLocked(work)
	}
	fwd.awaitPeerLocked()
}

func (fwd *Forwarder) awaitPeerLocked() {
	if fwd.away.IsZero() {
		fwd.away = time.Now()
	}
	if stopTimer(fwd.timeout); fwd.batches.Len() > 0 {
		fwd.timeout = fwd.b.after(maxDoubt-time.Since(fwd.away), fwd.giveUp)
	}
}

// giveUp returns what is in doubt to its queues: better twice than never.
func (fwd *Forwarder) giveUp(work *Deferred) {
	fwd.mu.Lock()
	defer fwd.mu.Unlock()
	if fwd.link != nil {
		return
	}
	count := 0
	for fb := range fwd.eachForwardBatch {
		for i := range fb.forwards {
			if fw := &fb.forwards[i]; fw.isOpen() {
				fw.closeLocked(forwardReturning)
				count++
			}
		}
		fb.trimLocked(work)
	}
	fwd.b.log.WithFields(logrus.Fields{"bridge": fwd.name, "messages": count}).
		Warn("a peer has stayed away too long; unconfirmed messages are back in their queues, though it may have them too")
}

// Unconfirmed counts the messages that have left their queues under the name of
// a courier, and for which its peer has not answered.
func (b *Broker) Unconfirmed() map[string]int {
	b.network.mu.Lock()
	defer b.network.mu.Unlock()
	counts := map[string]int{}
	for name, fwd := range b.network.forwarders {
		fwd.mu.Lock()
		for fb := range fwd.eachForwardBatch {
			counts[name] += fb.open
		}
		fwd.mu.Unlock()
	}
	return counts
}
