package selector

import (
	"bytes"
	"compress/zlib"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/amqd/amqd/openwire"
)

func mustParse(t testing.TB, text string) *Selector {
	t.Helper()
	s, err := Parse(text)
	if err != nil {
		t.Fatalf("%.80q: %v", text, err)
	}
	return s
}

func wantOutcomes(t *testing.T, m *openwire.Message, outcomes map[string]string) {
	t.Helper()
	for text, want := range outcomes {
		if got, err := outcome(text, m); got != want {
			t.Errorf("%.100q: %s (%v), want %s", text, got, err, want)
		}
	}
}

func nest(opening, core, closing string, depth int) string {
	return strings.Repeat(opening, depth) + core + strings.Repeat(closing, depth)
}

func TestSyntaxErrorsGiveThePositionAndCause(t *testing.T) {
	for text, want := range map[string]string{
		"a = ":                    "line 1, column 5: expected a value, found the end",
		"é = 'x' AND\r\n  b != 1": "line 2, column 5: unexpected character '!'; write <> or NOT",
		"é = 'x":                  "line 1, column 5: the string is not closed",
		"a /* b":                  "line 1, column 3: the comment is not closed",
		"a = 1 b":                 `line 1, column 7: expected an operator or the end, found "b"`,
		"a AND 1 + 2":             "line 1, column 7: expected a condition, found a value",
		"a = NULL":                "line 1, column 5: NULL cannot be compared; write IS NULL",
		"NOT a > 1":               "line 1, column 1: a condition has no order (NOT binds tightly",
		"UPPER(a) = 'A'":          `line 1, column 1: unknown function "UPPER"`,
		`REGEX('a(?=b)', s)`:      "line 1, column 7: the regular expression has",
		convertPrefix + "a >":     "line 1, column 31: expected a value",
	} {
		var syntax *SyntaxError
		if _, err := Parse(text); !errors.As(err, &syntax) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestLimits(t *testing.T) {
	var chain, list strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&chain, "i=%d OR ", i+10)
		fmt.Fprintf(&list, "'v%d',", i)
	}
	m := withProperties(t, map[string]any{"i": int32(5), "s": "abc", "long": strings.Repeat("a", 100_000)})
	wantOutcomes(t, m, map[string]string{
		chain.String() + "i=5":                   match,
		strings.Repeat("i=5 AND ", 8000) + "i=5": match,
		"s IN (" + list.String() + "'abc')":      match,

		"i=5" + strings.Repeat(" ", maxLength-3): match,
		"i=5" + strings.Repeat(" ", maxLength-2): invalid,

		nest("(", "i=5", ")", maxDepth):                     match,
		nest("(", "i=5", ")", maxDepth+1):                   invalid,
		nest("(", "i=5", " OR i=6)", maxDepth-1):            match,
		nest("NOT ", "TRUE", "", 10_000):                    invalid,
		nest("-", "i=5", "", 60_000):                        invalid,
		nest("MAKELIST(", "1", ")", 5000):                   invalid,
		"i" + strings.Repeat("+1", 10_000) + ">0":           invalid,
		"i" + strings.Repeat(" IS NULL", 1000):              invalid,
		nest("-(", "i", " NOT BETWEEN 1 AND 2)", 99) + "=1": noMatch,

		"long LIKE '" + strings.Repeat("%a", 5000) + "%b%'":            noMatch,
		"long LIKE '%" + strings.Repeat("a_", maxGappedRunes/2) + "%'": match,
		"long LIKE '%" + strings.Repeat("a_", maxGappedRunes) + "%'":   invalid,

		"REGEX('(a+)+b', long)":                                     noMatch,
		"REGEX('" + strings.Repeat("a{1000}", 30) + "', s)":         invalid,
		strings.Repeat("REGEX('a{1000}', s) OR ", 30) + "TRUE":      invalid,
		"REGEX(long, s)":                                            failure,
		"INLIST(SPLIT(long, 'a', -1), '')":                          match,
		"REPLACE(long, 'aa?', '') = ''":                             failure,
		nest("REPLACE(", "s", ", '.+', '$0$0$0$0')", 50) + " = 'a'": failure,
		"long" + strings.Repeat("+long", 20) + " = 'a'":             failure,
		"MAKELIST(long" + strings.Repeat(",long", 20) + ") = 'a'":   failure,
	})
}

func TestJavaSemantics(t *testing.T) {
	m := withProperties(t, map[string]any{
		"größe": int32(5), "ın": true, "f": float32(0.1), "big": 1e10, "small": 1.5e-4, "nan": math.NaN(), "b": int8(-128),
		"emoji": "😀", "private": "\uFFFD", "char": openwire.Char('x'), "bytes": []byte{1}, "list": []any{"a", int32(1)},
		"suffixed": "5f", "inf": "inf",
	})
	wantOutcomes(t, m, map[string]string{
		"größe = 5 AND ın":  match,
		"-b = 128":          match,
		"emoji < private":   match,
		"nan > 1e999":       match,
		"-0.0 < 0":          match,
		"char = 'x'":        noMatch,
		"bytes > 1":         failure,
		"bytes IS NOT NULL": match,
		"INLIST(list, 1)":   match,

		"''+f+big+small+char+list+2.0 = '0.11.0E101.5E-4x[a, 1]2.0'": match,
		"-99999999999999999999 < -9999999999999999999":               match,
		"99999999999999999999 > 9999999999999999999":                 match,

		convertPrefix + "suffixed = 5.0": match,
		convertPrefix + "inf > 1.0":      noMatch,

		`REGEX('^\p{Alpha}[\p{Digit}]\u00e9$', 'a1é')`: match,
		`REGEX('\Q[&&\u0041\E', '[&&\u0041')`:          match,
		`REGEX('[a-z&&[^b]]', 'b')`:                    invalid,
		`REGEX('(a)\1', 'aa')`:                         invalid,

		`REPLACE('ab', '(a)(?<x>b)', '${x}$1x\$$10') = 'bax$a0'`: match,
		`REPLACE('ab', 'a', '$1') = 'b'`:                         failure,
		`SPLIT(',a,,', ',') = MAKELIST('', 'a')`:                 match,
		`SPLIT('a,,', ',', -1) = MAKELIST('a', '', '')`:          match,
		`SPLIT('ab', '') = MAKELIST('a', 'b')`:                   match,
		`SPLIT('', ',') = MAKELIST('')`:                          match,
	})
}

func TestBrokerHeaders(t *testing.T) {
	m := &openwire.Message{
		BrokerPath: []openwire.BrokerID{"a", "b"}, BrokerInTime: 1, BrokerOutTime: 2, GroupFirstForConsumer: true,
		TransactionID: openwire.LocalTransactionID{ConnectionID: "ID:c", Value: 3},
	}
	wantOutcomes(t, m, map[string]string{
		"JMSActiveMQBrokerPath = '[a, b]' AND JMSXProducerTXID = 'TX:ID:c:3'": match,
		"JMSActiveMQBrokerInTime = 1 AND JMSActiveMQBrokerOutTime = 2":        match,
		"JMSXGroupFirstForConsumer AND JMSMessageID IS NULL":                  match,
	})
}

func TestLikeAgreesWithARegularExpression(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// The padding carries the search across the words of its bit set.
		padding := strings.Repeat("a", rapid.SampledFrom([]int{0, 62, 126}).Draw(t, "padding"))
		pattern := rapid.StringMatching(`[aé_%]{0,3}%?`).Draw(t, "head") + padding + rapid.StringMatching(`[aé_%]{0,5}`).Draw(t, "tail")
		text := rapid.StringMatching(`[aé\n]{0,4}`).Draw(t, "start") + padding + rapid.StringMatching(`[aé\n]{0,5}`).Draw(t, "end")
		compiled, err := compileLike(pattern, noEscape)
		if err != nil {
			t.Fatal(err)
		}
		model := regexp.MustCompile("(?s)^" + strings.NewReplacer("%", ".*", "_", ".").Replace(pattern) + "$")
		if got, want := compiled.match(text), model.MatchString(text); got != want {
			t.Fatalf("%q LIKE %q is %v", text, pattern, got)
		}
	})
}

func deflated(t *testing.T, m *openwire.Message) *openwire.Message {
	var content bytes.Buffer
	w := zlib.NewWriter(&content)
	if _, err := w.Write(m.Content); errors.Join(err, w.Close()) != nil {
		t.Fatal("cannot deflate")
	}
	return &openwire.Message{Kind: m.Kind, Content: content.Bytes(), Compressed: true}
}

func textMessage(body string) *openwire.Message {
	m := new(openwire.Message)
	m.SetText(body)
	return m
}

func TestXPath(t *testing.T) {
	const latin1 = `<?xml version="1.0" encoding="ISO-8859-1"?>`
	tooLarge := textMessage(nest("<a>", strings.Repeat("x", maxXMLBytes), "</a>", 1))
	for _, c := range []struct {
		name       string
		m          *openwire.Message
		path, want string
	}{
		{"text is not decoded twice", textMessage("\uFEFF" + latin1 + "<a>é</a>"), `/a="é"`, match},
		{"bytes are decoded as declared", &openwire.Message{Kind: openwire.BytesMessage, Content: []byte(latin1 + "<a>\xe9</a>")}, `/a="é"`, match},
		{"compressed", deflated(t, textMessage("<a/>")), "/a", match},
		{"CDATA", textMessage("<a><![CDATA[x]]></a>"), `/a/text()="x"`, match},
		{"leading comment", textMessage("<!-- c -->\n<a/>"), "/a", match},
		{"DOCTYPE", textMessage(`<!DOCTYPE a><a/>`), "/a", noMatch},
		{"declared DOCTYPE", textMessage(latin1 + `<!DOCTYPE a><a/>`), "/a", noMatch},
		{"external entity", textMessage(`<!DOCTYPE a [<!ENTITY e SYSTEM "testdata/selectors.jsonl">]><a>&e;</a>`), "/a", noMatch},
		{"too large", tooLarge, "/a", failure},
		{"too large once inflated", deflated(t, tooLarge), "/a", failure},
		{"too much work", textMessage(nest("<a>", strings.Repeat("<b/>", 100), "</a>", 1)), nest("//*[count(", "//*", ")>0]", 6), failure},
	} {
		if got, err := outcome("XPATH '"+c.path+"'", c.m); got != c.want {
			t.Errorf("%s: %s (%v), want %s", c.name, got, err, c.want)
		}
	}
}

func TestConcurrentMatching(t *testing.T) {
	s := mustParse(t, "REGEX('a.', s) AND s LIKE '%_b%' AND XPATH 'count(//b[@n > 1]) = 1'")
	m := withProperties(t, map[string]any{"s": "abc"})
	m.SetText(`<a><b n="1"/><b n="2"/></a>`)
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for range 50 {
				if matched, err := s.Match(m); !matched {
					t.Errorf("no match: %v", err)
				}
			}
		})
	}
	group.Wait()
}

// usualSelectors all match usualMessage.
var usualSelectors = map[string]string{
	"equality":   "key = 'val'",
	"header":     "JMSCorrelationID = 'order-17' AND JMSPriority > 3 AND JMSDeliveryMode = 'PERSISTENT'",
	"compound":   "region IN ('EU', 'US') AND (weight BETWEEN 1 AND 9.5 OR urgent) AND note IS NULL",
	"like":       "city LIKE 'Z_r%' AND city NOT LIKE '%x_y%'",
	"arithmetic": "weight * 2 + 1 > -count / 3",
	"convert":    convertPrefix + "amount > 100",
}

func usualMessage(t testing.TB) *openwire.Message {
	m := withProperties(t, map[string]any{
		"key": "val", "region": "EU", "city": "Zürich", "weight": 2.5, "count": int32(700), "urgent": true, "amount": "250",
	})
	m.CorrelationID, m.Priority, m.Persistent = openwire.NewString("order-17"), 4, true
	return m
}

func TestUsualSelectorsDoNotAllocate(t *testing.T) {
	m := usualMessage(t)
	for name, text := range usualSelectors {
		s := mustParse(t, text)
		allocations := testing.AllocsPerRun(100, func() {
			if matched, err := s.Match(m); !matched {
				t.Fatalf("%s: no match: %v", name, err)
			}
		})
		if allocations != 0 {
			t.Errorf("%s: %v allocations", name, allocations)
		}
	}
}

func BenchmarkMatch(b *testing.B) {
	m := usualMessage(b)
	for name, text := range usualSelectors {
		s := mustParse(b, text)
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if matched, err := s.Match(m); !matched {
					b.Fatalf("no match: %v", err)
				}
			}
		})
	}
}

func BenchmarkParse(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		mustParse(b, usualSelectors["compound"])
	}
}

func FuzzParse(f *testing.F) {
	for i, c := range loadClassicCases(f) {
		if i%10 == 0 || c.Text != nil {
			f.Add(c.Selector, "<a b='1'>c</a>")
		}
	}
	f.Fuzz(func(t *testing.T, text, body string) {
		s, err := Parse(text)
		if err != nil {
			var syntax *SyntaxError
			if !errors.As(err, &syntax) || syntax.Offset > len(text) {
				t.Fatalf("the error has no position in the text: %#v", err)
			}
			return
		}
		m := withProperties(t, map[string]any{"s": body, "i": int32(5), "d": 5.5, "t": true})
		m.SetText(body)
		matched, err := s.Match(m)
		if matched && err != nil {
			t.Fatalf("a match came with error %v", err)
		}
		for _, c := range s.Conditions() {
			key, ok := c.Key(m)
			if matched && (!ok || !slices.ContainsFunc(c.Ranges, func(r Range) bool { return r.Low <= key && key < r.High })) {
				t.Fatalf("a match fails the condition on %s", c.Name)
			}
		}
	})
}
