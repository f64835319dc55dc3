package server

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/amqd/amqd/openwire"
)

// beatsPerPeriod is how often a quiet side shows itself within MaxInactivity.
const beatsPerPeriod = 3

var errSilent = errors.New("the client was silent")

// A pulse is a connection's signs of life, in both directions.
type pulse struct {
	// reads rises before and after each read, so that it is odd while the reader
	// waits for the client. A reader held back by flow control hears nothing
	// either, but that is no fault of the client's.
	reads  atomic.Uint64
	writes atomic.Uint64
}

// watchPulse sends keep-alives and drops a silent client, until stop is called.
func (c *conversation) watchPulse() (stop func()) {
	limit := c.format.MaxInactivity
	if limit == 0 {
		return func() {}
	}
	wireFormat := &c.port.Endpoint.WireFormat
	interval := max(limit/beatsPerPeriod, time.Millisecond)
	var (
		mu            sync.Mutex // guards the rest
		timer         *time.Timer
		reads, writes uint64
		silentBeats   int
	)
	beat := func() {
		mu.Lock()
		defer mu.Unlock()
		if timer == nil {
			return
		}
		timer.Reset(interval)
		if now := c.pulse.reads.Load(); now != reads || now%2 == 0 {
			reads, silentBeats = now, 0
		} else if silentBeats++; silentBeats == beatsPerPeriod {
			c.outbox.Abort(fmt.Errorf("%w for longer than the agreed %v", errSilent, limit))
		}
		if now := c.pulse.writes.Load(); now != writes {
			writes = now
			return
		}
		if !*wireFormat.KeepAlive {
			return
		}
		writes++ // the keep-alive is no reason to leave out the next
		work := c.server.Broker.NewDeferred()
		c.outbox.Send(work, &openwire.KeepAliveInfo{Header: openwire.Header{ResponseRequired: wireFormat.KeepAliveResponse}})
		work.Flush()
	}
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(max(c.format.InitialDelay, interval), beat)
	return func() {
		mu.Lock()
		defer mu.Unlock()
		timer.Stop()
		timer = nil
	}
}
