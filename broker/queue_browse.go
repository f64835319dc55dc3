package broker

import (
	"errors"
	"slices"

	"github.com/amqd/amqd/browser"
	"github.com/amqd/amqd/selector"
)

// Lists implements browser.Queue.
func (q *queue) Lists() int { return len(q.lists) }

// Tail implements browser.Queue.
func (q *queue) Tail() uint64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.tail
}

// IsQuick implements browser.Queue.
func (q *queue) IsQuick(list int) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := &q.lists[list]
	return l.onDiskTotal() == 0 && l.depth() <= scanCount && q.bodyless == 0
}

// Open implements browser.Queue.
func (q *queue) Open(list int, sel *selector.Selector, after, upTo uint64) (browser.Cursor, browser.Scan) {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := &q.lists[list]
	s := q.beginScanLocked(l)
	cursor := s.cursorLocked(sel, after, min(upTo, l.newest))
	cursor.Source = pausingSource{cursor.Source, q.b}
	return cursor, s
}

// A pausingSource pauses when there is no memory for a read, and has its cursor try again.
type pausingSource struct {
	browser.Source
	b *Broker
}

// Read implements browser.Source.
func (s pausingSource) Read(after, upTo uint64, only []uint64) ([]browser.Item, uint64, error) {
	items, through, err := s.Source.Read(after, upTo, only)
	if errors.Is(err, errNoMemory) && !s.b.stopping() {
		s.b.pause(memoryRetry)
		return nil, after, nil
	}
	return items, through, err
}

// walk calls visit, under the queue's lock, with each message that sel matches, in delivery
// order. After each batch it calls pause without the lock, and goes on if that returns nil.
func (q *queue) walk(sel *selector.Selector, visit func(*entry), pause func() error) error {
	return browser.Search{Selection: browser.Selection{Selector: sel}}.Walk(q, withEntry(visit), pause)
}

// withEntry adapts visit to the items of a queue, whose handles are their entries.
func withEntry(visit func(*entry)) func(browser.Item) {
	return func(it browser.Item) { visit(it.Handle.(*entry)) }
}

// A browse sends a queue browser the messages of the queues that it named, as it has room for them.
type browse struct {
	c            *Consumer
	destinations []*destination

	// Consumer.mu guards these.
	running bool // a goroutine is in run, and owns synced and snapshot
	ended   bool // the client has been told of the end

	synced   bool // sends that were under way at the start have arrived
	snapshot browser.Snapshot
}

// beginBrowse records the last message of each queue that c will be sent.
func (b *Broker) beginBrowse(c *Consumer) {
	br := &browse{c: c, synced: true, snapshot: browser.Snapshot{Selector: c.filter.selector}}
	c.browse = br
	b.budget.Memory.AddConsumers(1)
	seen := map[*destination]bool{}
	names := c.info.Destination.Members()
	b.forEachMatching(c.info.Destination, func(d *destination) {
		if seen[d] || b.routes().isWildcardConsumerQueue(d.name) && !slices.Contains(names, d.name) {
			return
		}
		seen[d] = true
		br.destinations = append(br.destinations, d)
		d.browsers.Add(1)
		q := d.queue
		q.mu.Lock()
		defer q.mu.Unlock()
		upTo := q.tail
		if n := len(q.arriving); n > 0 {
			upTo = q.arriving[n-1].seq
			br.synced = false
		}
		for i := range q.lists {
			if l := &q.lists[i]; l.depth() > 0 || upTo > q.tail {
				br.snapshot.Add(q, i, 0, upTo)
			}
		}
	})
}

// advance sends as much as the client has room for. It stays on the caller's
// goroutine only while that takes no disk and little time.
func (br *browse) advance(work *Deferred) {
	c := br.c
	c.mu.Lock()
	idle := !br.running
	br.running = true
	c.mu.Unlock()
	if idle {
		br.run(work, true)
	}
}

func (br *browse) run(work *Deferred, inline bool) {
	b := br.c.conn.b
	for {
		if more := br.continueOrRelease(work); !more {
			return
		}
		switch {
		case br.snapshot.HasMatch():
			br.snapshot.VisitNext(withEntry(func(e *entry) { br.sendLocked(work, e) }))
		case inline && (!br.synced || !br.snapshot.NextReadIsQuick()):
			b.spawn(func(work *Deferred) { br.run(work, false) })
			return
		case b.stopping():
			return
		default:
			if !inline {
				work.Flush()
			}
			br.read(work)
		}
	}
}

// continueOrRelease reports whether run should go on. If not, it clears running so that
// a later advance can continue, and tells the client if the browse is complete.
func (br *browse) continueOrRelease(work *Deferred) bool {
	c := br.c
	finished := br.snapshot.Done()
	c.mu.Lock()
	halted := c.halted
	switch {
	case halted:
	case finished:
		// With no prefetch every pull is owed an answer, and none may come unasked.
		owed := c.prefetch > 0 && !br.ended || c.pull.isOpen()
		if c.opts.ByCredit {
			owed = c.linkCredit.drain
		}
		if owed {
			br.ended = true
			c.endPullLocked(work)
		}
	case !br.snapshot.HasMatch():
		c.mu.Unlock()
		return true
	default:
		if full := c.watchForRoomLocked(); !full {
			c.mu.Unlock()
			return true
		}
	}
	br.running = halted // so that a halted browse never runs again
	c.mu.Unlock()
	if halted {
		br.snapshot.Close()
	}
	return false
}

// read takes one step towards more matches.
func (br *browse) read(work *Deferred) {
	c, b := br.c, br.c.conn.b
	var err error
	if br.synced {
		err = br.snapshot.Read()
	} else {
		err = work.wait(func(done Reply) { b.sync(work, done) })
		br.synced = true
	}
	if err == nil || errors.Is(err, errNoMemory) { // which ends a read only as the broker stops
		return
	}
	// After a normal end, the client would believe that it had seen the whole queue.
	b.readFailed(c.info.Destination, err)
	c.conn.outbox.Abort(err)
	c.halt()
}

// sendLocked sends a match, unless it has expired. The caller holds its queue's lock.
func (br *browse) sendLocked(work *Deferred, e *entry) {
	c := br.c
	if !c.filter.admits(e.msg) {
		return
	}
	if work.expired(e.msg) {
		if e.state != inFlight && !e.q.behindWithMovesLocked() {
			e.q.expireIfDueLocked(work, e)
		}
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sendBrowsedLocked(work, e.msg)
}

// end is called once the consumer has halted.
func (br *browse) end(work *Deferred) {
	br.c.conn.b.budget.Memory.AddConsumers(-1)
	for _, d := range br.destinations {
		d.browsers.Add(-1)
	}
	br.advance(work)
}
