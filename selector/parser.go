package selector

import (
	"slices"
	"strings"
	"unicode/utf16"
)

// A parser descends through the grammar, one method to a level of binding.
type parser struct {
	lexer
	next        token
	convert     bool // the selector began with convertPrefix
	nesting     int  // calls of unary in progress
	regexBudget int  // what is left of maxRegexSize
	wildcard    bool // a LIKE pattern has had one
}

// An expr is a node with what the parser must know to build on it.
type expr struct {
	node
	offset    int
	depth     int
	condition bool // its form makes it TRUE, FALSE or unknown
}

func parse(text string) (root node, wildcard bool, err error) {
	defer func() {
		switch failure := recover().(type) {
		case nil:
		case *SyntaxError:
			err = failure
		default:
			panic(failure)
		}
	}()
	p := parser{lexer: lexer{text: text}, regexBudget: maxRegexSize}
	if strings.HasPrefix(text, convertPrefix) {
		p.convert, p.offset = true, len(convertPrefix)
	}
	p.advance()
	whole := p.or()
	if p.next.kind != tokenEnd {
		p.failExpecting("an operator or the end")
	}
	return p.asCondition(whole), p.wildcard, nil
}

func (p *parser) advance() token {
	t := p.next
	p.next = p.scan()
	return t
}

func (p *parser) at(symbols ...string) bool {
	return p.next.kind == tokenSymbol && slices.Contains(symbols, p.next.text)
}

func (p *parser) accept(symbol string) bool {
	found := p.at(symbol)
	if found {
		p.advance()
	}
	return found
}

func (p *parser) expect(symbol string) {
	if !p.accept(symbol) {
		p.failExpecting(`"` + symbol + `"`)
	}
}

func (p *parser) expectString() token {
	if p.next.kind != tokenString {
		p.failExpecting("a string in single quotes")
	}
	return p.advance()
}

func (p *parser) failExpecting(wanted string) {
	p.fail(p.next.offset, "expected %s, found %s", wanted, p.next)
}

func (p *parser) checkDepth(depth int) {
	if depth > maxDepth {
		p.fail(p.next.offset, "the selector is nested more than %d deep", maxDepth)
	}
}

// valueOver makes an expr of n, whose operands are given.
func (p *parser) valueOver(n node, operands ...expr) expr {
	e := expr{node: n, offset: operands[0].offset}
	for _, operand := range operands {
		e.depth = max(e.depth, operand.depth+1)
	}
	p.checkDepth(e.depth)
	return e
}

func (p *parser) conditionOver(n node, operands ...expr) expr {
	e := p.valueOver(n, operands...)
	e.condition = true
	return e
}

func (p *parser) asCondition(e expr) node {
	switch e.node.(type) {
	case *property, *header:
		return &truth{e.node}
	}
	if !e.condition {
		p.fail(e.offset, "expected a condition, found a value")
	}
	return e.node
}

func (p *parser) or() expr  { return p.junction("OR", p.and) }
func (p *parser) and() expr { return p.junction("AND", p.equality) }

// junction parses a chain into one flat node, so that its length costs no depth.
func (p *parser) junction(keyword string, operand func() expr) expr {
	first := operand()
	if !p.at(keyword) {
		return first
	}
	operands := []expr{first}
	for p.accept(keyword) {
		operands = append(operands, operand())
	}
	j := &junction{connective: connective{decisive: keyword == "OR"}}
	for _, e := range operands {
		j.operands = append(j.operands, p.asCondition(e))
	}
	return p.conditionOver(j, operands...)
}

func (p *parser) equality() expr {
	left := p.comparison()
	for {
		switch {
		case p.at("=", "<>"):
			negated := p.advance().text == "<>"
			right := p.comparison()
			p.checkEquatable(left, right)
			left = p.conditionOver(negateIf(negated, &equal{left.node, right.node, p.convert}), left, right)
		case p.accept("IS"):
			negated := p.accept("NOT")
			p.expect("NULL")
			left = p.conditionOver(negateIf(negated, &isNull{left.node}), left)
		default:
			return left
		}
	}
}

func negateIf(negated bool, n node) node {
	if negated {
		return &not{n}
	}
	return n
}

func (p *parser) checkEquatable(left, right expr) {
	for _, e := range []expr{left, right} {
		if isLiteral(e, kindNull) {
			p.fail(e.offset, "NULL cannot be compared; write IS NULL or IS NOT NULL")
		}
	}
	if c, ok := right.node.(*literal); ok && isLiteral(left, kindBool) && c.kind != kindBool {
		p.fail(right.offset, "TRUE and FALSE cannot be compared with a number or a string")
	}
}

func isLiteral(e expr, k kind) bool {
	c, ok := e.node.(*literal)
	return ok && c.kind == k
}

func (p *parser) comparison() expr {
	left := p.sum()
	for {
		switch {
		case p.at("<", "<=", ">", ">="):
			wanted := relations[p.advance().text]
			right := p.sum()
			p.checkOrderable(left, right)
			left = p.conditionOver(&ordering{left.node, bound{right.node, wanted, p.convert}}, left, right)
		case p.at("NOT", "LIKE", "BETWEEN", "IN"):
			left = p.predicate(left, p.accept("NOT"))
		default:
			return left
		}
	}
}

func (p *parser) checkOrderable(operands ...expr) {
	for _, e := range operands {
		if isLiteral(e, kindString) {
			p.fail(e.offset, "a string literal has no order; compare it with = or <>")
		}
		if e.condition {
			p.fail(e.offset, "a condition has no order (NOT binds tightly: write NOT (a > b))")
		}
	}
}

func (p *parser) predicate(subject expr, negated bool) expr {
	switch {
	case p.accept("LIKE"):
		return p.conditionOver(negateIf(negated, p.like(subject)), subject)
	case p.accept("IN"):
		return p.conditionOver(negateIf(negated, p.in(subject)), subject)
	case !p.accept("BETWEEN"):
		p.failExpecting("LIKE, BETWEEN or IN")
	}
	low := p.sum()
	p.expect("AND")
	high := p.sum()
	p.checkOrderable(subject, low, high)
	return p.conditionOver(newBetween(subject.node, low.node, high.node, negated, p.convert), subject, low, high)
}

func (p *parser) like(subject expr) node {
	text := p.expectString()
	escape := noEscape
	if p.accept("ESCAPE") {
		t := p.expectString()
		runes := []rune(t.text)
		if len(runes) != 1 || utf16.RuneLen(runes[0]) != 1 {
			p.fail(t.offset, "ESCAPE takes exactly one character")
		}
		escape = runes[0]
	}
	pattern, err := compileLike(text.text, escape)
	if err != nil {
		p.fail(text.offset, "%v", err)
	}
	p.wildcard = p.wildcard || pattern.hasWildcard()
	return &like{subject.node, pattern}
}

func (p *parser) in(subject expr) node {
	switch subject.node.(type) {
	case *property, *header:
	default:
		p.fail(subject.offset, "IN needs an identifier on its left (to negate it, write a NOT IN (...))")
	}
	p.expect("(")
	set := map[string]bool{p.expectString().text: true}
	for p.accept(",") {
		set[p.expectString().text] = true
	}
	p.expect(")")
	return &in{subject.node, set}
}

func (p *parser) sum() expr     { return p.arithmetic(p.product, "+", "-") }
func (p *parser) product() expr { return p.arithmetic(p.unary, "*", "/", "%") }

func (p *parser) arithmetic(operand func() expr, operators ...string) expr {
	left := operand()
	for p.at(operators...) {
		operator := p.advance().text[0]
		right := operand()
		left = p.valueOver(&arithmetic{left.node, right.node, operator}, left, right)
	}
	return left
}

// unary is on every path by which the parser recurses, so it counts the nesting.
func (p *parser) unary() expr {
	p.checkDepth(p.nesting)
	p.nesting++
	offset := p.next.offset
	var e expr
	switch {
	case p.accept("+"):
		e = p.unary()
	case p.accept("-"):
		operand := p.unary()
		e = p.valueOver(&negation{operand.node}, operand)
	case p.accept("NOT"): // as in Classic, it binds as tightly as a minus sign
		operand := p.unary()
		e = p.conditionOver(&not{p.asCondition(operand)}, operand)
	case p.accept("XPATH"):
		e = expr{node: newXPath(p.expectString().text), condition: true}
	case p.accept("XQUERY"): // Classic parses it and has nothing to run it with
		p.expectString()
		e = expr{node: never{}, condition: true}
	default:
		e = p.primary()
	}
	p.nesting--
	e.offset = offset
	return e
}

func (p *parser) primary() expr {
	switch {
	case p.accept("("):
		e := p.or()
		p.expect(")")
		return e
	case p.at("TRUE", "FALSE"):
		return expr{node: &literal{boolValue(p.advance().text == "TRUE")}, condition: true}
	case p.accept("NULL"):
		return expr{node: &literal{null}, condition: true}
	case p.next.kind == tokenString:
		return expr{node: &literal{stringValue(p.advance().text)}}
	case p.next.kind == tokenNumber:
		t := p.advance()
		v, ok := numberLiteral(t.text)
		if !ok {
			p.fail(t.offset, "the number does not fit a long")
		}
		return expr{node: &literal{v}}
	case p.next.kind != tokenIdentifier:
		p.failExpecting("a value")
	}
	name := p.advance()
	if p.accept("(") {
		return p.call(name)
	}
	return expr{node: identifier(name.text)}
}

func (p *parser) call(name token) expr {
	f, ok := functions[name.text]
	if !ok {
		p.fail(name.offset, "unknown function %s; there are INLIST, MAKELIST, REGEX, REPLACE and SPLIT", name)
	}
	args := []expr{p.unary()}
	for p.accept(",") {
		args = append(args, p.unary())
	}
	p.expect(")")
	if len(args) < f.minArgs || len(args) > f.maxArgs {
		p.fail(name.offset, "wrong number of arguments; write %s", f.usage)
	}
	c := &call{function: f}
	for _, arg := range args {
		c.args = append(c.args, arg.node)
	}
	if f.regexArg != noRegex && isLiteral(args[f.regexArg], kindString) {
		c.regex = p.regex(args[f.regexArg])
	}
	e := p.valueOver(c, args...)
	e.condition = f.condition
	return e
}

// regex compiles a literal pattern. A malformed one fails at evaluation, as in
// Classic. One that Java would run and we cannot is refused here, lest its consumer
// wait for ever without a word.
func (p *parser) regex(pattern expr) *regex {
	re := compileRegex(pattern.node.(*literal).text, p.regexBudget)
	if re.unsupported {
		p.fail(pattern.offset, "%v", re.err)
	}
	p.regexBudget -= re.size
	return re
}
