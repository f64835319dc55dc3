package config

import (
	"bytes"
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"

	"github.com/amqd/amqd/internal/config/internal/tree"
	"github.com/amqd/amqd/internal/config/jasypt"
)

// Bounds on a YAML file. Aliases can make a small one stand for a huge tree.
const (
	maxYAMLNodes = 500_000
	maxYAMLDepth = 64
)

// yamlReader turns a YAML file into a tree. Scalars stay as they were written,
// so that the password 007 or no is not taken for a number or a truth value.
type yamlReader struct {
	file    string
	env     map[string]string
	report  *Report
	anchors map[string]*tree.Node
	nodes   int
}

// readYAML returns the file's settings as a map, or nil if it cannot be read at all.
func readYAML(file string, data []byte, env map[string]string, report *Report) *tree.Node {
	r := yamlReader{file: file, env: env, report: report, anchors: map[string]*tree.Node{}}
	bodies, ok := r.parse(data)
	if !ok {
		return nil
	}
	if len(bodies) > 1 {
		report.Add(Error, r.at(bodies[1].GetToken()), "a second YAML document begins here; give it as a file of its own")
		return nil
	}
	root := &tree.Node{}
	if len(bodies) == 1 {
		root = r.node(bodies[0])
	}
	switch {
	case r.nodes > maxYAMLNodes:
		report.Add(Error, tree.Source{File: file}, "holds more than %d values, aliases included", maxYAMLNodes)
		return nil
	case root.Kind == tree.Null:
		report.Add(Warning, tree.Source{File: file}, "holds no settings")
		root.Kind = tree.Map
	case root.Kind != tree.Map:
		report.Add(Error, root.Source, `want YAML settings such as "name: east", or an activemq.xml`)
		return nil
	}
	return root
}

func (r *yamlReader) parse(data []byte) (bodies []ast.Node, ok bool) {
	for i, line := range bytes.Split(data, []byte("\n")) {
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			r.report.Add(Error, tree.Source{File: r.file, Line: i + 1}, "is not UTF-8 text; save the file as UTF-8")
			return nil, false
		}
	}
	// Without a last line break, the lexer would drop a tag that ends the file.
	tokens := lexer.Tokenize(strings.ReplaceAll(string(data), "\r\n", "\n") + "\n")
	if deep := tooDeep(tokens); deep != nil {
		r.report.Add(Error, r.at(deep), "is nested more than %d deep", maxYAMLDepth)
		return nil, false
	}
	file, err := parser.Parse(tokens, 0)
	if err != nil {
		// The library's own text quotes the lines around, which may hold a secret.
		at, message := tree.Source{File: r.file}, "unreadable"
		if syntax, ok := errors.AsType[yaml.Error](err); ok {
			at, message = r.at(syntax.GetToken()), syntax.GetMessage()
			message, _, _ = strings.Cut(message, ": ")
		}
		r.report.Add(Error, at, `bad YAML: %s; indent with spaces, and quote values that begin with ">" or "*"`, message)
		return nil, false
	}
	for _, doc := range file.Docs {
		if doc.Body != nil && doc.Body.Type() != ast.DirectiveType {
			bodies = append(bodies, doc.Body)
		}
	}
	return bodies, true
}

// tooDeep finds nesting that would cost the parser far more than the file's size.
func tooDeep(tokens token.Tokens) *token.Token {
	brackets, onLine, line := 0, 0, 0
	for _, t := range tokens {
		if t.Position.Line != line {
			line, onLine = t.Position.Line, 0
		}
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			brackets++
		case token.SequenceEndType, token.MappingEndType:
			brackets = max(brackets-1, 0)
		case token.SequenceEntryType, token.MappingKeyType:
			onLine++
		}
		if brackets+onLine > maxYAMLDepth {
			return t
		}
	}
	return nil
}

func (r *yamlReader) at(t *token.Token) tree.Source {
	if t == nil {
		return tree.Source{File: r.file}
	}
	return tree.Source{File: r.file, Line: t.Position.Line}
}

func (r *yamlReader) node(from ast.Node) *tree.Node {
	r.nodes++
	if from == nil || r.nodes > maxYAMLNodes {
		return &tree.Node{}
	}
	n := &tree.Node{Source: r.at(from.GetToken())}
	switch from := from.(type) {
	case *ast.NullNode:
	case *ast.MappingNode:
		n.Kind = tree.Map
		r.mapping(n, from.Values)
	case *ast.SequenceNode:
		n.Kind = tree.List
		for _, item := range from.Values {
			n.Children = append(n.Children, r.node(item))
		}
	case *ast.AnchorNode:
		n = r.node(from.Value)
		r.anchors[from.Name.GetToken().Value] = r.copy(n)
	case *ast.AliasNode:
		if target := r.anchors[from.Value.GetToken().Value]; target != nil {
			return r.copy(target)
		}
		r.report.Add(Error, n.Source, `"*" begins an alias, but there is no such anchor; put the value in quotes`)
	case *ast.TagNode:
		if from.Start.Value == "!!str" {
			return r.node(from.Value)
		}
		r.report.Add(Error, n.Source, `"!" begins a YAML tag, which amqd does not read; put the value in quotes`)
	case *ast.LiteralNode:
		if strings.TrimSpace(from.Value.Value) == "" {
			r.report.Add(Error, n.Source, `a bare ">" begins a block of text; write it in quotes`)
		}
		r.scalar(n, strings.TrimSuffix(from.Value.Value, "\n"))
	default:
		r.scalar(n, from.GetToken().Value)
	}
	return n
}

func (r *yamlReader) mapping(n *tree.Node, pairs []*ast.MappingValueNode) {
	var inherited []*tree.Node
	seen := map[string]bool{}
	for _, pair := range pairs {
		child := r.node(pair.Value)
		switch merge := pair.Key.IsMergeKey(); {
		case merge && child.Kind == tree.Map:
			inherited = append(inherited, child.Children...)
		case merge && child.Kind == tree.List:
			for _, item := range child.Children {
				inherited = append(inherited, item.Children...)
			}
		default:
			child.Key, child.Source = pair.Key.GetToken().Value, r.at(pair.Key.GetToken())
			if i := strings.IndexAny(child.Key, ":="); i >= 0 { // what follows may be a secret
				r.report.Add(Error, child.Source, `write %q, with a colon and a space`, child.Key[:i]+": ...")
				continue
			}
			seen[child.Key] = true
			n.Children = append(n.Children, child)
		}
	}
	for _, child := range inherited {
		if !seen[child.Key] {
			seen[child.Key] = true
			n.Children = append(n.Children, child)
		}
	}
}

// copy is Clone, counted against the bound on nodes.
func (r *yamlReader) copy(n *tree.Node) *tree.Node {
	clone := *n
	clone.Children = nil
	for _, child := range n.Children {
		r.nodes++
		if r.nodes > maxYAMLNodes {
			break
		}
		clone.Children = append(clone.Children, r.copy(child))
	}
	return &clone
}

func (r *yamlReader) scalar(n *tree.Node, text string) {
	text, err := tree.Expand(text, func(name string) (string, bool) {
		value, ok := r.env[name]
		return value, ok
	}, false)
	if err == nil && jasypt.IsEncrypted(text) {
		text, err = jasypt.Decrypt(text, r.env[jasypt.PasswordVariable], r.env[jasypt.AlgorithmVariable])
	}
	if err != nil {
		r.report.Add(Error, n.Source, "%v", err)
		return
	}
	n.Kind, n.Text = tree.Scalar, text
}
