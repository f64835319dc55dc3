package history

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
)

func trailOf(steps ...Step) (t Trail) {
	for _, s := range steps {
		t = t.With(s)
	}
	return t
}

func TestStepsAreReadAsTheyWereWritten(t *testing.T) {
	steps := []Step{
		{Kind: Sent, At: 1_800_000_000_000, ClientID: "shop é世", User: "ann"},
		{Kind: Arrived, At: -1, Other: "queue://a", Detail: ByMove},
		{Kind: DeadLettered, At: 3, Other: "queue://b", Detail: "\x00", Sequence: 1 << 60, Subscription: "c:s", NoBody: true},
	}
	if got := trailOf(steps...).Steps(); !slices.Equal(got, steps) {
		t.Errorf("got %+v, want %+v", got, steps)
	}
}

// The bytes are on users' disks.
func TestStoredFormsNeverChange(t *testing.T) {
	trail := trailOf(Step{Kind: Sent, At: 1, ClientID: "c", User: "u"}, Step{Kind: Purged, At: 2, Sequence: 9, NoBody: true})
	if want := Trail("\x01\x03\x02\x01c\x01u\x25\xc0\x04\x09"); trail != want {
		t.Errorf("the trail is %q, want %q", trail, want)
	}
	// The FNV-1a of "foobar" is 0x85944171f73967e8.
	if part, hash := hashOf("foo", "bar"); part != 1 || hash != 0x85944171^0xf73967e8 {
		t.Errorf("the hash is %#x in part %d", hash, part)
	}
}

func TestAnEndNamesWhoHadTheMessage(t *testing.T) {
	toBridge := Step{Kind: Delivered, Other: "east"}
	for _, c := range []struct {
		before []Step
		want   Step
	}{
		{[]Step{{Kind: Delivered, ClientID: "a"}, {Kind: Returned}, {Kind: Delivered, ClientID: "b", User: "u"}}, Step{Kind: Acknowledged, ClientID: "b", User: "u"}},
		{[]Step{toBridge}, Step{Kind: Forwarded, Other: "east"}},
		{[]Step{toBridge, {Kind: NotForwarded}}, Step{Kind: Discarded, Other: "east", Detail: "the bridge did not pass it on"}},
		{[]Step{{Kind: Delivered, ClientID: "a"}, {Kind: Interrupted}}, Step{Kind: Acknowledged}},
	} {
		if got := trailOf(c.before...).With(Step{Kind: Acknowledged}).Last(); got != c.want {
			t.Errorf("after %+v the end is %+v, want %+v", c.before, got, c.want)
		}
	}
}

func TestALongTrailIsBoundedAndCountsWhatItLeavesOut(t *testing.T) {
	const rollbacks = 20_000
	for _, name := range []string{"worker", strings.Repeat("é", 40_000)} {
		trail := trailOf(Step{Kind: Sent, ClientID: name, User: name}, Step{Kind: Delivered, ClientID: name, User: name})
		for i := range rollbacks {
			if trail = trail.With(Step{Kind: RolledBack, At: int64(i)}); len(trail) > maxTrailBytes {
				t.Fatalf("the trail has %d bytes", len(trail))
			}
		}
		steps := trail.Steps()
		var total uint64
		for _, s := range steps {
			total += max(s.Count, 1)
		}
		last := steps[len(steps)-1]
		if total != rollbacks+2 || steps[0].Kind != Sent || last.At != rollbacks-1 || last.ClientID != cut(name) {
			t.Errorf("the trail stands for %d steps, from %.50v to %.50v", total, steps[0], last)
		}
	}
}

func FuzzTrail(f *testing.F) {
	f.Add(string(trailOf(Step{Kind: Sent, ClientID: "c"}, Step{Kind: Expired, Sequence: 300})))
	f.Add("\x01\xff\xff")
	f.Fuzz(func(t *testing.T, stored string) {
		if steps := Trail(stored).Steps(); len(steps) > len(stored) {
			t.Errorf("%d bytes hold %d steps", len(stored), len(steps))
		}
	})
}

func TestTheIndexProposesEveryMatch(t *testing.T) {
	const start, count = 3 * SegmentSize, 300
	var segment Segment
	var messages []*openwire.Message
	for i := range count {
		m := &openwire.Message{MessageID: openwire.MessageID{TextView: fmt.Sprint("ID:", i)}, CorrelationID: openwire.NewString(fmt.Sprint("c", i))}
		properties := map[string]any{"int": int32(i), "double": float64(i), "text": strings.Repeat("x", 100) + fmt.Sprint(i), "naïve": i == 7}
		for extra := 0; i == 11 && extra < 2*maxProperties; extra++ {
			properties[fmt.Sprint("p", extra)] = extra
		}
		if err := m.SetProperties(properties); err != nil {
			t.Fatal(err)
		}
		messages = append(messages, m)
		segment.Add(uint64(start+1+i), m)
	}
	for _, text := range []string{
		"int = 5", "int = 5.0", "double = 299", "text = '" + strings.Repeat("x", 100) + "17'", "naïve", "int = 1 OR int = 2",
		"JMSMessageID IN ('ID:0', 'ID:8')", "JMSCorrelationID = 'c9' AND int > 0", "p127 = 127",
	} {
		sel, _ := selector.Parse(text)
		query := NewQuery(sel)
		var proposed []uint64
		for part, hashes := range query {
			if len(hashes) > 0 {
				proposed = query.AppendCandidates(proposed, part, start, segment[part])
			}
		}
		matches := 0
		for i, m := range messages {
			if ok, _ := sel.Match(m); ok {
				matches++
				if !slices.Contains(proposed, uint64(start+1+i)) {
					t.Errorf("%s: message %d is not proposed", text, i)
				}
			}
		}
		if matches == 0 || len(proposed) > matches+2 {
			t.Errorf("%s: %d match, and %d are proposed", text, matches, len(proposed))
		}
	}
	for _, text := range []string{"", "int > 5", "text LIKE 'x%'", "JMSTimestamp = 1", "JMSPriority = 4", "convert_string_expressions:int = 5"} {
		if sel, _ := selector.Parse(text); NewQuery(sel) != nil {
			t.Errorf("%q has a query", text)
		}
	}
}
