package xbean

import (
	"cmp"
	"slices"
	"strings"

	"github.com/amqd/amqd/internal/config/internal/tree"
)

// normalize rewrites Spring's long-hand into the short form that the rules know.
// A bean of one of Classic's classes becomes that class's element, a property
// becomes an attribute or a child, and a reference becomes what it refers to.
// It goes one level down, so that nothing is resolved inside what is refused.
func (r *reader) normalize(e *element) *element {
	out := &element{name: cmp.Or(classicName(e), e.name), at: e.at, text: e.text}
	out.at.Name = out.name
	if out.name == "bean" {
		return e
	}
	for _, a := range e.attrs {
		if id, isRef := strings.CutPrefix(a.value, "#"); isRef && r.beans[id] != nil {
			at := tree.Source{File: e.at.File, Line: a.line, Name: a.name}
			r.adopt(out, &element{name: a.name, at: at, children: r.resolve(at, id)})
		} else if !slices.Contains(springAttributes, a.name) && (a.name != "name" || e.name != "bean") {
			out.attrs = append(out.attrs, a)
		}
	}
	for _, child := range r.flatten(e.children) {
		if child.name == "property" {
			child = r.property(child)
		}
		r.adopt(out, child)
	}
	return out
}

// adopt gives e a child, or an attribute if the child only holds a value.
func (r *reader) adopt(e, child *element) {
	name, text := child.name, ""
	switch {
	case name == "constructor-arg" && (e.name == "queue" || e.name == "topic"):
		name, text = "physicalName", r.valueOf(child, 0)
	case name == "value" || len(child.attrs) > 0:
	case len(child.children) == 0:
		text = child.text
	case len(child.children) == 1 && child.children[0].name != "value":
		text = r.valueOf(child.children[0], 0)
	}
	if text == "" {
		e.children = append(e.children, child)
		return
	}
	if strings.HasPrefix(text, "#") && !strings.HasPrefix(text, "#{") {
		text = "#" + text // only an attribute can be a reference
	}
	e.attrs = append(e.attrs, attribute{name, text, child.at.Line})
}

var springAttributes = []string{"id", "class", "init-method", "destroy-method", "depends-on", "scope", "lazy-init"}

// flatten opens lists and follows references.
func (r *reader) flatten(children []*element) (flat []*element) {
	for _, child := range children {
		switch child.name {
		case "list", "set", "array":
			flat = append(flat, r.flatten(child.children)...)
		case "ref":
			flat = append(flat, r.resolve(child.at, cmp.Or(child.raw("bean"), child.raw("local")))...)
		case "description":
		default:
			flat = append(flat, child)
		}
	}
	return flat
}

// property turns <property name="x"> into <x>.
func (r *reader) property(p *element) *element {
	e := &element{name: p.raw("name"), at: p.at, text: p.raw("value"), children: p.children}
	e.at.Name = e.name
	if id := p.raw("ref"); id != "" {
		e.children = r.resolve(p.at, id)
	} else if len(e.children) == 1 && e.children[0].name == "value" {
		e.text, e.children = e.children[0].text, nil
	}
	return e
}

func (r *reader) resolve(at tree.Source, id string) []*element {
	target := r.beans[id]
	if target == nil {
		r.report.Add(tree.Error, at, "refers to the bean %.80q, which is not defined", id)
		return nil
	}
	r.referenced[target] = true
	return []*element{target}
}

// renamedClasses are those of Classic's classes whose element has another name.
var renamedClasses = map[string]string{
	"XBeanBrokerService": "brokerService", "KahaDBPersistenceAdapter": "kahaDB", "ActiveMQQueue": "queue",
	"ActiveMQTopic": "topic", "DefaultAuthorizationMap": "authorizationMap", "XBeanAuthorizationMap": "authorizationMap",
	"XBeanAuthorizationEntry": "authorizationEntry", "DiscardingDeadLetterStrategy": "discarding",
	"DiscoveryNetworkConnector": "networkConnector", "SpringSslContext": "sslContext",
}

// classicName returns the element that stands for a bean of one of Classic's own classes, or "".
func classicName(e *element) string {
	name := simpleClass(e)
	if name == "" || !strings.HasPrefix(e.raw("class"), "org.apache.activemq.") || isHousekeeping(e) {
		return ""
	}
	return cmp.Or(renamedClasses[name], strings.ToLower(name[:1])+name[1:])
}

func simpleClass(e *element) string {
	class := e.raw("class")
	return class[strings.LastIndex(class, ".")+1:]
}

func isHousekeeping(e *element) bool {
	return slices.Contains([]string{"SpringContextHook", "Log4jLogQuery"}, simpleClass(e))
}

// subject names a bean by its class, and anything else by its element.
func subject(e *element) tree.Source {
	at := e.at
	if e.name == "bean" {
		at.Name = "bean " + e.raw("class")
	}
	return at
}

// properties returns the texts that a bean gives to one property: its value, or
// each value of its list. Their placeholders are unfilled.
func properties(bean *element, name string) (values []attribute) {
	if a, ok := bean.attr(name); ok { // Spring's p: namespace
		values = append(values, a)
	}
	for _, p := range bean.children {
		if p.name != "property" || p.raw("name") != name {
			continue
		}
		if a, ok := p.attr("value"); ok {
			values = append(values, attribute{name, a.value, a.line})
		}
		for _, v := range p.find(func(e *element) bool { return e.name == "value" }) {
			values = append(values, attribute{name, v.text, v.at.Line})
		}
	}
	return values
}

// beanProperty returns the value of a bean's property, or "".
func (r *reader) beanProperty(bean *element, name string) string {
	for _, a := range properties(bean, name) {
		value, _ := r.value(bean, a)
		return strings.TrimSpace(value)
	}
	return ""
}

// beanList returns the values of a bean's property, with commas between them.
func (r *reader) beanList(bean *element, name string) string {
	var values []string
	for _, a := range properties(bean, name) {
		value, _ := r.value(bean, a)
		values = append(values, strings.TrimSpace(value))
	}
	return strings.Join(values, ",")
}
