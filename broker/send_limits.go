package broker

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/amqd/amqd/broker/internal/budget"
	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

const (
	// maxDiskBacklog is how far, in bytes, producers may run ahead of a store.
	maxDiskBacklog = 8 << 20
	// maxUnconfirmed is the same bound in entries, of which one short message can have thousands.
	maxUnconfirmed = 1 << 16
	// A write from reserveFrom bytes up reserves its space before it begins. Smaller
	// ones check first and claim later, and the disk's headroom covers those that race.
	reserveFrom = 64 << 10
	// maxRecordBytes bounds the destinations and subscriptions that clients may create on a full disk.
	maxRecordBytes = 256 << 10
)

// A limitError is why a send cannot be taken now.
type limitError struct {
	dest        *destination
	in          tier
	used, limit int64
	owner       string // brokerLimit or destinationLimit
	// final is set if waiting would not help, or the client should know at once.
	final error
}

// The owners of a limit, as an error's text names them.
const (
	brokerLimit      = "the broker's"
	destinationLimit = "its"
)

var resourceNames = [tiers]string{inMemory: "memory", inSpill: "temp", inStore: "store"}

func (e *limitError) Error() string {
	if e.final != nil {
		return fmt.Sprintf("send to %s: %v: %v", e.dest.name, ErrNoSpace, e.final)
	}
	return fmt.Sprintf("send to %s: %v: %s %s limit is reached (%s of %s used); add consumers or raise the limit", e.dest.name,
		ErrNoSpace, e.owner, resourceNames[e.in], humanize.IBytes(uint64(e.used)), humanize.IBytes(uint64(e.limit)))
}

func (e *limitError) Unwrap() error { return ErrNoSpace }

// timeout returns how long a send may wait at this limit. It reports false if it may wait for ever.
func (e *limitError) timeout(limits *policy.Limits) (time.Duration, bool) {
	p := e.dest.policy()
	brokerFails := limits.FailIfNoSpace && p.FailIfNoSpaceAfter == 0
	if e.final != nil || p.FailIfNoSpace || brokerFails {
		return 0, true
	}
	d := cmp.Or(p.FailIfNoSpaceAfter, limits.FailIfNoSpaceAfter)
	return d, d > 0
}

// checkLimits returns the limit that blocks a plan, if any. A message is
// taken while any space is left, so one larger than a limit still gets through.
func (b *Broker) checkLimits(p plan, tx *transaction) *limitError {
	if tx != nil {
		return tx.checkLimits(p)
	}
	return b.firstLimitError(p)
}

func (b *Broker) firstLimitError(p plan) *limitError {
	for _, d := range p.destinations {
		if !b.stores(d, p.msg.Persistent) {
			continue
		}
		if noSpace := b.checkStoreLimit(d, p.msg); noSpace != nil {
			return noSpace
		}
	}
	return b.checkMemoryLimit(p)
}

func (b *Broker) stores(d *destination, persistent bool) bool {
	return persistent && b.storage.Store != nil && !d.name.IsTemporary()
}

func (b *Broker) checkStoreLimit(d *destination, m *openwire.Message) *limitError {
	if err := b.storage.Store.Full(); err != nil {
		return &limitError{dest: d, in: inStore, final: err}
	}
	if b.budget.Store.AtLimit() {
		return &limitError{dest: d, in: inStore, used: b.budget.Store.Used(), limit: b.settings().Limits.Store, owner: brokerLimit}
	}
	return b.checkOwnLimits(d, m, inStore, d.policy().StoreLimit)
}

// checkMemoryLimit checks the destinations where the plan's message would be neither stored nor spilled.
func (b *Broker) checkMemoryLimit(p plan) *limitError {
	full := b.budget.Memory.Full()
	for _, d := range p.destinations {
		if !full && d.policy().MemoryLimit == 0 {
			continue
		}
		stored := b.stores(d, p.msg.Persistent)
		spillFits := b.budget.Spill.Fits(int64(p.msg.Size()))
		memoryOnly := !stored && (!d.policy().Spill || !spillFits)
		if full && (memoryOnly || d.queue == nil && b.subscriberNeedsMemory(d, p.msg, spillFits)) {
			return b.memoryFull(d)
		}
		if !memoryOnly {
			continue
		}
		if noSpace := b.checkOwnLimits(d, p.msg, inMemory, d.policy().MemoryLimit); noSpace != nil {
			return noSpace
		}
	}
	return nil
}

// subscriberNeedsMemory reports whether a subscription that wants m is behind, and can put no more on disk.
func (b *Broker) subscriberNeedsMemory(topic *destination, m *openwire.Message, spillFits bool) bool {
	m = readdressed(m, topic.name)
	return slices.ContainsFunc(b.subscriptions.candidates(m), func(q *queue) bool {
		onDisk := m.Persistent && q.stored || spillFits && q.spills()
		return !onDisk && q.bytes[inMemory].Load() > 0 && q.accepts(topic.policy(), m)
	})
}

func (b *Broker) memoryFull(d *destination) *limitError {
	if spill := &b.budget.Spill; d.policy().Spill && spill.AtLimit() {
		return &limitError{dest: d, in: inSpill, used: spill.Used(), limit: b.settings().Limits.Spill, owner: brokerLimit}
	}
	return &limitError{dest: d, in: inMemory, used: b.budget.Memory.Held(), limit: b.settings().Limits.Memory, owner: brokerLimit}
}

func (b *Broker) checkOwnLimits(d *destination, m *openwire.Message, in tier, limit int64) *limitError {
	if limit == 0 || !d.policy().FlowControl {
		return nil
	}
	if used, reached := b.reachesLimit(d, m, in, limit); reached {
		return &limitError{dest: d, in: in, used: used, limit: limit, owner: destinationLimit}
	}
	return nil
}

// reserveFor reserves the disk space of a plan's message, if that is large and
// bound for the store. The caller calls settle once it has handed the message to the store.
func (b *Broker) reserveFor(p plan) (settle func(), _ *limitError) {
	mayBeStored := p.msg.Persistent || p.msg.TransactionID != nil && p.msg.Size() > maxTransactionBytes
	if !mayBeStored || len(p.destinations) == 0 || p.destinations[0].name.IsTemporary() {
		return func() {}, nil
	}
	settle, err := b.reserveLarge(int64(p.msg.Size()))
	if err != nil {
		return nil, &limitError{dest: p.destinations[0], in: inStore, final: err}
	}
	return settle, nil
}

// reserveLarge reserves the store's space for a large write, and does nothing for a small one.
// The caller ends the reservation with settle.
func (b *Broker) reserveLarge(size int64) (settle func(), err error) {
	if size < reserveFrom || b.storage.Store == nil {
		return func() {}, nil
	}
	if err := b.budget.Store.Reserve(size); err != nil {
		return nil, err
	}
	return func() { b.budget.Store.Settle(size) }, nil
}

// checkLimits is Broker.checkLimits for a send in the transaction.
func (tx *transaction) checkLimits(p plan) *limitError {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	noSpace := tx.checkLimitsLocked(p)
	if noSpace == nil || noSpace.owner != brokerLimit {
		tx.unstallLocked()
	} else {
		noSpace.final = tx.stallLocked(noSpace)
	}
	return noSpace
}

// checkLimitsLocked also checks where the message is kept until the commit.
func (tx *transaction) checkLimitsLocked(p plan) *limitError {
	if tx.state != txOpen || tx.rollbackCause != nil || len(p.destinations) == 0 {
		return nil // it will keep nothing
	}
	b := tx.b
	if tx.overflowsLocked(p) {
		for _, d := range p.destinations {
			if noSpace := b.checkStoreLimit(d, p.msg); noSpace != nil {
				return noSpace
			}
		}
		return b.checkMemoryLimit(p)
	}
	noSpace := b.firstLimitError(p)
	if noSpace != nil {
		return noSpace
	}
	memory := &b.budget.Memory
	if memory.Full() && tx.bytes >= min(maxTransactionBytes, memory.Share()) {
		d := p.destinations[0]
		return &limitError{dest: d, in: inMemory, used: memory.Held(), limit: b.settings().Limits.Memory, owner: brokerLimit}
	}
	return nil
}

// stallLocked notes that the transaction waits at a limit. It returns an error if no
// consumer could end that wait, because the waiting transactions fill the limit themselves.
// The last to arrive gets the error, and the others get its space.
func (tx *transaction) stallLocked(noSpace *limitError) error {
	own := tx.usageLocked()[noSpace.in]
	if tx.stalled[noSpace.in] == own {
		return nil
	}
	tx.unstallLocked()
	tx.stalled[noSpace.in] = own
	stalled := tx.b.stalled[noSpace.in].Add(own)
	if !budget.Over(stalled, noSpace.limit) {
		return nil
	}
	tx.unstallLocked()
	who := "this transaction and others that wait fill"
	if budget.Over(own, noSpace.limit) {
		who = "the transaction alone fills"
	}
	return fmt.Errorf("%s %s %s limit of %s; commit more often or raise the limit",
		who, noSpace.owner, resourceNames[noSpace.in], humanize.IBytes(uint64(noSpace.limit)))
}

func (tx *transaction) usageLocked() (usage [tiers]int64) {
	usage[inMemory] = tx.bytes
	if o := tx.overflow; o != nil {
		// The store counts a little more for each message, which must be put down to this transaction.
		usage[inStore] = o.state.Bytes + o.count()*(storedOverhead+store.RefBytes)
	}
	return usage
}

func (tx *transaction) unstallLocked() {
	for in, bytes := range tx.stalled {
		if bytes != 0 {
			tx.b.stalled[in].Add(-bytes)
			tx.stalled[in] = 0
		}
	}
}

// reachesLimit reports whether d's queue, or a subscription to d that wants m, has limit bytes or more in a tier.
func (b *Broker) reachesLimit(d *destination, m *openwire.Message, in tier, limit int64) (used int64, reached bool) {
	if d.queue != nil {
		used = d.queue.bytes[in].Load()
		return used, used >= limit
	}
	m = readdressed(m, d.name)
	for _, q := range b.subscriptions.candidates(m) {
		used = q.bytes[in].Load()
		if used >= limit && q.accepts(d.policy(), m) {
			return used, true
		}
	}
	return 0, false
}

// admitRecordLocked lets clients create only a few destinations and subscriptions
// on a full disk. Draining it may take some, such as a dead-letter queue.
func (b *Broker) admitRecordLocked(textBytes int) error {
	if b.storage.Store == nil || b.storage.Store.HasRoom(0) {
		b.recordBytes = 0
		return nil
	}
	size := textBytes + storedOverhead
	if b.recordBytes+size > maxRecordBytes {
		return fmt.Errorf("%w: %w; consume messages or free disk space", ErrNoSpace, store.ErrDiskFull)
	}
	b.recordBytes += size
	return nil
}

// waitForDisk pauses a connection's reader while a store is behind with its writing.
func (b *Broker) waitForDisk(work *Deferred) {
	if s := b.storage.Store; s != nil && s.Backlog() > maxDiskBacklog {
		_ = work.wait(func(done Reply) { b.sync(work, done) }) // a failure ends the broker
	}
	if s := b.storage.Spill; s != nil && s.Backlog() > maxDiskBacklog {
		_ = work.wait(func(done Reply) { b.spill(&store.Batch{}, done) })
	}
}

// waitForUnconfirmed pauses a sender while sends to very many queues wait for the store.
func (b *Broker) waitForUnconfirmed(work *Deferred) {
	for b.unconfirmed.Load() > maxUnconfirmed && !b.stopping() {
		_ = work.wait(func(done Reply) { b.sync(work, done) }) // a failure ends the broker
	}
}
