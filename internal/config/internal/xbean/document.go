package xbean

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/htmlindex"

	"github.com/amqd/amqd/internal/config/internal/tree"
)

// Bounds on a document. Real ones are about ten deep.
const (
	maxDepth      = 64
	maxAttributes = 256
)

// element is an XML element, without its namespace: users' prefixes vary, and
// no two of the schemas in an activemq.xml give one name two meanings.
type element struct {
	name     string
	at       tree.Source
	attrs    []attribute
	children []*element
	text     string

	firstFinding int // where in the report its findings begin, once it is being read
}

type attribute struct {
	name, value string
	line        int
}

func (e *element) attr(name string) (attribute, bool) {
	i := slices.IndexFunc(e.attrs, func(a attribute) bool { return a.name == name })
	if i < 0 {
		return attribute{}, false
	}
	return e.attrs[i], true
}

// raw returns an attribute with its placeholders unfilled, or "".
func (e *element) raw(name string) string {
	a, _ := e.attr(name)
	return a.value
}

// sourceOf returns the place and name of one of e's attributes.
func (e *element) sourceOf(a attribute) tree.Source {
	return tree.Source{File: e.at.File, Line: a.line, Name: e.name + " " + a.name}
}

// find returns e and the elements below it that match.
func (e *element) find(match func(*element) bool) (found []*element) {
	if match(e) {
		found = append(found, e)
	}
	for _, child := range e.children {
		found = append(found, child.find(match)...)
	}
	return found
}

var declaredEncoding = regexp.MustCompile(`^\s*<\?xml[^>]*\sencoding\s*=\s*["']([^"']+)`)

// parse reads a document, or reports why it cannot. encoding/xml knows no
// entity but the five predefined, and so never fetches one.
func parse(file string, data []byte, report *tree.Report) *element {
	data, err := toUTF8(data)
	if err != nil {
		report.Add(tree.Error, tree.Source{File: file, Line: 1}, "%v", err)
		return nil
	}
	decoder := xml.NewDecoder(bytes.NewReader(data))
	decoder.CharsetReader = func(_ string, r io.Reader) (io.Reader, error) { return r, nil }
	root, err := build(file, data, decoder)
	if err != nil {
		line, _ := decoder.InputPos()
		report.Add(tree.Error, tree.Source{File: file, Line: line}, "bad XML: %s", explain(err))
	}
	return root
}

// toUTF8 applies the declared encoding. UTF-16 was dealt with by its byte order mark.
func toUTF8(data []byte) ([]byte, error) {
	m := declaredEncoding.FindSubmatch(data)
	if m == nil || bytes.HasPrefix(bytes.ToUpper(m[1]), []byte("UTF")) {
		return data, nil
	}
	encoding, err := htmlindex.Get(string(m[1]))
	if err != nil {
		return nil, fmt.Errorf("unknown encoding %.40q; save the file as UTF-8", m[1])
	}
	return encoding.NewDecoder().Bytes(data)
}

func explain(err error) string {
	syntax, ok := errors.AsType[*xml.SyntaxError](err)
	switch {
	case !ok:
		return err.Error()
	case strings.HasPrefix(syntax.Msg, "invalid character entity"): // which goes on to quote what may be a password
		return `"&" must be written "&amp;", and other entities are not read`
	case syntax.Msg == "invalid UTF-8":
		return "the text is not UTF-8; save it so, or declare its encoding"
	}
	return syntax.Msg
}

func build(file string, data []byte, decoder *xml.Decoder) (*element, error) {
	document := &element{}
	open, texts := []*element{document}, [][]byte{nil}
	for {
		start := decoder.InputOffset()
		line, _ := decoder.InputPos()
		token, err := decoder.Token()
		switch {
		case errors.Is(err, io.EOF) && len(document.children) == 1:
			return document.children[0], nil
		case errors.Is(err, io.EOF):
			return nil, errors.New("want exactly one root element")
		case err != nil:
			return nil, err
		}
		switch top := len(open) - 1; token := token.(type) {
		case xml.StartElement:
			if len(open) > maxDepth || len(token.Attr) > maxAttributes {
				return nil, fmt.Errorf("elements may be nested %d deep, and have %d attributes", maxDepth, maxAttributes)
			}
			e := &element{name: token.Name.Local, at: tree.Source{File: file, Line: line, Name: token.Name.Local}}
			if err := e.readAttributes(token.Attr, data[start:decoder.InputOffset()]); err != nil {
				return nil, err
			}
			open[top].children = append(open[top].children, e)
			open = append(open, e)
			texts = append(texts, nil)
		case xml.CharData:
			texts[top] = append(texts[top], token...)
		case xml.EndElement:
			open[top].text = string(bytes.TrimSpace(texts[top]))
			open, texts = open[:top], texts[:top]
		}
	}
}

var (
	quotedValue = regexp.MustCompile(`"[^"]*"|'[^']*'`)
	// XML turns each line break and tab in a value into a space; encoding/xml does not.
	toSpaces = strings.NewReplacer("\n", " ", "\t", " ")
)

// readAttributes finds each attribute's line in the text of its tag.
func (e *element) readAttributes(attrs []xml.Attr, tag []byte) error {
	line, counted := e.at.Line, 0
	for i, span := range quotedValue.FindAllIndex(tag, len(attrs)) {
		line += bytes.Count(tag[counted:span[0]], []byte("\n"))
		counted = span[0]
		name := attrs[i].Name
		if name.Space == "xmlns" || name.Local == "xmlns" || name.Local == "schemaLocation" {
			continue
		}
		if _, repeated := e.attr(name.Local); repeated {
			return fmt.Errorf("%s has the attribute %s twice", e.name, name.Local)
		}
		e.attrs = append(e.attrs, attribute{name.Local, toSpaces.Replace(attrs[i].Value), line})
	}
	return nil
}
