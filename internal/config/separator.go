package config

import (
	"strings"

	"github.com/amqd/amqd/openwire"
)

// separatorInPatterns warns of patterns that hold the path separator. As in Classic,
// it is replaced in the names that clients use, and not in the settings.
func (k *checker) separatorInPatterns() {
	for i, d := range k.config.Destinations {
		k.separatorIn(index("destinations", i), d.Queue, d.Topic)
	}
	for i, c := range k.config.Composites {
		k.separatorIn(index("composites", i), c.Queue, c.Topic)
	}
	for i, v := range k.config.VirtualTopics {
		k.separatorIn(index("virtual_topics", i), v.Topic, *v.Prefix, v.Postfix)
	}
	if permissions := k.config.Security.Permissions; permissions != nil {
		for i, p := range permissions.Destinations {
			k.separatorIn(index("security.permissions.destinations", i), p.Queue, p.Topic)
		}
	}
}

func (k *checker) separatorIn(path string, lists ...string) {
	separator := k.config.PathSeparator
	if separator == "" || separator == "." {
		return
	}
	for _, list := range lists {
		for _, pattern := range openwire.Queue(list).Members() {
			if strings.Contains(pattern.Name, separator) {
				k.warnf(path, "%.80q matches no name that a client uses, because %q in those becomes a dot first; write it with dots, as %.80q",
					pattern.Name, separator, strings.ReplaceAll(pattern.Name, separator, "."))
			}
		}
	}
}
