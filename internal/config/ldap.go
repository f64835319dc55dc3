package config

import (
	"cmp"
	"time"
)

// LDAP says how to use a directory, such as OpenLDAP or Active Directory. With Users, it checks logins.
// TLS, Timeout and the cache also serve the directories of a login.config and of Permissions.
type LDAP struct {
	LDAPConnection `yaml:",inline"`
	// TLS says whom to trust. It inherits nothing from the broker's TLS.
	TLS *TLS `yaml:"tls,omitempty"`
	// Timeout bounds the wait for a connection, and for each answer.
	Timeout time.Duration `yaml:"timeout,omitempty" default:"5s"`
	// CacheTime is how long a login that succeeded is repeated without asking. Zero asks each time.
	CacheTime *time.Duration `yaml:"cache_time,omitempty" default:"30s"`
	// CacheSize is the most logins that are remembered.
	CacheSize int `yaml:"cache_size,omitempty" default:"10000"`
	// Users, if set, checks the logins that nothing else in Security admits.
	Users  *LDAPUsers  `yaml:"users,omitempty"`
	Groups *LDAPGroups `yaml:"groups,omitempty"`
}

// LDAPConnection names the servers of one directory, and the broker's account there.
type LDAPConnection struct {
	// Servers are ldap:// or ldaps:// URLs, which are tried in turn.
	Servers []string `yaml:"servers,omitempty"`
	// StartTLS encrypts connections to ldap:// servers. It defaults to true.
	StartTLS *bool `yaml:"start_tls,omitempty"`
	// BindDN is the account that searches. Without one, searches are anonymous.
	BindDN       string `yaml:"bind_dn,omitempty"`
	BindPassword string `yaml:"bind_password,omitempty" secret:"true"`
}

// LDAPUsers says how to find a user's entry: by a search under Base, or at DN.
// In Filter and DN, {user} stands for the name that the client gives.
type LDAPUsers struct {
	Base     string `yaml:"base,omitempty"`
	Filter   string `yaml:"filter,omitempty"`
	OneLevel bool   `yaml:"one_level,omitempty"` // look only directly under Base
	DN       string `yaml:"dn,omitempty"`
	// NameAttribute holds the name by which the broker knows the user. It defaults
	// to the first attribute that Filter or DN compares with {user}.
	NameAttribute string `yaml:"name_attribute,omitempty"`
	// GroupAttribute, if set, is an attribute of the user whose values are names of groups.
	GroupAttribute string `yaml:"group_attribute,omitempty"`
}

// LDAPGroups says how to find a user's groups. In Filter, {dn} and {user} stand for the user.
type LDAPGroups struct {
	Base          string `yaml:"base,omitempty"`
	Filter        string `yaml:"filter,omitempty" default:"(member={dn})"`
	OneLevel      bool   `yaml:"one_level,omitempty"`
	NameAttribute string `yaml:"name_attribute,omitempty" default:"cn"`
	// NestedFilter, if set, finds the groups that the group {dn} belongs to.
	NestedFilter string `yaml:"nested_filter,omitempty"`
}

// LDAPPermissions says where a directory keeps grants (cachedLDAPAuthorizationMap). Under QueueBase and
// TopicBase is an entry for each pattern, and under that one for each right. TempBase has those directly.
type LDAPPermissions struct {
	// LDAPConnection defaults to that of Security.LDAP, unless it has Servers.
	LDAPConnection `yaml:",inline"`

	QueueBase string `yaml:"queue_base,omitempty"`
	TopicBase string `yaml:"topic_base,omitempty"`
	TempBase  string `yaml:"temp_base,omitempty"`

	ReadFilter      string `yaml:"read_filter,omitempty" default:"(cn=Read)"`
	WriteFilter     string `yaml:"write_filter,omitempty" default:"(cn=Write)"`
	AdminFilter     string `yaml:"admin_filter,omitempty" default:"(cn=Admin)"`
	MemberAttribute string `yaml:"member_attribute,omitempty" default:"member"`

	// LegacyGroups takes a member "cn=NAME" for the group NAME, and looks nothing up.
	// Otherwise a member is the DN of a group or a user, which the settings below tell apart.
	LegacyGroups       bool   `yaml:"legacy_groups,omitempty"`
	GroupClass         string `yaml:"group_class,omitempty" default:"groupOfNames"`
	GroupNameAttribute string `yaml:"group_name_attribute,omitempty" default:"cn"`
	UserClass          string `yaml:"user_class,omitempty" default:"person"`
	UserNameAttribute  string `yaml:"user_name_attribute,omitempty" default:"uid"`

	// Refresh is the time between readings. With zero, only a start and a reload read.
	Refresh *time.Duration `yaml:"refresh,omitempty" default:"30s"`
}

// LDAPSettings returns settings.LDAP, which may be absent, with its defaults.
func LDAPSettings(settings Security) LDAP { return withDefaults(*cmp.Or(settings.LDAP, new(LDAP))) }

// LDAPPermissionSettings returns Permissions.LDAP with its defaults and its servers, or nil.
func LDAPPermissionSettings(settings Security) *LDAPPermissions {
	if settings.Permissions == nil || settings.Permissions.LDAP == nil {
		return nil
	}
	p := withDefaults(*settings.Permissions.LDAP)
	if len(p.Servers) == 0 {
		shared := LDAPSettings(settings).LDAPConnection
		p.Servers, p.StartTLS = shared.Servers, cmp.Or(p.StartTLS, shared.StartTLS)
		if p.BindDN == "" {
			p.BindDN, p.BindPassword = shared.BindDN, shared.BindPassword
		}
	}
	return &p
}

func hasLDAPUsers(settings Security) bool { return settings.LDAP != nil && settings.LDAP.Users != nil }

// ldapWithoutUsers keeps what other directories share.
func ldapWithoutUsers(settings *LDAP) *LDAP {
	if settings == nil {
		return nil
	}
	shared := *settings
	shared.Users, shared.Groups = nil, nil
	return &shared
}

// ldap refuses settings that look like a guard and are none.
func (k *checker) ldap() {
	s := k.config.Security
	if s.LDAP == nil {
		return
	}
	servesPermissions := LDAPPermissionSettings(s) != nil && len(s.Permissions.LDAP.Servers) == 0
	unused := s.LDAP.Groups != nil || len(s.LDAP.Servers) > 0 && !servesPermissions
	if !hasLDAPUsers(s) && (unused || IsOpen(s) && k.config.HTTP.JAAS == nil) {
		k.errorf("security.ldap", "checks no login; add users, with a base and a filter")
	}
	if t := s.LDAP.TLS; t != nil && t.TrustStore == "" && t.VerifyHostName != nil && !*t.VerifyHostName {
		k.errorf("security.ldap.tls", "checks no host name and has no trust store, "+
			"so any public certificate would pass for the directory's; set trust_store")
	}
}

// ldapGuardLost is guardLost for directories.
func ldapGuardLost(was, now Security) (guard, path string) {
	if p := LDAPPermissionSettings(was); p != nil && p.TempBase != "" && now.Permissions != nil && now.Permissions.Temporary == nil {
		if next := LDAPPermissionSettings(now); next == nil || next.TempBase == "" {
			return "permissions on temporary destinations", "security.permissions.ldap.temp_base"
		}
	}
	if now.LDAP == nil {
		return "", ""
	}
	if lost := tlsGuardLost(LDAPSettings(was).TLS, cmp.Or(now.LDAP.TLS, new(TLS))); lost != "" {
		return lost + " for the directory", "security.ldap.tls"
	}
	return "", ""
}
