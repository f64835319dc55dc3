package broker

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/openwire"
)

// earlierSettings is what the messages in the store need of the settings that admitted them. A start
// compares it with its own settings, so a restart or a new leader loses no more than a reload does.
// It lies in the scheduler's record, where a node of the first release keeps it without reading it.
type earlierSettings struct {
	Routes  routeSettings   `json:"routes"`
	Retired []retiredRoutes `json:"retired,omitempty"`
	// FrameSize is enough to deliver any message that is held.
	FrameSize int64 `json:"frame_size"`
}

// routeSettings are the part of a policy.Set that routes are made from.
type routeSettings struct {
	VirtualTopics []policy.VirtualTopic `json:"virtual_topics,omitempty"`
	Composites    []policy.Composite    `json:"composites,omitempty"`
	Mirror        *policy.Mirror        `json:"mirror,omitempty"`
}

func routeSettingsOf(set *policy.Set) routeSettings {
	return routeSettings{set.VirtualTopics, set.Composites, set.Mirror}
}

func (s routeSettings) build() (*routes, error) {
	return newRoutes(&policy.Set{VirtualTopics: s.VirtualTopics, Composites: s.Composites, Mirror: s.Mirror})
}

// saveEarlierSettings writes the scheduler's record, if its earlierSettings have changed.
func (b *Broker) saveEarlierSettings() {
	set := b.settings()
	encoded, _ := json.Marshal(earlierSettings{ // strings, numbers and flags cannot fail
		Routes:    routeSettingsOf(&set.Set),
		Retired:   b.retired(),
		FrameSize: max(cmp.Or(set.Limits.FrameSize, math.MaxInt64), b.largestFrame.Load()),
	})
	if b.storage.Store == nil || string(encoded) == b.savedSettings {
		return
	}
	b.savedSettings = string(encoded)
	var batch store.Batch
	batch.PutQueue(store.Queue{ID: b.scheduler.id, Kind: store.KindScheduler, Destination: openwire.Queue(SchedulerName), Selector: b.savedSettings})
	b.write(&batch, nil)
}

// recoverEarlierSettings takes up as much of them as the store's messages may need.
// It runs before any queue is recovered, so that the retired routes learn of each.
func (b *Broker) recoverEarlierSettings(queues []store.QueueState, branches []store.Branch) error {
	var largestQueue int64
	unrouted := len(branches) > 0
	for _, q := range queues {
		if q.Kind == store.KindScheduler {
			b.savedSettings = q.Selector
		}
		largestQueue = max(largestQueue, q.Bytes)
		unrouted = unrouted || q.Bytes > 0 && (q.Kind == store.KindScheduler || q.Kind == store.KindTransaction)
	}
	if b.savedSettings == "" {
		return nil
	}
	var h earlierSettings
	if err := json.Unmarshal([]byte(b.savedSettings), &h); err != nil {
		return fmt.Errorf("earlier settings: %w", err)
	}
	if len(branches) == 0 { // whose messages are in no queue yet
		// No message is larger than its queue, and its headers at most triple on the way; see dispatchSize.
		h.FrameSize = min(h.FrameSize, 3*largestQueue+dispatchOverhead+growthAllowance)
	}
	b.largestFrame.Store(h.FrameSize)
	if !unrouted {
		return nil
	}
	for _, old := range h.Retired {
		b.sequence.Store(max(b.sequence.Load(), uint64(old.Until)))
	}
	if removesRoute(h.Routes, routeSettingsOf(&b.settings().Set)) {
		h.Retired = append(h.Retired, retiredRoutes{routeSettings: h.Routes, Until: int64(b.next())})
	}
	return b.setRetired(h.Retired)
}

// noteFrame records that a message was admitted whose delivery takes size bytes.
func (b *Broker) noteFrame(size int64) {
	for largest := b.largestFrame.Load(); size > largest; largest = b.largestFrame.Load() {
		b.largestFrame.CompareAndSwap(largest, size)
	}
}

// DeliveryFrameSize returns the frame size that a listener with the given limit should agree on with
// a client. After the limit was lowered it is higher, so that the messages from before can be delivered.
// A listener keeps its limit if another has a higher one.
func (b *Broker) DeliveryFrameSize(listenerLimit int64) int64 {
	if limit := b.settings().Limits.FrameSize; limit == 0 || listenerLimit < limit {
		return listenerLimit
	}
	return max(listenerLimit, b.largestFrame.Load())
}

// including returns s with those routes of older that it has no successor for.
func (s routeSettings) including(older routeSettings) routeSettings {
	all := routeSettings{slices.Clone(s.VirtualTopics), slices.Clone(s.Composites), s.Mirror}
	for _, v := range older.VirtualTopics {
		if !slices.Contains(s.VirtualTopics, v) {
			all.VirtualTopics = append(all.VirtualTopics, v)
		}
	}
	for _, c := range older.Composites {
		if !slices.ContainsFunc(s.Composites, func(newer policy.Composite) bool { return newer.Source == c.Source }) {
			all.Composites = append(all.Composites, c)
		}
	}
	return all
}
