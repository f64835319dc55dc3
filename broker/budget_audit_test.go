package broker

import (
	"fmt"
	"math"

	"github.com/amqd/amqd/internal/store"
)

// AuditBudget walks all that a broker at rest holds, and returns an error where its budget says otherwise.
func (b *Broker) AuditBudget() error {
	var held, passing int64
	shared := map[*sharedBody]bool{}
	for _, q := range b.Operator().backlogs() {
		q.mu.Lock()
		for _, e := range q.entriesLocked() {
			switch {
			case e.shared == nil:
				held += memorySize(e.msg)
			case e.msg.Destination != e.shared.msg.Destination:
				held += entryBytes + messageBytes
			default:
				held += entryBytes
			}
			held += int64(len(trailOf(e.trail)))
			shared[e.shared] = true
		}
		for s := range q.pager.scans {
			passing += s.read.borrowed
		}
		if q.index != nil {
			passing += q.index.Bytes()
		}
		passing += int64(q.groups.bytes + len(q.groups.byID)*groupBytes)
		q.mu.Unlock()
		if err := q.auditDisk(); err != nil {
			return err
		}
	}
	for _, c := range b.Connections() {
		c.outbox.mu.Lock()
		for _, l := range append(append([]loan{}, c.outbox.loans...), c.outbox.takenLoans...) {
			passing += l.bytes
			shared[l.shared] = true
		}
		c.outbox.mu.Unlock()
		c.mu.Lock()
		for m := range c.blocked.sends {
			passing += memorySize(m)
		}
		c.mu.Unlock()
	}
	b.Operator().eachTransaction(func(tx *transaction, _ *Connection) {
		for _, s := range tx.sends {
			held += memorySize(s.msg)
		}
	})
	for _, d := range b.destinations.Range {
		for _, body := range d.topic.retained {
			shared[body] = true
		}
	}
	delete(shared, nil)
	for s := range shared {
		held += memorySize(s.msg)
	}
	if memory := &b.budget.Memory; memory.Held() != held || memory.Passing() != passing {
		return fmt.Errorf("the budget counts %d bytes held and %d passing, but there are %d and %d", memory.Held(), memory.Passing(), held, passing)
	}
	return nil
}

func (q *queue) entriesLocked() []*entry {
	entries := append([]*entry{}, q.arriving...)
	for i := range q.lists {
		for _, s := range q.lists[i].slots {
			if s.entry != nil {
				entries = append(entries, s.entry)
			}
		}
	}
	return entries
}

func (q *queue) auditDisk() error {
	for in, from := range map[tier]*store.Store{inStore: q.b.storage.Store, inSpill: q.b.storage.Spill} {
		var found int64
		if from == nil {
			continue
		}
		err := from.Scan(store.Range{Queue: q.id, Priorities: store.AllPriorities, UpTo: math.MaxInt64}, func(it store.Item) bool {
			found += int64(it.Ref.Size)
			return true
		})
		if err != nil {
			return err
		}
		if counted := q.bytes[in].Load(); counted != found {
			return fmt.Errorf("%s counts %d bytes of %s, but has %d", q.name, counted, resourceNames[in], found)
		}
	}
	return nil
}

// Usage returns what counts against the broker's Limits.
func (b *Broker) Usage() Usage {
	return Usage{Memory: b.budget.Memory.Held(), Spill: b.budget.Spill.Used(), Store: b.budget.Store.Used()}
}

// Passing returns the bytes of the messages that are on their way through the broker.
func (b *Broker) Passing() int64 { return b.budget.Memory.Passing() }

// Decode stands for a read of a large message that is under way until end is called.
func (b *Broker) Decode(size int64) (end func(), err error) {
	lease, err := b.budget.Memory.Decoding.Acquire(b.ctx, size, nil)
	return lease.Release, err
}

// AddTables takes memory that indexes could have had, or gives it back.
func (b *Broker) AddTables(bytes int64) { b.budget.Memory.AddTables(bytes) }

var ReadSegments = readSegments
