package service

import (
	"regexp"
	"slices"
	"strings"
)

// Causes are alike if they differ only in words that hold a digit, such as ids,
// counts and times, or if they begin alike for maxCauseShape bytes. An error code is not such a word.
const maxCauseShape = 1000

// codeLabels come before an error code. Nothing else tells ORA-00942 from an order's number such as ORD-00942.
var codeLabels = []string{
	"ORA", "PLS", "TNS", "SQLCODE", "SQLSTATE", "SQL state", "errno", "HTTP", "status", "error", "reason",
	"error code", "errorCode", "reason code", "reasonCode", "status code", "statusCode", "response code", "responseCode", "return code",
}

// endsInCodeLabel reports whether the word after some text is an error code. It does not look at that word,
// so a group's regex, which has the same text there, takes it in the same way.
func endsInCodeLabel(text string) bool {
	text = strings.TrimRight(text, ` :=-#(['"`)
	return slices.ContainsFunc(codeLabels, func(label string) bool {
		at := len(text) - len(label)
		return at >= 0 && (at == 0 || !isWordByte(text[at-1])) && strings.EqualFold(text[at:], label)
	})
}

// A causePattern is a dead letter's cause, taken apart into what like causes share and what they may not.
type causePattern struct {
	fixed   []string // before, between and after the variable words
	words   []string
	isCut   bool
	differs map[int]bool // by word, among the causes that were merged
}

// isWordByte is \w.
func isWordByte(b byte) bool {
	return b == '_' || '0' <= b && b <= '9' || 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z'
}

func patternOf(cause string) (p causePattern) {
	from, size := 0, 0 // of the present fixed part, and of the shape so far
	for at := 0; at < len(cause); {
		end := at
		for end < len(cause) && isWordByte(cause[end]) {
			end++
		}
		switch word := cause[at:end]; {
		case strings.ContainsAny(word, "0123456789") && !endsInCodeLabel(cause[from:at]):
			p.fixed, p.words = append(p.fixed, cause[from:at]), append(p.words, word)
			from, at, size = end, end, size+1
		case word != "":
			at, size = end, size+len(word)
		case size >= maxCauseShape && cause[at] < 0x80: // after this byte, no word or character goes on
			cause, p.isCut = cause[:at+1], true
			at++
		default:
			at, size = at+1, size+1
		}
	}
	p.fixed = append(p.fixed, cause[from:])
	return p
}

// shape is the same for like causes. A fixed part has a digit only after a code's label, where no word is variable.
func (p *causePattern) shape() string { return strings.Join(p.fixed, "0") }

// regex matches the causes that are like this one, and no others.
func (p *causePattern) regex() string {
	parts := make([]string, len(p.fixed))
	for i, text := range p.fixed {
		parts[i] = regexp.QuoteMeta(string([]rune(text))) // U+FFFD matches a byte that is not UTF-8
	}
	whole := `(?s)\A` + strings.Join(parts, `\w*\d\w*`)
	if p.isCut {
		whole += ".*"
	}
	return whole + `\z`
}

// merge notes where a like cause differs.
func (p *causePattern) merge(like causePattern) {
	for i, word := range like.words {
		if word == p.words[i] {
			continue
		}
		if p.differs == nil {
			p.differs = map[int]bool{}
		}
		p.differs[i] = true
	}
}

func (p *causePattern) String() string {
	var text strings.Builder
	for i, word := range p.words {
		if p.differs[i] {
			word = "…"
		}
		text.WriteString(p.fixed[i] + word)
	}
	text.WriteString(p.fixed[len(p.words)])
	if p.isCut {
		text.WriteString("…")
	}
	return text.String()
}
