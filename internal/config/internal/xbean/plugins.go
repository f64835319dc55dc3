package xbean

import (
	"cmp"
	"strings"

	"github.com/amqd/amqd/internal/config/internal/tree"
)

const discardNote = notePrefix + "discard"

var onlyLogs = judged(leftOut("amqd has no such tracing; use advisories, or --log-level debug"))

var plugins = &rule{
	holds: rules{
		"simpleAuthenticationPlugin":          simpleAuthentication,
		"jaasAuthenticationPlugin":            jaas(map[string]string{"realm": "activemq-domain"}, attrs{"configuration": to("realm", trimmed)}),
		"jaasCertificateAuthenticationPlugin": jaas(map[string]string{"certificate_realm": "activemq-domain"}, attrs{"configuration": to("certificate_realm", trimmed)}),
		"jaasDualAuthenticationPlugin": jaas(
			map[string]string{"realm": "activemq-domain", "certificate_realm": "activemq-ssl-domain"},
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
			"dropOnly":            unless("", leftOut("these dead letters are kept; give their patterns the discarding strategy")),
		}},

		"destinationsPlugin":             judged(needless("the store remembers empty destinations")),
		"runtimeConfigurationPlugin":     judged(leftOut("amqd does not watch the file; SIGHUP reloads users, permissions and certificates")),
		"loggingBrokerPlugin":            onlyLogs,
		"traceBrokerPathPlugin":          onlyLogs,
		"udpTraceBrokerPlugin":           onlyLogs,
		"multicastTraceBrokerPlugin":     onlyLogs,
		"connectionDotFilePlugin":        onlyLogs,
		"destinationDotFilePlugin":       onlyLogs,
		"destinationPathSeparatorPlugin": judged(blocking(`amqd separates names by "." alone, so patterns and permissions would change`)),
		"virtualSelectorCacheBrokerPlugin": judged(
			blocking("amqd forgets a consumer's selector when it leaves, so a selectorAware queue would miss messages meanwhile")),
	},
	others: blocking("amqd runs no Java plugin, and this one may guard access"),
	then:   refuseChains,
}

// refuseChains refuses a second plugin for logins or for permissions. Each of Classic's
// can turn a client away, so adding up their users or grants would admit more.
func refuseChains(r *reader, e *element, _ *tree.Node) {
	var logins, permissions int
	for _, child := range e.children {
		plugin := r.normalize(child)
		if _, waived := r.Waivers[waiverOf(plugin)]; waived {
			continue
		}
		if strings.HasSuffix(plugin.name, "AuthenticationPlugin") {
			if logins++; logins == 2 {
				r.report.Add(tree.Error, plugin.at, "is a second plugin for logins, and Classic asks only the last; remove or waive the others")
			}
		} else if plugin.name == "authorizationPlugin" {
			if permissions++; permissions == 2 {
				r.report.Add(tree.Error, plugin.at, "is the second of its kind, and amqd cannot demand a grant from each; make them one")
			}
		}
	}
}

var redeliveryPlugin = &rule{
	group: redeliveryNote,
	attrs: attrs{
		"sendToDlqIfMaxRetriesExceeded": noted("redelivery.discard", negated),
		"fallbackToDeadLetter":          unless("true", leftOut("a destination without a redelivery policy keeps its dead letters")),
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

var simpleAuthentication = &rule{
	group:   "security",
	implies: map[string]string{"require_login": "true"},
	attrs: attrs{
		"anonymousAccessAllowed": noted("anonymous", boolean),
		"anonymousUser":          noted("anonymous.user", trimmed),
		"anonymousGroup":         noted("anonymous.group", trimmed),
	},
	holds: rules{
		"users": wrapper(rules{"authenticationUser": {entry: "users", attrs: attrs{
			"username": to("name", nil), "password": to("password", nil), "groups": to("groups", trimmed),
		}}}),
		"userPasswords": judged(blocking("amqd reads inline logins only as authenticationUser elements")),
		"userGroups":    judged(blocking("amqd reads inline logins only as authenticationUser elements")),
	},
	then: func(_ *reader, e *element, security *tree.Node) {
		if note(security, "anonymousAccessAllowed", "") == "true" {
			security.Set("anonymous.user", note(security, "anonymousUser", "anonymous"), e.at)
			security.Set("anonymous.group", note(security, "anonymousGroup", "anonymous"), e.at)
		}
	},
}

func jaas(realms map[string]string, own attrs) *rule {
	return &rule{
		group: "security.jaas", implies: realms, attrs: own, tuning: "discoverLoginConfig",
		then: func(r *reader, e *element, jaas *tree.Node) { jaas.Set("file", r.loginConfig(), e.at) },
	}
}

func (r *reader) loginConfig() string {
	path, _ := directory(r, r.scope.system["java.security.auth.login.config"])
	return cmp.Or(path, r.scope.inConf("login.config"))
}

var authorization = &rule{
	holds: rules{"map": {
		holds:  rules{"authorizationMap": authorizationMap},
		others: blocking("amqd reads permissions only from an authorizationMap, and from no directory or Java code"),
	}},
	then: func(r *reader, e *element, _ *tree.Node) {
		if len(e.find(func(*element) bool { return true })) < 3 {
			r.refuse(e.at, e.name, "has no map of permissions")
		}
	},
}

var grantAttrs = attrs{"read": to("read", trimmed), "write": to("write", trimmed), "admin": to("admin", trimmed)}

var authorizationEntries = wrapper(rules{"authorizationEntry": {
	entry: "destinations",
	attrs: with(grantAttrs, attrs{
		"queue":     to("queue", trimmed),
		"topic":     to("topic", trimmed),
		"tempQueue": unless("false", blocking("put these rights in a tempDestinationAuthorizationEntry")),
		"tempTopic": unless("false", blocking("put these rights in a tempDestinationAuthorizationEntry")),
	}),
	holds:  rules{"destination": ownDestination},
	tuning: "groupClass",
}})

var authorizationMap = &rule{
	group:  "security.permissions",
	tuning: "groupClass",
	holds: rules{
		"authorizationEntries": authorizationEntries,
		"entries":              authorizationEntries,
		"defaultEntry": wrapper(rules{"authorizationEntry": {
			group: notePrefix + "default", attrs: grantAttrs, tuning: "groupClass queue topic",
		}}),
		"tempDestinationAuthorizationEntry": repeated("tempDestinationAuthorizationEntry", &rule{
			attrs: attrs{
				"read": to("temporary.read", trimmed), "write": to("temporary.write", trimmed), "admin": to("temporary.admin", trimmed),
			},
			tuning: "groupClass queue topic tempQueue tempTopic",
			then:   func(_ *reader, e *element, permissions *tree.Node) { permissions.Make("temporary", tree.Map, e.at) },
		}),
	},
	then: func(_ *reader, e *element, permissions *tree.Node) {
		permissions.Set("bridges", "*", e.at) // Classic has no such right, and its bridges must go on working
		// The default entry's grants add to those of every destination.
		if grants := permissions.Get(notePrefix + "default"); grants != nil {
			for _, kind := range []string{"queue", "topic"} {
				entry := permissions.Append("destinations", tree.Map, grants.Source)
				entry.Set(kind, ">", grants.Source)
				entry.Merge(grants.Clone())
			}
		}
	},
}
