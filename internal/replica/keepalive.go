package replica

import (
	"cmp"
	"fmt"
	"sync/atomic"
	"time"
)

// diskPatience is how long one write may take. A leader's heartbeats go on while
// its disk hangs, so without a limit nobody would replace it.
const diskTimeout = 30 * time.Second

// watchDisk returns why the node must stop, once its disk has failed or hangs.
func (n *Node) watchDisk(c *core) error {
	for interval := n.opts.ElectionTimeout; pause(n.ctx, interval); {
		if c.journal.keepAlive.stalled(interval) || c.machine.keepAlive.stalled(interval) {
			return fmt.Errorf("the disk of node %q has not finished a write in %v", c.self.ID, diskTimeout)
		}
		s := c.machine.store.Load()
		if err := cmp.Or(c.journal.log.Err(), s.Err()); err != nil {
			return err
		}
		s.CheckSpace()
	}
	return n.Err()
}

// A pulse shows whether one writer is stuck.
type keepAlive struct {
	beats atomic.Uint64 // odd during a write

	// The rest belongs to the caller of stalled.
	seen  uint64
	still time.Duration
}

func (p *keepAlive) beat() { p.beats.Add(1) }

// stalled adds up intervals rather than read the clock, which also runs while
// the process is suspended.
func (p *keepAlive) stalled(interval time.Duration) bool {
	if beats := p.beats.Load(); beats != p.seen || beats%2 == 0 {
		p.seen, p.still = beats, 0
	} else {
		p.still += interval
	}
	return p.still >= diskTimeout
}
