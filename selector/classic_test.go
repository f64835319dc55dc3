package selector

import (
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/amqd/amqd/openwire"
)

// The outcomes of a selector on a message, as the recorded cases spell them.
const (
	match   = "match"
	noMatch = "no-match"
	invalid = "invalid"
	failure = "error"
)

// A classicCase records what ActiveMQ 5.17.2 made of one selector and message.
type classicCase struct {
	ID, Selector, Outcome string
	Tags                  []string
	Text                  *string
	Properties            map[string]struct{ Type, Value string }
	Headers               struct {
		MessageID, Destination, ReplyTo, OriginalDestination string
		CorrelationID, Type, GroupID, UserID                 *string
		Persistent                                           bool
		Priority                                             uint8
		Timestamp, Expiration                                int64
		RedeliveryCounter, GroupSequence                     int32
	}
}

// jmsOutcomes lists, for each quirk of Classic that is not kept, what JMS makes of its cases.
var jmsOutcomes = map[string]map[string]string{
	"quirk:ascii-identifiers": {"s0432": noMatch, "s0433": match},
	"quirk:blank":             {"s0510": match, "s0511": match},
	"quirk:negate-narrow":     {"s0822": match, "s0823": match, "s0915": noMatch},
	"quirk:wide-escape":       {"s1087": match},
	"quirk:double-float": {"s0663": match, "s0664": noMatch, "s0665": match, "s0669": noMatch,
		"s0670": match, "s0757": match, "s0758": noMatch, "s0759": match},
	"quirk:supplementary": {"s0649": match, "s1091": match, "s1100": match, "s1106": match, "s1143": match,
		"s1159": match, "s1160": match, "s1170": match, "s1205": match},
}

func TestClassicCases(t *testing.T) {
	cases := loadClassicCases(t)
	if len(cases) != 1500 {
		t.Fatalf("loaded %d cases, want 1500", len(cases))
	}
	for _, c := range cases {
		want := c.Outcome
		if i := slices.IndexFunc(c.Tags, func(tag string) bool { return jmsOutcomes[tag] != nil }); i >= 0 {
			want = jmsOutcomes[c.Tags[i]][c.ID]
		}
		if got, err := outcome(c.Selector, c.message(t)); got != want {
			t.Errorf("%s: %q on %v: %s (%v), want %s", c.ID, c.Selector, c.Properties, got, err, want)
		}
	}
}

func outcome(text string, m *openwire.Message) (string, error) {
	s, err := Parse(text)
	if err != nil {
		return invalid, err
	}
	switch matched, err := s.Match(m); {
	case err != nil:
		return failure, err
	case matched:
		return match, nil
	default:
		return noMatch, nil
	}
}

func loadClassicCases(t testing.TB) []classicCase {
	file, err := os.Open("testdata/selectors.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	var cases []classicCase
	for decoder := json.NewDecoder(file); decoder.More(); {
		var c classicCase
		if err := decoder.Decode(&c); err != nil {
			t.Fatal(err)
		}
		cases = append(cases, c)
	}
	return cases
}

func (c classicCase) message(t testing.TB) *openwire.Message {
	properties := map[string]any{}
	for name, p := range c.Properties {
		v, err := typedValue(p.Type, p.Value)
		if err != nil {
			t.Fatalf("%s: property %s: %v", c.ID, name, err)
		}
		properties[name] = v
	}
	destination := func(text string) openwire.Destination {
		d, _ := openwire.ParseDestination(text, openwire.KindQueue) // "" gives the null destination
		return d
	}
	nullable := func(s *string) openwire.NullString {
		if s == nil {
			return openwire.NullString{}
		}
		return openwire.NewString(*s)
	}
	m, h := withProperties(t, properties), c.Headers
	m.MessageID = openwire.MessageID{TextView: h.MessageID}
	m.Destination, m.OriginalDestination = destination(h.Destination), destination(h.OriginalDestination)
	m.ReplyTo = destination(h.ReplyTo)
	m.CorrelationID, m.Type = nullable(h.CorrelationID), nullable(h.Type)
	m.GroupID, m.UserID = nullable(h.GroupID), nullable(h.UserID)
	m.Persistent, m.Priority, m.Timestamp, m.Expiration = h.Persistent, h.Priority, h.Timestamp, h.Expiration
	m.RedeliveryCounter, m.GroupSequence = h.RedeliveryCounter, h.GroupSequence
	if c.Text != nil {
		m.SetText(*c.Text)
	}
	return m
}

func typedValue(javaType, text string) (any, error) {
	n, intErr := strconv.ParseInt(text, 10, 64)
	switch javaType {
	case "null":
		return nil, nil
	case "string":
		return text, nil
	case "boolean":
		return strconv.ParseBool(text)
	case "byte":
		return int8(n), intErr
	case "short":
		return int16(n), intErr
	case "int":
		return int32(n), intErr
	case "long":
		return n, intErr
	case "float":
		f, err := strconv.ParseFloat(text, 32)
		return float32(f), err
	case "double":
		return strconv.ParseFloat(text, 64)
	}
	return nil, errors.New("unknown type " + javaType)
}

func withProperties(t testing.TB, properties map[string]any) *openwire.Message {
	m := new(openwire.Message)
	if err := m.SetProperties(properties); err != nil {
		t.Fatal(err)
	}
	return m
}
