package network

import (
	"cmp"
	"slices"
	"strings"

	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/wildcard"
	"github.com/amqd/amqd/openwire"
)

const (
	consumerPrefix = openwire.AdvisoryPrefix + "Consumer."
	virtualPrefix  = openwire.AdvisoryPrefix + "VirtualDestination.Consumer."
	tempAdvisories = openwire.AdvisoryPrefix + "TempQueue," + openwire.AdvisoryPrefix + "TempTopic"
)

// settings govern one bridge. They come from a connector, or from the peer that dialled.
type settings struct {
	name, token    string
	duplex         bool
	user, password string

	messageTTL, consumerTTL int // negative is no limit

	included, excluded, static patterns
	durable                    patterns // topics to subscribe to durably from the start
	forcedDurable              patterns // topics whose every subscriber counts as durable
	filter                     string   // the consumer advisories to ask for, if not those of included
	staticOnly, dynamicOnly    bool
	syncDurable, temporaries   bool
	virtualConsumers           bool

	conduit, conduitRelayed        bool
	decreasePriority               bool
	priorityBase                   int
	suppressTopics, suppressQueues bool

	prefetch, advisoryPrefetch, advisoryAckPercentage int
	alwaysSync, compress, announceFailures            bool
	dispatchAsync, checkDuplicates                    bool // only for a Classic peer
}

func newSettings(p config.BridgePlan) *settings {
	return &settings{
		name: p.Name, token: p.ClientIDToken, duplex: p.Duplex, user: p.User, password: p.Password,
		messageTTL: int(p.MessageTTL), consumerTTL: int(p.ConsumerTTL),
		included: p.Included, excluded: p.Excluded, static: p.StaticallyIncluded, durable: p.DurableTopics,
		forcedDurable: forcedDurable(slices.Concat(p.Include, p.Static)),
		filter:        p.DestinationFilter, staticOnly: p.StaticOnly, dynamicOnly: p.DynamicOnly,
		syncDurable: p.SyncDurable, temporaries: *p.TempDestinations, virtualConsumers: p.VirtualConsumers,
		conduit: *p.Conduit, conduitRelayed: p.ConduitNetworkQueues,
		decreasePriority: *p.DecreasePriority, priorityBase: *p.PriorityBase,
		suppressTopics: *p.SuppressDuplicateTopics, suppressQueues: p.SuppressDuplicateQueues,
		prefetch: p.Prefetch, advisoryPrefetch: p.AdvisoryPrefetch, advisoryAckPercentage: p.AdvisoryAckPercentage,
		alwaysSync: *p.AlwaysSyncSend, compress: p.Compress, announceFailures: p.AdvisoryForFailedForward,
		dispatchAsync: *p.DispatchAsync, checkDuplicates: p.CheckDuplicatesOnDuplex,
	}
}

func defaultSettings() *settings {
	bridge := config.WithDefaults(config.Config{Network: []config.Bridge{{Name: "NC"}}}).Network[0]
	return newSettings(config.BridgePlan{Bridge: bridge})
}

const forceDurableOption = "forceDurable=true"

func forcedDurable(texts []string) (topics patterns) {
	for _, text := range texts {
		_, options, _ := strings.Cut(text, "?")
		if d, err := openwire.ParseDestination(text, openwire.KindTopic); err == nil && strings.Contains(options, forceDurableOption) {
			topics = append(topics, d.Members()...)
		}
	}
	return topics
}

// patterns are destinations, perhaps with wildcards.
type patterns []openwire.Destination

func (p patterns) any(d openwire.Destination, relation func(pattern, name string) bool) bool {
	return slices.ContainsFunc(p, func(pattern openwire.Destination) bool {
		return pattern.Kind == d.Kind && relation(pattern.Name, d.Name)
	})
}

func (p patterns) cover(d openwire.Destination) bool   { return p.any(d, wildcard.Covers) }
func (p patterns) overlap(d openwire.Destination) bool { return p.any(d, wildcard.Overlaps) }

// permits reports whether messages of d may cross or, for a wildcard, those of some that it matches.
func (s *settings) permits(d openwire.Destination) bool {
	switch {
	case d.IsTemporary():
		return s.temporaries && !d.IsWildcard() // which would draw on those of this broker's own clients
	case openwire.IsAdvisory(d), s.excluded.cover(d):
		return false
	}
	return len(s.included) == 0 || s.included.overlap(d) || s.static.overlap(d) || s.durable.overlap(d)
}

// consumerTopic returns the name of the topic on which d's consumers are announced.
func consumerTopic(prefix string, d openwire.Destination) string {
	if d.IsQueue() {
		return prefix + "Queue." + d.Name
	}
	return prefix + "Topic." + d.Name
}

// advisories returns the topics on which the bridge listens to its peer. It is zero for none.
func (s *settings) advisories() openwire.Destination {
	var names []string
	switch {
	case s.staticOnly:
		// Replies can only be bridged if their destinations are known.
		if !slices.ContainsFunc(s.static, openwire.Destination.IsTemporary) || !s.temporaries {
			return openwire.Destination{}
		}
	case s.filter != "":
		for _, d := range openwire.Topic(s.filter).Members() {
			if !openwire.IsAdvisory(d) {
				d.Name = consumerPrefix + d.Name
			}
			names = append(names, d.Name)
		}
	default:
		names = s.includedTopics(consumerPrefix)
		if s.virtualConsumers {
			names = append(names, s.includedTopics(virtualPrefix)...)
		}
	}
	if s.temporaries {
		names = append(names, tempAdvisories)
	}
	return openwire.Topic(strings.Join(names, ","))
}

func (s *settings) includedTopics(prefix string) (names []string) {
	if len(s.included) == 0 {
		return []string{prefix + ">"}
	}
	for _, d := range s.included {
		if !d.IsTemporary() { // whose consumers Classic does not ask for either
			names = append(names, consumerTopic(prefix, d))
		}
	}
	return names
}

// watchesConsumersOf reports whether the peer tells the bridge of d's consumers.
func (s *settings) watchesConsumersOf(d openwire.Destination) bool {
	return patterns(s.advisories().Members()).any(openwire.Topic(consumerTopic(consumerPrefix, d)), wildcard.Match)
}

func (s *settings) advisoryWindow() int { return cmp.Or(s.advisoryPrefetch, s.prefetch) }

// reaches reports whether a consumer or temporary destination, whose advisory came along
// path, may be passed on to broker: it is within consumerTTL, and has not been there before.
func (s *settings) reaches(path []openwire.BrokerID, broker openwire.BrokerID) bool {
	return within(path, s.consumerTTL) && !slices.Contains(path, broker)
}

func within(path []openwire.BrokerID, ttl int) bool { return ttl < 0 || len(path) < ttl }
