package xbean

import "strconv"

const discardNote = notePrefix + "discard"

var onlyLogs = judged(leftOut("amqd has no such tracing; use advisories, or --log-level debug"))

var plugins = &rule{
	holds: rules{
		"simpleAuthenticationPlugin": simpleAuthentication,
		"jaasAuthenticationPlugin": jaas(map[string]string{"realm": "activemq-domain"},
			attrs{"configuration": to("realm", trimmed)}),
		"jaasCertificateAuthenticationPlugin": jaas(map[string]string{"certificate_realm": "activemq-domain"},
			attrs{"configuration": to("certificate_realm", trimmed)}),
		"jaasDualAuthenticationPlugin": jaas(
			map[string]string{
				"realm": "activemq-domain", "certificate_realm": "activemq-ssl-domain", "tls_needs_certificate": "true",
			},
			attrs{"configuration": to("realm", trimmed), "sslConfiguration": to("certificate_realm", trimmed)}),
		"authorizationPlugin": authorization,

		"statisticsBrokerPlugin": {implies: map[string]string{"statistics": "true"}},
		"timeStampingBrokerPlugin": {group: "time_stamping", attrs: attrs{
			"zeroExpirationOverride": to("default_ttl", millis),
			"ttlCeiling":             to("max_ttl", millis),
			"futureOnly":             to("future_only", boolean),
			"processNetworkMessages": to("include_bridged", boolean),
		}},
		"forcePersistencyModeBrokerPlugin": {
			implies: map[string]string{"force_persistent": "false"},
			attrs:   attrs{"persistenceFlag": to("force_persistent", boolean)},
		},
		"redeliveryPlugin": redeliveryPlugin,
		"discardingDLQBrokerPlugin": {group: discardNote, tuning: "reportInterval", attrs: attrs{
			"dropAll":             noted("dead_letter.strategy", boolean),
			"dropTemporaryQueues": noted("dead_letter.strategy", boolean),
			"dropTemporaryTopics": noted("dead_letter.strategy", boolean),
			"dropOnly":            noted("dead_letter.discard_names", alternatives),
		}},

		"destinationsPlugin":         judged(noEffect("the store remembers empty destinations")),
		"runtimeConfigurationPlugin": runtimeConfigurationPlugin,
		"loggingBrokerPlugin":        onlyLogs,
		"traceBrokerPathPlugin":      judged(leftOut("messages get no property that lists the brokers on their way")),
		"udpTraceBrokerPlugin":       onlyLogs,
		"multicastTraceBrokerPlugin": onlyLogs,
		"connectionDotFilePlugin":    onlyLogs,
		"destinationDotFilePlugin":   onlyLogs,

		"destinationPathSeparatorPlugin":   pathSeparatorPlugin,
		"virtualSelectorCacheBrokerPlugin": selectorCachePlugin,
	},
	others: blocking("amqd runs no Java plugin, and this one may guard access"),
	then:   countGuards,
}

// runtimeConfigurationPlugin watches only if it has a period. Classic otherwise waits to be told, as amqd does.
var runtimeConfigurationPlugin = &rule{
	attrs: attrs{"checkPeriod": to("watch.period", func(r *reader, text string) (string, error) {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil && n <= 0 {
			return "", nil
		}
		return millis(r, text)
	})},
}

var redeliveryPlugin = &rule{
	group: redeliveryNote,
	attrs: attrs{
		"sendToDlqIfMaxRetriesExceeded": noted("redelivery.discard", negated),
		"fallbackToDeadLetter":          noted("redelivery.discard", boolean),
	},
	holds: rules{"redeliveryPolicyMap": repeated("redeliveryPolicyMap", wrapper(rules{
		"redeliveryPolicyEntries": redeliveryPolicies("entries"),
		"entries":                 redeliveryPolicies("entries"),
		"defaultEntry":            redeliveryPolicies("default"),
	}))},
}

func redeliveryPolicies(list string) *rule {
	return wrapper(rules{"redeliveryPolicy": {
		entry: list,
		attrs: with(patternAttrs, attrs{
			"maximumRedeliveries":       to("max_redeliveries", limit),
			"initialRedeliveryDelay":    to("initial_delay", millis),
			"redeliveryDelay":           to("delay", millis),
			"maximumRedeliveryDelay":    to("max_delay", millis),
			"useExponentialBackOff":     noted("multiplier", boolean),
			"backOffMultiplier":         noted("multiplier", trimmed),
			"useCollisionAvoidance":     noted("jitter", boolean),
			"collisionAvoidancePercent": noted("jitter", percent),
		}),
		holds:  rules{"destination": ownDestination},
		tuning: "preDispatchCheck",
		then:   finishRedelivery,
	}})
}
