package selector

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/antchfx/xmlquery"
	"github.com/antchfx/xpath"

	"github.com/amqd/amqd/openwire"
)

const (
	maxXMLBytes = 1 << 20
	// maxXPathSteps bounds the nodes visited, since each nested predicate can
	// multiply the work by the size of the document.
	maxXPathSteps = 1 << 22
)

var (
	errXMLTooLarge = fmt.Errorf("XPATH reads no body of more than %d bytes", maxXMLBytes)
	errXPathSteps  = fmt.Errorf("XPATH takes more than %d steps on this message", maxXPathSteps)
)

// An xpathTest keeps the expression as text. The library's compiled form holds the
// state of a search, so cannot be shared, and costs little beside parsing the body.
type xpathTest struct{ expression string }

func newXPath(expression string) node {
	if _, err := xpath.Compile(expression); err != nil {
		return never{} // as in Classic
	}
	return &xpathTest{expression}
}

func (n *xpathTest) eval(m *openwire.Message) (value, error) {
	document, err := parseBody(m)
	if document == nil {
		return boolValue(false), err
	}
	found, err := n.search(document)
	return boolValue(found), err
}

func (n *xpathTest) search(document *xmlquery.Node) (found bool, err error) {
	// The library reports a misuse of types by panicking, and so does the navigator
	// when it runs out of steps.
	defer func() {
		if cause := recover(); cause != nil {
			if failure, ok := cause.(error); ok && errors.Is(failure, errXPathSteps) {
				err = failure
			} else {
				err = fmt.Errorf("XPATH %.40q failed: %.80v", n.expression, cause)
			}
		}
	}()
	steps := maxXPathSteps
	start := &navigator{*xmlquery.CreateXPathNavigator(document), &steps}
	switch result := xpath.MustCompile(n.expression).Evaluate(start).(type) {
	case bool:
		return result, nil
	case float64:
		return result != 0 && !math.IsNaN(result), nil
	case string:
		return result != "", nil
	case *xpath.NodeIterator:
		return result.MoveNext(), nil
	default:
		return false, nil
	}
}

// parseBody gives nil for a message that holds no XML document. As in Classic, one
// with a DOCTYPE counts as none; the parser never resolves entities in any case.
func parseBody(m *openwire.Message) (*xmlquery.Node, error) {
	text, err := bodyText(m)
	if err != nil {
		return nil, err
	}
	var options xmlquery.ParserOptions
	if m.Kind == openwire.TextMessage { // already decoded, whatever it declares
		asIs := func(_ string, r io.Reader) (io.Reader, error) { return r, nil }
		options.Decoder = &xmlquery.DecoderOptions{Strict: true, CharsetReader: asIs}
	}
	text = strings.TrimPrefix(text, "\uFEFF")
	document, err := xmlquery.ParseWithOptions(strings.NewReader(text), options)
	if err != nil || hasDoctype(document) {
		return nil, nil
	}
	return document, nil
}

// bodyText gives the body of a text or bytes message, and "" for any other.
func bodyText(m *openwire.Message) (string, error) {
	switch {
	case m.Kind != openwire.TextMessage && m.Kind != openwire.BytesMessage:
		return "", nil
	case bodySize(m) > maxXMLBytes:
		return "", errXMLTooLarge
	case m.Kind == openwire.TextMessage:
		return m.Text()
	}
	body, err := m.Bytes()
	return string(body), err
}

// bodySize measures a body, inflating no more of it than shows it to be too large.
// A damaged body is left for whoever reads it to report.
func bodySize(m *openwire.Message) int64 {
	const lengthPrefix = 4
	switch {
	case !m.Compressed || len(m.Content) < lengthPrefix:
		return int64(len(m.Content))
	case m.Kind == openwire.BytesMessage:
		return int64(binary.BigEndian.Uint32(m.Content))
	}
	inflater, err := zlib.NewReader(bytes.NewReader(m.Content))
	if err != nil {
		return 0
	}
	size, _ := io.CopyN(io.Discard, inflater, maxXMLBytes+1)
	return size
}

func hasDoctype(document *xmlquery.Node) bool {
	// Without an XML declaration, the library puts what precedes the root beside the document.
	for top := document; top != nil; top = top.NextSibling {
		if top.Type == xmlquery.NotationNode {
			return true
		}
		for child := top.FirstChild; child != nil; child = child.NextSibling {
			if child.Type == xmlquery.NotationNode {
				return true
			}
		}
	}
	return false
}

// A navigator is the library's, with a count of the steps that all its copies have left.
type navigator struct {
	xmlquery.NodeNavigator
	steps *int
}

func (n *navigator) spend(steps int) {
	*n.steps -= steps
	if *n.steps < 0 {
		panic(errXPathSteps)
	}
}

func (n *navigator) Copy() xpath.NodeNavigator {
	n.spend(1)
	clone := *n
	return &clone
}

func (n *navigator) MoveTo(other xpath.NodeNavigator) bool {
	target, ok := other.(*navigator)
	return ok && n.NodeNavigator.MoveTo(&target.NodeNavigator)
}

func (n *navigator) MoveToChild() bool    { n.spend(1); return n.NodeNavigator.MoveToChild() }
func (n *navigator) MoveToParent() bool   { n.spend(1); return n.NodeNavigator.MoveToParent() }
func (n *navigator) MoveToNext() bool     { n.spend(1); return n.NodeNavigator.MoveToNext() }
func (n *navigator) MoveToPrevious() bool { n.spend(1); return n.NodeNavigator.MoveToPrevious() }

func (n *navigator) MoveToNextAttribute() bool {
	n.spend(1)
	return n.NodeNavigator.MoveToNextAttribute()
}

func (n *navigator) MoveToFirst() bool {
	moved := false
	for n.MoveToPrevious() {
		moved = true
	}
	return moved
}

// Value also mends the library's, which is empty for CDATA and for the document.
func (n *navigator) Value() string {
	var text strings.Builder
	if t := n.NodeType(); t == xpath.AttributeNode || t == xpath.CommentNode {
		text.WriteString(n.NodeNavigator.Value())
	} else {
		n.collectText(&text, n.Current())
	}
	n.spend(text.Len() / 16)
	return text.String()
}

func (n *navigator) collectText(text *strings.Builder, from *xmlquery.Node) {
	n.spend(1)
	if from.Type == xmlquery.TextNode || from.Type == xmlquery.CharDataNode {
		text.WriteString(from.Data)
	}
	for child := from.FirstChild; child != nil; child = child.NextSibling {
		n.collectText(text, child)
	}
}
