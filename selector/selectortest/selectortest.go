// Package selectortest makes random selectors and messages that meet at the edges of Classic's
// coercions, so that tests can check an index against plain evaluation.
package selectortest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/amqd/amqd/openwire"
)

// A Generator gives the same series for the same seed.
type Generator struct{ *rand.Rand }

// New returns a Generator.
func New(seed uint64) Generator { return Generator{rand.New(rand.NewPCG(seed, 0))} }

func oneOf[T any](g Generator, choices ...T) T { return choices[g.IntN(len(choices))] }

// integer is small, or beside a point where a float or a double begins to round.
func (g Generator) integer() int64 {
	const roundsTwice = 1<<60 + 1<<36 + 1 // to one float directly, to another by way of a double
	n := oneOf[int64](g, 0, 0, 0, 3, 127, 1<<24+1, 1<<31, 1<<53, roundsTwice, math.MaxInt64-1, g.Int64N(1000))
	return oneOf[int64](g, 1, 1, -1)*n + g.Int64N(3) - 1
}

func (g Generator) fraction() float64 {
	return oneOf(g, 0.1, -0.5, 2.5, 1e40, 1e-50, math.Copysign(0, -1), float64(g.integer()), float64(g.integer()))
}

func (g Generator) text() string {
	if g.IntN(3) == 0 {
		return oneOf(g, fmt.Sprint(g.integer()), fmt.Sprintf("%+03d", g.integer()), fmt.Sprint(g.fraction()),
			"-0", " 3 ", "3d", "NaN", "-Infinity", "TRUE", "false")
	}
	text := oneOf(g, "", "", "", strings.Repeat("long", 15)+"er", strings.Repeat("long", 20))
	for range g.IntN(4) {
		text += oneOf(g, "a", "a", "b", "é", "😀", "%", "_", "!", "\x00", "\uFFFD", "\xed\xa0\x80")
	}
	return text
}

func (g Generator) value() any {
	n, f := g.integer(), g.fraction()
	special := oneOf(g, math.NaN(), math.Inf(1), math.Inf(-1))
	return oneOf[any](g, int8(n), int16(n), int32(n), n, float32(n), float64(n), float32(f), f, special, float32(special),
		g.text(), g.text(), g.text(), g.text(), g.text(), g.text(), true, false, nil, openwire.Char('a'), []byte("a"))
}

// Message returns a message that has some of the properties and headers that the selectors name.
func (g Generator) Message() *openwire.Message {
	m := &openwire.Message{Timestamp: g.integer()}
	if g.IntN(4) > 0 {
		m.CorrelationID = openwire.NewString(g.text())
	}
	if err := m.SetProperties(map[string]any{"p": g.value(), oneOf(g, "q", "q", "r"): g.value()}); err != nil {
		panic(err)
	}
	return m
}

// Selector returns a valid selector. Most can use an index.
func (g Generator) Selector() string {
	return oneOf(g, "", "", "convert_string_expressions:") + g.Condition()
}

// Condition is Selector without the prefix that converts strings, so that it can be part of another.
func (g Generator) Condition() string { return g.condition(g.IntN(3)) }

func (g Generator) condition(depth int) string {
	if depth == 0 || g.IntN(4) == 0 {
		return g.predicate()
	}
	form := oneOf(g, "(%s AND %s)", "(%s AND %s)", "(%s OR %s)", "(%s OR %s)", "(%s AND NOT (%s))")
	return fmt.Sprintf(form, g.condition(depth-1), g.condition(depth-1))
}

func (g Generator) predicate() string {
	field := oneOf(g, "p", "p", "p", "p", "p", "p", "q", "JMSCorrelationID", "JMSTimestamp")
	order, not := oneOf(g, " < ", " <= ", " > ", " >= "), oneOf(g, " ", " ", " ", " NOT ")
	escape := oneOf(g, "", " ESCAPE '!'", " ESCAPE 'a'", " ESCAPE '%'")
	return oneOf(g,
		field+" = "+oneOf(g, g.number(), g.quoted(""), oneOf(g, "TRUE", "FALSE")),
		oneOf(g, g.number(), g.quoted(""))+" = "+field,
		field+order+g.number(),
		g.number()+order+field,
		field+not+"BETWEEN "+g.number()+" AND "+oneOf(g, g.number(), g.number(), "q"),
		field+not+"IN ("+g.quoted("")+", "+g.quoted("")+", "+g.quoted("")+")",
		field+not+"LIKE "+g.quoted(oneOf(g, "%", "%", "", "_", "%a"))+escape,
		oneOf(g, field, field+" IS NULL", field+" <> "+g.number(), field+" + 1 > "+g.number()),
	)
}

func (g Generator) number() string {
	integer := strconv.FormatInt(g.integer(), 10)
	return oneOf(g, integer, integer, integer, strconv.FormatFloat(g.fraction(), 'E', -1, 64), oneOf(g, "1E999", "-1E999", "99999999999999999999"))
}

func (g Generator) quoted(suffix string) string { return "'" + g.text() + suffix + "'" }
