package selector

import "github.com/amqd/amqd/openwire"

// A node is a compiled expression. A condition gives a boolean, or null for unknown.
type node interface {
	eval(m *openwire.Message) (value, error)
}

type literal struct{ value }

func (n *literal) eval(*openwire.Message) (value, error) { return n.value, nil }

// never is FALSE without being the literal, which the parser treats more strictly.
type never struct{}

func (never) eval(*openwire.Message) (value, error) { return boolValue(false), nil }

// truth is an identifier used as a condition.
type truth struct{ operand node }

func (n *truth) eval(m *openwire.Message) (value, error) {
	v, err := n.operand.eval(m)
	if err != nil || v.kind == kindNull {
		return null, err
	}
	return boolValue(v.isTrue()), nil
}

type not struct{ operand node }

func (n *not) eval(m *openwire.Message) (value, error) {
	v, err := n.operand.eval(m)
	if err != nil || v.kind == kindNull {
		return null, err
	}
	return boolValue(!v.isTrue()), nil
}

// A connective is three-valued AND or OR.
type connective struct {
	decisive      bool // the operand value that settles it: true for OR, false for AND
	stopAtUnknown bool
}

// join evaluates operands from left to right until the result is settled.
func (c connective) join(count int, operand func(int) (value, error)) (value, error) {
	result := boolValue(!c.decisive)
	for i := range count {
		v, err := operand(i)
		switch {
		case err != nil:
			return null, err
		case v.kind != kindNull:
			if v.isTrue() == c.decisive {
				return v, nil
			}
		case c.stopAtUnknown:
			return null, nil
		default:
			result = null
		}
	}
	return result, nil
}

// A junction is a chain of AND or of OR.
type junction struct {
	operands []node
	connective
}

func (n *junction) eval(m *openwire.Message) (value, error) {
	return n.join(len(n.operands), func(i int) (value, error) { return n.operands[i].eval(m) })
}

// settleEarly lets each AND with only junctions above it stop at an unknown,
// since up there unknown and FALSE both mean no match.
func settleEarly(n node) {
	switch n := n.(type) {
	case *between:
		n.stopAtUnknown = !n.decisive
	case *junction:
		n.stopAtUnknown = !n.decisive
		for _, operand := range n.operands {
			settleEarly(operand)
		}
	}
}

type isNull struct{ operand node }

func (n *isNull) eval(m *openwire.Message) (value, error) {
	v, err := n.operand.eval(m)
	return boolValue(v.kind == kindNull), err
}

type in struct {
	operand node
	set     map[string]bool
}

func (n *in) eval(m *openwire.Message) (value, error) {
	v, err := n.operand.eval(m)
	if err != nil || v.kind != kindString {
		return null, err
	}
	return boolValue(n.set[v.text]), nil
}
