package selector

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strconv"
	"strings"
)

const (
	// maxRegexSize bounds the regular expressions of one selector together, counted
	// in characters and operators once repeats are written out.
	maxRegexSize = 20_000
	// maxSearchWork bounds matches times text length in REPLACE and SPLIT, where the
	// search for each match may read all the rest of the text.
	maxSearchWork = 1 << 24
)

var (
	errRegexTooLarge  = fmt.Errorf("regular expressions may hold %d characters and operators, repeats written out", maxRegexSize)
	errTooManyMatches = fmt.Errorf("matches times text length is more than %d in REPLACE or SPLIT", maxSearchWork)
)

// A regex is a Java regular expression run by Go's linear-time engine, or the
// reason why it cannot be.
type regex struct {
	*regexp.Regexp
	size        int
	err         error
	unsupported bool // err is about our limits; Java may well accept the pattern
}

func compileRegex(pattern string, budget int) *regex {
	if len(pattern) > budget {
		return &regex{err: errRegexTooLarge, unsupported: true}
	}
	translated, err := translateRegex(pattern)
	if err != nil {
		return &regex{err: err, unsupported: true}
	}
	tree, err := syntax.Parse(translated, syntax.Perl)
	if err != nil {
		return refusedRegex(err)
	}
	size := regexSize(tree)
	if size > budget {
		return &regex{err: errRegexTooLarge, unsupported: true}
	}
	compiled, err := regexp.Compile(translated)
	return &regex{Regexp: compiled, size: size, err: err}
}

func refusedRegex(err error) *regex {
	var cause *syntax.Error
	if !errors.As(err, &cause) {
		return &regex{err: err}
	}
	switch cause.Code {
	case syntax.ErrMissingBracket, syntax.ErrMissingParen, syntax.ErrUnexpectedParen,
		syntax.ErrMissingRepeatArgument, syntax.ErrTrailingBackslash:
		return &regex{err: fmt.Errorf("bad regular expression: %s: %.40q", cause.Code, cause.Expr)}
	default:
		return &regex{unsupported: true, err: fmt.Errorf(
			"the regular expression has %.40q (%s); look-around, back-references and possessive repeats are not supported",
			cause.Expr, cause.Code)}
	}
}

// regexSize estimates the instructions that tree compiles to, with each repeat written out.
func regexSize(tree *syntax.Regexp) int {
	size := 1
	if tree.Op == syntax.OpLiteral {
		size = len(tree.Rune)
	}
	for _, sub := range tree.Sub {
		size += regexSize(sub)
	}
	if tree.Op == syntax.OpRepeat {
		size *= max(tree.Min, tree.Max, 1) // the parser keeps the product of nested repeats small
	}
	return size
}

// regexToken finds what translateRegex must look at: quoted text, escapes and
// the punctuation of character classes.
var regexToken = regexp.MustCompile(`(?s)\\Q.*?(?:\\E|$)|\\u[[:xdigit:]]{4}|\\[pP]\{\w+\}|\\.|\[\^?\]?|\]|&&`)

var posixClasses = map[string]bool{
	"Lower": true, "Upper": true, "ASCII": true, "Alpha": true, "Digit": true, "Alnum": true, "Punct": true,
	"Graph": true, "Print": true, "Blank": true, "Cntrl": true, "XDigit": true, "Space": true,
}

// translateRegex respells what Go writes differently from Java, and refuses what
// Go would silently take for something else.
func translateRegex(pattern string) (translated string, err error) {
	inClass := false
	translated = regexToken.ReplaceAllStringFunc(pattern, func(token string) string {
		switch {
		case inClass && (token[0] == '[' || token == "&&"):
			err = errors.New("the regular expression nests or intersects character classes, which is not supported")
		case token[0] == '[', token == "]":
			inClass = token != "]"
		case len(token) == len(`\u0000`) && token[1] == 'u':
			return `\x{` + token[2:] + `}`
		case len(token) > len(`\p{}`) && token[1] != 'Q' && posixClasses[token[3:len(token)-1]]:
			name := strings.ToLower(token[3 : len(token)-1])
			if token[1] == 'P' {
				name = "^" + name
			}
			if inClass {
				return "[:" + name + ":]"
			}
			return "[[:" + name + ":]]"
		}
		return token
	})
	return translated, err
}

// matches lists the matches in text, each with its groups.
func (re *regex) matches(text string) ([][]int, error) {
	if len(text) > maxBuiltText {
		return nil, errTextTooLong
	}
	limit := maxSearchWork / (len(text) + 1)
	if _, plain := re.LiteralPrefix(); plain && re.NumSubexp() == 0 {
		limit = len(text) + 1 // plain text is found without reading ahead
	}
	found := re.FindAllStringSubmatchIndex(text, limit+1)
	if len(found) > limit {
		return nil, errTooManyMatches
	}
	return found, nil
}

// replaceAll is Java's String.replaceAll.
func (re *regex) replaceAll(text, replacement string) (string, error) {
	matches, err := re.matches(text)
	if err != nil || len(matches) == 0 {
		return text, err
	}
	if len(matches)*len(replacement) > maxBuiltText {
		return "", errTextTooLong
	}
	var out []byte
	end := 0
	for _, match := range matches {
		out = append(out, text[end:match[0]]...)
		if out, err = re.expand(out, replacement, text, match); err != nil {
			return "", err
		}
		end = match[1]
	}
	return string(append(out, text[end:]...)), nil
}

// expand appends a replacement, in which $1 and ${name} are groups and \ escapes.
func (re *regex) expand(out []byte, replacement, text string, match []int) ([]byte, error) {
	for rest := replacement; rest != ""; {
		switch {
		case rest == `\`:
			return nil, errors.New("the replacement ends in a backslash")
		case rest[0] == '\\':
			out, rest = append(out, rest[1]), rest[2:]
		case rest[0] == '$':
			var group int
			group, rest = re.cutGroup(rest[1:])
			if group < 0 {
				return nil, errors.New("a $ in the replacement names no group")
			}
			if start := match[2*group]; start >= 0 {
				out = append(out, text[start:match[2*group+1]]...)
			}
		default:
			out, rest = append(out, rest[0]), rest[1:]
		}
		if len(out) > maxBuiltText {
			return nil, errTextTooLong
		}
	}
	return out, nil
}

// cutGroup reads {name}, or as many digits as still name a group. It gives -1 for neither.
func (re *regex) cutGroup(text string) (group int, rest string) {
	if braced, ok := strings.CutPrefix(text, "{"); ok {
		name, rest, closed := strings.Cut(braced, "}")
		if !closed {
			return -1, ""
		}
		return re.SubexpIndex(name), rest
	}
	group, rest = -1, text
	for length := 1; length <= min(len(text), 9); length++ {
		n, err := strconv.ParseUint(text[:length], 10, 31)
		if err != nil || int(n) > re.NumSubexp() {
			break
		}
		group, rest = int(n), text[length:]
	}
	return group, rest
}

// split is Java's String.split: a positive limit is the most parts, and zero drops
// empty parts from the end.
func (re *regex) split(text string, limit int) ([]value, error) {
	matches, err := re.matches(text)
	if err != nil {
		return nil, err
	}
	var parts []value
	end := 0
	for _, match := range matches {
		if limit > 0 && len(parts) == limit-1 {
			break
		}
		if match[1] > 0 { // an empty match at the start makes no part
			parts, end = append(parts, stringValue(text[end:match[0]])), match[1]
		}
	}
	parts = append(parts, stringValue(text[end:]))
	for limit == 0 && end > 0 && len(parts) > 0 && parts[len(parts)-1].text == "" {
		parts = parts[:len(parts)-1]
	}
	return parts, nil
}
