package selector

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

const whiteSpace = " \t\n\r\f"

type tokenKind uint8

const (
	tokenEnd    tokenKind = iota
	tokenSymbol           // an operator, a bracket, a comma, or a keyword in upper case
	tokenIdentifier
	tokenString // its text is unquoted
	tokenNumber
)

type token struct {
	kind   tokenKind
	text   string
	offset int
}

func (t token) String() string {
	switch t.kind {
	case tokenEnd:
		return "the end"
	case tokenString:
		return "a string"
	default:
		return fmt.Sprintf("%.40q", t.text)
	}
}

var keywords = map[string]bool{
	"NOT": true, "AND": true, "OR": true, "BETWEEN": true, "LIKE": true, "ESCAPE": true, "IN": true,
	"IS": true, "TRUE": true, "FALSE": true, "NULL": true, "XPATH": true, "XQUERY": true,
}

// numberPattern lists its alternatives so that the first to match is the longest.
var numberPattern = regexp.MustCompile(`^(?:` +
	`(?:\d+\.\d*|\.\d+)(?:[eE][+-]?\d+)?|\d+[eE][+-]?\d+` + // floating
	`|0[xX][[:xdigit:]]+|0[0-7]*|[1-9]\d*[lL]?)`)

// remedies is for the characters that people bring from other languages.
var remedies = map[rune]string{
	'"': "; strings take single quotes",
	'!': "; write <> or NOT",
	'&': "; write AND",
	'|': "; write OR",
}

// A lexer yields the tokens of a selector one at a time.
type lexer struct {
	text   string
	offset int
	// noLineEnd records that no line break remains, so that a run of minus signs
	// does not search for one again and again.
	noLineEnd bool
}

// fail abandons the parse; parse turns the panic back into an error.
func (l *lexer) fail(offset int, format string, args ...any) {
	panic(newSyntaxError(l.text, offset, fmt.Sprintf(format, args...)))
}

func (l *lexer) scan() token {
	l.skipBlanksAndComments()
	rest := l.text[l.offset:]
	first, _ := utf8.DecodeRuneInString(rest)
	switch {
	case rest == "":
		return l.take(tokenEnd, 0)
	case first == '\'':
		return l.scanString()
	case isIdentifierStart(first):
		return l.scanWord()
	case strings.HasPrefix(rest, "<>"), strings.HasPrefix(rest, "<="), strings.HasPrefix(rest, ">="):
		return l.take(tokenSymbol, 2)
	case strings.ContainsRune("=<>+-*/%(),", first):
		return l.take(tokenSymbol, 1)
	}
	number := numberPattern.FindString(rest)
	if number == "" {
		l.fail(l.offset, "unexpected character %q%s", first, remedies[first])
	}
	return l.take(tokenNumber, len(number))
}

func (l *lexer) take(kind tokenKind, length int) token {
	t := token{kind: kind, text: l.text[l.offset : l.offset+length], offset: l.offset}
	l.offset += length
	return t
}

func (l *lexer) skipBlanksAndComments() {
	for {
		rest := strings.TrimLeft(l.text[l.offset:], whiteSpace)
		l.offset = len(l.text) - len(rest)
		switch {
		case strings.HasPrefix(rest, "/*"):
			length := strings.Index(rest[2:], "*/")
			if length < 0 {
				l.fail(l.offset, "the comment is not closed")
			}
			l.offset += length + len("/**/")
		case strings.HasPrefix(rest, "--") && !l.noLineEnd:
			length := strings.IndexAny(rest, "\r\n")
			if length < 0 {
				l.noLineEnd = true // so these are two minus signs
				return
			}
			l.offset += length
		default:
			return
		}
	}
}

func (l *lexer) scanString() token {
	rest := l.text[l.offset:]
	end := 0
	for strings.HasPrefix(rest[end:], "'") { // a doubled quote carries the string on
		length := strings.IndexByte(rest[end+1:], '\'')
		if length < 0 {
			l.fail(l.offset, "the string is not closed")
		}
		end += length + len("''")
	}
	t := l.take(tokenString, end)
	t.text = strings.ReplaceAll(rest[1:end-1], "''", "'")
	return t
}

func (l *lexer) scanWord() token {
	rest := l.text[l.offset:]
	length := strings.IndexFunc(rest, func(r rune) bool { return !isIdentifierPart(r) })
	if length < 0 {
		length = len(rest)
	}
	t := l.take(tokenIdentifier, length)
	// The lengths differ where a letter beyond ASCII has an ASCII capital, as in "ın".
	if upper := strings.ToUpper(t.text); keywords[upper] && len(upper) == length {
		t.kind, t.text = tokenSymbol, upper
	}
	return t
}

// JMS takes its identifiers from Java.
func isIdentifierStart(r rune) bool {
	return unicode.In(r, unicode.L, unicode.Nl, unicode.Sc, unicode.Pc)
}

func isIdentifierPart(r rune) bool {
	return isIdentifierStart(r) || unicode.In(r, unicode.Nd, unicode.Mn, unicode.Mc)
}
