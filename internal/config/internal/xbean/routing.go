package xbean

import "github.com/amqd/amqd/internal/config/internal/tree"

// destinationRules read <queue> and <topic>, and hand their kind and name to use.
func destinationRules(path string, use func(node *tree.Node, kind, name string, at tree.Source)) rules {
	all := rules{}
	for _, kind := range []string{"queue", "topic"} {
		all[kind] = &rule{
			attrs:  attrs{"physicalName": noted(path, trimmed), "name": noted(path, trimmed)},
			tuning: "DLQ",
			then: func(_ *reader, e *element, node *tree.Node) {
				use(node, kind, note(node, "physicalName", note(node, "name", "")), e.at)
				node.Delete(notePrefix + "physicalName")
				node.Delete(notePrefix + "name")
			},
		}
	}
	return all
}

// destinationList is the rule of an element whose queues and topics go into a list.
func destinationList(path string) *rule {
	add := func(prefix string) func(*tree.Node, string, string, tree.Source) {
		return func(node *tree.Node, kind, name string, at tree.Source) {
			node.Append(path, tree.Scalar, at).Text = prefix + kind + "://" + name
		}
	}
	if path != "static" && path != "include" { // the only lists in which Classic heeds a temporary destination
		return &rule{tuning: "tempQueue tempTopic", holds: destinationRules(path, add(""))}
	}
	temporary := destinationRules(path, add("temp-"))
	return wrapper(with(destinationRules(path, add("")), rules{"tempQueue": temporary["queue"], "tempTopic": temporary["topic"]}))
}

// ownDestination is the long way to write a queue or topic attribute.
var ownDestination = wrapper(destinationRules("queue or topic", (*tree.Node).Set))

var interceptors = &rule{
	holds: rules{
		"virtualDestinationInterceptor": wrapper(rules{"virtualDestinations": wrapper(rules{
			"virtualTopic":   virtualTopic,
			"compositeQueue": composite("queue"),
			"compositeTopic": composite("topic"),
		})}),
		"mirroredQueue": {
			group:  "mirror",
			attrs:  attrs{"prefix": noted("prefix", trimmed), "postfix": to("postfix", trimmed)},
			tuning: "copyMessage",
			then:   keepEmptyPrefix,
		},
	},
	// In Classic, naming any interceptor removes the default virtual topic.
	then: func(r *reader, e *element, root *tree.Node) {
		root.Make("virtual_topics", tree.List, e.at)
		r.refuseSecondMirror(e)
	},
}

func (r *reader) refuseSecondMirror(interceptors *element) {
	mirrors := 0
	for _, child := range interceptors.children {
		e := r.normalize(child)
		if _, waived := r.Waivers[waiverOf(e)]; waived || e.name != "mirroredQueue" {
			continue
		}
		mirrors++
		if mirrors == 2 {
			r.report.Add(tree.Error, e.at,
				"is a second mirror, and amqd has one; remove it, and move its subscribers to the first one's topics")
		}
	}
}

var selectorCachePlugin = &rule{
	group: "selector_cache",
	attrs: attrs{
		"singleSelectorPerDestination": to("single", boolean),
		"ignoreWildcardSelectors":      to("ignore_wildcards", boolean),
		"persistFile": unless("", leftOut("amqd keeps selectors in its store, and does not read Classic's file; "+
			"after a move, let each consumer connect once before the producers do")),
	},
	tuning: "persistInterval",
}

var pathSeparatorPlugin = &rule{
	implies: map[string]string{"path_separator": "/"},
	attrs:   attrs{"pathSeparator": to("path_separator", nil)},
}

func (r *reader) defaultInterceptors(broker *element, root *tree.Node) {
	if root.Get("virtual_topics") != nil {
		return
	}
	if note(root, "useVirtualTopics", "") == "false" {
		root.Make("virtual_topics", tree.List, broker.at)
	}
	if note(root, "useMirroredQueues", "") == "true" {
		root.Make("mirror", tree.Map, broker.at)
	}
}

var virtualTopic = &rule{
	entry:   "virtual_topics",
	implies: map[string]string{"topic": ">"},
	attrs: attrs{
		"name":                   to("topic", trimmed),
		"prefix":                 noted("prefix", trimmed),
		"postfix":                to("postfix", trimmed),
		"selectorAware":          to("selector_aware", boolean),
		"local":                  to("local", boolean),
		"dropOnResourceLimit":    to("skip_full", boolean),
		"setOriginalDestination": to("keep_destination", negated),
	},
	tuning: "concurrentSend transactedSend",
	then:   keepEmptyPrefix,
}

// keepEmptyPrefix sets a prefix even if it is empty, which here does not mean the default.
func keepEmptyPrefix(_ *reader, _ *element, node *tree.Node) {
	if prefix := node.Get(notePrefix + "prefix"); prefix != nil {
		node.Set("prefix", prefix.Text, prefix.Source)
	}
}

func composite(kind string) *rule {
	targets := destinationRules("forward_to", func(node *tree.Node, kind, name string, at tree.Source) {
		node.Append("forward_to", tree.Map, at).Set(kind, name, at)
	})
	targets["filteredDestination"] = &rule{
		entry: "forward_to",
		attrs: attrs{"queue": to("queue", trimmed), "topic": to("topic", trimmed), "selector": to("selector", nil)},
		holds: rules{"destination": ownDestination},
		then: func(r *reader, e *element, target *tree.Node) {
			if target.Get("selector") == nil {
				r.report.Add(tree.Warning, e.at,
					"has no selector, and so gets no message, here as in Classic; to forward all, write <queue> or <topic>")
				target.Set("selector", "FALSE", e.at)
			}
		},
	}
	return &rule{
		entry: "composites",
		attrs: attrs{
			"name":               to(kind, trimmed),
			"forwardOnly":        to("keep_original", negated),
			"sendWhenNotMatched": to("keep_unmatched", boolean),
		},
		tuning: "concurrentSend copyMessage",
		holds:  rules{"forwardTo": wrapper(targets)},
	}
}
