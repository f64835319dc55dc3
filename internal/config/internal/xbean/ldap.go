package xbean

import (
	"strings"

	"github.com/amqd/amqd/internal/config/internal/tree"
)

var cachedLDAPMap = &rule{
	group: "security.permissions",
	// These are Classic's defaults, where they differ from YAML's.
	implies: map[string]string{
		"bridges":            "*",
		"ldap.start_tls":     "false",
		"ldap.legacy_groups": "true",
		"ldap.bind_dn":       "uid=admin,ou=system",
		"ldap.queue_base":    "ou=Queue,ou=Destination,ou=ActiveMQ,ou=system",
		"ldap.topic_base":    "ou=Topic,ou=Destination,ou=ActiveMQ,ou=system",
		"ldap.temp_base":     "ou=Temp,ou=Destination,ou=ActiveMQ,ou=system",
	},
	attrs: attrs{
		"connectionURL":      noted("ldap.servers", trimmed),
		"connectionProtocol": noted("ldap.servers", trimmed),
		"connectionUsername": to("ldap.bind_dn", trimmed),
		"connectionPassword": to("ldap.bind_password", nil),
		"authentication":     unless("simple", blocking("amqd binds to a directory only with a name and a password")),

		"queueSearchBase": to("ldap.queue_base", trimmed),
		"topicSearchBase": to("ldap.topic_base", trimmed),
		"tempSearchBase":  to("ldap.temp_base", trimmed),

		"readPermissionGroupSearchFilter":  to("ldap.read_filter", trimmed),
		"writePermissionGroupSearchFilter": to("ldap.write_filter", trimmed),
		"adminPermissionGroupSearchFilter": to("ldap.admin_filter", trimmed),
		"permissionGroupMemberAttribute":   to("ldap.member_attribute", trimmed),

		"legacyGroupMapping": to("ldap.legacy_groups", boolean),
		"groupObjectClass":   to("ldap.group_class", trimmed),
		"groupNameAttribute": to("ldap.group_name_attribute", trimmed),
		"userObjectClass":    to("ldap.user_class", trimmed),
		"userNameAttribute":  to("ldap.user_name_attribute", trimmed),
		"groupClass":         unless(groupPrincipal, blocking("amqd takes a directory's groups only for groups of logins")),

		"refreshInterval": to("ldap.refresh", refreshInterval),
		"refreshDisabled": noted("ldap.refresh", boolean),
	},
	then: func(_ *reader, e *element, permissions *tree.Node) {
		for url := range strings.FieldsSeq(note(permissions, "connectionURL", "ldap://localhost:1024")) {
			scheme, rest, _ := strings.Cut(url, "://")
			if strings.EqualFold(scheme, "ldap") && note(permissions, "connectionProtocol", "") == "ssl" {
				url = "ldaps://" + rest
			}
			permissions.Append("ldap.servers", tree.Scalar, e.at).Text = url
		}
		if note(permissions, "refreshDisabled", "") == "true" {
			permissions.Set("ldap.refresh", "0s", e.at)
		}
	},
}

// refreshInterval leaves the default for -1, by which Classic asks the server to report changes.
func refreshInterval(r *reader, text string) (string, error) {
	switch text {
	case "-1":
		return "", nil
	case "0":
		return "1s", nil // as often as amqd looks
	}
	return millis(r, text)
}

// directoryKeyStores uses the JVM's stores for directories, as Classic does whatever its sslContext says.
func (r *reader) directoryKeyStores(root *tree.Node) {
	if root.Get("security.jaas") == nil && root.Get("security.permissions.ldap") == nil {
		return
	}
	for _, name := range []string{"keyStore", "keyStorePassword", "trustStore", "trustStorePassword"} {
		if value := r.scope.system["javax.net.ssl."+name]; value != "" {
			setting := sslContext.attrs[name]
			setting.path = "security.ldap." + setting.path
			r.set(root, tree.Source{File: "ACTIVEMQ_OPTS", Name: "javax.net.ssl." + name}, name, value, setting)
		}
	}
}
