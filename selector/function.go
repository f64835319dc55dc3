package selector

import (
	"errors"
	"fmt"
	"math"

	"github.com/amqd/amqd/openwire"
)

// A function is one of Classic's built-in functions.
type function struct {
	usage            string
	minArgs, maxArgs int
	regexArg         int // which argument is a regular expression, or noRegex
	condition        bool
	run              func(*call, *openwire.Message) (value, error)
}

const noRegex = -1

var functions = map[string]*function{
	"REGEX":    {usage: "REGEX(pattern, value)", minArgs: 2, maxArgs: 2, regexArg: 0, condition: true, run: (*call).search},
	"REPLACE":  {usage: "REPLACE(string, pattern, replacement)", minArgs: 3, maxArgs: 3, regexArg: 1, run: (*call).replace},
	"SPLIT":    {usage: "SPLIT(string, pattern [, limit])", minArgs: 2, maxArgs: 3, regexArg: 1, run: (*call).split},
	"MAKELIST": {usage: "MAKELIST(value, ...)", minArgs: 1, maxArgs: math.MaxInt, regexArg: noRegex, run: (*call).makeList},
	"INLIST":   {usage: "INLIST(list, value)", minArgs: 2, maxArgs: 2, regexArg: noRegex, condition: true, run: (*call).inList},
}

type call struct {
	*function
	args  []node
	regex *regex // compiled beforehand if the pattern is a literal
}

func (c *call) eval(m *openwire.Message) (value, error) { return c.run(c, m) }

// arg evaluates an argument that must be of one kind.
func (c *call) arg(m *openwire.Message, i int, want kind) (value, error) {
	v, err := c.args[i].eval(m)
	if err == nil && v.kind != want {
		err = fmt.Errorf("argument %d of %s is %s, not %s", i+1, c.usage, v.kind, want)
	}
	return v, err
}

func (c *call) compile(pattern string) (*regex, error) {
	re := c.regex
	if re == nil {
		re = compileRegex(pattern, maxRegexSize)
	}
	return re, re.err
}

func (c *call) search(m *openwire.Message) (value, error) {
	pattern, subject, err := evalPair(m, c.args[0], c.args[1])
	if err != nil || subject.kind == kindNull {
		return boolValue(false), err
	}
	re, err := c.compile(pattern.String())
	if err != nil {
		return null, err
	}
	return boolValue(re.MatchString(subject.String())), nil
}

// textAndRegex evaluates the first two arguments of REPLACE and SPLIT.
func (c *call) textAndRegex(m *openwire.Message) (string, *regex, error) {
	subject, err := c.arg(m, 0, kindString)
	if err != nil {
		return "", nil, err
	}
	pattern, err := c.arg(m, 1, kindString)
	if err != nil {
		return "", nil, err
	}
	re, err := c.compile(pattern.text)
	return subject.text, re, err
}

func (c *call) replace(m *openwire.Message) (value, error) {
	text, re, err := c.textAndRegex(m)
	if err != nil {
		return null, err
	}
	replacement, err := c.arg(m, 2, kindString)
	if err != nil {
		return null, err
	}
	text, err = re.replaceAll(text, replacement.text)
	return stringValue(text), err
}

func (c *call) split(m *openwire.Message) (value, error) {
	text, re, err := c.textAndRegex(m)
	if err != nil {
		return null, err
	}
	var limit value
	if len(c.args) > 2 {
		if limit, err = c.arg(m, 2, kindInt); err != nil {
			return null, err
		}
	}
	parts, err := re.split(text, int(limit.bits))
	return listValue(parts), err
}

func (c *call) makeList(m *openwire.Message) (value, error) {
	items := make([]value, len(c.args))
	size := 0
	for i, arg := range c.args {
		var err error
		if items[i], err = arg.eval(m); err != nil {
			return null, err
		}
		size += items[i].size()
		if size > maxBuiltText {
			return null, errTextTooLong
		}
	}
	return listValue(items), nil
}

// size is roughly the length of v's text.
func (v value) size() int {
	size := 1 + len(v.text)
	if v.kind == kindList {
		for _, item := range *v.items {
			size += item.size()
		}
	}
	return size
}

func (c *call) inList(m *openwire.Message) (value, error) {
	list, err := c.arg(m, 0, kindList)
	if err != nil {
		return null, err
	}
	wanted, err := c.args[1].eval(m)
	if err != nil {
		return null, err
	}
	for _, item := range *list.items {
		if item.kind == kindNull {
			return null, errors.New("INLIST met a NULL in its list")
		}
		if identical(item, wanted) {
			return boolValue(true), nil
		}
	}
	return boolValue(false), nil
}
