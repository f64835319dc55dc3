package budget

import (
	"sync/atomic"

	"github.com/amqd/amqd/internal/store"
)

// A Disk is the budget of the store or of the spill. It has two bounds: its own
// limit, and the room on the disk that the two share.
type Disk struct {
	limit    atomic.Int64
	contents *store.Store // nil if the broker has none
	disk     *store.Store // tracks the free disk space for both
	freed    *signal

	pending atomic.Int64 // claimed, and not yet written
}

// Used returns the bytes that are written or on their way.
func (d *Disk) Used() int64 {
	if d.contents == nil {
		return 0
	}
	return d.pending.Load() + d.contents.Bytes()
}

// AtLimit reports whether the configured limit is reached.
func (d *Disk) AtLimit() bool {
	limit := d.limit.Load()
	return limit > 0 && d.Used() >= limit
}

// Gauge returns what to show an operator: the bytes used, and the configured
// limit or what the disk can hold, whichever is less. On a full disk the two are
// equal, and not zero, so that an alarm on their ratio goes off.
func (d *Disk) Gauge() (used, limit int64) {
	limit = d.limit.Load()
	if d.contents == nil {
		return 0, limit
	}
	used = d.Used()
	room, known := d.disk.Room()
	switch {
	case !known:
		return used, limit
	case room == 0:
		used = max(used, 1)
	}
	if limit == 0 {
		return used, used + room
	}
	return used, min(limit, used+room)
}

// Fits reports whether a message of a size may be written now. It never waits.
func (d *Disk) Fits(size int64) bool {
	return d.contents != nil && !d.AtLimit() && d.disk.HasRoom(size)
}

// Claim counts a write that is about to be made. Call Settle once it is done.
func (d *Disk) Claim(size int64) {
	d.pending.Add(size)
	d.disk.Claim(size)
}

// Reserve is Claim for a write that is refused if the disk has no room for it.
func (d *Disk) Reserve(size int64) error {
	if err := d.disk.Reserve(size); err != nil {
		return err
	}
	d.pending.Add(size)
	return nil
}

// Settle ends a claim or a reservation.
func (d *Disk) Settle(size int64) {
	d.disk.Settle(size)
	d.pending.Add(-size)
	d.freed.raise()
}
