package budget

import "sync/atomic"

const (
	// MaxReadBytes ends a read from disk, unless its first message alone is larger.
	MaxReadBytes = 1 << 20

	// Sweeps is how many queues may expire messages at once. Each gets a consumer's share.
	Sweeps = 8

	pressedPercent = 70
	minSlack       = 16 << 20
	minShare       = 16 << 10
	minReadBytes   = 64 << 10
	minTables      = 8 << 20
	minBlocked     = 32 << 20
	// overdraft is how far one consumer may go beyond exhausted memory. It covers what
	// a Java DUPS_OK consumer takes from a topic before it acknowledges.
	overdraft = 40 << 20
)

// Memory is the budget of memory. As it fills, the broker gives up more:
//
//	pressed    from 70% of the limit, whatever can be on disk leaves memory
//	full       at the limit, sends that must stay in memory wait
//	exhausted  an eighth beyond it, a consumer gets only its share, and large messages stay on disk
//
// The last eighth is what lets stored messages flow while memory is full of others.
type Memory struct {
	// Incoming admits the large frames that are being read, Outgoing the copies that
	// writers make of large messages, Reloads the bodies that moves and blocked sends
	// read back, and Decoding the store's own copy of a large message that a queue reads.
	// They are separate so that no holder of one kind waits for a holder of another.
	Incoming, Outgoing, Reloads, Decoding Buffers

	limit atomic.Int64
	freed *signal

	held      atomic.Int64 // by queues, topics and transactions
	borrowed  atomic.Int64 // by messages on their way from the disk, or to a socket
	blocked   atomic.Int64 // by sends that wait for space
	tables    atomic.Int64 // by indexes and message groups, which the broker can do without
	consumers atomic.Int64
}

// SetLimit replaces the limit. What is held beyond a lower one stays until it is released.
func (m *Memory) SetLimit(limit int64) {
	old := m.limit.Swap(limit)
	if old == limit {
		return
	}
	for _, buffers := range []*Buffers{&m.Incoming, &m.Outgoing, &m.Reloads, &m.Decoding} {
		buffers.setLimit(limit)
	}
	m.freed.raise()
}

// slack is the room between full and exhausted.
func (m *Memory) slack() int64 { return max(m.limit.Load()/8, minSlack) }

// Hold counts bytes against the limit.
func (m *Memory) Hold(bytes int64) { m.held.Add(bytes) }

// Release undoes Hold.
func (m *Memory) Release(bytes int64) {
	m.held.Add(-bytes)
	m.freed.raise()
}

// Borrow counts the bytes of a message that is passing through. They never block a send.
func (m *Memory) Borrow(bytes int64) { m.borrowed.Add(bytes) }

// TryBorrow is Borrow for a message that can stay on disk. A large one does while memory is exhausted.
func (m *Memory) TryBorrow(bytes int64) bool {
	before := m.borrowed.Add(bytes) - bytes
	if m.limit.Load() == 0 || m.held.Load()+m.tables.Load()+before < m.limit.Load()+m.slack() || bytes <= m.Share() {
		return true
	}
	m.borrowed.Add(-bytes)
	return false
}

// Return undoes Borrow.
func (m *Memory) Return(bytes int64) { m.borrowed.Add(-bytes) }

// AddBlocked counts sends that wait for space, or with a negative number ends that.
func (m *Memory) AddBlocked(bytes int64) { m.blocked.Add(bytes) }

// AddTables counts the bytes of an index or of message groups, or with a negative number ends that.
func (m *Memory) AddTables(bytes int64) { m.tables.Add(bytes) }

// TablesFit reports whether that many more bytes of indexes and groups stay within a quarter of the limit.
func (m *Memory) TablesFit(bytes int64) bool {
	return m.limit.Load() == 0 || m.tables.Load()+bytes <= max(m.limit.Load()/4, minTables)
}

// AddConsumers tells the budget among how many consumers it is shared. A consumer counts
// once for each of its queues, as each reads for it.
func (m *Memory) AddConsumers(n int64) { m.consumers.Add(n) }

// Held returns the bytes that count against the limit.
func (m *Memory) Held() int64 { return m.held.Load() }

// Passing returns the bytes that are counted besides Held: borrowed, blocked and tables.
func (m *Memory) Passing() int64 { return m.borrowed.Load() + m.blocked.Load() + m.tables.Load() }

func (m *Memory) total() int64 { return m.held.Load() + m.borrowed.Load() + m.tables.Load() }

// Pressed reports whether memory is short, so that queues keep only what consumers ask for.
func (m *Memory) Pressed() bool { return Pressing(m.total(), m.limit.Load()) }

// Pressing is Memory.Pressed for any limit.
func Pressing(used, limit int64) bool { return limit > 0 && used*100 >= limit*pressedPercent }

// Full reports whether the limit is reached.
func (m *Memory) Full() bool { return Over(m.held.Load(), m.limit.Load()) }

// Exhausted reports whether even stored messages must be rationed.
func (m *Memory) Exhausted() bool { return !m.Fits(1) }

// Fits reports whether memory would not be exhausted by that many more bytes.
func (m *Memory) Fits(bytes int64) bool {
	return m.limit.Load() == 0 || m.total()+bytes <= m.limit.Load()+m.slack()
}

// Overdrawn reports whether even the one consumer that may exceed its share must stop.
func (m *Memory) Overdrawn() bool { return !m.Fits(-overdraft) }

// BlockedFits reports whether sends that wait have room in memory for that many more bytes.
func (m *Memory) BlockedFits(bytes int64) bool {
	return m.limit.Load() == 0 || m.blocked.Load()+bytes <= max(m.slack(), minBlocked)
}

// Share returns the bytes that one consumer may hold while memory is exhausted.
func (m *Memory) Share() int64 { return max(m.slack()/(m.consumers.Load()+Sweeps), minShare) }

// ReadBytes returns how much one queue may read ahead from disk.
func (m *Memory) ReadBytes() int64 {
	switch {
	case m.Pressed():
		return min(m.Share(), MaxReadBytes)
	case m.limit.Load() > 0 && m.total() > m.slack():
		return min(max(m.Share()/4, minReadBytes), MaxReadBytes)
	}
	return MaxReadBytes
}
