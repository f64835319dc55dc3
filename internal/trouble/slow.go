package trouble

import (
	"fmt"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
)

type clientAt struct {
	clientID    string
	destination openwire.Destination
}

// observeSlow records a client as slow once, however many of its consumers are, and by however many rules.
func (l *Listener) observeSlow(e broker.SlowConsumerEvent) {
	if e.Repeated {
		return
	}
	at := clientAt{e.Application, e.Destination}
	event := Event{SlowConsumer, e.Destination, string(e.Rule), Client{e.Application, e.User, e.Address}}
	l.mu.Lock()
	defer l.mu.Unlock()
	if e.Ended {
		l.slow[at]--
		if l.slow[at] <= 0 {
			delete(l.slow, at)
			l.record.End(event)
		}
		return
	}
	l.counts.add(event)
	l.slow[at]++
	if l.slow[at] == 1 {
		l.record.Add(event, func() string { return slowness(e) })
	}
}

func slowness(e broker.SlowConsumerEvent) string {
	how := "has stopped acknowledging"
	switch e.Rule {
	case broker.SlowByRate:
		how = fmt.Sprintf("takes %.3g messages a second, below the threshold of %.4g", e.Rate, e.Threshold)
	case broker.SlowByPrefetch:
		how = "has a full prefetch window"
	}
	text := fmt.Sprintf("consumer %.120s %s; it holds %d, and %d wait", e.ConsumerID, how, e.Held, e.Backlog)
	if e.Killed {
		text += "; the broker closes it"
	}
	return text
}
