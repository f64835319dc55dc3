package config

import (
	"cmp"
	"strings"

	"github.com/amqd/amqd/internal/config/internal/policymap"
	"github.com/amqd/amqd/internal/config/internal/tree"
)

// mergePolicies takes the destinations of an activemq.xml out of its layer. Those
// of YAML files stay, to merge with one another by pattern before they are laid over these.
func (l *loader) mergePolicies(layer *tree.Node, isXML bool) {
	switch list := layer.Get("destinations"); {
	case list == nil:
	case list.Kind == tree.Null:
		layer.Delete("destinations")
	case isXML:
		l.overlayPolicies()
		l.policies = l.overlay(l.root.Items("destinations"), list)
		l.root.Delete("destinations")
		layer.Delete("destinations")
	case len(list.Children) == 0:
		l.policies = nil
	}
}

// overlayPolicies leaves in root the destinations of all the files so far.
func (l *loader) overlayPolicies() {
	if len(l.policies) == 0 {
		return
	}
	list := cmp.Or(l.root.Get("destinations"), &tree.Node{Kind: tree.List, Source: l.policies[0].Source})
	if list.Kind == tree.List { // anything else is reported when it is decoded
		l.root.Make("destinations", tree.List, list.Source).Children = l.overlay(l.policies, list)
	}
	l.policies = nil
}

func (l *loader) overlay(under []*tree.Node, over *tree.Node) []*tree.Node {
	entries, err := policymap.Overlay(under, over.Children, addToPolicy)
	if err != nil {
		l.report.Add(Error, over.Source, "%v", err)
	}
	return entries
}

// addToPolicy merges two entries, less the earlier settings that cannot stand beside the later.
func addToPolicy(policy, later *tree.Node) {
	drop := func(group string, keys ...string) {
		if n := policy.Get(group); n != nil {
			for _, key := range keys {
				n.Delete(key)
			}
		}
	}
	changes := func(path string) bool {
		return later.Get(path) != nil && !strings.EqualFold(later.Value(path), policy.Value(path))
	}
	if changes("dead_letter.strategy") || later.Get("dead_letter.destination") != nil {
		drop("dead_letter", "strategy", "destination", "prefix", "suffix", "use_topic", "per_subscriber")
	}
	if later.Get("pending_limit.count") != nil || later.Get("pending_limit.multiplier") != nil {
		drop("pending_limit", "count", "multiplier")
	}
	if changes("pending_limit.evict") {
		drop("pending_limit", "property")
	}
	policy.Merge(later)
}
