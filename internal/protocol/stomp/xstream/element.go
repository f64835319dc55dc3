// Package xstream gives advisories and map messages the JSON and XML shapes
// that Classic's STOMP clients know, which come from the XStream library.
//
// Both notations spell out one tree of elements. Only maps are read back, and
// no name in a document ever selects code to run.
package xstream

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
)

// Notation is how a tree is written.
type Notation uint8

// The notations.
const (
	JSON Notation = iota
	XML
)

// An element has text or children.
type element struct {
	name     string
	class    string // the Java class, where the field's own type leaves it open
	text     string
	children []element
	form     form
}

type form uint8

const (
	quoted  form = iota // text is a string
	literal             // text is a JSON number or boolean
	array               // JSON wraps the content in an array of one
	empty               // an element that has no text, as opposed to an empty one
)

func (e element) format(n Notation) string {
	var out bytes.Buffer
	if n == XML {
		e.writeXML(&out, 0)
	} else {
		element{children: []element{e}}.writeJSON(&out)
	}
	return out.String()
}

func (e element) writeJSON(out *bytes.Buffer) {
	switch {
	case e.form == array:
		e.form = quoted
		out.WriteByte('[')
		e.writeJSON(out)
		out.WriteByte(']')
	case len(e.children) > 0:
		e.writeObject(out)
	case e.form == literal:
		out.WriteString(e.text)
	default:
		writeString(out, e.text)
	}
}

// writeObject gathers the children that share a name into an array.
func (e element) writeObject(out *bytes.Buffer) {
	out.WriteByte('{')
	if e.class != "" {
		fmt.Fprintf(out, `"@class":%q,`, e.class)
	}
	var names []string
	named := map[string][]*element{}
	for i := range e.children {
		child := &e.children[i]
		if named[child.name] == nil {
			names = append(names, child.name)
		}
		named[child.name] = append(named[child.name], child)
	}
	for _, name := range names {
		fmt.Fprintf(out, "%q:", name)
		if group := named[name]; len(group) == 1 {
			group[0].writeJSON(out)
		} else {
			out.WriteByte('[')
			for _, child := range group {
				child.writeJSON(out)
				out.WriteByte(',')
			}
			closeList(out, ']')
		}
		out.WriteByte(',')
	}
	closeList(out, '}')
}

// closeList puts the bracket in place of the last comma.
func closeList(out *bytes.Buffer, bracket byte) { out.Bytes()[out.Len()-1] = bracket }

func writeString(out *bytes.Buffer, text string) {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always encodes
	out.Truncate(out.Len() - len("\n"))
}

func (e element) writeXML(out *bytes.Buffer, depth int) {
	out.WriteString("<" + e.name)
	if e.class != "" {
		fmt.Fprintf(out, " class=%q", e.class)
	}
	if e.form == empty && len(e.children) == 0 {
		out.WriteString("/>")
		return
	}
	out.WriteByte('>')
	writeXMLText(out, e.text)
	indent := "\n" + strings.Repeat("  ", depth)
	for _, child := range e.children {
		out.WriteString(indent + "  ")
		child.writeXML(out, depth+1)
	}
	if len(e.children) > 0 {
		out.WriteString(indent)
	}
	out.WriteString("</" + e.name + ">")
}

var entities = map[rune]string{'&': "&amp;", '<': "&lt;", '>': "&gt;", '"': "&quot;", '\'': "&apos;"}

func writeXMLText(out *bytes.Buffer, text string) {
	for _, r := range text {
		switch entity, special := entities[r]; {
		case special:
			out.WriteString(entity)
		case r < ' ' && r != '\n' && r != '\t':
			fmt.Fprintf(out, "&#x%x;", r)
		default:
			out.WriteRune(r)
		}
	}
}
