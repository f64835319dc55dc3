package xstream

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
)

// The limits on a document.
const (
	maxDepth    = 64
	maxElements = 250_000
)

// A parser counts what it builds, since an element costs far more memory than its text.
type parser struct{ elements int }

func parse(document []byte, n Notation) (root element, err error) {
	source := bytes.NewReader(bytes.TrimPrefix(document, []byte("\uFEFF")))
	var p parser
	var top element
	if n == XML {
		top, err = p.xmlContent(xml.NewDecoder(source), "", 0)
	} else {
		top, err = p.jsonDocument(json.NewDecoder(source))
	}
	switch {
	case errors.Is(err, io.EOF):
		return root, errors.New("the document ends too early")
	case err != nil:
		return root, err
	case len(top.children) != 1:
		return root, errors.New("the document must hold one map and nothing else")
	}
	return top.children[0], nil
}

func (p *parser) enter(depth int) error {
	p.elements++
	if p.elements > maxElements {
		return fmt.Errorf("the document has more than %d elements", maxElements)
	}
	if depth > maxDepth {
		return fmt.Errorf("the document is nested more than %d deep", maxDepth)
	}
	return nil
}

func (p *parser) jsonDocument(d *json.Decoder) (element, error) {
	d.UseNumber()
	tops, err := p.jsonValue(d, nil, "", 0)
	if err != nil {
		return element{}, err
	}
	if _, err := d.Token(); !errors.Is(err, io.EOF) || len(tops) != 1 {
		return element{}, nil // which holds no map
	}
	return tops[0], nil
}

// jsonValue appends the elements that one value stands for: an array repeats its name.
func (p *parser) jsonValue(d *json.Decoder, list []element, name string, depth int) ([]element, error) {
	token, err := d.Token()
	if err == nil {
		err = p.enter(depth)
	}
	if err != nil {
		return nil, err
	}
	e := element{name: name}
	switch token {
	case json.Delim('['):
		for err == nil && d.More() {
			list, err = p.jsonValue(d, list, name, depth+1)
		}
		return list, jsonEnd(d, err)
	case json.Delim('{'):
		for err == nil && d.More() {
			if token, err = d.Token(); err == nil {
				e.children, err = p.jsonValue(d, e.children, fmt.Sprint(token), depth+1)
			}
		}
		err = jsonEnd(d, err)
	case nil:
	default:
		e.text = fmt.Sprint(token)
	}
	return append(list, e), err
}

// jsonEnd reads a closing bracket, unless there is an error already.
func jsonEnd(d *json.Decoder, err error) error {
	if err == nil {
		_, err = d.Token()
	}
	return err
}

// xmlContent reads to the end of an element, or at depth 0 of the document.
func (p *parser) xmlContent(d *xml.Decoder, name string, depth int) (element, error) {
	e, err := element{name: name}, p.enter(depth)
	var text []byte
	for err == nil {
		var token xml.Token
		token, err = d.Token()
		switch t := token.(type) {
		case xml.StartElement:
			var child element
			child, err = p.xmlContent(d, t.Name.Local, depth+1)
			e.children = append(e.children, child)
		case xml.CharData:
			text = append(text, t...)
		case xml.EndElement:
			e.text = string(text)
			return e, nil
		}
	}
	if depth == 0 && errors.Is(err, io.EOF) {
		err = nil
	}
	return e, err
}
