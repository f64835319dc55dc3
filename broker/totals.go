package broker

import "github.com/amqd/amqd/openwire"

// addCounters adds the counters of s, and none of its gauges.
func (sum *DestinationStats) addCounters(s DestinationStats) {
	if s.Dequeued > 0 && (sum.Dequeued == 0 || s.LeastWait < sum.LeastWait) {
		sum.LeastWait = s.LeastWait
	}
	sum.MostWait = max(sum.MostWait, s.MostWait)
	sum.TotalWait += s.TotalWait
	sum.Enqueued += s.Enqueued
	sum.EnqueuedBytes += s.EnqueuedBytes
	sum.Dispatched += s.Dispatched
	sum.Dequeued += s.Dequeued
	sum.Expired += s.Expired
	sum.Discarded += s.Discarded
}

// Totals sums the counters of all destinations but advisory topics, and leaves the
// gauges zero. Deleting a destination, or resetting its counters, does not lower them.
func (b *Broker) Totals() DestinationStats {
	b.mu.Lock()
	defer b.mu.Unlock()
	sum := b.pastCounters
	for _, d := range b.destinations.Range {
		if !isAdvisory(d.name) {
			sum.addCounters(d.counters.load())
		}
	}
	return sum
}

// resetCountersLocked zeroes d's counters, and keeps what they held in the totals.
func (b *Broker) resetCountersLocked(d *destination) {
	held := d.counters.reset()
	if !isAdvisory(d.name) {
		b.pastCounters.addCounters(held)
	}
}

func (b *Broker) resetCounters(d *destination) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.resetCountersLocked(d)
}

// resetTotals zeroes every counter.
func (b *Broker) resetTotals() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pastCounters = DestinationStats{}
	for _, d := range b.destinations.Range {
		d.counters.reset()
	}
}

// mayReadAll asks about each destination too, since a Guard need not know of wildcards.
func (c *Connection) mayReadAll() bool {
	for name := range c.b.destinations.Range {
		if !c.MayRead(name) {
			return false
		}
	}
	return c.MayRead(openwire.Queue(">")) && c.MayRead(openwire.Topic(">"))
}

// readableTotals is Totals for a user who may read everything. Any other is told
// only of the destinations that exist and that it may read.
func (c *Connection) readableTotals() (sum DestinationStats) {
	if c.mayReadAll() {
		return c.b.Totals()
	}
	for _, s := range c.readableDestinations(openwire.Destination{}) {
		sum.addCounters(s)
	}
	return sum
}

func (c *Connection) resetReadableCounters() {
	if c.mayReadAll() {
		c.b.resetTotals()
		return
	}
	for _, d := range c.b.destinations.Range {
		if c.MayRead(d.name) {
			c.b.resetCounters(d)
		}
	}
}
