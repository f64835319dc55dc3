package jaas

import (
	"fmt"
	"regexp"
	"strings"
)

// A flag says what a module's verdict means for the login.
type flag uint8

const (
	required   flag = iota + 1 // must succeed; later modules still run
	requisite                  // must succeed; a failure ends the login
	sufficient                 // a success ends the login
	optional
)

var flags = map[string]flag{"required": required, "requisite": requisite, "sufficient": sufficient, "optional": optional}

// An entry is one module of a realm, as login.config has it.
type entry struct {
	class   string
	flag    flag
	options map[string]string
	line    int
}

func (e entry) enabled(option string) bool { return strings.EqualFold(e.options[option], "true") }

// configToken matches blanks and comments, then a quoted string, a word or any one character.
var configToken = regexp.MustCompile(`(?s)^((?:\s|//[^\n]*|/\*.*?\*/)*)` +
	`("(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|[\pL\pN.$_*-]+|.|$)`)

// A configParser reads `realm { class flag key=value ...; ... };`. Its errors quote
// nothing from the file, in which an option may be a password.
type configParser struct {
	rest  string
	token string // "" at the end
	line  int
	err   error // the first; after it the parser is at the end
}

func parseConfig(text string) (map[string][]entry, error) {
	p := configParser{rest: text, line: 1}
	realms := map[string][]entry{}
	p.advance()
	for p.token != "" {
		name := p.text("a realm's name")
		if _, repeated := realms[name]; repeated {
			p.fail("a realm of another name; this one is defined twice")
		}
		realms[name] = nil
		p.expect("{")
		for p.token != "}" && p.err == nil {
			realms[name] = append(realms[name], p.entry())
			p.expect(";")
		}
		p.expect("}")
		p.expect(";")
	}
	return realms, p.err
}

func (p *configParser) entry() entry {
	e := entry{line: p.line, options: map[string]string{}}
	e.class = p.text("a login module's class")
	e.flag = flags[strings.ToLower(p.token)]
	if e.flag == 0 {
		p.fail("required, requisite, sufficient or optional")
	}
	p.advance()
	for p.token != ";" && p.err == nil {
		key := p.text(`an option or ";"`)
		p.expect("=")
		e.options[key] = p.text("a value")
	}
	return e
}

func (p *configParser) advance() {
	match := configToken.FindStringSubmatch(p.rest)
	p.line += strings.Count(match[1], "\n")
	p.token = match[2]
	p.rest = p.rest[len(match[0]):]
}

func (p *configParser) fail(wanted string) {
	if p.err == nil {
		p.err = fmt.Errorf("line %d: expected %s", p.line, wanted)
	}
	p.token = ""
	p.rest = ""
}

func (p *configParser) expect(symbol string) {
	if p.token != symbol {
		p.fail(`"` + symbol + `"`)
	}
	p.advance()
}

var (
	word   = regexp.MustCompile(`^[\pL\pN.$_*-]+$`)
	escape = regexp.MustCompile(`(?s)\\(.)`)
)

// text takes a word or a quoted string.
func (p *configParser) text(wanted string) string {
	text := p.token
	switch {
	case len(text) > 1 && (text[0] == '"' || text[0] == '\''):
		text = escape.ReplaceAllString(text[1:len(text)-1], "$1")
	case !word.MatchString(text):
		p.fail(wanted)
	}
	p.advance()
	return text
}
