package xbean

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/amqd/amqd/internal/config/internal/tree"
)

// maxVisits bounds the elements read, since references can repeat a bean many times over.
const maxVisits = 200_000

// A rule says what one element means in one place. Paths are YAML settings,
// relative to the node that the enclosing element is filling.
type rule struct {
	group, entry string            // the map, or the new entry of a list, that this element fills
	implies      map[string]string // settings that follow from its mere presence
	attrs        attrs
	holds        rules    // for its child elements
	tuning       string   // the attributes and children that have no effect in amqd, separated by spaces
	others       *verdict // for other children; without it they are mistakes
	verdict      *verdict // for the element as a whole, whose content is then not read
	// then, if set, runs once the attributes and children have been read.
	then func(r *reader, e *element, filled *tree.Node)
}

type (
	rules map[string]*rule
	attrs map[string]attr
)

// attr says what an attribute becomes.
type attr struct {
	path    string
	convert converter // nil takes the text as it is
	// noted keeps the value aside, under the attribute's name, for a rule's then
	// function to combine with others. path only tells the report where it ends up.
	noted bool
	// lacking, if set, judges a feature that amqd does not have, unless the value is harmless.
	lacking  *verdict
	harmless string // or several, between spaces
}

func (a attr) isHarmless(text string) bool {
	return slices.ContainsFunc(strings.Split(a.harmless, " "), func(value string) bool { return strings.EqualFold(value, text) })
}

// A verdict is the finding for a part of the XML that amqd does not apply.
type verdict struct {
	level  tree.Level
	reason string
}

func to(path string, convert converter) attr { return attr{path: path, convert: convert} }
func noted(path string, convert converter) attr {
	return attr{path: path, convert: convert, noted: true}
}

// unless is for an attribute that is unsupported unless it has the harmless value.
func unless(harmless string, v *verdict) attr { return attr{lacking: v, harmless: harmless} }

func noEffect(reason string) *verdict { return &verdict{tree.NoEffect, reason} }
func leftOut(reason string) *verdict  { return &verdict{tree.Warning, reason} }
func blocking(reason string) *verdict { return &verdict{tree.Error, reason} }

// judged is the rule of an element that is only reported.
func judged(v *verdict) *rule { return &rule{verdict: v} }

// wrapper is the rule of an element that only holds others.
func wrapper(holds rules) *rule { return &rule{holds: holds} }

// repeated is the rule of an element that may be wrapped in one of its own name.
func repeated(name string, inner *rule) *rule {
	outer := *inner
	outer.holds = with(inner.holds, rules{name: inner})
	return &outer
}

func with[M ~map[string]V, V any](base, more M) M {
	all := M{}
	maps.Copy(all, base)
	maps.Copy(all, more)
	return all
}

const tuningReason = "amqd needs no such setting"

// apply reads a normalized element into the node that its parent is filling.
func (r *reader) apply(e *element, rule *rule, node *tree.Node) {
	if rule.verdict != nil {
		r.judge(subject(e), waiverOf(e), rule.verdict)
		return
	}
	e.firstFinding = len(*r.report)
	if rule.group != "" {
		node = node.Make(rule.group, tree.Map, e.at)
	} else if rule.entry != "" {
		node = node.Append(rule.entry, tree.Map, e.at)
	}
	for _, path := range slices.Sorted(maps.Keys(rule.implies)) {
		node.Set(path, rule.implies[path], e.at)
	}
	if len(e.attrs)+len(e.children) == 0 {
		r.report.Add(tree.Applied, e.at, "")
	}
	for _, a := range e.attrs {
		r.attribute(e, a, rule, node)
	}
	for _, child := range e.children {
		r.child(r.normalize(child), e, rule, node)
	}
	if rule.then != nil {
		rule.then(r, e, node)
	}
}

func (r *reader) child(e, parent *element, rule *rule, node *tree.Node) {
	r.visited++
	if r.visited >= maxVisits {
		if r.visited == maxVisits {
			r.report.Add(tree.Error, e.at, "the broker has more than %d elements, references included", maxVisits)
		}
		return
	}
	switch known := rule.holds[e.name]; {
	case r.applyWaiver(subject(e), waiverOf(e)):
		if electsMaster(parent.name) && takesLock(e) {
			r.OnLockWaived(subject(e))
		}
	case known != nil:
		r.apply(e, known, node)
	case rule.tunes(e.name) || isHousekeeping(e):
		r.report.Add(tree.NoEffect, subject(e), tuningReason)
	case rule.attrs[e.name].lacking != nil:
		r.judge(e.at, e.name, rule.attrs[e.name].lacking)
	case rule.attrs[e.name].path != "":
		r.refuseBeanAsValue(e)
	case e.name == "bean":
		r.judge(subject(e), waiverOf(e), cmp.Or(rule.others, blocking("amqd runs no Java, and cannot tell what this does")))
	case rule.others != nil:
		v := *rule.others
		v.reason += tree.Suggest(e.name, rule.names())
		r.judge(e.at, waiverOf(e), &v)
	default:
		r.unknown(e.at, e.name, "unknown element of "+parent.name, rule)
	}
}

func (r *reader) attribute(e *element, a attribute, rule *rule, node *tree.Node) {
	at := e.sourceOf(a)
	if known, ok := rule.attrs[a.name]; ok {
		a, isLiteral := r.literal(at, a)
		if !isLiteral {
			return
		}
		if text, ok := r.value(e, a); ok {
			r.set(node, at, a.name, text, known)
		}
	} else if rule.tunes(a.name) {
		r.report.Add(tree.NoEffect, at, tuningReason)
	} else if rule.holds[a.name] != nil && a.value == "#null" {
		r.report.Add(tree.NoEffect, at, "is null")
	} else if rule.holds[a.name] != nil {
		r.refuse(at, a.name, fmt.Sprintf("cannot be %.80q: want a nested element, or #id of a bean that this file defines",
			a.value))
	} else {
		r.unknown(at, a.name, "unknown attribute of "+e.name, rule)
	}
}

// set applies the value of an attribute, or of a URI's option.
func (r *reader) set(node *tree.Node, at tree.Source, name, text string, a attr) {
	if a.lacking != nil {
		if a.isHarmless(strings.TrimSpace(text)) {
			r.report.Add(tree.NoEffect, at, "amqd behaves so already")
		} else {
			r.judge(at, name, a.lacking)
		}
		return
	}
	if a.convert != nil {
		converted, err := a.convert(r, strings.TrimSpace(text))
		if err != nil {
			r.report.Add(tree.Error, at, "%v", err)
			return
		}
		text = converted
	}
	r.report.Add(tree.Applied, at, "as %s", a.path)
	if a.noted {
		node.Set(notePrefix+name, text, at)
	} else if text != "" {
		node.Set(a.path, text, at)
	}
}

func (rule *rule) tunes(name string) bool { return slices.Contains(strings.Fields(rule.tuning), name) }

func (rule *rule) names() []string {
	return slices.Concat(slices.Sorted(maps.Keys(rule.attrs)), slices.Sorted(maps.Keys(rule.holds)), strings.Fields(rule.tuning))
}

// unknown reports a mistake. It can be waived, since it may be a feature of a later Classic.
func (r *reader) unknown(at tree.Source, name, problem string, rule *rule) {
	if hint := tree.Suggest(name, rule.names()); hint == "" {
		r.refuse(at, name, problem)
	} else if !r.applyWaiver(at, name) {
		r.report.Add(tree.Error, at, "%s%s", problem, hint)
	}
}

func (r *reader) judge(at tree.Source, waiver string, v *verdict) {
	if v.level == tree.Error {
		r.refuse(at, waiver, v.reason)
	} else {
		r.report.Add(v.level, at, "%s", v.reason)
	}
}

// refuse stops the start, unless the operator has given the waiver.
func (r *reader) refuse(at tree.Source, waiver, reason string) {
	if !r.applyWaiver(at, waiver) {
		r.report.Add(tree.Error, at, "%s (to start without it: --waive %s)", reason, waiver)
	}
}

// applyWaiver reports whether the operator has given the waiver. If so, it marks it as used, and adds a finding.
func (r *reader) applyWaiver(at tree.Source, waiver string) bool {
	_, ok := r.Waivers[waiver]
	if ok {
		r.Waivers[waiver] = true
		r.report.Add(tree.Warning, at, "is waived, so the broker runs without it")
		if electsMaster(waiver) {
			r.OnLockWaived(at)
		}
	}
	return ok
}

// waiverOf returns the name that waives e and nothing else.
func waiverOf(e *element) string {
	switch {
	case e.name == "bean":
		return cmp.Or(e.raw("class"), e.name)
	case strings.HasSuffix(e.name, "Connector") && e.raw("name") != "":
		return e.name + ":" + e.raw("name")
	}
	return e.name
}

// notePrefix marks the keys that rules leave for one another. No setting begins with it.
const notePrefix = "~"

// note returns the value that a noted attribute had, or fallback.
func note(n *tree.Node, name, fallback string) string {
	if found := n.Get(notePrefix + name); found != nil {
		return found.Text
	}
	return fallback
}

func dropNotes(n *tree.Node) {
	n.Children = slices.DeleteFunc(n.Children, func(c *tree.Node) bool { return strings.HasPrefix(c.Key, notePrefix) })
	for _, child := range n.Children {
		dropNotes(child)
	}
}
