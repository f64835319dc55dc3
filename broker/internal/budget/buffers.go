package budget

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// MediumBytes divides buffers into two pools, so that those up to this size never wait behind larger ones.
	MediumBytes = 4 << 20

	transferGrace = 30 * time.Second
	transferRate  = 256 << 10 // bytes a second
)

// TransferTime is how long a client may take to send or read size bytes while others wait for their memory.
func TransferTime(size int64) time.Duration {
	return transferGrace + time.Duration(size/transferRate)*time.Second
}

// Buffers bounds the large buffers that exist at once, and admits them in the
// order asked. One that is larger than the bound is admitted alone.
type Buffers struct{ medium, large atomic.Pointer[pool] } // nil if there is no limit

type pool struct {
	capacity int64
	free     *semaphore.Weighted
	waiting  atomic.Int32
}

// setLimit starts new pools. Those who hold a lease, or wait for one, finish with the old.
func (b *Buffers) setLimit(memoryLimit int64) {
	var medium, large *pool
	if memoryLimit > 0 {
		medium, large = newPool(max(memoryLimit/16, 2*MediumBytes)), newPool(max(memoryLimit/8, 2*MediumBytes))
	}
	b.medium.Store(medium)
	b.large.Store(large)
}

func newPool(capacity int64) *pool {
	return &pool{capacity: capacity, free: semaphore.NewWeighted(capacity)}
}

// A Lease is the right to one buffer. A nil Lease is ready for use, and holds nothing.
type Lease struct {
	pool     *pool
	size     int64
	transfer *time.Timer
	ended    atomic.Bool // the transfer has ended
}

// Acquire waits until a buffer of a size may be used, or ctx ends. If tooSlow is
// not nil, it is called should the holder keep others waiting for longer than a
// slow network would need to fill or empty the buffer.
func (b *Buffers) Acquire(ctx context.Context, size int64, tooSlow func()) (*Lease, error) {
	p := b.medium.Load()
	if size > MediumBytes {
		p = b.large.Load()
	}
	if p == nil {
		return nil, nil
	}
	l := &Lease{pool: p, size: min(size, p.capacity)}
	p.waiting.Add(1)
	err := p.free.Acquire(ctx, l.size)
	p.waiting.Add(-1)
	if err != nil {
		return nil, err
	}
	if tooSlow != nil {
		l.transfer = time.AfterFunc(TransferTime(size), func() { l.checkTooSlow(tooSlow) })
	}
	return l, nil
}

func (l *Lease) checkTooSlow(tooSlow func()) {
	switch {
	case l.ended.Load():
	case l.pool.waiting.Load() > 0:
		tooSlow()
	default:
		time.AfterFunc(time.Second, func() { l.checkTooSlow(tooSlow) })
	}
}

// Transferred says that the client has filled or emptied the buffer, so it can no longer be too slow.
func (l *Lease) Transferred() {
	if l != nil && l.transfer != nil {
		l.ended.Store(true)
		l.transfer.Stop()
	}
}

// Release ends the lease. It may be called only once.
func (l *Lease) Release() {
	if l != nil {
		l.Transferred()
		l.pool.free.Release(l.size)
	}
}
