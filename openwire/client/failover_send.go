package client

import (
	"bytes"
	"container/list"
	"context"
	"fmt"
	"sync"

	"github.com/amqd/amqd/openwire"
)

// A connection that reconnects has the broker confirm every send outside a transaction. It keeps
// the message until then, and sends it again over the next link with the same id, by which the
// broker drops a repeat.
//
// Classic takes every id up to the highest that it has stored of a producer for a repeat. So ids
// are given out in the order of writing, and each destination has a producer of its own: a send
// that waits for space in one must not be overtaken by a later send to another.

const (
	// A sender waits while so much is unconfirmed. Both brokers remember more sends than this.
	maxUnconfirmed      = 1000
	maxUnconfirmedBytes = 8 << 20
	// Destinations beyond maxProducers share one.
	maxProducers = 1000
	// maxResends gives up on a message that ends every link.
	maxResends = 10
)

// sends holds what the broker has yet to confirm.
type sends struct {
	// mu guards the fields below, and is held from giving out an id until the message is encoded.
	mu          sync.Mutex
	unconfirmed list.List // of *send, oldest first
	bytes       int
	room        chan struct{} // if a sender waits for room, closed when there may be some
	producers   map[openwire.Destination]int64
	failure     error // of the first SendAsync that has failed since the last Flush
}

// A send is a message on its way. sends.mu guards it until done is closed.
type send struct {
	message *openwire.Message
	size    int
	async   bool
	resends int
	place   *list.Element // nil once it has ended
	done    chan struct{}
	err     error
}

func (f *failover) send(ctx context.Context, to openwire.Destination, m *openwire.Message) error {
	s, err := f.begin(ctx, to, m, false)
	if err != nil {
		return err
	}
	if err := f.conn.await(ctx, s.done); err != nil {
		f.finish(s, err)
	}
	return s.err
}

func (f *failover) sendAsync(ctx context.Context, to openwire.Destination, m *openwire.Message) error {
	_, err := f.begin(ctx, to, m, true)
	return err
}

// sendIn needs no confirmation, since a transaction does not outlast its link.
func (f *failover) sendIn(ctx context.Context, tx *Tx, to openwire.Destination, m *openwire.Message) error {
	if err := tx.link.awaitRoom(ctx); err != nil {
		return err
	}
	f.sends.mu.Lock()
	defer f.sends.mu.Unlock()
	if err := f.conn.address(tx.link, f.sends.producerLocked(to), to, m, tx.id); err != nil {
		return err
	}
	return tx.link.post(m)
}

// begin waits for a link and for room, and sends m.
func (f *failover) begin(ctx context.Context, to openwire.Destination, m *openwire.Message, async bool) (*send, error) {
	c, all := f.conn, &f.sends
	if err := c.repeat(ctx, (*link).failure); err != nil {
		return nil, err
	}
	all.mu.Lock()
	for all.unconfirmed.Len() >= maxUnconfirmed || all.bytes >= maxUnconfirmedBytes {
		if all.room == nil {
			all.room = make(chan struct{})
		}
		room := all.room
		all.mu.Unlock()
		if err := c.await(ctx, room); err != nil {
			return nil, err
		}
		all.mu.Lock()
	}
	defer all.mu.Unlock()
	l := c.link.Load()
	if err := c.address(l, all.producerLocked(to), to, m, nil); err != nil {
		return nil, err
	}
	if async { // the caller may use it again
		m = new(*m)
		m.Content, m.MarshalledProperties = bytes.Clone(m.Content), bytes.Clone(m.MarshalledProperties)
	}
	s := &send{message: m, size: m.Size(), async: async, done: make(chan struct{})}
	if err := f.writeLocked(l, s); err != nil {
		return nil, err
	}
	s.place = all.unconfirmed.PushBack(s)
	all.bytes += s.size
	return s, nil
}

func (all *sends) producerLocked(to openwire.Destination) int64 {
	if number, found := all.producers[to]; found {
		return number
	}
	if to.IsTemporary() || len(all.producers) == maxProducers { // nothing is stored for a temporary one
		return onlyProducer
	}
	if all.producers == nil {
		all.producers = map[openwire.Destination]int64{}
	}
	number := onlyProducer + 1 + int64(len(all.producers))
	all.producers[to] = number
	return number
}

// writeLocked leaves s to the next link if l has ended.
func (f *failover) writeLocked(l *link, s *send) error {
	l.openProducer(s.message.ProducerID)
	return unlessInterrupted(l.postFor(s.message, func(response openwire.Command) {
		refusal, refused := response.(*openwire.ExceptionResponse)
		if !refused {
			f.finish(s, nil)
			return
		}
		f.finish(s, asError(refusal.Exception))
		if s.async {
			f.conn.show(&openwire.ConnectionError{Exception: refusal.Exception})
		}
	}))
}

func (f *failover) finish(s *send, err error) {
	f.sends.mu.Lock()
	defer f.sends.mu.Unlock()
	f.finishLocked(s, err)
}

func (f *failover) finishLocked(s *send, err error) {
	if s.place == nil {
		return
	}
	all := &f.sends
	all.unconfirmed.Remove(s.place)
	all.bytes -= s.size
	s.place, s.message, s.err = nil, nil, err
	if s.async && all.failure == nil {
		all.failure = err
	}
	close(s.done)
	if all.room != nil {
		close(all.room)
		all.room = nil
	}
}

// resendOver repeats what is unconfirmed, and then makes l the link for new sends.
func (f *failover) resendOver(l *link) {
	f.sends.mu.Lock()
	defer f.sends.mu.Unlock()
	for i, s := range f.sends.listLocked() {
		if i == 0 { // the others may never have been read
			s.resends++
		}
		var err error
		if s.resends > maxResends {
			err = fmt.Errorf("%w: message %v was sent again %d times, and the connection was lost each time",
				ErrInterrupted, s.message.MessageID, maxResends)
		} else {
			err = f.writeLocked(l, s)
		}
		if err != nil {
			f.finishLocked(s, err)
		}
	}
	f.conn.link.Store(l)
}

func (all *sends) listLocked() (list []*send) {
	for e := all.unconfirmed.Front(); e != nil; e = e.Next() {
		list = append(list, e.Value.(*send))
	}
	return list
}

// awaitAsyncSends waits until each SendAsync so far is confirmed or refused. f may be nil.
func (f *failover) awaitAsyncSends(ctx context.Context) error {
	if f == nil {
		return nil
	}
	f.sends.mu.Lock()
	earlier := f.sends.listLocked()
	f.sends.mu.Unlock()
	for _, s := range earlier {
		if !s.async {
			continue
		}
		if err := f.conn.await(ctx, s.done); err != nil {
			return fmt.Errorf("the broker has not confirmed every send: %w", err)
		}
	}
	return nil
}

// takeSendFailure returns why a SendAsync has failed since the last call, if one has. f may be nil.
func (f *failover) takeSendFailure() error {
	if f == nil {
		return nil
	}
	f.sends.mu.Lock()
	defer f.sends.mu.Unlock()
	failure := f.sends.failure
	f.sends.failure = nil
	return failure
}
