package config

import (
	"net"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/amqd/amqd/internal/config/internal/tree"
	"github.com/amqd/amqd/openwire"
)

// Check returns every problem that stops a start, together with warnings. It opens no file.
func Check(c Config) Report {
	c = WithDefaults(c)
	check := &checker{config: c}
	walk(reflect.ValueOf(c), "", check.value)
	options := c.policies(check)
	if i := slices.IndexFunc(options.Destinations, openwire.Destination.IsWildcard); i >= 0 {
		check.errorf("create", "cannot create the pattern %s; name each destination", options.Destinations[i])
	}
	for i, d := range c.Destinations {
		check.policy(index("destinations", i), d)
	}
	check.slowConsumer("slow_consumer", c.SlowConsumer)
	check.storage()
	check.fanOut()
	check.separatorInPatterns()
	check.forwardedUserIDs()
	check.ldap()
	check.users("security.users", c.Security.Users, c.Security)
	check.users("http.users", c.HTTP.Users, HTTPSecurity(c))
	check.endpoints(Endpoints(c))
	check.bridges(c.bridges(check))
	check.replication(c.Replication)
	return check.report
}

// checker collects problems by the path of their setting.
type checker struct {
	config Config
	report Report
	// openByXML has the listeners that admit strangers, as their activemq.xml does in Classic.
	openByXML []Endpoint
}

func (k *checker) errorf(path, format string, args ...any) {
	k.report.Add(Error, SourceOf(k.config, path), format, args...)
}

func (k *checker) warnf(path, format string, args ...any) {
	k.report.Add(Warning, SourceOf(k.config, path), format, args...)
}

// describe names the setting at path for a message about another one.
func (k *checker) describe(path string) string {
	if place := SourceOf(k.config, path).String(); place != "" {
		return place
	}
	return path
}

// SourceOf returns where the first of the settings that was given stands. If none
// was, it returns the nearest group around the first. A path is such as "listeners[0].tls".
func SourceOf(c Config, paths ...string) Source {
	for _, path := range paths {
		if at, ok := c.LoadInfo.sources[path]; ok {
			return named(at, path)
		}
	}
	path := paths[0]
	for p := path; p != ""; p = p[:max(strings.LastIndexAny(p, ".["), 0)] {
		if at, ok := c.LoadInfo.sources[p]; ok {
			return named(at, path)
		}
	}
	return Source{Name: path}
}

// fromXML reports whether an activemq.xml gave a setting. Only XML gives one a name other than its path.
func (c Config) fromXML(path string) bool { return SourceOf(c, path).Name != path }

// value checks what a field's type and tags say of it.
func (k *checker) value(path string, f field) {
	v := reflect.Indirect(f.value)
	if !v.IsValid() {
		return
	}
	words, restricted := f.tag.Lookup("oneof")
	switch value := v.Interface().(type) {
	case string:
		restricted = restricted && value != "" // one with a default has that by now
	case ClientAuth:
		words, restricted = "none,want,need", value != ""
	case Size, Limit:
		if v.Int() < Unlimited {
			k.errorf(path, "cannot be negative; for no limit write unlimited")
		}
	case int, time.Duration, float64, Rate:
		if (v.CanInt() && v.Int() < 0 || v.CanFloat() && v.Float() < 0) && f.tag.Get("signed") == "" {
			k.errorf(path, "cannot be negative")
		}
	}
	if valid := splitList(words); restricted && !slices.Contains(valid, v.String()) {
		k.errorf(path, "cannot be %.80q: want one of %s%s", v.String(), strings.Join(valid, ", "), tree.Suggest(v.String(), valid))
	}
}

// destination parses one name or pattern, or several with commas.
func (k *checker) destination(path, text string, kind openwire.DestinationKind) []openwire.Destination {
	d, err := openwire.ParseDestination(text, kind)
	if err != nil {
		k.errorf(path, "%v", err)
		return nil
	}
	return d.Members()
}

func (k *checker) destinations(path string, texts []string) (all []openwire.Destination) {
	for i, text := range texts {
		all = append(all, k.destination(index(path, i), text, openwire.KindQueue)...)
	}
	return all
}

func (k *checker) queueOrTopic(path, queue, topic string) []openwire.Destination {
	switch {
	case queue != "" && topic != "":
		k.errorf(path, "names both a queue and a topic; give each its own entry")
	case queue != "":
		return k.destination(path+".queue", queue, openwire.KindQueue)
	case topic != "":
		return k.destination(path+".topic", topic, openwire.KindTopic)
	default:
		k.errorf(path, `names neither a queue nor a topic; add one, as in queue: "orders.>"`)
	}
	return nil
}

func (k *checker) policy(path string, d Destination) {
	k.slowConsumer(path+".slow_consumer", d.SlowConsumer)
	dead := d.DeadLetter
	if dead.Strategy != "individual" && (dead.Prefix+dead.Suffix != "" || dead.UseTopic || dead.PerSubscriber) {
		k.errorf(path+".dead_letter", `prefix, suffix, use_topic and per_subscriber need "strategy: individual"`)
	}
	if dead.Strategy != "shared" && dead.Destination != "" {
		k.errorf(path+".dead_letter.destination", `needs "strategy: shared"`)
	}
	if d.Redelivery != nil && d.Redelivery.Jitter > 1 {
		k.errorf(path+".redelivery.jitter", "is a fraction of the delay, from 0 to 1")
	}
	if a := d.AbortSlow; a != nil && a.IncludeIdle && a.MaxTimeSinceAck == 0 {
		k.errorf(path+".abort_slow_consumer.include_idle", "needs max_time_since_ack")
	}
	if d.Retain.Size == Unlimited {
		k.errorf(path+".retain.size", "cannot be unlimited, since retained messages stay in memory")
	}
	if limit := d.PendingLimit; limit != nil {
		if (limit.Count == nil) == (limit.Multiplier == 0) {
			k.errorf(path+".pending_limit", "want either count or multiplier")
		}
		if (limit.Evict == "superseded") != (limit.Property != "") {
			k.errorf(path+".pending_limit", `"evict: superseded" and property need each other`)
		}
	}
	if d.BridgeRate.Limit > 0 && d.Topic != "" {
		k.warnf(path+".bridge_rate.limit",
			"applies to queues only; a bridge forwards all of a topic's messages, where Classic drops those beyond the rate")
	}
	if d.RedistributionDelay != nil && d.Queue == "" {
		k.errorf(path+".redistribution_delay", "applies to queues only")
	}
}

func (k *checker) slowConsumer(path string, s *SlowConsumer) {
	if s != nil && s.Threshold == 0 && !k.config.LoadInfo.unread[path+".threshold"] {
		k.errorf(path, `needs a threshold, as in "threshold: 10/s"`)
	}
}

func (k *checker) storage() {
	c := k.config
	if c.Limits.StorePercent > 100 {
		k.errorf("limits.store_percent", "can be at most 100")
	}
	if c.Limits.SpillPercent > 100 {
		k.errorf("limits.spill_percent", "can be at most 100")
	}
	switch {
	case !c.DeleteOnStart || c.Memory:
	case c.Replication != nil:
		k.errorf("delete_on_start", "would empty the whole group when a node first leads it; set delete_on_start: false in YAML")
	default:
		k.warnf("delete_on_start", "each start, and each takeover by a standby, deletes every stored message, "+
			"and is refused if messages or durable subscriptions were stored before the first start with this setting; "+
			"to keep them, set delete_on_start: false in YAML, or else empty the store once")
	}
}

func (k *checker) fanOut() {
	for i, v := range k.config.VirtualTopics {
		path := index("virtual_topics", i)
		k.destination(path+".topic", v.Topic, openwire.KindTopic)
		if strings.ContainsAny(*v.Prefix+v.Postfix, ",?") {
			k.errorf(path, `a prefix or postfix cannot hold "," or "?"`)
		}
	}
	if strings.ContainsAny(k.config.PathSeparator, ",?*>") {
		k.errorf("path_separator", `cannot hold a wildcard, "," or "?"`)
	}
	if m := k.config.Mirror; m != nil && strings.ContainsAny(*m.Prefix+m.Postfix, ",?*>") {
		k.errorf("mirror", `a prefix or postfix cannot hold a wildcard, "," or "?"`)
	}
}

// users refuses an empty list that leaves a port open, as a template does whose users went missing.
func (k *checker) users(path string, users []User, logins Security) {
	if _, written := k.config.LoadInfo.sources[path]; (written || users != nil) && IsOpen(logins) {
		k.errorf(path, "lists nobody, which would admit everybody; add a user, or leave the setting out if no login is wanted")
	}
}

func (k *checker) endpoints(all []Endpoint) {
	if len(all) == 0 {
		k.warnf("listeners", "no port is opened, so no client can connect")
	}
	for i, e := range all {
		k.endpoint(e)
		for _, earlier := range all[:i] {
			if earlier.Name == e.Name {
				k.errorf(e.Path+".name", "%s has a listener named %q already", k.describe(earlier.Path), e.Name)
			}
			if samePort(earlier.Address, e.Address) {
				k.errorf(e.addressPath(), "%s listens on that port already; choose another", k.describe(earlier.Path))
			}
		}
	}
	k.warnOfOpenXML(k.config.missingLogins())
}

func (k *checker) endpoint(e Endpoint) {
	address := e.addressPath()
	if _, _, err := splitAddress(e.Address); err != nil {
		k.errorf(address, "cannot be %.80q: %v", e.Address, err)
	}
	for _, p := range e.Only {
		if possible := choices[e.Protocol]; possible == nil {
			k.errorf(e.Path+".only", "is for auto and ws listeners, and this one serves %s alone", e.Protocol)
		} else if !slices.Contains(possible, p) {
			k.errorf(e.Path+".only", "cannot name %.40q; this listener can serve %v", p, possible)
		}
	}
	k.admission(e)
	if e.TLS != nil && e.TLS.KeyStore == "" {
		k.errorf(e.Path+".tls", "TLS needs a key store: set tls.key_store, or sslContext's keyStore")
	}
	for _, pattern := range e.AllowedOrigins {
		if !isOriginPattern(pattern) {
			k.report.Add(Error, SourceOf(k.config, e.Path+".allowed_origins", "allowed_origins"),
				"no page's origin can match %.80q; give a site without a path, as in shop.example.com, *.example.com or https://localhost:*", pattern)
		}
	}
	if v := e.WireFormat.Version; v > 12 {
		k.errorf(e.Path+".wire_format.version", "OpenWire has the versions 1 to 12, not %d", v)
	}
	if size := e.WireFormat.CacheSize; size > 16383 {
		k.errorf(e.Path+".wire_format.cache_size", "can be at most 16383")
	}
	if e.AMQP.ProducerCredit > 65535 {
		k.errorf(e.Path+".amqp.producer_credit", "can be at most 65535")
	}
	if e.Published.Port > 65535 {
		k.errorf(e.Path+".published.port", "can be at most 65535")
	}
	if e.ClusterClients.Update {
		k.advertisedPeers(e.Path + ".cluster_clients.update")
	}
	for i, pattern := range e.ClusterClients.Filter {
		if _, err := regexp.Compile(pattern); err != nil {
			k.errorf(index(e.Path+".cluster_clients.filter", i), "%v", err)
		}
	}
}

func (k *checker) advertisedPeers(path string) {
	const problem = "failover clients are told only of the brokers that this one dials; for those that dial it, "
	switch groups := TrustedBridgeGroups(k.config.Security); {
	case IsOpen(k.config.Security) && !slices.ContainsFunc(groups, isEveryone):
		k.warnf(path, problem+`add security: {trusted_bridges: "*"} in YAML, which trusts everyone who can reach this broker`)
	case len(groups) == 0:
		k.warnf(path, problem+"add the group of their bridges' login to security.trusted_bridges in YAML")
	}
}

func (k *checker) forwardedUserIDs() {
	s := k.config.Security
	admitsBridges := s.Permissions == nil || len(s.Permissions.Bridges) > 0
	if s.PopulateUserID && !IsOpen(s) && admitsBridges && len(TrustedBridgeGroups(s)) == 0 {
		k.warnf("security.populate_user_id", "if another broker's bridge dials this one, its messages get the bridge's login as their JMSXUserID; "+
			"to keep the sender's, add security: {trusted_bridges: [GROUP]} in YAML, with a group that only the bridges' logins are in")
	}
}

func samePort(a, b string) bool {
	hostA, portA, _ := splitAddress(a)
	hostB, portB, _ := splitAddress(b)
	everywhere := func(host string) bool { return host == "" || net.ParseIP(host).IsUnspecified() }
	return portA != 0 && portA == portB && (hostA == hostB || everywhere(hostA) || everywhere(hostB))
}

func (k *checker) bridges(all []BridgePlan) {
	if s := k.config.Security; !IsOpen(s) && slices.ContainsFunc(s.TrustedBridges, isEveryone) {
		k.errorf("security.trusted_bridges", "cannot be every login; put the bridges' users in a group, and name that")
	}
	for i, b := range all {
		path := index("network", i)
		if j := slices.IndexFunc(all[:i], func(o BridgePlan) bool { return o.Name == b.Name }); j >= 0 {
			k.errorf(path+".name", "%s has a bridge named %q already", k.describe(index("network", j)), b.Name)
		}
		k.peerTrust(b)
		if b.AdvisoryAckPercentage > 100 {
			k.errorf(path+".advisory_ack_percentage", "can be at most 100")
		}
	}
}
