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
	for interval := n.opts.ElectionTimeout; sleep(n.ctx, interval); {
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
	return n.Err()
}

// A writeWatchdog shows whether one writer is stuck. The writer calls beat before and after each
// write.
type writeWatchdog struct {
	beats atomic.Uint64 // odd during a write

	// The rest belongs to the caller of observe.
	seen  uint64
	still time.Duration
}

func (k *writeWatchdog) beat() { k.beats.Add(1) }

// observe is called once every interval. It adds up the intervals rather than read the clock,
// which also runs while the process is suspended.
func (k *writeWatchdog) observe(interval time.Duration) {
	if beats := k.beats.Load(); beats != k.seen || beats%2 == 0 {
		k.seen = beats
		k.still = 0
	} else {
		k.still += interval
	}
}

func (k *writeWatchdog) stalled() bool { return k.still >= diskTimeout }
