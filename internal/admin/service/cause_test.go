package service

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

// A purge or retry of a group uses its selector, which must therefore choose neither more nor fewer than it has counted.
func TestADeadLetterGroupsSelectorChoosesExactlyItsMessages(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"", "order", "ORA-", "status ", "0", " ", "7", "a1f", "'", `\`, "[", "&&", ".*", "\n", "é", "😀", `\Q`, strings.Repeat("long ", 199), strings.Repeat("1.", 600)}
	queue, groups := openwire.Queue("ActiveMQ.DLQ"), map[groupKey]*DeadLetterGroup{}
	var all DeadLetterGroups
	var messages []*openwire.Message
	for n := range 300 {
		m := &openwire.Message{Destination: queue, OriginalDestination: []openwire.Destination{openwire.Queue("it's"), openwire.Topic("it's"), {}}[n%3]}
		var cause strings.Builder
		for range random.IntN(5) {
			cause.WriteString(pieces[random.IntN(len(pieces))])
		}
		if n%20 > 0 {
			if err := m.SetProperties(map[string]any{broker.CauseProperty: cause.String()}); err != nil {
				t.Fatal(err)
			}
		}
		messages = append(messages, m)
		all.add(groups, queue, m)
	}
	for _, g := range all.Items {
		sel, err := selector.Parse(g.Selector)
		if err != nil {
			t.Fatalf("%.200s: %v", g.Selector, err)
		}
		var chosen int64
		for _, m := range messages {
			if matches, _ := sel.Match(m); matches {
				chosen++
			}
		}
		if chosen != g.Count {
			t.Errorf("%.200s chooses %d messages, and its group has %d", g.Selector, chosen, g.Count)
		}
	}
}

func TestLikeCausesShowWhatTheyShare(t *testing.T) {
	p := patternOf("ORA-00942 for order 17a")
	p.merge(patternOf("ORA-00942 for order 18"))
	if got, want := p.String(), "ORA-00942 for order …"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestErrorCodesKeepCausesApart(t *testing.T) {
	for format, alike := range map[string]bool{
		"java.sql.SQLException: ORA-%s": false, "SQL state [%s]; bad grammar": false, "SQLCODE=-%s": false, "HTTP %s for order 7": false,
		"Status Code: %s": false, "reason '%s'": false,
		"no order ORD-%s": true, "no zip code %s": true, "AURORA-%s is closed": true, "ORA-00001 for order %s": true,
	} {
		one, other := patternOf(fmt.Sprintf(format, "00001")), patternOf(fmt.Sprintf(format, "00942"))
		if got := one.shape() == other.shape(); got != alike {
			t.Errorf("%s: alike is %t", format, got)
		}
	}
}
