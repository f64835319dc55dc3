package openwire

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/amqd/amqd/openwire"
)

// checksPerPeriod is how many keep-alive checks run within MaxInactivity.
const checksPerPeriod = 3

var errSilent = errors.New("the client was silent")

// A keepAlive counts a connection's reads and writes, to tell when either side is idle.
type keepAlive struct {
	// reads rises before and after each read, so that it is odd while the reader
	// waits for the client. A reader held back by flow control hears nothing
	// either, but that is no fault of the client's.
	reads  atomic.Uint64
	writes atomic.Uint64
}

// startKeepAlive sends keep-alives and drops a silent client, until stop is called.
func (c *conn) startKeepAlive() (stop func()) {
	limit := c.format.MaxInactivity
	if limit == 0 {
		return func() {}
	}
	wireFormat := &c.port.Endpoint.WireFormat
	interval := max(limit/checksPerPeriod, time.Millisecond)
	var (
		mu            sync.Mutex // guards the rest
		timer         *time.Timer
		reads, writes uint64
		silentChecks  int
	)
	check := func() {
		mu.Lock()
		defer mu.Unlock()
		if timer == nil {
			return
		}
		timer.Reset(interval)
		if now := c.keepAlive.reads.Load(); now != reads || now%2 == 0 {
			reads = now
			silentChecks = 0
		} else {
			silentChecks++
		}
		if silentChecks == checksPerPeriod {
			c.outbox.Abort(fmt.Errorf("%w for longer than the agreed %v", errSilent, limit))
		}
		if now := c.keepAlive.writes.Load(); now != writes {
			writes = now
			return
		}
		if !*wireFormat.KeepAlive {
			return
		}
		writes++ // the keep-alive is no reason to leave out the next
		work := c.server.Broker.NewDeferred()
		c.outbox.Send(work, &openwire.KeepAliveInfo{Header: openwire.Header{ResponseRequired: wireFormat.KeepAliveResponse}}, 0)
		work.Flush()
	}
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(max(c.format.InitialDelay, interval), check)
	return func() {
		mu.Lock()
		defer mu.Unlock()
		timer.Stop()
		timer = nil
	}
}
