package openwire

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestIDVectors(t *testing.T) {
	const connection = "ID:host-40001-1700000000000-1:1"
	producer := ProducerID{connection, 2, 3}
	values := []DataStructure{ // in the order of the file
		ConnectionID(connection), SessionID{connection, 2}, producer, ConsumerID{connection, -1, 1},
		MessageID{"", producer, 4, 0}, MessageID{"abc", producer, 4, 0}, MessageID{"ID:abc", producer, 4, 0},
		LocalTransactionID{connection, 5}, XATransactionID{86, "\x01\x10\xff", "\x00\x7f"},
		Queue("a.b"), Topic("a.>"), Queue("a,topic://b"),
		Destination{KindTempQueue, connection + ":6"}, Destination{KindTempTopic, connection + ":7"},
	}
	for i, v := range loadVectors[valueVector](t, "ids") {
		(&matcher{t: t}).matchValue(v.Text, values[i], unmarshal[any](v.Value))
		if got := fmt.Sprint(values[i]); got != v.Text {
			t.Errorf("got %s, want %s", got, v.Text)
		}
	}
}

func TestParseDestination(t *testing.T) {
	for text, want := range map[string]Destination{
		"a":                              Queue("a"),
		" topic://a.b \r\n":              Topic("a.b"),
		"queue://a?consumer.exclusive=1": Queue("a"),
		"temp-topic://c:1":               {KindTempTopic, "c:1"},
		"a, topic://b":                   Queue("a, topic://b"),
	} {
		if got, err := ParseDestination(text, KindQueue); got != want || err != nil {
			t.Errorf("%q: got %#v, %v; want %#v", text, got, err, want)
		}
	}
	for _, text := range []string{"", " ", "topic://", "?a=b", " , ,", strings.Repeat("é", 20_000)} {
		if got, err := ParseDestination(text, KindQueue); err == nil {
			t.Errorf("%.20q: got %.20v, want an error", text, got)
		}
	}
}

func TestDestinationParts(t *testing.T) {
	got := Queue(" b, topic://a,,queue://b ,c").Members()
	if want := []Destination{Queue("b"), Topic("a"), Queue("c")}; !slices.Equal(got, want) {
		t.Errorf("members are %v, want %v", got, want)
	}
	for name, want := range map[string]bool{">": true, "a.*.c": true, "a,topic://*": true, "a*.b>": false, "a.b": false} {
		if Queue(name).IsWildcard() != want {
			t.Errorf("IsWildcard(%q) is %t", name, !want)
		}
	}
	for d, want := range map[Destination]ConnectionID{{KindTempQueue, "ID:h-1:1:7"}: "ID:h-1:1", {KindTempTopic, "t"}: "", Queue("a:1"): ""} {
		if got := d.Owner(); got != want {
			t.Errorf("%v is owned by %q, want %q", d, got, want)
		}
	}
}
