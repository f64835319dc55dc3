package frame

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// A Builder appends frames to Bytes: Begin, any headers, and then an end.
type Builder struct {
	Version Version
	Bytes   []byte
}

// escapes holds, by version, what stands in a header for each byte that cannot stand for itself.
// No version can express NUL. STOMP 1.0 has no escapes, and borrows those that keep a line whole.
var escapes = [...][256]string{
	Unagreed: {0: "\uFFFD", '\n': `\n`, '\r': `\r`},
	V10:      {0: "\uFFFD", '\n': `\n`, '\r': `\r`},
	V11:      {0: "\uFFFD", '\n': `\n`, '\\': `\\`, ':': `\c`},
	V12:      {0: "\uFFFD", '\n': `\n`, '\\': `\\`, ':': `\c`, '\r': `\r`},
}

// Begin starts a frame.
func (b *Builder) Begin(command string) {
	b.Bytes = append(append(b.Bytes, command...), '\n')
}

// Header adds a header. Bytes that are not UTF-8 become U+FFFD.
func (b *Builder) Header(name, value string) {
	if b.Version <= V10 {
		name = strings.ReplaceAll(name, ":", `\c`)
	}
	b.escape(name)
	b.Bytes = append(b.Bytes, ':')
	b.escape(value)
	b.Bytes = append(b.Bytes, '\n')
}

// Number adds a header whose name needs no escaping.
func (b *Builder) Number(name string, value int64) {
	b.Bytes = append(strconv.AppendInt(append(append(b.Bytes, name...), ':'), value, 10), '\n')
}

func (b *Builder) escape(text string) {
	if !utf8.ValidString(text) {
		text = strings.ToValidUTF8(text, "\uFFFD")
	}
	table, out, done := &escapes[b.Version], b.Bytes, 0
	for i := range len(text) {
		if escape := table[text[i]]; escape != "" {
			out, done = append(append(out, text[done:i]...), escape...), i+1
		}
	}
	b.Bytes = append(out, text[done:]...)
}

// EndText ends the frame with a body that has a content-length only if it needs one.
func (b *Builder) EndText(body string) {
	if strings.IndexByte(body, 0) >= 0 {
		b.Number(ContentLength, int64(len(body)))
	}
	b.Bytes = append(append(append(b.Bytes, '\n'), body...), 0)
}

// EndHead ends the headers, with a content-length if asked. The caller writes the body and a NUL.
func (b *Builder) EndHead(body []byte, stated bool) {
	if stated {
		b.Number(ContentLength, int64(len(body)))
	}
	b.Bytes = append(b.Bytes, '\n')
}

// EndBytes ends the frame with a body and its content-length.
func (b *Builder) EndBytes(body []byte) {
	b.EndHead(body, true)
	b.Bytes = append(append(b.Bytes, body...), 0)
}
