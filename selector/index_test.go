package selector_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/selector"
	"github.com/amqd/amqd/selector/selectortest"
)

func parse(tb testing.TB, text string) *selector.Selector {
	tb.Helper()
	s, err := selector.Parse(text)
	if err != nil {
		tb.Fatalf("%q: %v", text, err)
	}
	return s
}

func with(tb testing.TB, name string, value any) *openwire.Message {
	m := new(openwire.Message)
	if err := m.SetProperties(map[string]any{name: value}); err != nil {
		tb.Fatal(err)
	}
	return m
}

func passes(c selector.Condition, m *openwire.Message) bool {
	key, ok := c.Key(m)
	return ok && slices.ContainsFunc(c.Ranges, func(r selector.Range) bool { return r.Low <= key && key < r.High })
}

func TestConditionsNameTheirFieldsWithTheNarrowestFirst(t *testing.T) {
	const convert = "convert_string_expressions:"
	for text, want := range map[string]string{
		"":       "",
		"-5 = n": "n",
		"a > 1 AND b AND c LIKE 'x%' AND d IN ('x', 'y')": "d c b a",
		"a > 1 AND b > 1 AND b < 9":                       "b a",
		"a NOT BETWEEN 1 AND 2":                           "a",
		"a = 1 OR a > 7 AND b = 2":                        "a",
		"JMSCorrelationID = 'x' AND JMSTimestamp < 5":     "JMSCorrelationID JMSTimestamp",
		"JMSMessageID = 'x' AND JMSType = 'y'":            "JMSMessageID JMSType",
		"JMSRedelivered = TRUE":                           "",
		"a = 1 OR b = 1":                                  "",
		"a <> 'x' AND NOT (b = 1) AND c NOT IN ('x')":     "",
		"a = b AND c = -'x' AND d + 1 > 2":                "",
		"a LIKE '%x' AND b LIKE '_x%'":                    "",
		convert + "a = 'x' AND 'x' = b":                   "a b",
		convert + "a = '5' AND b > 5":                     "a(converted) b(converted)",
		convert + "JMSCorrelationID = '5'":                "JMSCorrelationID",
	} {
		var names []string
		for _, c := range parse(t, text).Conditions() {
			names = append(names, c.Name+map[bool]string{true: "(converted)"}[c.Converted])
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("%q has conditions on %q, want %q", text, got, want)
		}
	}
}

func TestConditionsLeaveOutNearMisses(t *testing.T) {
	long := strings.Repeat("x", 200)
	for text, miss := range map[string]any{
		"p > 0": int32(0), "p < 1.5": 1.5, "p = 1700000000123": int64(1700000000124), "p BETWEEN 1 AND 9": "5",
		"p IN ('a', 'c')": "b", "p LIKE 'ab%'": "ac", "p LIKE 'ab'": "abc", "p LIKE 'a!%%' ESCAPE '!'": "ab", "p": false,
		"p = '" + long + "a'": long + "b", "convert_string_expressions:p > 5": "4",
	} {
		if passes(parse(t, text).Conditions()[0], with(t, "p", miss)) {
			t.Errorf("%.40q lets %T %.40v pass", text, miss, miss)
		}
	}
}

func TestEveryMatchPassesEveryCondition(t *testing.T) {
	g := selectortest.New(1)
	messages := make([]*openwire.Message, 600)
	for i := range messages {
		messages[i] = g.Message()
	}
	checked := 0
	for range 4000 {
		s := parse(t, g.Selector())
		for _, c := range s.Conditions() {
			for _, m := range messages {
				if matched, _ := s.Match(m); !matched {
					continue
				}
				checked++
				if !passes(c, m) {
					properties, _ := m.Properties()
					t.Fatalf("%q matches %#v with %q at %d, which fails %q", s, properties, m.CorrelationID.String, m.Timestamp, c.Ranges)
				}
			}
		}
	}
	if checked < 50_000 {
		t.Errorf("only %d matches were checked", checked)
	}
}

func TestAnIndexProposesJustThoseWhoseConditionPasses(t *testing.T) {
	g := selectortest.New(2)
	var index selector.Index[int]
	members := map[int]*selector.Selector{}
	for range 3000 {
		if member := g.IntN(300); g.IntN(3) == 0 {
			index.Remove(member)
			delete(members, member)
		} else if members[member] == nil {
			members[member] = parse(t, g.Selector())
			index.Add(member, members[member])
		} else {
			index.Add(member, nil) // which changes nothing
		}
		m, all := g.Message(), slices.Sorted(maps.Keys(members))
		want := slices.DeleteFunc(slices.Clone(all), func(member int) bool {
			conditions := members[member].Conditions()
			return len(conditions) > 0 && !passes(conditions[0], m)
		})
		if got := slices.Sorted(slices.Values(index.AppendCandidates(nil, m))); !slices.Equal(got, want) {
			t.Fatalf("the candidates are %v, want %v", got, want)
		}
		if got := slices.Sorted(slices.Values(index.AppendAll(nil))); !slices.Equal(got, all) || index.Len() != len(all) {
			t.Fatalf("the %d members are %v, want %v", index.Len(), got, all)
		}
	}
}

// Stored indexes hold these bytes.
func TestKeysNeverChange(t *testing.T) {
	long := strings.Repeat("x", 64)
	for value, want := range map[any]selector.Key{
		true: "b\x01", int8(1): "n\xbf\xf0\x00\x00\x00\x00\x00\x00", -2.0: "n\x3f\xff\xff\xff\xff\xff\xff\xff", "é": "sé",
		long + "y": selector.Key("s" + long + "Sx\xed\xc8\f\x95W\xbc"),
	} {
		if got, _ := (selector.Field{Name: "p"}).Key(with(t, "p", value)); got != want {
			t.Errorf("the key of %v is %+q, want %+q", value, got, want)
		}
	}
}

func BenchmarkIndex(b *testing.B) {
	for _, form := range []string{"id = %d", "id BETWEEN %d AND %[1]d.5"} {
		for _, members := range []int{1000, 10_000, 100_000} {
			b.Run(fmt.Sprintf(form+"/members=%[1]d", members), func(b *testing.B) {
				var index selector.Index[int]
				messages := make([]*openwire.Message, members)
				for i := range members {
					index.Add(i, parse(b, fmt.Sprintf(form, i)))
					messages[i] = with(b, "id", int32(i))
				}
				var found []int
				for i := 0; b.Loop(); i = (i + 7919) % members {
					found = index.AppendCandidates(found[:0], messages[i])
				}
			})
		}
	}
}
