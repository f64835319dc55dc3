package broker

import (
	"errors"
	"slices"

	"github.com/amqd/amqd/browser"
)

// A browse sends a queue browser the messages of the queues that it named, one priorityList at a time.
type browse struct {
	c            *Consumer
	destinations []*destination

	// Consumer.mu guards these.
	running bool // a goroutine is in run, and owns synced and the fields after it
	ended   bool // the client has been told of the end

	synced  bool // sends that were under way at the start have arrived
	todo    []browsedList
	scan    *scan // of todo[0]
	cursor  browser.Cursor
	matches []browser.Item
}

type browsedList struct {
	q    *queue
	list *priorityList
	upTo uint64
}

// beginBrowse records the last message of each queue that c will be sent.
func (b *Broker) beginBrowse(c *Consumer) {
	br := &browse{c: c, synced: true}
	c.browse = br
	b.budget.Memory.AddConsumers(1)
	seen := map[*destination]bool{}
	names := c.info.Destination.Members()
	b.forEachMatching(c.info.Destination, func(d *destination) {
		if seen[d] || b.routes.isWildcardConsumerQueue(d.name) && !slices.Contains(names, d.name) {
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
				br.todo = append(br.todo, browsedList{q, l, upTo})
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
		case len(br.matches) > 0:
			br.sendNextMatch(work)
		case inline && !br.nextReadIsQuick():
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
	finished := len(br.todo) == 0
	c.mu.Lock()
	halted := c.halted
	switch {
	case halted:
	case finished:
		// With no prefetch every pull is owed an answer, and none may come unasked.
		if c.prefetch > 0 && !br.ended || c.pull.isOpen() {
			br.ended = true
			c.pull.close()
			c.updateCreditLocked()
			c.conn.outbox.push(work, Outgoing{Kind: NoMessage, Consumer: c})
		}
	case len(br.matches) == 0:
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
	if halted && br.scan != nil {
		br.scan.end()
	}
	return false
}

func (br *browse) nextReadIsQuick() bool {
	if br.scan != nil && br.cursor.Done() {
		return true
	}
	next := br.todo[0]
	next.q.mu.Lock()
	defer next.q.mu.Unlock()
	return br.synced && next.list.onDiskTotal() == 0 && next.list.depth() <= scanCount && next.q.bodyless == 0
}

// read takes one step towards more matches.
func (br *browse) read(work *Deferred) {
	next, b := br.todo[0], br.c.conn.b
	var err error
	switch {
	case !br.synced:
		err = work.wait(func(done Reply) { b.sync(work, done) })
		br.synced = true
	case br.scan == nil:
		next.q.mu.Lock()
		br.scan = next.q.beginScanLocked(next.list)
		br.cursor = br.scan.cursorLocked(br.c.filter.selector, 0, min(next.upTo, next.list.newest))
		next.q.mu.Unlock()
	case br.cursor.Done():
		br.scan.end()
		br.scan = nil
		br.todo = br.todo[1:]
	default:
		br.matches, err = br.cursor.Next()
		if errors.Is(err, errNoMemory) {
			err = nil
			b.pause(memoryRetry)
		}
	}
	if err != nil {
		// After a normal end, the client would believe that it had seen the whole queue.
		next.q.readFailed(err)
		br.c.conn.outbox.Abort(err)
		br.c.halt()
	}
}

// sendNextMatch sends the next match, unless it has been consumed or has expired.
func (br *browse) sendNextMatch(work *Deferred) {
	c, q := br.c, br.scan.q
	read := br.matches[0]
	br.matches[0] = browser.Item{}
	br.matches = br.matches[1:]
	q.mu.Lock()
	defer q.mu.Unlock()
	e := br.scan.currentLocked(read)
	if e == nil || !c.filter.admits(e.msg) {
		return
	}
	if work.expired(e.msg) {
		if e.state != inFlight && !q.behindWithMovesLocked() {
			q.expireIfDueLocked(work, e)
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
