package xbean

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/amqd/amqd/internal/config/internal/tree"
)

// groupMaps are Classic's ways to remember the owners of message groups, by their messageGroupMapFactoryType.
var groupMaps = rules{
	"cached": {implies: map[string]string{"max_groups": "1024"}, attrs: attrs{"cacheSize": to("max_groups", count(1, "1"))}},
	"simple": {implies: map[string]string{"max_groups": javaMaxInt}},
	"bucket": {
		implies: map[string]string{"group_buckets": "1024", "max_groups": javaMaxInt},
		attrs:   attrs{"bucketCount": to("group_buckets", positive)},
		tuning:  "cacheSize", // of what JMX shows
	},
}

var groupMapFactory = &rule{
	holds: rules{
		"cachedMessageGroupMapFactory":  groupMaps["cached"],
		"simpleMessageGroupMapFactory":  groupMaps["simple"],
		"messageGroupHashBucketFactory": groupMaps["bucket"],
	},
	implies: map[string]string{notePrefix + "messageGroupMapFactory": "true"},
	others:  blocking("amqd runs no Java, and this decides which messages keep their order"),
}

// finishGroupMap reads a type such as "cached?cacheSize=2048", which a factory overrides.
func finishGroupMap(r *reader, _ *element, policy *tree.Node) {
	given := policy.Get(notePrefix + "messageGroupMapFactoryType")
	if given == nil || note(policy, "messageGroupMapFactory", "") != "" {
		return
	}
	kind, query, _ := strings.Cut(given.Text, "?")
	options, err := url.ParseQuery(query)
	if groupMaps[kind] == nil || err != nil {
		r.report.Add(tree.Error, given.Source,
			"cannot be %.80q: want cached, simple or bucket, with options as in cached?cacheSize=2048", given.Text)
		return
	}
	factory := &element{name: kind, at: given.Source}
	for _, name := range slices.Sorted(maps.Keys(options)) {
		factory.attrs = append(factory.attrs, attribute{name, options.Get(name), given.Source.Line})
	}
	r.apply(factory, groupMaps[kind], policy)
}
