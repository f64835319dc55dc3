package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/amqd/amqd/internal/trouble"
)

// What the record of trouble says of the queue.

// The spans that the history looks back over. The longer one speaks only of what the shorter has nothing on.
var lookBacks = []struct {
	span  time.Duration
	words string
}{{time.Hour, "in the last hour"}, {24 * time.Hour, "in the last day"}}

// A subject is what one sentence of the history is about.
type subject struct {
	kind     trouble.Kind
	clientID string // empty for clients that the record does not tell apart
	reason   string
}

// A tally sums up the entries about one subject.
type tally struct {
	subject
	count  int64
	latest time.Time
	words  string
}

// history returns a sentence on each client's recent trouble: slow consumers first, and then the latest.
func (q *inquiry) history() (sentences []string) {
	tallies := map[subject]tally{}
	for _, back := range slices.Backward(lookBacks) {
		within := map[subject]tally{}
		for _, e := range q.Trouble {
			// An entry that began earlier does not say how much of its count falls within the span.
			if q.now.Sub(e.Since) > back.span || e.OtherDestinations {
				continue
			}
			about := subjectOf(e)
			t := within[about]
			t.subject, t.words = about, back.words
			t.count += e.Count
			if e.Time.After(t.latest) {
				t.latest = e.Time
			}
			within[about] = t
		}
		maps.Copy(tallies, within)
	}
	isLater := func(t tally) int {
		if t.kind == trouble.SlowConsumer {
			return 0
		}
		return 1
	}
	for _, t := range slices.SortedFunc(maps.Values(tallies), func(a, b tally) int {
		return cmp.Or(isLater(a)-isLater(b), b.latest.Compare(a.latest),
			cmp.Compare(a.kind, b.kind), cmp.Compare(a.clientID, b.clientID), cmp.Compare(a.reason, b.reason))
	}) {
		if what := t.describe(); what != "" {
			sentences = append(sentences, fmt.Sprintf("%s %s, most recently %s ago.", what, t.words, q.age(t.latest)))
		}
	}
	return sentences
}

func subjectOf(e trouble.Entry) subject {
	switch {
	case e.OtherClients:
		return subject{kind: e.Kind}
	case e.Kind == trouble.SlowConsumer:
		return subject{kind: e.Kind, clientID: e.ClientID}
	}
	return subject{e.Kind, e.ClientID, e.Reason}
}

func (t tally) describe() string {
	client, has := t.clientID, "has"
	if client == "" {
		client, has = "other clients", "have"
	}
	switch t.kind {
	case trouble.SlowConsumer:
		return fmt.Sprintf("%s %s been slow %s", client, has, times(t.count))
	case trouble.Full:
		return fmt.Sprintf("%s %s run out of %s %s", client, has, strings.TrimSpace(t.reason+" space"), times(t.count))
	case trouble.Expired:
		return fmt.Sprintf("%s of %s expired", count(t.count, "message"), client)
	case trouble.DeadLettered:
		if t.reason == "rejected" {
			return fmt.Sprintf("%s %s rejected %s", client, has, count(t.count, "message"))
		}
		return fmt.Sprintf("%s of %s went to a dead-letter queue", count(t.count, "message"), client)
	}
	return ""
}

func times(n int64) string {
	if words := []string{1: "once", "twice", "three times", "four times", "five times"}; n > 0 && n < int64(len(words)) {
		return words[n]
	}
	return number(n) + " times"
}
