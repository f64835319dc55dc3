package xbean

import "github.com/amqd/amqd/internal/config/internal/tree"

var policyMap = wrapper(rules{
	"policyEntries": wrapper(rules{"policyEntry": policyEntry("destinations")}),
	"entries":       wrapper(rules{"policyEntry": policyEntry("destinations")}),
	"defaultEntry":  wrapper(rules{"policyEntry": policyEntry(defaultPolicyNote)}),
})

// Where entries wait until finishPolicies has them all.
const (
	defaultPolicyNote = notePrefix + "defaultPolicy"
	redeliveryNote    = notePrefix + "redelivery"
	strictOrderNote   = notePrefix + "strictOrderDispatchPolicy"
)

var patternAttrs = attrs{
	"queue":     to("queue", trimmed),
	"topic":     to("topic", trimmed),
	"tempQueue": to("temp_queue", either("true", "true")), // Classic does not look at the value
	"tempTopic": to("temp_topic", either("true", "true")),
}

var policyAttrs = with(patternAttrs, attrs{
	"memoryLimit":                    to("memory_limit", size),
	"producerFlowControl":            to("flow_control", boolean),
	"sendFailIfNoSpace":              to("fail_if_no_space", boolean),
	"sendFailIfNoSpaceAfterTimeout":  to("fail_if_no_space_after", millis),
	"prioritizedMessages":            to("prioritized", boolean),
	"strictOrderDispatch":            to("strict_order", boolean),
	"useConsumerPriority":            to("consumer_priority", boolean),
	"allConsumersExclusiveByDefault": to("all_consumers_exclusive", boolean),
	"messageGroupMapFactoryType":     noted("max_groups and group_buckets", trimmed),
	"queuePrefetch":                  to("prefetch.queue", whole),
	"queueBrowserPrefetch":           to("prefetch.browser", whole),
	"topicPrefetch":                  to("prefetch.topic", whole),
	"durableTopicPrefetch":           to("prefetch.durable", whole),
	"expireMessagesPeriod":           to("expiry_sweep", isPositive),
	"persistJMSRedelivered":          to("flag_redelivered_after_crash", boolean),
	"enableAudit":                    to("detect_duplicates", boolean),
	"alwaysRetroactive":              to("always_retroactive", boolean),
	"gcInactiveDestinations":         noted("remove_when_idle", boolean),
	"inactiveTimeoutBeforeGC":        noted("remove_when_idle", millis),
	"inactiveTimoutBeforeGC":         noted("remove_when_idle", millis),
	"advisoryForDelivery":            to("advisories.delivered", boolean),
	"advisoryForDispatched":          to("advisories.dispatched", boolean),
	"advisoryForConsumed":            to("advisories.consumed", boolean),
	"advisoryForDiscardingMessages":  to("advisories.discarded", boolean),
	"advisoryForSlowConsumers":       to("advisories.slow_consumer", boolean),
	"advisoryForFastProducers":       to("advisories.fast_producer", boolean),
	"advisdoryForFastProducers":      to("advisories.fast_producer", boolean), // so spelt in early releases
	"advisoryWhenFull":               to("advisories.full", boolean),
	"sendAdvisoryIfNoConsumers":      to("advisories.no_consumer", boolean),
	"includeBodyForAdvisory":         to("advisories.include_body", boolean),

	"consumersBeforeDispatchStarts": to("dispatch_start.consumers", positive),
	"timeBeforeDispatchStarts":      to("dispatch_start.wait", millis),
	"maxDestinations":               to("max_destinations.count", count(0, "")),
	"gcWithNetworkConsumers":        unless("false", leftOut("a destination that a bridge consumes from is not idle")),
	"allowTempDestinationStealing":  to("allow_stealing", boolean),
	"usePrefetchExtension":          to("prefetch_extension", boolean),
	"storeUsageHighWaterMark": unless("100",
		leftOut("producers are held back only at the full limit; for a lower one, give this pattern a store_limit in YAML")),
})

var isPositive = numeric("a whole number of milliseconds", func(n int64) string {
	if n > 0 {
		return "true"
	}
	return "false"
})

func policyEntry(list string) *rule {
	return &rule{
		entry: list,
		attrs: policyAttrs,
		then:  finishGroupMap,
		tuning: `advancedMessageStatisticsEnabled advancedNetworkStatisticsEnabled blockedProducerWarningInterval
			cursorMemoryHighWaterMark doOptimzeMessageStorage lazyDispatch maxAuditDepth maxBrowsePageSize maxExpirePageSize
			maxPageSize maxProducersToAudit maxQueueAuditDepth
			minimumMessageSize optimizeMessageStoreInFlightLimit optimizedDispatch pendingDurableSubscriberPolicy
			reduceMemoryFootprint sendDuplicateFromStoreToDLQ useCache
			useTopicSubscriptionInflightStats`,
		holds: rules{
			"destination":                 ownDestination,
			"deadLetterStrategy":          deadLetterStrategy,
			"slowConsumerStrategy":        slowConsumerStrategy,
			"pendingMessageLimitStrategy": pendingLimitStrategy,
			"messageEvictionStrategy":     evictionStrategy,
			"subscriptionRecoveryPolicy":  recoveryPolicy,
			"networkBridgeFilterFactory":  bridgeFilterFactory,
			"dispatchPolicy":              dispatchPolicy,
			"messageGroupMapFactory":      groupMapFactory,
			"pendingQueuePolicy":          cursor("vmQueueCursor", "fileQueueCursor storeCursor"),
			"pendingSubscriberPolicy":     cursor("vmCursor", "fileCursor"),
			"messageInterceptorStrategy":  interceptorStrategy,
		},
	}
}

var headerInterceptors = &rule{
	holds: rules{"headerMessageInterceptorStrategy": {
		group: "headers",
		attrs: attrs{
			"forceDeliveryMode":      noted("persistent", boolean),
			"persistent":             noted("persistent", boolean),
			"forceExpiration":        noted("restamp", boolean),
			"zeroExpirationOverride": noted("default_ttl", millis),
			"expirationCeiling":      noted("max_ttl", millis),
			"futureOnly":             noted("future_only", boolean),
			"processNetworkMessages": to("include_bridged", boolean),
		},
		then: finishHeaders,
	}},
	others: blocking("amqd runs no Java, and this may change or refuse messages"),
}

var interceptorStrategy = &rule{
	holds: with(headerInterceptors.holds,
		rules{"chainMessageInterceptorStrategy": wrapper(rules{"messageStrategies": headerInterceptors})}),
	others: headerInterceptors.others,
}

// finishHeaders applies the attributes that Classic switches on separately.
func finishHeaders(_ *reader, e *element, headers *tree.Node) {
	if note(headers, "forceDeliveryMode", "") == "true" {
		headers.Set("persistent", note(headers, "persistent", "true"), e.at)
	}
	if note(headers, "forceExpiration", "") == "true" {
		headers.Set("restamp", "true", e.at)
		headers.Set("default_ttl", note(headers, "zeroExpirationOverride", "0s"), e.at)
		headers.Set("max_ttl", note(headers, "expirationCeiling", "0s"), e.at)
		headers.Set("future_only", note(headers, "futureOnly", "false"), e.at)
	}
	dropNotes(headers) // the next of a chain has its own
}

func cursor(inMemory, others string) *rule {
	return &rule{holds: rules{inMemory: {implies: map[string]string{notePrefix + inMemory: "true"}}}, tuning: others}
}

// Classic applies a dispatch policy to topics alone.
var dispatchPolicy = wrapper(rules{
	"strictOrderDispatchPolicy":     {implies: map[string]string{strictOrderNote: "true"}},
	"simpleDispatchPolicy":          everySubscriber,
	"roundRobinDispatchPolicy":      everySubscriber,
	"priorityDispatchPolicy":        everySubscriber,
	"priorityNetworkDispatchPolicy": judged(noEffect("a topic's message takes only the shortest route to a consumer")),
	"clientIdFilterDispatchPolicy": {
		group: "client_id_filter",
		attrs: attrs{"ptpClientId": to("property", nil), "ptpSuffix": noted("suffix", nil)},
		then: func(_ *reader, _ *element, filter *tree.Node) {
			if suffix := filter.Get(notePrefix + "ptpSuffix"); suffix != nil { // an empty one is not the default
				filter.Set("suffix", suffix.Text, suffix.Source)
			}
		},
	},
})

var everySubscriber = judged(noEffect("it only decides which subscriber is served first, and each gets every message"))

func deadLetter(strategy string, own attrs, holds rules) *rule {
	return &rule{
		group:   "dead_letter",
		implies: map[string]string{"strategy": strategy},
		attrs: with(own, attrs{
			"processExpired":       to("expired", boolean),
			"processNonPersistent": to("non_persistent", boolean),
			"expiration":           to("expiration", millis),
		}),
		tuning: "enableAudit maxAuditDepth maxProducersToAudit",
		holds:  holds,
	}
}

var deadLetterStrategy = wrapper(rules{
	"discarding": deadLetter("discard", nil, nil),
	"sharedDeadLetterStrategy": deadLetter("shared", nil, rules{
		"deadLetterQueue": wrapper(destinationRules("destination", func(node *tree.Node, kind, name string, at tree.Source) {
			node.Set("destination", kind+"://"+name, at)
		})),
	}),
	"individualDeadLetterStrategy": deadLetter("individual", attrs{
		"queuePrefix":                     noted("prefix", trimmed),
		"topicPrefix":                     noted("prefix", trimmed),
		"queueSuffix":                     noted("suffix", trimmed),
		"topicSuffix":                     noted("suffix", trimmed),
		"useQueueForQueueMessages":        noted("use_topic", negated),
		"useQueueForTopicMessages":        noted("use_topic", negated),
		"destinationPerDurableSubscriber": to("per_subscriber", boolean),
	}, nil),
})

var abortAttrs = attrs{
	"checkPeriod":            to("check_period", millis),
	"maxSlowDuration":        to("max_duration", millis),
	"maxSlowCount":           to("max_count", positive),
	"abortConnection":        to("connection", boolean),
	"ignoreNetworkConsumers": to("include_bridges", negated),
}

var slowConsumerStrategy = wrapper(rules{
	"abortSlowConsumerStrategy": {group: "abort_slow_consumer", attrs: abortAttrs, tuning: "name"},
	"abortSlowAckConsumerStrategy": {
		group:   "abort_slow_consumer",
		implies: map[string]string{"max_time_since_ack": "30s"},
		attrs: with(abortAttrs, attrs{
			"maxTimeSinceLastAck": to("max_time_since_ack", millis),
			"ignoreIdleConsumers": to("include_idle", negated),
		}),
		tuning: "name",
	},
})

var pendingLimitStrategy = wrapper(rules{
	"constantPendingMessageLimitStrategy": {attrs: attrs{"limit": to("pending_limit.count", count(0, ""))}},
	"prefetchRatePendingMessageLimitStrategy": {
		group:   "pending_limit",
		implies: map[string]string{"multiplier": "0.5"},
		attrs:   attrs{"multiplier": to("multiplier", trimmed)},
	},
})

func eviction(name string, own attrs) *rule {
	return &rule{
		group:   notePrefix + "eviction",
		implies: map[string]string{"evict": name},
		attrs: with(own, attrs{
			"expiryCheckEnabled": unless("true",
				leftOut("expired messages always go first, so a slow subscriber loses fewer live ones")),
		}),
		tuning: "evictExpiredMessagesHighWatermark",
	}
}

var evictionStrategy = wrapper(rules{
	"oldestMessageEvictionStrategy":                   eviction("oldest", nil),
	"oldestMessageWithLowestPriorityEvictionStrategy": eviction("lowest_priority", nil),
	"uniquePropertyMessageEvictionStrategy":           eviction("superseded", attrs{"propertyName": to("property", trimmed)}),
})

var recoveryPolicies = rules{
	"lastImageSubscriptionRecoveryPolicy": {implies: map[string]string{"retain.count": "1"}},
	"fixedCountSubscriptionRecoveryPolicy": {
		implies: map[string]string{"retain.count": "100"},
		attrs:   attrs{"maximumSize": to("retain.count", whole)},
	},
	"fixedSizedSubscriptionRecoveryPolicy": {
		implies: map[string]string{"retain.size": "64KiB"},
		attrs:   attrs{"maximumSize": to("retain.size", trimmed)},
		tuning:  "useSharedBuffer",
	},
	"timedSubscriptionRecoveryPolicy": {
		implies: map[string]string{"retain.age": "1m"},
		attrs:   attrs{"recoverDuration": to("retain.age", millis)},
	},
	"noSubscriptionRecoveryPolicy":         {},
	"queryBasedSubscriptionRecoveryPolicy": judged(blocking("amqd runs no Java, so retroactive consumers would miss what the query finds")),
}

var recoveryPolicy = wrapper(with(recoveryPolicies, rules{
	"retainedMessageSubscriptionRecoveryPolicy": wrapper(rules{"wrapped": wrapper(recoveryPolicies)}),
}))

var bridgeFilterFactory = &rule{
	tuning: "defaultNetworkBridgeFilterFactory",
	holds: rules{"conditionalNetworkBridgeFilterFactory": {
		attrs: attrs{
			"replayWhenNoConsumers": to("replay.when_no_consumers", boolean),
			"replayDelay":           to("replay.delay", millis),
			"selectorAware":         to("replay.selector_aware", boolean),
			"rateLimit":             to("bridge_rate.limit", positive),
			"rateDuration":          to("bridge_rate.period", millis),
		},
	}},
}
