package explain

import (
	"fmt"
	"strings"
)

// The causes that lie in the consumers.

// about completes a finding with a line on each consumer that describe has
// something to say of. It returns nil if there is none.
func (q *inquiry) about(f Finding, describe func(ConsumerFacts) string) *Finding {
	for _, c := range q.Consumers {
		if text := describe(c); text != "" {
			f.Details = append(f.Details, who(c)+" "+text)
			f.addClient(Client{c.ConnectionID, c.ClientID})
		}
	}
	if f.Details == nil {
		return nil
	}
	return &f
}

func who(c ConsumerFacts) string {
	kind := "Consumer"
	if c.Bridge {
		kind = "Bridge consumer"
	}
	where := c.Address
	if c.ClientID != c.ConnectionID {
		where = strings.TrimSuffix("client "+c.ClientID+" at "+c.Address, " at ")
	}
	if where == "" {
		return kind + " " + c.ID
	}
	return fmt.Sprintf("%s %s (%s)", kind, c.ID, where)
}

func (q *inquiry) exclusiveOwner() *Finding {
	idle := 0
	for _, c := range q.Consumers {
		if !c.Owner && c.Matches > 0 {
			idle++
		}
	}
	return q.about(Finding{
		Cause: ExclusiveOwner, Text: fmt.Sprintf("An exclusive consumer owns the queue, which leaves %s idle.", count(idle, "other consumer")),
		Remedy: "If the owner is stuck, close it, and the next takes over: amqd disconnect CLIENT. If order does not matter, drop consumer.exclusive.",
	}, func(c ConsumerFacts) string {
		if !c.Owner || idle == 0 || q.Paused {
			return ""
		}
		if c.Selector != "" {
			return fmt.Sprintf("is the owner, and its selector %s matches %s", q.selector(c.Selector), count(c.Matches, "message"))
		}
		return "is the owner"
	})
}

func (q *inquiry) groupOwner() *Finding {
	return q.about(Finding{
		Cause: GroupOwner, Text: "Messages wait for the owner of their JMSXGroupID. No other consumer may have them.",
		Remedy: "If the owner is stuck, close it, and its groups pass to others: amqd disconnect CLIENT. More groups spread the work better.",
	}, func(c ConsumerFacts) string {
		switch {
		case c.Grouped == 0 || q.Paused:
			return ""
		case q.showValues:
			return fmt.Sprintf("owns the groups of %s, such as %s", count(c.Grouped, "waiting message"), literal(c.Group))
		}
		return "owns the groups of " + count(c.Grouped, "waiting message")
	})
}

func (q *inquiry) prefetchFull() *Finding {
	return q.about(Finding{
		Cause: PrefetchFull, Text: "Prefetch windows are full: the broker sends more only as consumers acknowledge.",
		Remedy: "If the counts do not move, the application is stuck or does not acknowledge: take a thread dump, or run amqd disconnect CLIENT. If they move, add consumers.",
	}, func(c ConsumerFacts) string {
		switch {
		case !c.WindowFull || c.Eligible == 0:
			return ""
		case c.Prefetch == 0:
			return "has no prefetch, and is not asking for a message"
		}
		return fmt.Sprintf("holds %s with a prefetch of %s, and has acknowledged %s", count(c.InFlight, "message"), number(c.Prefetch), number(c.Acknowledged))
	})
}

func (q *inquiry) notReading() *Finding {
	return q.about(Finding{
		Cause: NotReading, Text: "A client has room, but has not read what the broker already sent it.",
		Remedy: "Check the network, and whether the client's process is frozen or out of memory.",
	}, func(c ConsumerFacts) string {
		if !c.SocketFull || c.WindowFull || c.Eligible == 0 {
			return ""
		}
		return "has a full socket"
	})
}

func (q *inquiry) unacknowledged() *Finding {
	if q.Waiting > 0 {
		return nil
	}
	return q.about(Finding{
		Cause: Unacknowledged, Text: "Every message has been dispatched. Each counts in the queue's size until it is acknowledged.",
		Remedy: "If they stay, the application is busy, has not started its connection, or does not acknowledge. If other consumers are idle, lower the prefetch.",
	}, func(c ConsumerFacts) string {
		if c.InFlight == 0 || q.InFlight == 0 || c.HeldSince.IsZero() {
			return ""
		}
		return fmt.Sprintf("holds %s, the first of which arrived %s ago", count(c.InFlight, "message"), q.age(c.HeldSince))
	})
}

func (q *inquiry) slowConsumer() *Finding {
	reasons := map[string]string{
		"rate":     fmt.Sprintf("acknowledges below the threshold of %.4g a second", q.SlowThreshold),
		"prefetch": "has a full window while messages wait",
		"ack":      "has not acknowledged for too long",
	}
	f := Finding{
		Cause: SlowConsumer, Text: "The broker has found a consumer slow.",
		Remedy: "See what it waits for, such as a database. Closing it gives its messages to others: amqd disconnect CLIENT",
	}
	listed := map[string]bool{}
	for _, c := range q.Consumers {
		listed[c.ClientID] = listed[c.ClientID] || len(c.Slow) > 0
	}
	for _, e := range q.SlowEpisodes {
		if !listed[e.ClientID] {
			listed[e.ClientID] = true
			f.Details = append(f.Details, fmt.Sprintf("Client %s opens a consumer for each receive, and %s", e.ClientID, reasons[string(e.Rule)]))
		}
	}
	return q.about(f, func(c ConsumerFacts) string {
		var found []string
		for _, rule := range c.Slow {
			found = append(found, reasons[rule])
		}
		return strings.Join(found, ", and ")
	})
}

// bridges infers from a bridge that could have a message, and has not taken it, that it holds it back.
func (q *inquiry) bridges() *Finding {
	f := Finding{
		Cause: NotForwarded, Text: "Another broker has a consumer, but the bridge does not forward these messages.",
		Remedy: "They may have used up their hops, or have come from that broker. Raise the bridge's TTL, allow replay, or consume them here.",
	}
	switch {
	case !q.RedistributionDue.IsZero():
		f = Finding{
			Cause:  Redistribution,
			Text:   fmt.Sprintf("A redistribution is pending: unless a consumer comes here, messages go to another broker in %s.", span(q.RedistributionDue.Sub(q.now))),
			Remedy: "Wait, start a consumer here, or lower the queue's redistribution_delay.",
		}
	case q.RedistributionDelay != nil:
		f.Remedy = "With a redistribution_delay, messages stay while a consumer here wants them, and those with a JMSXGroupID always do. Consume them here, or move them."
	}
	return q.about(f, func(c ConsumerFacts) string {
		switch {
		case !c.Bridge || c.Eligible == 0 || c.WindowFull || c.SocketFull || q.Paused:
			return ""
		case c.Refused:
			return "is resting, because the other broker refused a message: the log says why"
		}
		return "could take " + count(c.Eligible, "message")
	})
}

func (q *inquiry) unconfirmed() *Finding {
	if q.Unconfirmed == 0 {
		return nil
	}
	return &Finding{
		Cause: Unconfirmed, Text: fmt.Sprintf("Another broker has yet to confirm %s sent over a bridge. It may have them, so no consumer here gets them.", count(q.Unconfirmed, "message")),
		Remedy: "If the number stays, that broker is full or the bridge is down. Run: amqd bridges",
	}
}
