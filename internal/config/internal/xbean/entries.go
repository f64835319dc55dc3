package xbean

import (
	"slices"
	"strconv"
	"strings"

	"github.com/amqd/amqd/internal/config/internal/policymap"
	"github.com/amqd/amqd/internal/config/internal/tree"
)

// finishPolicies folds into each destination's entry what Classic keeps apart
// from it, and settles what depends on the entry's kind.
func (r *reader) finishPolicies(root *tree.Node) {
	policies := r.resolveEntries(root.Items("destinations"), root.Items(defaultPolicyNote))
	for _, entry := range policies {
		finishPolicy(entry, strings.TrimPrefix(kindOf(entry), "temp_"))
		r.idleRemoval(entry, root)
	}
	for _, plugin := range root.Children { // in the file's order, since a later plugin sees a dead letter first
		switch plugin.Key {
		case redeliveryNote:
			policies = r.overlay(policies, r.redeliveryEntries(plugin), (*tree.Node).Merge)
		case discardNote:
			policies = r.overlay(policies, discardingEntries(plugin), addDiscarding)
		}
	}
	root.Delete("destinations")
	for _, entry := range policies {
		*root.Append("destinations", tree.Map, entry.Source) = *entry
	}
}

// resolveEntries reads one of Classic's destination maps.
func (r *reader) resolveEntries(entries, defaults []*tree.Node) []*tree.Node {
	var named []*tree.Node
	for _, entry := range entries {
		kind := kindOf(entry)
		if kind == "" {
			r.report.Add(tree.Error, entry.Source, "names neither a queue nor a topic")
			continue
		}
		for _, other := range policymap.Kinds {
			if passed := entry.Get(other); passed != nil && other != kind {
				r.report.Add(tree.Warning, passed.Source,
					"is passed over, here as in Classic, since an entry has one destination; give it its own entry")
				entry.Delete(other)
			}
		}
		named = append(named, entry)
	}
	var fallback *tree.Node
	if len(defaults) > 0 {
		fallback = defaults[0]
	}
	resolved, err := policymap.FromClassic(named, fallback, r.report)
	if err != nil {
		r.report.Add(tree.Error, named[0].Source, "%v", err)
	}
	return resolved
}

// kindOf returns the key of an entry's pattern. Of several, Spring sets the last in the alphabet last.
func kindOf(entry *tree.Node) (kind string) {
	for _, key := range policymap.Kinds {
		if entry.Get(key) != nil {
			kind = max(kind, key)
		}
	}
	return kind
}

func (r *reader) overlay(under, over []*tree.Node, add func(under, over *tree.Node)) []*tree.Node {
	entries, err := policymap.Overlay(under, over, add)
	if err != nil {
		r.report.Add(tree.Error, r.root.Source, "%v", err)
	}
	return entries
}

// redeliveryEntries turns the redelivery plugin's map, which has patterns of its own, into policies.
func (r *reader) redeliveryEntries(plugin *tree.Node) (entries []*tree.Node) {
	defaults := plugin.Items("default")
	dropsOthers := len(defaults) == 0 && note(plugin, "fallbackToDeadLetter", "true") == "false"
	if dropsOthers {
		drop := &tree.Node{Kind: tree.Map, Source: plugin.Source}
		drop.Set("max_redeliveries", "0", plugin.Source)
		drop.Set("discard", "true", plugin.Source)
		defaults = append(defaults, drop)
	}
	for _, retry := range r.resolveEntries(plugin.Items("entries"), defaults) {
		kind := kindOf(retry)
		entry := &tree.Node{Kind: tree.Map, Source: retry.Source}
		entry.Set(kind, retry.Value(kind), retry.Source)
		retry.Delete(kind)
		switch {
		case retry.Get("discard") != nil:
			entry.Make("redelivery", tree.Map, retry.Source).Merge(retry)
		case kind == "queue":
			retry.Set("discard", note(plugin, "sendToDlqIfMaxRetriesExceeded", "false"), plugin.Source)
			entry.Make("redelivery", tree.Map, retry.Source).Merge(retry)
		case !dropsOthers: // or else its empty entry keeps its dead letters
			continue
		}
		entries = append(entries, entry)
	}
	return entries
}

func discardingEntries(plugin *tree.Node) (entries []*tree.Node) {
	all := note(plugin, "dropAll", "true") == "true"
	dropped := map[string]bool{
		"queue":      all,
		"topic":      all,
		"temp_queue": all || note(plugin, "dropTemporaryQueues", "true") == "true",
		"temp_topic": all || note(plugin, "dropTemporaryTopics", "true") == "true",
	}
	for _, kind := range policymap.Kinds {
		entry := policymap.Pattern{Kind: kind, Name: ">"}.Entry(&tree.Node{Kind: tree.Map, Source: plugin.Source})
		switch only := plugin.Get(notePrefix + "dropOnly"); {
		case dropped[kind]:
			entry.Set("dead_letter.strategy", "discard", plugin.Source)
		case only != nil:
			entry.Set("dead_letter.discard_names", only.Text, only.Source)
		default:
			continue
		}
		entries = append(entries, entry)
	}
	return entries
}

// addDiscarding also ends the retries of an earlier plugin, which a dropped message never reaches.
func addDiscarding(policy, discarding *tree.Node) {
	if discarding.Get("dead_letter.strategy") != nil {
		policy.Delete("dead_letter")
		policy.Delete("redelivery")
	}
	policy.Merge(discarding)
}

// finishPolicy settles an entry of the kind "queue" or "topic".
func finishPolicy(entry *tree.Node, kind string) {
	cursor, title := "vmCursor", "Topic"
	if kind == "queue" {
		cursor, title = "vmQueueCursor", "Queue"
	}
	if kind == "topic" && entry.Get("prefetch.durable") == nil {
		entry.Set("prefetch.durable", "100", entry.Source) // which lowers the 1000 of an optimizeAcknowledge or STOMP client
	}
	if inMemory := entry.Get(notePrefix + cursor); inMemory != nil {
		entry.Set("spill", "false", inMemory.Source)
	}
	if strict := entry.Get(strictOrderNote); strict != nil && kind == "topic" {
		entry.Set("strict_order", "true", strict.Source)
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
		r.report.Add(tree.Warning, gc.Source,
			"removes nothing, here as in Classic, until the broker has a schedulePeriodForDestinationPurge")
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
	if slices.ContainsFunc(policymap.Patterns(policy), func(p policymap.Pattern) bool { return p.Kind != "queue" }) {
		r.report.Add(tree.Warning, e.at, "amqd retries only the messages of lasting queues; others are dead-lettered at once")
	}
}
