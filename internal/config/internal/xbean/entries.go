package xbean

import (
	"slices"
	"strconv"
	"strings"

	"github.com/amqd/amqd/internal/config/internal/tree"
	"github.com/amqd/amqd/internal/wildcard"
)

// pattern is what an entry applies to. Its kind is the YAML key.
type pattern struct{ kind, name string }

var everything = []pattern{{"queue", ">"}, {"topic", ">"}, {"temp_queue", ">"}, {"temp_topic", ">"}}

func patternsOf(entry *tree.Node) (all []pattern) {
	for _, p := range everything {
		switch text := entry.Value(p.kind); {
		case text == "":
		case strings.HasPrefix(p.kind, "temp_"):
			all = append(all, p)
		default:
			for name := range strings.SplitSeq(text, ",") {
				all = append(all, pattern{p.kind, strings.TrimSpace(name)})
			}
		}
	}
	return all
}

// entryMap is one of Classic's destination maps, with one entry for each pattern.
type entryMap struct {
	patterns []pattern
	entries  map[pattern]*tree.Node
	given    []pattern // those that the file names, without the carved ones
}

// newEntryMap lets the default entries stand in wherever no other applies.
func newEntryMap(entries, defaults []*tree.Node) *entryMap {
	m := &entryMap{entries: map[pattern]*tree.Node{}}
	for _, entry := range entries {
		for _, p := range patternsOf(entry) {
			m.add(p, entry)
		}
	}
	for _, entry := range defaults {
		for _, p := range everything {
			m.add(p, entry)
		}
	}
	m.given = slices.Clone(m.patterns)
	return m
}

// add gives a pattern that has no entry a copy of this one.
func (m *entryMap) add(p pattern, entry *tree.Node) {
	if m.entries[p] != nil {
		return
	}
	entry = entry.Clone()
	deletePatterns(entry)
	if strings.HasPrefix(p.kind, "temp_") {
		entry.Set(p.kind, "true", entry.Source)
	} else {
		entry.Set(p.kind, p.name, entry.Source)
	}
	m.patterns, m.entries[p] = append(m.patterns, p), entry
}

func deletePatterns(entry *tree.Node) {
	for _, p := range everything {
		entry.Delete(p.kind)
	}
}

// choose returns the most specific of the given entries that covers p, or nil.
func (m *entryMap) choose(p pattern) *tree.Node {
	var best pattern
	for _, candidate := range m.given {
		if candidate.kind == p.kind && wildcard.Covers(candidate.name, p.name) &&
			(best.kind == "" || wildcard.Compare(candidate.name, best.name) > 0) {
			best = candidate
		}
	}
	return m.entries[best]
}

// carve gives p an entry of its own without changing what applies to it.
func (m *entryMap) carve(p pattern, at tree.Source) {
	if entry := m.choose(p); entry != nil {
		m.add(p, entry)
	} else {
		m.add(p, &tree.Node{Kind: tree.Map, Source: at})
	}
}

// finishPolicies folds into each destination's entry what Classic keeps apart
// from it, and settles what depends on the entry's kind.
func (r *reader) finishPolicies(root *tree.Node) {
	given := root.Items("destinations")
	policies := newEntryMap(given, root.Items(defaultPolicyNote))
	r.reportUnused(given)
	foldRedelivery(policies, root.Get(redeliveryNote))
	foldDiscarding(policies, root.Get(discardNote))
	root.Delete("destinations")
	for _, p := range policies.patterns {
		entry := policies.entries[p]
		finishPolicy(entry, strings.TrimPrefix(p.kind, "temp_"))
		r.idleRemoval(entry, root)
		*root.Append("destinations", tree.Map, entry.Source) = *entry
	}
}

func (r *reader) reportUnused(entries []*tree.Node) {
	first := map[pattern]*tree.Node{}
	for _, entry := range entries {
		if len(patternsOf(entry)) == 0 {
			r.report.Add(tree.Error, entry.Source, "names neither a queue nor a topic")
		}
		for _, p := range patternsOf(entry) {
			if first[p] != nil {
				r.report.Add(tree.Warning, entry.Source, "does not apply to %s %q, which %s has already named", p.kind, p.name, first[p].Source)
			} else {
				first[p] = entry
			}
		}
	}
}

// foldRedelivery joins the redelivery plugin's map, which has patterns of its own, to the policies.
func foldRedelivery(policies *entryMap, plugin *tree.Node) {
	retries := newEntryMap(plugin.Items("entries"), plugin.Items("default"))
	for _, p := range retries.patterns {
		if p.kind != "queue" {
			continue
		}
		policies.carve(p, retries.entries[p].Source)
		for _, q := range policies.given {
			if q.kind == p.kind && wildcard.Overlaps(p.name, q.name) {
				policies.carve(pattern{p.kind, intersect(p.name, q.name)}, retries.entries[p].Source)
			}
		}
	}
	for _, p := range policies.patterns {
		if retry := retries.choose(p); retry != nil && p.kind == "queue" {
			retry = retry.Clone()
			deletePatterns(retry)
			retry.Set("discard", note(plugin, "sendToDlqIfMaxRetriesExceeded", "false"), plugin.Source)
			retry.Key = "redelivery"
			policies.entries[p].Children = append(policies.entries[p].Children, retry)
		}
	}
}

// intersect returns the pattern of the names that two overlapping patterns both match.
func intersect(a, b string) string {
	x, y := strings.Split(a, "."), strings.Split(b, ".")
	for i := range min(len(x), len(y)) {
		switch {
		case x[i] == ">":
			return strings.Join(slices.Concat(x[:i], y[i:]), ".")
		case y[i] == ">":
			return strings.Join(x, ".")
		case x[i] == "*":
			x[i] = y[i]
		}
	}
	return strings.Join(x[:min(len(x), len(y))], ".")
}

func foldDiscarding(policies *entryMap, plugin *tree.Node) {
	if plugin == nil {
		return
	}
	all := note(plugin, "dropAll", "true") == "true"
	dropped := map[string]bool{
		"queue":      all,
		"topic":      all,
		"temp_queue": all || note(plugin, "dropTemporaryQueues", "true") == "true",
		"temp_topic": all || note(plugin, "dropTemporaryTopics", "true") == "true",
	}
	for _, p := range everything {
		if dropped[p.kind] {
			policies.carve(p, plugin.Source)
		}
	}
	for p, entry := range policies.entries {
		if dropped[p.kind] {
			entry.Delete("dead_letter")
			entry.Set("dead_letter.strategy", "discard", plugin.Source)
		}
	}
}

// finishPolicy settles an entry of the kind "queue" or "topic".
func finishPolicy(entry *tree.Node, kind string) {
	cursor, title := "vmCursor", "Topic"
	if kind == "queue" {
		cursor, title = "vmQueueCursor", "Queue"
	}
	if inMemory := entry.Get(notePrefix + cursor); inMemory != nil {
		entry.Set("spill", "false", inMemory.Source)
	}
	if limit, eviction := entry.Get("pending_limit"), entry.Get(notePrefix+"eviction"); limit != nil && eviction != nil {
		limit.Merge(eviction)
	}
	if dead := entry.Get("dead_letter"); dead.Value("strategy") == "individual" {
		dead.Set("prefix", note(dead, kind+"Prefix", "ActiveMQ.DLQ."+title+"."), dead.Source)
		dead.Set("suffix", note(dead, kind+"Suffix", ""), dead.Source)
		dead.Set("use_topic", note(dead, "useQueueFor"+title+"Messages", "false"), dead.Source)
	}
}

func (r *reader) idleRemoval(entry, root *tree.Node) {
	gc := entry.Get(notePrefix + "gcInactiveDestinations")
	switch {
	case gc == nil || gc.Text != "true":
	case note(root, "schedulePeriodForDestinationPurge", "") == "":
		r.report.Add(tree.Warning, gc.Source, "removes nothing, here as in Classic, until the broker has a schedulePeriodForDestinationPurge")
	default:
		idle := note(entry, "inactiveTimeoutBeforeGC", note(entry, "inactiveTimoutBeforeGC", "1m"))
		entry.Set("remove_when_idle", idle, gc.Source)
	}
}

// finishRedelivery applies the factors that Classic switches on separately.
func finishRedelivery(r *reader, e *element, policy *tree.Node) {
	if note(policy, "useExponentialBackOff", "") == "true" {
		policy.Set("multiplier", note(policy, "backOffMultiplier", "5"), e.at)
	}
	if note(policy, "useCollisionAvoidance", "") == "true" {
		share, _ := strconv.ParseFloat(note(policy, "collisionAvoidancePercent", "15"), 64)
		policy.Set("jitter", strconv.FormatFloat(share/100, 'f', -1, 64), e.at)
	}
	if slices.ContainsFunc(patternsOf(policy), func(p pattern) bool { return p.kind != "queue" }) {
		r.report.Add(tree.Warning, e.at, "amqd retries only the messages of lasting queues; others are dead-lettered at once")
	}
}
