package selector

import (
	"fmt"
	"math"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/amqd/amqd/openwire"
)

// passesEquality reports whether an index would offer m as a candidate.
func passesEquality(s *Selector, m *openwire.Message) bool {
	identifier, want, ok := s.Equality()
	got, present := Hash(m, identifier)
	return !ok || present && got == want
}

func TestEqualityIsOffered(t *testing.T) {
	for text, want := range map[string]string{
		"":                            "",
		"key = 'val'":                 "key",
		"-5 = n":                      "n",
		"a > 1 AND (b AND c = TRUE)":  "c",
		"JMSCorrelationID = 'x'":      "JMSCorrelationID",
		"id = 1700000000123":          "id",
		"JMSRedelivered = TRUE":       "",
		"key = 'val' OR b":            "",
		"key <> 'val'":                "",
		"NOT (key = 'val')":           "",
		"a = b":                       "",
		"a = -'x'":                    "",
		convertPrefix + "key = 'val'": "key",
		convertPrefix + "'val' = key": "",
		convertPrefix + "key = '5'":   "",
		convertPrefix + "key = 5":     "",

		convertPrefix + "JMSCorrelationID = '5'": "JMSCorrelationID",
	} {
		if got, _, ok := mustParse(t, text).Equality(); got != want || ok != (want != "") {
			t.Errorf("%q: equality on %q (%v), want %q", text, got, ok, want)
		}
	}
}

func TestHashTellsValuesApart(t *testing.T) {
	seen := map[uint64]bool{}
	for i := range 1000 {
		for _, v := range []any{int32(i), strconv.Itoa(i)} {
			hash, _ := Hash(withProperties(t, map[string]any{"p": v}), "p")
			seen[hash] = true
		}
	}
	if len(seen) != 2000 {
		t.Errorf("2000 values have %d hashes", len(seen))
	}
	if _, present := Hash(new(openwire.Message), "p"); present {
		t.Error("a missing property has a hash")
	}
}

// Each number is tried as every literal against every type of property.
func TestMatchImpliesEqualHashes(t *testing.T) {
	const roundsTwice = 1<<60 + 1<<36 + 1 // to one float directly, to another by way of a double
	numbers := rapid.OneOf(rapid.Int64(), rapid.SampledFrom([]int64{0, 1<<24 + 1, 1<<53 + 1, roundsTwice, math.MinInt64}))
	matches := 0
	rapid.Check(t, func(rt *rapid.T) {
		n := numbers.Draw(rt, "n")
		near := n + rapid.Int64Range(-1, 1).Draw(rt, "offset")
		var messages []*openwire.Message
		for _, v := range []any{int8(near), int16(near), int32(near), near, float32(near), float64(near), -float64(near),
			fmt.Sprint(near), fmt.Sprintf("%+d", near), "val", "TRUE", true, false, nil} {
			messages = append(messages, withProperties(t, map[string]any{"p": v}))
		}
		for _, literal := range []string{fmt.Sprint(n), fmt.Sprintf("%d.0", n), fmt.Sprintf("'%d'", n), "'val'", "TRUE"} {
			for _, form := range []string{"p = %s", "%s = p AND TRUE", convertPrefix + "p = %s", convertPrefix + "%s = p"} {
				s := mustParse(t, fmt.Sprintf(form, literal))
				for _, m := range messages {
					if matched, _ := s.Match(m); !matched {
						continue
					}
					matches++
					if !passesEquality(s, m) {
						v, _ := m.Property("p")
						rt.Fatalf("%q matches %T %v, whose hash differs", s, v, v)
					}
				}
			}
		}
	})
	if matches == 0 {
		t.Error("nothing matched, so nothing was shown")
	}
}
