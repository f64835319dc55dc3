package config

import (
	"cmp"
	"slices"
	"strings"

	"github.com/amqd/amqd/internal/config/internal/tree"
)

// keyedLists are the lists whose entries merge with those of earlier files, by
// these keys. Any other list replaces the earlier one.
var keyedLists = map[string][]string{
	"destinations": {"queue", "topic", "temp_queue", "temp_topic"},
	"network":      {"name"},
}

// merge lays a file over the earlier ones.
func (l *loader) merge(layer *tree.Node, isXML bool) {
	l.mergePolicies(layer, isXML)
	for name, keys := range keyedLists {
		if earlier, later := l.root.Get(name), layer.Get(name); len(l.root.Items(name)) > 0 && len(layer.Items(name)) > 0 {
			later.Children = mergeEntries(earlier.Children, later.Children, keys)
		}
	}
	if namesListeners(layer) {
		l.dropListeners(cmp.Or(layer.Get("listen"), layer.Get("listeners")).Source)
	}
	for _, short := range layer.Items("listen") {
		if isOff(short.Text) {
			l.turnOffListeners(short.Key, short.Source)
		}
	}
	l.root.Merge(layer)
}

func mergeEntries(earlier, later []*tree.Node, keys []string) []*tree.Node {
	identity := func(n *tree.Node) (id string) {
		for _, key := range keys {
			if value := strings.TrimSpace(n.Value(key)); value != "" {
				id += key + "=" + value
			}
		}
		return id
	}
	known := map[string]*tree.Node{}
	for _, entry := range slices.Backward(earlier) {
		known[identity(entry)] = entry
	}
	for _, entry := range later {
		if id := identity(entry); id != "" && known[id] != nil {
			known[id].Merge(entry)
		} else {
			earlier = append(earlier, entry)
		}
	}
	return earlier
}

func namesListeners(n *tree.Node) bool {
	list := n.Get("listeners")
	return list != nil && list.Kind == tree.List ||
		slices.ContainsFunc(n.Items("listen"), func(short *tree.Node) bool { return isOpen(short.Text) })
}

// dropListeners makes way for a file that names its own, since it opens those and no other.
func (l *loader) dropListeners(by tree.Source) {
	for _, listener := range slices.Concat(l.root.Items("listen"), l.root.Items("listeners")) {
		if !isOff(listener.Text) {
			l.report.Add(Warning, listener.Source, "this listener is not opened, since %s names the listeners anew", by)
		}
	}
	l.root.Delete("listen")
	l.root.Delete("listeners")
}

// turnOffListeners turns off every full listener of a protocol.
func (l *loader) turnOffListeners(protocol string, by tree.Source) {
	for _, listener := range l.root.Items("listeners") {
		if protocolOf(listener) == protocol {
			listener.Set("address", Off, by)
		}
	}
}

func protocolOf(listener *tree.Node) string {
	return cmp.Or(strings.ToLower(listener.Value("protocol")), string(ProtocolOpenWire))
}

func (l *loader) flags(flags []Flag) {
	for _, f := range flags {
		at := tree.Source{File: f.Origin}
		switch protocol, isListener := strings.CutPrefix(f.Path, "listen."); {
		case isListener:
			l.listenFlag(protocol, f.Value, at)
		case f.Path == "slow_consumer.threshold":
			l.slowConsumerFlag(f.Value, at)
		default:
			l.root.Set(f.Path, f.Value, at)
		}
	}
}

// listenFlag moves the listener of a protocol, which keeps its options, or adds
// one. Unlike a file, it leaves the other listeners alone.
func (l *loader) listenFlag(protocol, address string, at tree.Source) {
	if !namesListeners(l.root) {
		for _, short := range new(Listen).each() {
			if path := "listen." + string(short.protocol); l.root.Value(path) == "" && short.fallback != "" {
				l.root.Set(path, short.fallback, tree.Source{})
			}
		}
	}
	listeners := l.root.Items("listeners")
	i := slices.IndexFunc(listeners, func(n *tree.Node) bool { return n.Value("name") == protocol })
	if i < 0 {
		i = slices.IndexFunc(listeners, func(n *tree.Node) bool { return protocolOf(n) == protocol && n.Get("tls") == nil })
	}
	if isOff(address) {
		l.turnOffListeners(protocol, at)
	}
	if i >= 0 && !isOpen(l.root.Value("listen."+protocol)) {
		listeners[i].Set("address", address, at)
	} else {
		l.root.Set("listen."+protocol, address, at)
	}
}

// slowConsumerFlag wins over the threshold and policy of every destination.
func (l *loader) slowConsumerFlag(threshold string, at tree.Source) {
	at.Name = "slow_consumer.threshold"
	for _, n := range append([]*tree.Node{l.root}, l.root.Items("destinations")...) {
		if n == l.root || n.Get("slow_consumer") != nil {
			n.Set("slow_consumer.threshold", threshold, at)
			n.Set("slow_consumer.policy", "notify", at)
		}
	}
}

// imageVariables honours the logins of Classic's official container image.
func (l *loader) imageVariables() {
	if user := l.imageUser("ACTIVEMQ_CONNECTION"); user != nil {
		users := l.root.Make("security.users", tree.List, user.Source)
		others := slices.DeleteFunc(users.Children, func(n *tree.Node) bool {
			if n.Value("name") != user.Value("name") {
				return false
			}
			if groups := n.Get("groups"); groups != nil {
				user.Children = append(user.Children, groups)
			}
			return true
		})
		users.Children = append(others, user)
	}
	if user := l.imageUser("ACTIVEMQ_WEB"); user != nil {
		// As in the image, this login takes the place of the stock admin.
		http := l.root.Make("http", tree.Map, user.Source)
		http.Delete("jaas")
		// It joins the admin groups as they are, since others might admit further logins.
		user.Set("groups", cmp.Or(strings.Join(listAt(http, "admin_groups"), ","), "admins"), user.Source)
		http.Make("users", tree.List, user.Source).Children = []*tree.Node{user}
	}
	if l.env["ACTIVEMQ_JMX_USER"] != "" {
		l.report.Add(Warning, tree.Source{File: "ACTIVEMQ_JMX_USER"},
			"amqd has no JMX port; use Jolokia or /metrics on the HTTP port")
	}
}

// listAt returns the words at path, whether they are written as a list or with commas.
func listAt(n *tree.Node, path string) []string {
	words := splitList(n.Value(path))
	for _, item := range n.Items(path) {
		words = append(words, item.Text)
	}
	return words
}

func (l *loader) imageUser(prefix string) *tree.Node {
	name, password := l.env[prefix+"_USER"], l.env[prefix+"_PASSWORD"]
	user := &tree.Node{Kind: tree.Map, Source: tree.Source{File: prefix + "_USER"}}
	switch {
	case name == "" && password != "":
		l.report.Add(Error, tree.Source{File: prefix + "_PASSWORD"}, "has no user; set %s_USER too", prefix)
	case name != "" && password == "":
		l.report.Add(Error, user.Source, "has no password; set %s_PASSWORD too", prefix)
	case name != "":
		user.Set("name", name, user.Source)
		user.Set("password", password, user.Source)
		return user
	}
	return nil
}
