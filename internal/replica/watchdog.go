package replica

import (
	"cmp"
	"fmt"
	"sync/atomic"
	"time"
)

// diskTimeout is how long one write may take. A leader's heartbeats go on while
// its disk hangs, so without a limit nobody would replace it.
const diskTimeout = 30 * time.Second

// watchDisk returns why the node must stop, once its disk has failed or hangs.
func (n *Node) watchDisk(c *core) error {
	interval := n.opts.ElectionTimeout
	for {
		sleep(n.ctx, interval)
		if err := n.Err(); err != nil {
			return err
		}
		c.logStore.watchdog.observe(interval)
		c.fsm.watchdog.observe(interval)
		if c.logStore.watchdog.stalled() || c.fsm.watchdog.stalled() {
			return fmt.Errorf("the disk of node %q has not finished a write in %v", c.self.ID, diskTimeout)
		}
		s := c.fsm.store.Load()
		if err := cmp.Or(c.logStore.log.Err(), s.Err()); err != nil {
			return err
		}
		s.CheckSpace()
	}
}

// A writeWatchdog shows whether one writer is stuck. The writer calls begin before each write, and end after it.
type writeWatchdog struct {
	calls atomic.Uint64 // to begin and end, and so odd during a write

	// The rest belongs to the caller of observe.
	seen     uint64 // calls, when it last looked
	stuckFor time.Duration
}

func (w *writeWatchdog) begin() { w.calls.Add(1) }
func (w *writeWatchdog) end()   { w.calls.Add(1) }

// observe is called once every interval. It adds up the intervals rather than read the clock,
// which also runs while the process is suspended.
func (w *writeWatchdog) observe(interval time.Duration) {
	if calls := w.calls.Load(); calls != w.seen || calls%2 == 0 {
		w.seen = calls
		w.stuckFor = 0
	} else {
		w.stuckFor += interval
	}
}

func (w *writeWatchdog) stalled() bool { return w.stuckFor >= diskTimeout }
