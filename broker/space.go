package broker

import (
	"cmp"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/amqd/amqd/internal/store"
)

// maxDiskBacklog is how far, in bytes, producers may run ahead of a store.
const maxDiskBacklog = 8 << 20

// usage totals the bytes of messages in each home, and tells those who wait when some are freed.
type usage struct {
	bytes   [homes]atomic.Int64
	stalled [homes]atomic.Int64 // the part that belongs to transactions which wait for more
	watched atomic.Bool

	mu    sync.Mutex
	freed chan struct{}
}

func (u *usage) release(in home, bytes int64) {
	u.bytes[in].Add(-bytes)
	u.signal()
}

func (u *usage) signal() {
	if !u.watched.Load() {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.watched.Swap(false) {
		close(u.freed)
	}
}

// watch returns a channel that is closed when space is next freed.
func (u *usage) watch() <-chan struct{} {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.watched.Swap(true) {
		u.freed = make(chan struct{})
	}
	return u.freed
}

func over(used, limit int64) bool { return limit > 0 && used >= limit }

// An obstacle is why a send cannot be taken now.
type obstacle struct {
	dest        *destination
	in          home
	used, limit int64
	whose       string
	// final is set if waiting would not help, or the client should know at once.
	final error
}

// The owners of a limit.
const (
	theBrokers = "the broker's"
	itsOwn     = "its"
)

var resourceNames = [homes]string{inMemory: "memory", inSpill: "temp", inStore: "store"}

func (o *obstacle) Error() string {
	if o.final != nil {
		return fmt.Sprintf("send to %s: %v: %v", o.dest.name, ErrNoSpace, o.final)
	}
	return fmt.Sprintf("send to %s: %v: %s %s limit is reached (%s of %s used); add consumers or raise the limit", o.dest.name,
		ErrNoSpace, o.whose, resourceNames[o.in], humanize.IBytes(uint64(o.used)), humanize.IBytes(uint64(o.limit)))
}

func (o *obstacle) Unwrap() error { return ErrNoSpace }

// patience returns how long a send may wait at o. It reports false if without end.
func (o *obstacle) patience(limits *Limits) (time.Duration, bool) {
	p := o.dest.policy
	if o.final != nil || p.FailIfNoSpace || limits.FailIfNoSpace && p.FailIfNoSpaceAfter == 0 {
		return 0, true
	}
	d := cmp.Or(p.FailIfNoSpaceAfter, limits.FailIfNoSpaceAfter)
	return d, d > 0
}

// obstacle returns what stands in the way of a plan, if anything. A message is
// taken while any space is left, so one larger than a limit still gets through.
func (b *Broker) obstacle(p plan, tx *transaction) *obstacle {
	if tx != nil {
		return tx.obstacle(p)
	}
	return b.firstObstacle(p, p.msg.Persistent)
}

func (b *Broker) firstObstacle(p plan, stored bool) *obstacle {
	for _, d := range p.destinations {
		in := inMemory
		if stored && b.storage.Store != nil && !d.name.IsTemporary() {
			in = inStore
		}
		if o := b.obstacleAt(d, in); o != nil {
			o.dest = d
			return o
		}
	}
	return nil
}

// obstacle is Broker.obstacle for a send in the transaction.
func (tx *transaction) obstacle(p plan) *obstacle {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	o := tx.obstacleLocked(p)
	if o == nil || o.whose != theBrokers {
		tx.unstallLocked()
	} else {
		o.final = tx.stallLocked(o)
	}
	return o
}

// obstacleLocked also minds where the message is kept until the commit.
func (tx *transaction) obstacleLocked(p plan) *obstacle {
	if tx.state != txOpen || tx.doomed != nil || len(p.destinations) == 0 {
		return nil // it will keep nothing
	}
	b := tx.b
	o := b.firstObstacle(p, p.msg.Persistent)
	if o == nil && !p.msg.Persistent && tx.overflowsLocked(p) && b.mayLeaveMemory(p) {
		o = b.firstObstacle(p, true)
	}
	if used, limit := b.usage.bytes[inMemory].Load(), b.opts.Limits.Memory; o == nil && tx.stuckBytes > stageAbove && over(used, limit) {
		o = &obstacle{dest: p.destinations[0], in: inMemory, used: used, limit: limit, whose: theBrokers}
	}
	return o
}

// stallLocked notes that the transaction waits at o. It returns an error if no
// consumer could end that wait, since those who wait fill the limit themselves.
// The last to come gets the error, and the others its space.
func (tx *transaction) stallLocked(o *obstacle) error {
	own := [homes]int64{inMemory: tx.bytes, inStore: tx.stagedBytes}[o.in]
	if tx.stalled[o.in] == own {
		return nil
	}
	tx.unstallLocked()
	tx.stalled[o.in] = own
	if !over(tx.b.usage.stalled[o.in].Add(own), o.limit) {
		return nil
	}
	tx.unstallLocked()
	who := "this transaction and others that wait fill"
	if over(own, o.limit) {
		who = "the transaction alone fills"
	}
	return fmt.Errorf("%s %s %s limit of %s; commit more often or raise the limit",
		who, o.whose, resourceNames[o.in], humanize.IBytes(uint64(o.limit)))
}

func (tx *transaction) unstallLocked() {
	for in, bytes := range tx.stalled {
		if bytes != 0 {
			tx.b.usage.stalled[in].Add(-bytes)
			tx.stalled[in] = 0
		}
	}
}

func (b *Broker) obstacleAt(d *destination, in home) *obstacle {
	limit, own := b.opts.Limits.Memory, d.policy.MemoryLimit
	if in == inStore {
		if err := b.storage.Store.Full(); err != nil {
			return &obstacle{in: in, final: err}
		}
		limit, own = b.opts.Limits.Store, d.policy.StoreLimit
	} else if b.maySpill(d.policy) {
		return nil
	}
	if used := b.usage.bytes[in].Load(); over(used, limit) {
		if spilled := b.usage.bytes[inSpill].Load(); in == inMemory && d.policy.Spill && over(spilled, b.opts.Limits.Spill) {
			in, used, limit = inSpill, spilled, b.opts.Limits.Spill
		}
		return &obstacle{in: in, used: used, limit: limit, whose: theBrokers}
	}
	if own == 0 || !d.policy.FlowControl {
		return nil
	}
	if used := b.fullest(d, in); over(used, own) {
		return &obstacle{in: in, used: used, limit: own, whose: itsOwn}
	}
	return nil
}

// fullest returns the bytes that d's queue, or the fullest of its subscriptions, has in a home.
func (b *Broker) fullest(d *destination, in home) (used int64) {
	if d.queue != nil {
		return d.queue.bytes[in].Load()
	}
	for _, q := range b.subscriptions.all(d.name) {
		used = max(used, q.bytes[in].Load())
	}
	return used
}

// waitForDisk holds a reader back while a store is behind with its writing.
func (b *Broker) waitForDisk(t *Turn) {
	if s := b.storage.Store; s != nil && s.Backlog() > maxDiskBacklog {
		_ = t.wait(func(done Reply) { b.sync(t, done) }) // a failure ends the broker
	}
	if s := b.storage.Spill; s != nil && s.Backlog() > maxDiskBacklog {
		_ = t.wait(func(done Reply) { b.spill(&store.Batch{}, done) })
	}
}
