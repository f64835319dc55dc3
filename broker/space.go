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
	for _, d := range p.destinations {
		in := inMemory
		if p.msg.Persistent && b.storage.Store != nil && !d.name.IsTemporary() {
			in = inStore
		}
		if o := b.obstacleAt(d, in); o != nil {
			if o.dest = d; o.in == inMemory && tx != nil && over(tx.size(), o.limit) {
				o.final = fmt.Errorf("the transaction alone fills %s memory limit of %s; commit more often", o.whose, humanize.IBytes(uint64(o.limit)))
			}
			return o
		}
	}
	return nil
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
		return &obstacle{in: in, used: used, limit: limit, whose: "the broker's"}
	}
	if own == 0 || !d.policy.FlowControl {
		return nil
	}
	if used := b.fullest(d, in); over(used, own) {
		return &obstacle{in: in, used: used, limit: own, whose: "its"}
	}
	return nil
}

// fullest returns the bytes that d's queue, or the fullest of its subscriptions, has in a home.
func (b *Broker) fullest(d *destination, in home) (used int64) {
	if d.queue != nil {
		return d.queue.bytes[in].Load()
	}
	for _, q := range b.subscriptions(nil, d, nil) {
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
