package selector

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"unicode/utf8"
)

// maxConditions bounds the fields of one AND that are considered for an index.
const maxConditions = 8

// A Condition is a test that an index can answer: the field has a key, and that is in one of the ranges.
type Condition struct {
	Field
	Ranges []Range // sorted, and apart
}

// Conditions returns tests that every matching message passes, with the one that is likely to
// leave the fewest first. An index uses any of them to find candidates, which must still Match.
//
// They come from comparisons of a field with a literal, BETWEEN, IN and LIKE 'prefix%',
// alone, under AND, or under an OR of which every operand tests the same field.
func (s *Selector) Conditions() []Condition {
	if s == nil || s.conditions == nil {
		return nil
	}
	return *s.conditions
}

// A breadth is a guess at how many messages pass a condition.
type breadth int

const (
	oneValue breadth = iota
	boundedRange
	oneBoolean
	openRange
)

func (c *Condition) breadth() (widest breadth) {
	for _, r := range c.Ranges {
		switch {
		case r.Low == allNumbers.Low || r.High == allNumbers.High:
			return openRange
		case r.Low[0] == boolKey:
			widest = max(widest, oneBoolean)
		case !r.IsSingle():
			widest = max(widest, boundedRange)
		}
	}
	return widest
}

func rankedConditions(root node) []Condition {
	conditions := conditionsOf(root)
	slices.SortStableFunc(conditions, func(a, b Condition) int { return cmp.Compare(a.breadth(), b.breadth()) })
	return conditions
}

// conditionsOf returns what holds whenever n is TRUE, with one condition at most for each field.
func conditionsOf(n node) []Condition {
	switch n := n.(type) {
	case *junction:
		return n.combine(len(n.operands), func(i int) []Condition { return conditionsOf(n.operands[i]) })
	case *between:
		return n.combine(len(n.bounds), func(i int) []Condition { return n.bounds[i].conditions(n.subject) })
	case *ordering:
		return n.bound.conditions(n.subject)
	case *equal:
		return comparison{n.left, n.right, same, n.convert}.conditions()
	case *truth:
		return conditionOn(n.operand, false, only(keyOfBool(true)))
	case *in:
		ranges := make([]Range, 0, len(n.set))
		for text := range n.set {
			ranges = append(ranges, only(keyOfString(text)))
		}
		return conditionOn(n.operand, false, ranges...)
	case *like:
		return n.conditions()
	}
	return nil
}

// conditionOn returns one condition, or none if subject is not a field.
func conditionOn(subject node, converted bool, ranges ...Range) []Condition {
	name := fieldName(subject)
	if name == "" {
		return nil
	}
	return []Condition{{Field{name, converted}, union(ranges)}}
}

func fieldName(n node) string {
	switch n := n.(type) {
	case *property:
		return n.name
	case *header:
		if _, fixed := fixedHeaders[n.name]; fixed {
			return n.name
		}
	}
	return ""
}

// combine is join for the conditions of the operands.
func (c connective) combine(count int, operand func(int) []Condition) []Condition {
	if c.decisive {
		return anyOf(count, operand)
	}
	return allOf(count, operand)
}

func allOf(count int, operand func(int) []Condition) (all []Condition) {
	for i := range count {
		for _, c := range operand(i) {
			if known := conditionFor(all, c.Field); known != nil {
				known.Ranges = intersection(known.Ranges, c.Ranges)
			} else if len(all) < maxConditions {
				all = append(all, c)
			}
		}
	}
	return all
}

func anyOf(count int, operand func(int) []Condition) []Condition {
	common := operand(0)
	for i := 1; i < count && len(common) > 0; i++ {
		others, kept := operand(i), common[:0]
		for _, c := range common {
			if other := conditionFor(others, c.Field); other != nil {
				kept = append(kept, Condition{c.Field, append(c.Ranges, other.Ranges...)})
			}
		}
		common = kept
	}
	for i := range common {
		common[i].Ranges = union(common[i].Ranges)
	}
	return common
}

func conditionFor(conditions []Condition, f Field) *Condition {
	if i := slices.IndexFunc(conditions, func(c Condition) bool { return c.Field == f }); i >= 0 {
		return &conditions[i]
	}
	return nil
}

func (n *like) conditions() []Condition {
	// A U+FFFD in a pattern also matches the bytes that are not UTF-8, such as half a surrogate pair.
	var prefix strings.Builder
	whole := !n.pattern.open
	for _, r := range n.pattern.head {
		if r == anyRune || r == utf8.RuneError {
			whole = false
			break
		}
		prefix.WriteRune(r)
	}
	switch {
	case whole:
		return conditionOn(n.operand, false, only(keyOfString(prefix.String())))
	case prefix.Len() > 0:
		return conditionOn(n.operand, false, withPrefix(prefix.String()))
	}
	return nil
}

func (n *bound) conditions(subject node) []Condition {
	return comparison{subject, n.limit, n.wanted, n.convert}.conditions()
}

// A comparison is any of =, <, <=, > and >=.
type comparison struct {
	left, right node
	wanted      relation
	convert     bool
}

func (c comparison) conditions() []Condition {
	subject, limit, wanted := c.left, constant(c.right), c.wanted
	literalFirst := limit.kind == kindNull
	if literalFirst {
		subject, limit, wanted = c.right, constant(c.left), wanted.mirrored()
	}
	convert := c.convert && fixedHeaders[fieldName(subject)] != limit.kind
	switch {
	case limit.kind.isNumber() && limit.kind != kindHuge:
		return conditionOn(subject, convert, numberRanges(limit, wanted, convert)...)
	case limit.kind == kindString && convert:
		return convertedEquality(subject, limit.text, literalFirst)
	case limit.kind == kindString:
		return conditionOn(subject, false, only(keyOfString(limit.text)))
	case limit.kind == kindBool && !convert: // or any string would equal FALSE
		return conditionOn(subject, false, only(keyOfBool(limit.isTrue())))
	}
	return nil
}

// mirrored returns the relation of b to a, given that of a to b.
func (r relation) mirrored() relation {
	if r&(less|more) == 0 {
		return r
	}
	return r ^ (less | more)
}

// constant gives the value of a literal, signed or not, and otherwise null.
func constant(n node) value {
	switch n := n.(type) {
	case *literal:
		return n.value
	case *negation:
		return negate(constant(n.operand))
	default:
		return null
	}
}

// numberRanges returns the keys of the numbers that have the wanted relation to limit.
func numberRanges(limit value, wanted relation, convert bool) (ranges []Range) {
	key, isInteger := keyOfNumber(limit.double()), !limit.kind.isFloating()
	if wanted&less != 0 {
		ranges = append(ranges, Range{allNumbers.Low, key})
	}
	if wanted&more != 0 {
		ranges = append(ranges, Range{key.next(), allNumbers.High})
	}
	if wanted&same != 0 || isInteger && math.Abs(limit.double()) >= 1<<53 { // such longs share keys with their neighbours
		ranges = append(ranges, only(key))
	}
	if wanted&same != 0 && isInteger {
		ranges = append(ranges, only(keyOfNumber(float64(limit.float())))) // beside a float, it is rounded to one
	}
	if wanted&same != 0 && convert && limit.bits == 0 {
		ranges = append(ranges, only(keyOfNumber(math.Copysign(0, -1)))) // '-0' is the integer 0
	}
	return ranges
}

// convertedEquality returns the condition of an equality with a string that takes the subject's type.
func convertedEquality(subject node, text string, literalFirst bool) []Condition {
	var ranges []Range
	if literalFirst { // on the right of a boolean, a string is an error
		ranges = append(ranges, only(keyOfBool(convertString(text, kindBool).isTrue())))
	}
	if _, isNumber := parseFloating(text, 64); !isNumber {
		return conditionOn(subject, false, append(ranges, only(keyOfString(text)))...)
	}
	for _, k := range []kind{kindLong, kindFloat, kindDouble} {
		if number := convertString(text, k); number.kind != kindNull {
			ranges = append(ranges, only(keyOfNumber(number.double())))
		}
	}
	return conditionOn(subject, true, ranges...)
}
