package frontend

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// A KeepAlive is a frame in the outbox that asks for the protocol's sign of life.
type KeepAlive struct{}

// KeepAliveOptions are what a client has agreed to. A zero duration is none.
type KeepAliveOptions struct {
	// Interval is how long nothing may be written before a KeepAlive is queued.
	Interval time.Duration
	// Timeout is how long the client may be silent before it is dropped, with Cause.
	Timeout time.Duration
	Cause   error
	// Grace is how long from now it is not dropped in any case.
	Grace time.Duration
}

const notWaiting = -1

// keepAlive times a connection's reads and writes, as durations since it opened.
type keepAlive struct {
	c      *Conn
	opened time.Time
	// waitingSince is when the read that is under way began, or notWaiting. A reader
	// that flow control holds back hears nothing either, but that is no fault of the client's.
	waitingSince atomic.Int64
	wroteAt      atomic.Int64

	mu        sync.Mutex // guards the rest
	opts      KeepAliveOptions
	graceEnds time.Duration
	queuedAt  time.Duration // of the last KeepAlive
	timer     *time.Timer   // nil unless it runs
}

func (k *keepAlive) init(c *Conn) {
	k.c, k.opened = c, time.Now()
	k.endRead()
}

func (k *keepAlive) now() time.Duration { return time.Since(k.opened) }
func (k *keepAlive) beginRead()         { k.waitingSince.Store(int64(k.now())) }
func (k *keepAlive) endRead()           { k.waitingSince.Store(notWaiting) }
func (k *keepAlive) noteWrite()         { k.wroteAt.Store(int64(k.now())) }

func (k *keepAlive) noteWriteAt(t time.Time) { k.wroteAt.Store(int64(t.Sub(k.opened))) }

// StartKeepAlive sends signs of life and drops a silent client, in place of any earlier options.
func (c *Conn) StartKeepAlive(opts KeepAliveOptions) {
	k := &c.keepAlive
	k.stop()
	if opts.Interval == 0 && opts.Timeout == 0 {
		return
	}
	k.noteWrite() // the reply to the handshake is on its way
	k.mu.Lock()
	defer k.mu.Unlock()
	k.opts, k.graceEnds = opts, k.now()+opts.Grace
	k.timer = time.AfterFunc(k.checkLocked(), k.check)
}

func (k *keepAlive) stop() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.timer != nil {
		k.timer.Stop()
		k.timer = nil
	}
}

func (k *keepAlive) check() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.timer != nil {
		k.timer.Reset(k.checkLocked())
	}
}

// checkLocked does what is due, and returns how soon anything can be due again.
func (k *keepAlive) checkLocked() time.Duration {
	return min(k.dropIfSilentLocked(), k.sendIfQuietLocked())
}

const never = time.Duration(math.MaxInt64)

func (k *keepAlive) dropIfSilentLocked() (again time.Duration) {
	if k.opts.Timeout == 0 {
		return never
	}
	since := time.Duration(k.waitingSince.Load())
	if since == notWaiting {
		return k.opts.Timeout
	}
	if left := max(since+k.opts.Timeout, k.graceEnds) - k.now(); left > 0 {
		return left
	}
	k.c.Abort(k.opts.Cause)
	return never
}

func (k *keepAlive) sendIfQuietLocked() (again time.Duration) {
	if k.opts.Interval == 0 {
		return never
	}
	now, wroteAt := k.now(), time.Duration(k.wroteAt.Load())
	if quiet := now - wroteAt; quiet < k.opts.Interval {
		return k.opts.Interval - quiet
	}
	// If nothing has been written since the last was queued, the client is not reading, and more would only pile up.
	if wroteAt >= k.queuedAt {
		k.queuedAt = now
		k.c.Post(KeepAlive{})
	}
	return k.opts.Interval
}
