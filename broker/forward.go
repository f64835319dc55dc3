package broker

import (
	"container/list"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/internal/history"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

// A Forwarder moves queue messages to one other broker, so that each ends up on
// exactly one of the two:
//
//  1. The store records which messages are about to leave, and for which peer.
//  2. The bridge takes them, and sends them.
//  3. The peer confirms each once it has synced, and only then is it removed here.
//
// If the link breaks or either broker dies during the second step, the peer may
// or may not have a message. Such a message is in doubt: no other consumer gets
// it, and it is sent again when the peer is back, which recognises a duplicate. So
// a Forwarder outlives its links, and is rebuilt from the store.
type Forwarder struct {
	b    *Broker
	name string

	// mu guards the fields below, and the Forwarder's batches and Forwards. No other
	// lock is taken under it.
	mu      sync.Mutex
	link    *ForwarderLink // nil while there is none
	batches list.List      // of *forwardBatch, oldest first
	ready   []*Forward     // for the link to take
	timeout *time.Timer    // requeues the in-doubt messages, if the peer does not return
	// peerAbsentSince is reset by Take, not by a new link, since the peer may still reject that link.
	peerAbsentSince time.Time
}

// maxInDoubt is how long messages wait for a peer that may have them. After that
// the peer would not recognise a duplicate anyway.
const maxInDoubt = store.RememberFor

// ForwarderLink describes the bridge that sends a Forwarder's messages.
type ForwarderLink struct {
	// Wake is called when there is something to Take. It must not block.
	Wake func()
	// Native says that the peer is an amqd, to which messages may always return.
	Native bool
	// Peer is the name of the other broker.
	Peer string
}

// OpenForwarder attaches a link to the named Forwarder. The name must stand for the
// same peer after a restart. In-doubt messages become ready to Take again.
func (b *Broker) OpenForwarder(name string, link ForwarderLink) (*Forwarder, error) {
	fwd := b.forwarder(name)
	fwd.mu.Lock()
	defer fwd.mu.Unlock()
	if fwd.link != nil {
		return nil, fmt.Errorf("another bridge is already forwarding as %q", name)
	}
	fwd.link = &link
	stopTimer(fwd.timeout)
	for fb := range fwd.eachBatch {
		fwd.offerLocked(fb.forwards)
	}
	return fwd, nil
}

// eachBatch yields the batches, oldest first. The caller holds mu, and may remove the current one.
func (fwd *Forwarder) eachBatch(yield func(*forwardBatch) bool) {
	for element := fwd.batches.Front(); element != nil; {
		fb := element.Value.(*forwardBatch)
		element = element.Next()
		if !yield(fb) {
			return
		}
	}
}

func (fwd *Forwarder) peerName() string {
	fwd.mu.Lock()
	defer fwd.mu.Unlock()
	if fwd.link == nil || fwd.link.Peer == "" {
		return fwd.name
	}
	return fwd.link.Peer
}

func (fwd *Forwarder) isNative() bool {
	fwd.mu.Lock()
	defer fwd.mu.Unlock()
	return fwd.link != nil && fwd.link.Native
}

// offerLocked makes the waiting forwards ready for Take, and wakes the link.
func (fwd *Forwarder) offerLocked(forwards []Forward) {
	for i := range forwards {
		if fw := &forwards[i]; fw.state == forwardWaiting {
			fw.state = forwardOffered
			fwd.ready = append(fwd.ready, fw)
		}
	}
	fwd.link.Wake()
}

// Take returns the messages to send, in order. The link must call Delivered,
// Refused or Undeliverable once on each, unless Close comes first.
func (fwd *Forwarder) Take() []*Forward {
	fwd.mu.Lock()
	defer fwd.mu.Unlock()
	forwards := fwd.ready
	fwd.ready = nil
	fwd.peerAbsentSince = time.Time{}
	for _, fw := range forwards {
		fw.state = forwardSent
	}
	return forwards
}

// Close ends the link. Messages that it took and left unresolved are now in doubt.
// Those that were never sent go back to their queues.
func (fwd *Forwarder) Close(work *Deferred) {
	fwd.mu.Lock()
	defer fwd.mu.Unlock()
	fwd.link, fwd.ready = nil, nil
	now := time.Now()
	for fb := range fwd.eachBatch {
		for i := range fb.forwards {
			switch fw := &fb.forwards[i]; {
			case fw.state == forwardSent && fw.inDoubtSince.IsZero():
				fw.state, fw.inDoubtSince = forwardWaiting, now
			case fw.isUnresolved() && fw.inDoubtSince.IsZero():
				fw.resolveLocked(forwardReturning)
			case fw.isUnresolved():
				fw.state = forwardWaiting
			}
		}
		fb.trimLocked(work)
	}
	fwd.awaitPeerLocked()
}

// awaitPeerLocked starts the timeout for the in-doubt messages, if there are any.
func (fwd *Forwarder) awaitPeerLocked() {
	if fwd.peerAbsentSince.IsZero() {
		fwd.peerAbsentSince = time.Now()
	}
	stopTimer(fwd.timeout)
	if fwd.batches.Len() > 0 {
		fwd.timeout = fwd.b.after(maxInDoubt-time.Since(fwd.peerAbsentSince), fwd.giveUp)
	}
}

// giveUp returns the in-doubt messages to their queues: a duplicate is better than a loss.
func (fwd *Forwarder) giveUp(work *Deferred) {
	fwd.mu.Lock()
	defer fwd.mu.Unlock()
	if fwd.link != nil {
		return
	}
	count := 0
	for fb := range fwd.eachBatch {
		for i := range fb.forwards {
			if fw := &fb.forwards[i]; fw.isUnresolved() {
				fw.resolveLocked(forwardReturning)
				count++
			}
		}
		fb.trimLocked(work)
	}
	fwd.b.log.WithFields(logrus.Fields{"bridge": fwd.name, "messages": count}).
		Warn("a peer has stayed away too long; unconfirmed messages are back in their queues, though it may have them too")
}

// Unconfirmed counts, by Forwarder name, the messages that have left their queues
// and that the peer has not confirmed.
func (b *Broker) Unconfirmed() map[string]int {
	b.network.mu.Lock()
	defer b.network.mu.Unlock()
	counts := map[string]int{}
	for name, fwd := range b.network.forwarders {
		fwd.mu.Lock()
		for fb := range fwd.eachBatch {
			counts[name] += fb.unresolved
		}
		fwd.mu.Unlock()
	}
	return counts
}

// A Forward is one message on its way to the peer.
type Forward struct {
	entry    *entry
	window   *forwardWindow
	consumer *Consumer // nil after a restart
	arrives  bool      // see hasArrived

	// Forwarder.mu guards these.
	batch        *forwardBatch
	state        forwardState
	inDoubtSince time.Time // when a link first broke after taking it; zero if none has
}

type forwardState uint8

const (
	forwardWaiting forwardState = iota // for a link
	forwardOffered
	forwardSent
	forwardReturning // to its queue, once its batch's record no longer lists it
	forwardDone
)

func (fw *Forward) isUnresolved() bool { return fw.state < forwardReturning }

func (fw *Forward) resolveLocked(as forwardState) {
	fw.state = as
	fw.batch.unresolved--
}

// Message returns a shallow copy of the message, for the bridge to address.
func (fw *Forward) Message() openwire.Message {
	m := *fw.entry.msg
	m.ReceivedByDFBridge = fw.arrives
	return m
}

// Delivered removes the message, which the peer has taken over.
func (fw *Forward) Delivered(work *Deferred) {
	if fw.entry.history() != nil {
		fw.entry.note(history.Step{Kind: history.Delivered, Other: fw.window.forwarder.peerName()})
	}
	fw.entry.q.consume(work, []*entry{fw.entry}, false)
	fw.finish(work)
}

// Undeliverable dead-letters the message, which no later attempt could deliver.
func (fw *Forward) Undeliverable(work *Deferred, cause *openwire.Throwable) {
	fw.finish(work)
	fw.entry.q.moveSoon(fw.entry.q.b.poison(nil, fw.entry, cause))
}

func (fw *Forward) finish(work *Deferred) {
	fwd := fw.window.forwarder
	fwd.mu.Lock()
	fw.resolveLocked(forwardDone)
	if fw.batch.unresolved == 0 {
		fw.batch.trimLocked(work)
	}
	fwd.mu.Unlock()
	fw.window.release(work, []*Forward{fw}, false)
}

// Refused returns the message to its queue, which then backs off from sending to
// this peer. A message in doubt is retried instead, as the peer may have an
// earlier copy.
func (fw *Forward) Refused(work *Deferred) {
	wait := fw.window.backOff()
	fwd := fw.window.forwarder
	fwd.mu.Lock()
	defer fwd.mu.Unlock()
	if fw.inDoubtSince.IsZero() || time.Since(fw.inDoubtSince) >= maxInDoubt {
		fw.resolveLocked(forwardReturning)
		if fw.batch.unresolved == 0 {
			fw.batch.trimLocked(work)
		}
		return
	}
	fw.state = forwardWaiting
	if fb := fw.batch; !fb.retrying {
		fb.retrying = true
		fwd.b.after(wait, func(*Deferred) {
			fwd.mu.Lock()
			defer fwd.mu.Unlock()
			fb.retrying = false
			if fwd.link != nil {
				fwd.offerLocked(fb.forwards)
			}
		})
	}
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

// maxBlockedForwards is maxBlockedBytes for another broker, which sends for all
// its destinations on one connection.
const maxBlockedForwards = 32 * forwardWindowBytes

// IsBroker reports whether the connection is a bridge, or another broker's.
func (c *Connection) IsBroker() bool { return c.opts.Bridge || c.opts.FromBroker }

// blockedLimit returns how many bytes of blocked sends the connection may have.
// memoryFull says that one of them found no room in memory.
func (c *Connection) blockedLimit(memoryFull bool) int {
	if c.IsBroker() {
		return maxBlockedForwards
	}
	if memoryFull {
		return minBlockedBytes
	}
	return maxBlockedBytes
}

// timeout returns how long a send may wait for space, if that is limited. Another
// broker's sends wait for ever, since a refusal would stop the whole of a Classic bridge.
func (c *Connection) timeout(limitErr *limitError) (time.Duration, bool) {
	if c.IsBroker() {
		return 0, false
	}
	return limitErr.timeout(&c.b.settings().Limits)
}

// takeForwarded completes a send that came over a bridge. Such a message may be
// a repeat after a broken link, or a topic's by a second route, or reach a queue
// both by name and through a virtual topic. Each destination gets it once.
func (c *Connection) takeForwarded(work *Deferred, s send, p plan) {
	p = c.b.withoutSecondCopies(p)
	ch := change{b: c.b}
	var fresh []*openwire.Destination
	if c.b.admitForward(work, s.msg, s.msg.Destination) {
		fresh = append(fresh, &s.msg.Destination)
		p.destinations = slices.DeleteFunc(p.destinations, func(d *destination) bool {
			if d.name == s.msg.Destination {
				return false
			}
			fresh = append(fresh, &d.name)
			return !c.b.admitForward(work, s.msg, d.name)
		})
	}
	if len(fresh) == 0 || len(p.destinations) == 0 {
		c.b.sync(work, s.done) // the first copy may still be on its way to the disk
		return
	}
	for _, d := range p.destinations {
		d.counters.received.Add(1)
	}
	ch.add(work, p)
	if !ch.batch.Empty() {
		for _, to := range fresh {
			ch.batch.Remember(forwardFingerprint(s.msg, *to))
		}
	}
	ch.commit(work, s.done)
}

// admitForward records that m has reached a destination, and reports whether it is new there.
// It uses two duplicate filters: clients' sends cannot push an entry out of the
// first while a link is down, and the second survives a restart.
func (b *Broker) admitForward(work *Deferred, m *openwire.Message, to openwire.Destination) bool {
	id := forwardFingerprint(m, to)
	isNew := b.network.forwarded.admit(id, m.Persistent, work.now())
	if isNew && m.Persistent {
		isNew = b.duplicates.admit(id, true, work.now())
	}
	return isNew
}

// forwardFingerprint leaves the broker path out for a topic, to which no message returns. For a
// dead letter it adds the original destination, as the dead letters of one message share an id.
func forwardFingerprint(m *openwire.Message, to openwire.Destination) store.Fingerprint {
	if !m.OriginalDestination.IsZero() && IsDeadLetter(m) {
		to.Name += "," + m.OriginalDestination.String()
	}
	if to.IsTopic() {
		return fingerprint(&openwire.Message{MessageID: m.MessageID}, to)
	}
	return fingerprint(m, to)
}
