// Package xbean reads Classic's activemq.xml into a tree of amqd's settings.
//
// Tables of rules say what each element and attribute becomes. Nothing is
// dropped in silence: each is reported as applied, as having no effect here, or
// as unsupported. What only adds a service earns a warning; what guards access,
// holds data or joins a network is an error until the operator waives it. The
// package reads local files and nothing else, and writes none.
package xbean

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/amqd/amqd/internal/config/internal/tree"
	"github.com/amqd/amqd/internal/textfile"
)

// Options are what an activemq.xml depends on besides its own text.
type Options struct {
	Env map[string]string
	// Waivers names the parts to start without. Read sets those that it used to true.
	Waivers map[string]bool
	// OnLockWaived is told of each waived part that may have elected the active broker of a pair.
	OnLockWaived func(tree.Source)
	// OnAddressFilter is told of each list of the addresses that may use the HTTP port, unless it is
	// waived. Only the caller knows where that port ends up. exposed says that the files have it beyond loopback.
	OnAddressFilter func(at tree.Source, exposed bool)
	// MaxHeap caps the heap of which percentOfJvmHeap takes a share.
	MaxHeap int64
	// Files, if not nil, gains each other file that Read reads or looks for.
	Files textfile.Versions
}

type reader struct {
	Options
	report *tree.Report
	root   *tree.Node
	scope  scope

	beans      map[string]*element // top-level definitions, by id
	referenced map[*element]bool
	visited    int // elements read, which references can multiply
	imported   []string
	webImports []*element
	guards     guards

	missingProperties string // names a property file that Classic would not start without
}

// Read returns the settings in an activemq.xml, or nil if it holds no broker.
func Read(file string, data []byte, options Options, report *tree.Report) *tree.Node {
	document := parse(file, data, report)
	if document == nil {
		return nil
	}
	r := &reader{
		Options: options, report: report,
		root:  &tree.Node{Kind: tree.Map, Source: tree.Source{File: file}},
		scope: newScope(file, options.Env),
		beans: map[string]*element{}, referenced: map[*element]bool{},
	}
	r.imported = append(r.imported, absolute(file))
	definitions := r.placeholders(r.definitions(document))
	i := slices.IndexFunc(definitions, isBroker)
	if i < 0 {
		report.Add(tree.Error, document.at, "holds no broker element; name the activemq.xml itself")
		return nil
	}
	r.apply(r.normalize(definitions[i]), brokerRule, r.root)
	for _, e := range r.webImports {
		r.jetty(e)
	}
	for _, e := range slices.Delete(definitions, i, i+1) {
		r.reportOtherBean(e)
	}
	dropNotes(r.root)
	return r.root
}

func isBroker(e *element) bool {
	return e.name == "broker" || e.name == "brokerService" || classicName(e) == "brokerService"
}

// definitions returns what a document defines at its top, its imports included.
func (r *reader) definitions(e *element) (all []*element) {
	switch e.name {
	case "beans":
		if _, conditional := e.attr("profile"); conditional {
			r.refuse(e.at, "profile", "Spring profiles are not read")
			return nil
		}
		for _, child := range e.children {
			all = append(all, r.definitions(child)...)
		}
		return all
	case "import":
		return r.importFile(e)
	case "description":
		return nil
	}
	if id := e.raw("id"); id != "" {
		r.beans[id] = e
	}
	if e.name == "bean" {
		for name := range strings.FieldsFuncSeq(e.raw("name"), func(c rune) bool { return strings.ContainsRune(",; ", c) }) {
			r.beans[name] = e
		}
	}
	return []*element{e}
}

// importFile reads a local import. One that is missing can only be warned of: if
// the broker needed anything from it, that reference fails by itself.
func (r *reader) importFile(e *element) []*element {
	a, _ := e.attr("resource")
	resource, ok := r.value(e, a)
	if !ok {
		return nil
	}
	path, err := r.scope.importPath(e, resource)
	switch {
	case err != nil:
		r.report.Add(tree.Warning, e.at, "%v", err)
		return nil
	case r.isWebServer(path):
		r.webImports = append(r.webImports, e)
		return nil
	case slices.Contains(r.imported, path):
		r.report.Add(tree.NoEffect, e.at, "%s has been read already", resource)
		return nil
	}
	r.imported = append(r.imported, path)
	data, err := r.readRegular(path)
	if errors.Is(err, fs.ErrNotExist) {
		r.report.Add(tree.Warning, e.at, "%s does not exist, so whatever it defines is left out", path)
	} else if err != nil {
		r.report.Add(tree.Error, e.at, "%s: %v", path, err)
	} else if document := parse(path, data, r.report); document != nil {
		r.report.Add(tree.Applied, e.at, "%s", path)
		return r.definitions(document)
	}
	return nil
}

// readRegular reads a file that another names. A pipe or a device could block for ever.
func (r *reader) readRegular(path string) ([]byte, error) {
	if r.Files != nil {
		r.Files.Add(path)
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("not a regular file")
	}
	return tree.ReadFile(path)
}

// reportOtherBean reports a top-level definition other than the broker.
func (r *reader) reportOtherBean(e *element) {
	switch {
	case r.referenced[e]:
	case isBroker(e):
		r.refuse(e.at, "broker:"+e.raw("brokerName"), "one amqd is one broker; give each its own file and process")
	case e.name == "camelContext" || e.name == "routeContext":
		r.report.Add(tree.Warning, e.at, "amqd runs no Camel routes; run them in a process of their own, as a client")
	case isHousekeeping(e):
		r.report.Add(tree.NoEffect, subject(e), "Java housekeeping")
	default:
		r.report.Add(tree.Warning, subject(e), "amqd runs no Java, so this is left out")
	}
}
