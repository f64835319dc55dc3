package xbean

import (
	"net"
	"os"
	"strings"

	"github.com/amqd/amqd/internal/config/internal/tree"
)

var publishedAddressPolicy = repeated("publishedAddressPolicy", &rule{
	attrs: attrs{
		"publishedHostStrategy": to("published.host_strategy", lowerCase),
		"clusterClientUriQuery": to("cluster_clients.uri_query", trimmed),
	},
	holds: rules{"hostMapping": addressMapping("host"), "portMapping": addressMapping("port")},
})

func lowerCase(_ *reader, text string) (string, error) { return strings.ToLower(text), nil }

// addressMapping is the rule of a Spring map, whose entries wait for finishPublished.
func addressMapping(part string) *rule {
	setting := "published." + part
	entries := rules{"entry": {
		entry: notePrefix + part + "Mapping", attrs: attrs{"key": noted(setting, trimmed), "value": noted(setting, trimmed)},
	}}
	return wrapper(with(entries, rules{"map": {holds: entries, tuning: "key-type value-type"}}))
}

// finishPublished applies the entries of the mappings that name the listener's own host and port.
func (r *reader) finishPublished(listener *tree.Node, address string) {
	host, port, _ := net.SplitHostPort(address) // validation reports a bad one
	if net.ParseIP(host).IsUnspecified() {
		host, _ = os.Hostname()
	}
	for _, own := range [...]struct{ part, value string }{{"host", host}, {"port", port}} {
		for _, entry := range listener.Items(notePrefix + own.part + "Mapping") {
			if key := note(entry, "key", ""); key == own.value {
				listener.Set("published."+own.part, note(entry, "value", ""), entry.Source)
			} else {
				r.report.Add(tree.Warning, entry.Source, "is ignored, since this listener's %s is %s; give that as the key",
					own.part, own.value)
			}
		}
	}
}
