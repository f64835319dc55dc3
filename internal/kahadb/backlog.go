package kahadb

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

// A Backlog is a queue or a durable subscription.
type Backlog struct {
	// Destination is the queue, or what was subscribed to, which may be a pattern or a list.
	Destination openwire.Destination

	ClientID, Subscription, Selector string
	NoLocal                          bool

	dir   *Directory
	parts []backlogPart
}

// A backlogPart is a queue's messages, or those that a subscription has of one topic.
type backlogPart struct {
	journal     *journal
	destination openwire.Destination
	messages    []waitingMessage // in order; a topic's subscriptions share it
	pending     sequenceSet      // nil for all of them
	ahead       int              // so many of the messages are in the Ahead of a branch
}

type waitingMessage struct {
	sequence int64
	at       location
}

// Messages yields those that are waiting, in the order in which they arrived: a subscription's one topic after
// another. It leaves out those that a prepared branch has acknowledged. Any error but an [UnreadableError] ends it.
func (b *Backlog) Messages() iter.Seq2[*openwire.Message, error] {
	return func(yield func(*openwire.Message, error) bool) {
		wants := b.filter()
		for _, part := range b.parts {
			for _, waiting := range part.messages {
				if part.pending != nil && !part.pending.has(waiting.sequence) {
					continue
				}
				m, err := b.dir.message(part.journal, waiting.at)
				if err == nil && !wants(m) {
					continue
				}
				if !yield(m, err) || isFatal(err) {
					return
				}
			}
		}
	}
}

// filter applies the selector. KahaDB gives each message to all of a topic's subscriptions, and
// then acknowledges it for those that do not want it, which a crash may have prevented.
func (b *Backlog) filter() func(*openwire.Message) bool {
	parsed, err := selector.Parse(b.Selector)
	if err != nil || b.Selector == "" {
		return func(*openwire.Message) bool { return true }
	}
	return func(m *openwire.Message) bool {
		matches, _ := parsed.Match(m) // an error is no match, as in Classic
		return matches
	}
}

// A subscriptionName is a durable subscription's client id and name.
type subscriptionName struct{ clientID, name string }

// listBacklogs turns the stores' destinations into backlogs, and frees them.
func (d *Directory) listBacklogs(stores []*store) {
	type topicPart struct {
		backlogPart
		info  *openwire.SubscriptionInfo
		since location
	}
	queues := map[openwire.Destination]*Backlog{}
	subscriptions := map[subscriptionName][]topicPart{}
	for _, s := range stores {
		for _, name := range slices.SortedFunc(maps.Keys(s.destinations), compareNames) {
			dest := s.destinations[name]
			delete(s.destinations, name)
			if name.IsTemporary() || openwire.IsAdvisory(name) {
				continue
			}
			part := backlogPart{journal: s.journal, destination: name, messages: dest.inOrder()}
			if name.IsQueue() {
				// Two of mKahaDB's stores have one queue if their filters were changed.
				queues[name] = cmp.Or(queues[name], &Backlog{Destination: name, dir: d})
				queues[name].parts = append(queues[name].parts, part)
			} else if !name.IsWildcard() && !name.IsComposite() {
				d.Topics = append(d.Topics, name)
			}
			for _, key := range slices.Sorted(maps.Keys(dest.subscriptions)) {
				sub := dest.subscriptions[key]
				info, err := unmarshal[openwire.SubscriptionInfo](d.wire, sub.info)
				if err != nil {
					d.lossf("subscription %s to %s is lost with its messages, as it cannot be decoded: %v", key, name, err)
					continue
				}
				part.pending = sub.pending
				id := subscriptionName{info.ClientID, info.SubscriptionName}
				subscriptions[id] = append(subscriptions[id], topicPart{part, info, sub.since})
			}
		}
	}
	slices.SortFunc(d.Topics, compareNames)
	d.Topics = slices.Compact(d.Topics)
	for _, parts := range subscriptions {
		newest := slices.MaxFunc(parts, func(a, b topicPart) int { return a.since.compare(b.since) })
		b := d.newSubscription(newest.info)
		for _, part := range parts {
			if other := d.newSubscription(part.info); other.Destination == b.Destination && other.Selector == b.Selector {
				b.parts = append(b.parts, part.backlogPart)
			} else if len(part.pending) > 0 {
				d.notef("subscription %s of %s was replaced by one to %s, so what the old one had of %s is left out", b.Subscription, b.ClientID, b.Destination, part.destination)
			}
		}
		d.Backlogs = append(d.Backlogs, b)
	}
	d.Backlogs = slices.AppendSeq(d.Backlogs, maps.Values(queues))
	slices.SortFunc(d.Backlogs, func(a, b *Backlog) int {
		return cmp.Or(cmp.Compare(a.ClientID, b.ClientID), cmp.Compare(a.Subscription, b.Subscription), compareNames(a.Destination, b.Destination))
	})
}

func (d *Directory) newSubscription(info *openwire.SubscriptionInfo) *Backlog {
	return &Backlog{
		Destination: cmp.Or(info.SubscribedDestination, info.Destination), // the first came with OpenWire 3
		ClientID:    info.ClientID, Subscription: info.SubscriptionName, Selector: info.Selector, NoLocal: info.NoLocal,
		dir: d,
	}
}

func (d *destination) inOrder() []waitingMessage {
	list := make([]waitingMessage, 0, len(d.messages))
	for _, m := range d.messages {
		list = append(list, waitingMessage{m.sequence, m.at})
	}
	slices.SortFunc(list, func(a, b waitingMessage) int { return cmp.Compare(a.sequence, b.sequence) })
	return list
}
