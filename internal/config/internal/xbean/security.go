package xbean

import (
	"cmp"
	"slices"
	"strings"

	"github.com/amqd/amqd/internal/config/internal/tree"
)

// guards are the plugins for logins and for permissions that the broker has, less the waived ones.
type guards struct {
	logins, permissions []*element
}

func countGuards(r *reader, e *element, _ *tree.Node) {
	for _, child := range e.children {
		plugin := r.normalize(child)
		switch _, waived := r.Waivers[waiverOf(plugin)]; {
		case waived:
		case strings.HasSuffix(plugin.name, "AuthenticationPlugin"):
			r.guards.logins = append(r.guards.logins, plugin)
		case plugin.name == "authorizationPlugin":
			r.guards.permissions = append(r.guards.permissions, plugin)
		}
	}
}

// finishGuards judges what the plugins mean together.
func (r *reader) finishGuards(root *tree.Node) {
	logins, permissions := r.guards.logins, r.guards.permissions
	// Each of Classic's plugins can turn a client away, so adding up their users or grants would admit more.
	if len(logins) > 1 {
		remedy := "remove or waive the others"
		if last := len(logins) - 1; slices.ContainsFunc(logins[:last], func(e *element) bool { return e.name == logins[last].name }) {
			remedy = "remove the others" // their waiver would take the last one too
		}
		r.report.Add(tree.Error, logins[1].at, "is a second plugin for logins, and Classic asks only the last; %s", remedy)
	}
	if len(permissions) > 1 {
		r.report.Add(tree.Error, permissions[1].at,
			"is the second of its kind, and amqd cannot demand a grant from each; make them one")
	}
	if slices.ContainsFunc(logins, func(e *element) bool { return e.name == "simpleAuthenticationPlugin" }) {
		r.refuseGrantsToUsers(root.Get("security.permissions"))
	}
}

// refuseGrantsToUsers keeps grants that do nothing in Classic from coming into force.
func (r *reader) refuseGrantsToUsers(permissions *tree.Node) {
	for _, grant := range append(slices.Clip(permissions.Items("destinations")), permissions.Get("temporary")) {
		if byUser := grant.Get("by_user"); byUser != nil {
			r.report.Add(tree.Error, byUser.Source, "grants nothing to the logins of a simpleAuthenticationPlugin, "+
				"which Classic knows only by their groups; take groupClass out, and name groups")
		}
	}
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
		holds:  rules{"authorizationMap": authorizationMap, "cachedLDAPAuthorizationMap": cachedLDAPMap},
		others: blocking("amqd reads permissions only from an authorizationMap or a cachedLDAPAuthorizationMap"),
	}},
	then: func(r *reader, e *element, _ *tree.Node) {
		if len(e.find(func(*element) bool { return true })) < 3 {
			r.refuse(e.at, e.name, "has no map of permissions")
		}
	},
}

var grantAttrs = attrs{
	"read": to("read", trimmed), "write": to("write", trimmed), "admin": to("admin", trimmed),
	"groupClass": noted("by_user", trimmed),
}

var authorizationEntries = wrapper(rules{"authorizationEntry": {
	entry: "destinations",
	attrs: with(grantAttrs, attrs{
		"queue":     to("queue", trimmed),
		"topic":     to("topic", trimmed),
		"tempQueue": unless("false", blocking("put these rights in a tempDestinationAuthorizationEntry")),
		"tempTopic": unless("false", blocking("put these rights in a tempDestinationAuthorizationEntry")),
	}),
	holds: rules{"destination": ownDestination},
	then: func(_ *reader, e *element, grant *tree.Node) {
		isSet := func(name string) bool {
			return e.raw(name) != "" && !strings.EqualFold(strings.TrimSpace(e.raw(name)), "false")
		}
		if isSet("tempQueue") || isSet("tempTopic") {
			grant.Set(refusedNote, "true", e.at)
		}
	},
}})

// refusedNote marks a grant that a waiver leaves out as a whole.
const refusedNote = notePrefix + "refused"

// Classic, too, does not look at the destination of the temporary entry or of the default one.
const unusedDestination = "queue topic tempQueue tempTopic"

var authorizationMap = &rule{
	group: "security.permissions",
	attrs: attrs{"groupClass": grantAttrs["groupClass"]},
	holds: rules{
		"authorizationEntries": authorizationEntries,
		"entries":              authorizationEntries,
		"defaultEntry": wrapper(rules{"authorizationEntry": {
			group: notePrefix + "default", attrs: grantAttrs, tuning: unusedDestination,
		}}),
		"tempDestinationAuthorizationEntry": {
			group: "temporary", attrs: grantAttrs, tuning: unusedDestination,
			holds: rules{"tempDestinationAuthorizationEntry": {attrs: grantAttrs, tuning: unusedDestination}},
		},
	},
	then: func(r *reader, e *element, permissions *tree.Node) {
		permissions.Set("bridges", "*", e.at) // Classic has no such right, and its bridges must go on working
		if grants := permissions.Get("destinations"); grants != nil {
			grants.Children = slices.DeleteFunc(grants.Children, func(grant *tree.Node) bool {
				return grant.Get(refusedNote) != nil
			})
		}
		inherited := permissions.Get(notePrefix + "groupClass")
		for _, grant := range permissions.Items("destinations") {
			r.groupClass(grant, inherited)
		}
		if grant := permissions.Get("temporary"); grant != nil {
			r.groupClass(grant, inherited)
		}
		// The default entry's grants add to those of every destination. It does not inherit the map's class.
		if grant := permissions.Get(notePrefix + "default"); grant != nil {
			r.groupClass(grant, nil)
			for _, kind := range []string{"queue", "topic"} {
				entry := permissions.Append("destinations", tree.Map, grant.Source)
				entry.Set(kind, ">", grant.Source)
				entry.Merge(grant.Clone())
			}
		}
	},
}

// The classes by which Classic's login modules name a user and its groups.
const (
	userPrincipal  = "org.apache.activemq.jaas.UserPrincipal"
	groupPrincipal = "org.apache.activemq.jaas.GroupPrincipal"
)

// groupClass settles whether the names in a grant are those of groups or of users.
func (r *reader) groupClass(grant, inherited *tree.Node) {
	switch class := cmp.Or(grant.Get(notePrefix+"groupClass"), inherited); {
	case class == nil || class.Text == groupPrincipal:
	case class.Text == userPrincipal:
		grant.Set("by_user", "true", class.Source)
	default:
		r.refuse(class.Source, "groupClass", "amqd's logins have no "+class.Text+", so this grants nothing; "+
			"write "+groupPrincipal+" for groups, or "+userPrincipal+" for users. A waiver reads the names as groups")
	}
}
