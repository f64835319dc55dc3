package replica

const (
	// A snapshot is taken after each segment of the log.
	defaultSegmentBytes = 32 << 20
	// For a node that is behind, the log may grow to the size of the store, past
	// which a snapshot is cheaper, but within these numbers of segments.
	minRetainedSegments = 4
	maxRetainedSegments = 128
)

// compact keeps the log bounded: to two segments while every node keeps up.
func (n *Node) compact(c *core) {
	// Where each segment that the log holds begins. All that earlier runs left
	// before their last snapshot counts as one.
	starts := []uint64{0, c.logStore.latestSnapshot().Index}
	for {
		select {
		case <-c.fsm.segmentApplied:
		case <-n.Done():
			return
		}
		c.snapshotLock <- struct{}{}
		err := c.raft.Snapshot().Error()
		if err == nil {
			starts = n.segmentsToKeep(c, append(starts, c.logStore.latestSnapshot().Index))
			err = c.logStore.trim(starts[0])
		}
		<-c.snapshotLock
		if err == nil && starts[0] > 0 {
			err = c.logStore.log.Reclaim(n.ctx, starts[0])
		}
		if err != nil {
			// A failed disk stops the node by itself. Otherwise a change of
			// members or leader was in the way.
			n.log.WithError(err).Debug("The log could not be compacted yet")
			sleep(n.ctx, n.opts.ElectionTimeout)
			signal(c.fsm.segmentApplied)
		}
	}
}

// segmentsToKeep returns the segments to keep, the last of which has just begun.
func (n *Node) segmentsToKeep(c *core, starts []uint64) []uint64 {
	v := n.lastSurvey.Load()
	slowest := c.raft.AppliedIndex()
	for _, m := range c.members() {
		if r := v.of(m); r != nil {
			slowest = min(slowest, r.Applied)
		} else if m.ID != c.self.ID {
			slowest = 0
		}
	}
	storeSegments := c.fsm.store.Load().DiskUsage() / n.opts.segmentBytes
	limit := int(min(max(storeSegments, minRetainedSegments), maxRetainedSegments))
	// Drop the oldest segment while there are too many, or every node has applied it.
	for len(starts) > limit || len(starts) > 2 && starts[1] <= slowest {
		starts = starts[1:]
	}
	return starts
}
