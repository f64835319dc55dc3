package mqtt

import (
	"cmp"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/protocol/mqtt/packet"
)

const (
	// maxInFlight bounds the unacknowledged messages of a connection, in each direction.
	maxInFlight = 1024
	// maxCarried bounds the flights of earlier connections whose messages have not come again. Some never
	// will, having expired or been purged, and nothing says which.
	maxCarried = 2 * maxInFlight
)

// A deliveryKey tells the same delivery when it comes again.
type deliveryKey struct {
	subscription uint32
	sequence     int64 // the message's
}

// A flight is a message that has been sent at QoS 1 or 2, and whose packet id is not yet free.
type flight struct {
	key      deliveryKey
	qos      uint8
	released bool // its PUBREC has come, and the message is consumed
	stored   bool // it has a record
	counted  bool // in this connection's window

	// These are set once this connection has sent it.
	subscription *subscription
	consumer     *broker.Consumer
	tag          uint64
}

// flightBytes is the size of a flight's record: its QoS, whether it is released, and its key.
const flightBytes = 1 + 1 + 4 + 8

func (f *flight) encode() []byte {
	value := append(make([]byte, 0, flightBytes), f.qos, 0)
	if f.released {
		value[1] = 1
	}
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(value, f.key.subscription), uint64(f.key.sequence))
}

func decodeFlight(value []byte) flight {
	key := deliveryKey{binary.BigEndian.Uint32(value[2:]), int64(binary.BigEndian.Uint64(value[6:]))}
	return flight{key: key, qos: value[0], released: value[1] != 0, stored: true}
}

// outbound gives deliveries their packet ids, within the client's Receive Maximum, and follows their acks.
//
// In a stored session a flight is on disk before its PUBLISH is written, and is released on disk, in the commit that
// consumes its message, before its PUBREL is. So after a crash the client is sent what it would be after a lost connection.
type outbound struct {
	c      *conn
	window int

	mu            sync.Mutex // guards the rest
	closed        bool       // the session may have another connection by now
	subscriptions map[int64]*subscription
	flights       map[uint16]flight
	carried       map[deliveryKey][]uint16 // the flights of earlier connections that are yet to be sent again
	counted       int
	lastID        uint16
	stalled       bool // the writer waits for a windowOpened
}

// windowOpened, in the outbox, has the writer go on with the deliveries that it holds.
type windowOpened struct{}

func (o *outbound) init(c *conn, receiveMaximum int) {
	o.c, o.window = c, min(cmp.Or(receiveMaximum, maxInFlight), maxInFlight)
	o.subscriptions, o.flights = map[int64]*subscription{}, map[uint16]flight{}
}

// resume takes up the flights of a stored session, and returns the ids to release again, in order.
func (o *outbound) resume(records []broker.Record) (released []uint16) {
	o.mu.Lock()
	defer o.mu.Unlock()
	var ids []uint16
	for _, r := range records {
		if kind, id := splitKey(r.Key); kind == flightRecord && len(r.Value) >= flightBytes {
			o.flights[uint16(id)] = decodeFlight(r.Value)
			ids = append(ids, uint16(id))
		}
	}
	if len(ids) == 0 {
		if len(records) > 0 { // libmosquitto may keep a stale message under a recent id, and take the next with that id for it
			o.lastID = rand.N[uint16](math.MaxUint16)
		}
		return nil
	}
	slices.SortFunc(ids, func(a, b uint16) int { return cmp.Compare(o.flights[a].key.sequence, o.flights[b].key.sequence) })
	o.carried, o.lastID = map[deliveryKey][]uint16{}, ids[len(ids)-1]
	subscribed := map[uint32]bool{}
	for _, s := range o.c.session.subscriptions {
		subscribed[s.number] = true
	}
	for i, id := range ids {
		f := o.flights[id]
		isLost := !subscribed[f.key.subscription] || len(ids)-i > maxCarried
		switch {
		case f.released || isLost && f.qos == 2: // the client may hold the id until it is released
			f.released, f.counted = true, true
			o.counted++
			o.flights[id] = f
			released = append(released, id)
		case isLost:
			o.freeLocked(o.c.work, id)
		default:
			o.carried[f.key] = append(o.carried[f.key], id)
		}
		o.c.session.lastNumber = max(o.c.session.lastNumber, f.key.subscription)
	}
	return released
}

func (o *outbound) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
}

func (o *outbound) addSubscription(consumer int64, s *subscription) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.subscriptions[consumer] = s
}

func (o *outbound) removeSubscription(consumer int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.subscriptions, consumer)
}

// admit decides what becomes of the first deliveries, as far as the window goes, and returns how many
// those are. If stored is not nil, they may be written only once it has given nil.
func (o *outbound) admit(work *broker.Deferred, deliveries []delivery, now int64) (n int, stored <-chan error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	var records []broker.Record
	for ; n < len(deliveries); n++ {
		d := &deliveries[n]
		o.classifyLocked(d, now)
		if d.fate != send || d.qos == 0 {
			continue
		}
		if o.counted >= o.window {
			o.stalled = true
			break
		}
		if f := o.startLocked(d); f.stored && !d.dup {
			records = append(records, o.c.session.record(flightRecord, uint32(d.id), f.encode()))
		}
	}
	if len(records) == 0 {
		return n, nil
	}
	result := make(chan error, 1)
	o.c.broker.WriteRecords(work, records, func(_ *broker.Deferred, err error) { result <- err })
	return n, result
}

func (o *outbound) classifyLocked(d *delivery, now int64) {
	s, m := o.subscriptions[d.Consumer.Info().ConsumerID.Value], d.Message
	d.subscription = s
	if s == nil || o.closed {
		d.fate = skip
		return
	}
	options, _ := s.get()
	d.fate, d.qos = send, options.QoS()
	if d.qos > 0 {
		d.qos = min(d.qos, qosOf(m))
	}
	switch earlier := o.carried[d.key()]; {
	case len(earlier) > 0:
		d.qos = o.flights[earlier[0]].qos
	case s.Kind != fromQueue && !s.wants(s.publishedTo(&d.Outgoing), m): // a restart leaves an offline subscription without its matcher
		d.fate = discard
	case m.Expiration > 0 && m.Expiration < now:
		d.fate = expire
	}
}

// startLocked gives d the packet id that it had on an earlier connection, or else a free one.
func (o *outbound) startLocked(d *delivery) flight {
	key := d.key()
	if earlier := o.carried[key]; len(earlier) > 0 {
		d.id, d.dup = earlier[0], true
		o.carried[key] = earlier[1:]
		if len(earlier) == 1 {
			delete(o.carried, key)
		}
	} else {
		d.id = o.freeIDLocked()
	}
	f := flight{
		key: key, qos: d.qos, stored: d.subscription.Kind.redelivers(), counted: true,
		subscription: d.subscription, consumer: d.Consumer, tag: d.Tag,
	}
	o.flights[d.id] = f
	o.counted++
	d.subscription.unsettled.Add(1)
	return f
}

// freeIDLocked always finds one, as maxInFlight and maxCarried leave most free.
func (o *outbound) freeIDLocked() uint16 {
	for {
		o.lastID++
		if _, used := o.flights[o.lastID]; !used && o.lastID != 0 {
			return o.lastID
		}
	}
}

// freeLocked ends a flight, and wakes the writer if that waits for the window.
func (o *outbound) freeLocked(work *broker.Deferred, id uint16) {
	f := o.flights[id]
	delete(o.flights, id)
	if f.stored && !o.closed {
		o.c.sessions.write(work, o.c.session.record(flightRecord, uint32(id), nil))
	}
	if f.counted {
		o.counted--
	}
	if o.stalled && o.counted < o.window {
		o.stalled = false
		o.c.front.Reply(work, windowOpened{}, nil)
	}
}

// abandon ends the flight of a message that turns out not to be writable.
func (o *outbound) abandon(work *broker.Deferred, d *delivery) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if f := o.flights[d.id]; f.consumer == d.Consumer && f.tag == d.Tag {
		o.freeLocked(work, d.id)
		d.subscription.unsettled.Add(-1)
	}
}

// advance applies a client's ack to its flight, and returns that as it was. It reports false if the ack is for
// nothing that this connection has sent, as when the client repeats one of an earlier connection.
func (o *outbound) advance(p *packet.Packet) (f flight, ok bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	f = o.flights[p.ID]
	expected := packet.Puback
	if f.released {
		expected = packet.Pubcomp
	} else if f.qos == 2 {
		expected = packet.Pubrec
	}
	switch {
	case !f.counted || p.Type != expected:
		return f, false
	case p.Type == packet.Pubrec && !p.Reason.Failed():
		released := f
		released.released = true
		o.flights[p.ID] = released
	case f.stored && p.Type == packet.Puback && !p.Reason.Failed(): // see acceptStored
	default:
		o.freeLocked(o.c.work, p.ID)
	}
	return f, true
}

// acceptStored consumes a message at QoS 1 in the commit that deletes its flight, so that it can come again only
// as a repeat. The id is free only afterwards, or the record of its next flight could be the one that is deleted.
func (o *outbound) acceptStored(id uint16, f flight) error {
	err := f.consumer.AcceptWith(o.c.work, f.tag, []broker.Record{o.c.session.record(flightRecord, uint32(id), nil)}, nil)
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.flights[id] == f { // or the writer has abandoned it
		f.stored = false
		o.flights[id] = f
		o.freeLocked(o.c.work, id)
	}
	return err
}

// acknowledge handles a PUBACK, PUBREC or PUBCOMP.
func (c *conn) acknowledge(p *packet.Packet) error {
	f, ok := c.outbound.advance(p)
	mustRelease := p.Type == packet.Pubrec && !p.Reason.Failed()
	if !ok && mustRelease && (f.released || f.qos == 0) {
		pubrel := &ack{kind: packet.Pubrel, id: p.ID}
		if !f.released {
			pubrel.reason = packet.IDNotFound
		}
		c.client.Sync(func(work *broker.Deferred, err error) { c.front.Reply(work, pubrel, err) })
	}
	if !ok || p.Type == packet.Pubcomp {
		return nil
	}
	defer f.subscription.unsettled.Add(-1)
	if mustRelease && f.stored {
		f.released = true
		pubrel := &ack{kind: packet.Pubrel, id: p.ID}
		return f.consumer.AcceptWith(c.work, f.tag, []broker.Record{c.session.record(flightRecord, uint32(p.ID), f.encode())},
			func(work *broker.Deferred, err error) { c.front.Reply(work, pubrel, err) })
	}
	if f.stored && !p.Reason.Failed() {
		return c.outbound.acceptStored(p.ID, f)
	}
	settlement := broker.Settlement{Tag: f.tag}
	if p.Reason.Failed() {
		settlement.Outcome, settlement.Cause = broker.Rejected, causeOf(refusedBy(p))
	}
	_ = f.consumer.Settle(c.work, settlement) // it fails if the subscription has ended
	if mustRelease {
		c.front.Send(&ack{kind: packet.Pubrel, id: p.ID})
	}
	return nil
}
