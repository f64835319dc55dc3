package config

import (
	"slices"
	"strings"
	"time"
)

// Security says who may log in and what they may do. The zero value admits
// everyone to everything, as Classic does without plugins.
type Security struct {
	// Users are the inline logins (simpleAuthenticationPlugin).
	Users []User `yaml:"users,omitempty"`
	// RequireLogin refuses unknown clients even when Users is empty, as a
	// simpleAuthenticationPlugin without users does. Users and JAAS imply it.
	RequireLogin bool `yaml:"require_login,omitempty"`
	// Anonymous, if set, admits clients that give neither name nor password.
	Anonymous *Anonymous `yaml:"anonymous,omitempty"`
	// JAAS, if set, checks the logins that Users and Anonymous do not admit.
	JAAS *JAAS `yaml:"jaas,omitempty"`
	// LDAP, if it has Users, checks the logins that nothing above admits.
	LDAP *LDAP `yaml:"ldap,omitempty"`
	// PopulateUserID stamps each message's JMSXUserID with its sender's login.
	PopulateUserID bool `yaml:"populate_user_id,omitempty"`
	// Permissions, if set, refuses whatever it does not grant (authorizationPlugin).
	Permissions *Permissions `yaml:"permissions,omitempty"`
	// TrustedBridges lists the groups whose logins are known to be other brokers, beside
	// those that Permissions.Bridges names. Failover clients may be sent to such a broker.
	// A broker without logins has no groups, and may list Everyone.
	TrustedBridges []string `yaml:"trusted_bridges,omitempty"`
	// FailedLogins says how much failed logins are slowed.
	FailedLogins FailedLogins `yaml:"failed_logins,omitempty"`
}

// IsOpen reports whether settings admit clients with no login being checked.
func IsOpen(settings Security) bool {
	return !settings.RequireLogin && len(settings.Users) == 0 && settings.Anonymous == nil && settings.JAAS == nil &&
		!hasLDAPUsers(settings)
}

// TrustedBridgeGroups returns the groups that the settings name as other brokers.
// Where there are logins, Everyone is not among them: any application's could then
// draw failover clients, and their passwords, to an address of its choice.
func TrustedBridgeGroups(settings Security) []string {
	groups := slices.Clone(settings.TrustedBridges)
	if IsOpen(settings) {
		return groups
	}
	if settings.Permissions != nil {
		groups = append(groups, settings.Permissions.Bridges...)
	}
	return slices.DeleteFunc(groups, isEveryone)
}

func isEveryone(group string) bool { return strings.TrimSpace(group) == Everyone }

// Everyone is the group that every login is in.
const Everyone = "*"

// User is one inline login. It has a Password or a PasswordHash, not both.
type User struct {
	Name     string `yaml:"name"`
	Password string `yaml:"password,omitempty" secret:"true"`
	// PasswordHash is a bcrypt hash, such as `htpasswd -nB` prints.
	PasswordHash string   `yaml:"password_hash,omitempty" secret:"true"`
	Groups       []string `yaml:"groups,omitempty"`
}

// Anonymous names the clients that do not log in. Both names default to "anonymous".
type Anonymous struct {
	User  string `yaml:"user,omitempty"`
	Group string `yaml:"group,omitempty"`
}

// JAAS names realms in a login.config file. With both realms set, a client that
// presents a certificate goes to CertificateRealm and any other to Realm.
type JAAS struct {
	// File is the path of login.config.
	File string `yaml:"file"`
	// Realm checks names and passwords. It is "activemq-domain" if neither realm is set.
	Realm string `yaml:"realm,omitempty"`
	// CertificateRealm checks client certificates.
	CertificateRealm string `yaml:"certificate_realm,omitempty"`
	// TLSNeedsCertificate refuses a TLS client that presents no certificate, whatever
	// its password, as jaasDualAuthenticationPlugin does.
	TLSNeedsCertificate bool `yaml:"tls_needs_certificate,omitempty"`
}

// Permissions lists grants. Those of all entries that match a destination add up.
type Permissions struct {
	Destinations []Permission `yaml:"destinations,omitempty"`
	// Temporary governs temporary queues and topics. If it is nil, every login may use them.
	Temporary *Grant `yaml:"temporary,omitempty"`
	// LDAP, if set, adds the grants that a directory holds.
	LDAP *LDAPPermissions `yaml:"ldap,omitempty"`
	// Bridges lists the groups whose logins may bring a bridge from another broker.
	Bridges []string `yaml:"bridges,omitempty"`
}

// Permission grants rights on the queues or the topics that a pattern matches.
// Exactly one of Queue and Topic is set; it may list several patterns with commas.
type Permission struct {
	Queue string `yaml:"queue,omitempty"`
	Topic string `yaml:"topic,omitempty"`
	Grant `yaml:",inline"`
}

// Grant lists, for each right, the groups that have it. "*" is every login.
type Grant struct {
	Read  []string `yaml:"read,omitempty"`  // consume and browse
	Write []string `yaml:"write,omitempty"` // send
	Admin []string `yaml:"admin,omitempty"` // create and remove
	// ByUser makes the names above those of users, and not of groups.
	ByUser bool `yaml:"by_user,omitempty"`
}

// FailedLogins slows the answer to a failed login. The wait starts at Delay and
// doubles with each recent failure from the same address, up to MaxDelay.
type FailedLogins struct {
	Delay    time.Duration `yaml:"delay,omitempty"`     // default 100ms
	MaxDelay time.Duration `yaml:"max_delay,omitempty"` // default 5s
}

// TLS holds the keys and rules of a listener or bridge (sslContext and URI options).
// A store is JKS, PKCS12 or PEM; its content tells which.
type TLS struct {
	// KeyStore holds our certificate chain and, unless KeyFile does, its private key.
	KeyStore         string `yaml:"key_store,omitempty"`
	KeyStorePassword string `yaml:"key_store_password,omitempty" secret:"true"`
	// KeyPassword opens the private key in a JKS store. It defaults to KeyStorePassword.
	KeyPassword string `yaml:"key_password,omitempty" secret:"true"`
	// KeyFile is the PEM private key of a PEM KeyStore, when kept apart from it.
	KeyFile string `yaml:"key_file,omitempty"`
	// TrustStore holds the certificates that vouch for peers. The default is the system's.
	TrustStore         string `yaml:"trust_store,omitempty"`
	TrustStorePassword string `yaml:"trust_store_password,omitempty" secret:"true"`
	// CRL is a file of certificate revocation lists, PEM or DER.
	CRL string `yaml:"crl,omitempty"`
	// ClientAuth says whether a listener asks clients for a certificate.
	ClientAuth ClientAuth `yaml:"client_auth,omitempty"`
	// VerifyHostName says whether the peer's certificate must name its host.
	// It defaults to true on a bridge and false on a listener.
	VerifyHostName *bool `yaml:"verify_host_name,omitempty"`
	// Protocols has Java's names: TLSv1.2, TLSv1.3. The default is those two.
	Protocols []string `yaml:"protocols,omitempty"`
	// CipherSuites has IANA names, as in Java. They govern TLS 1.2 and below.
	CipherSuites []string `yaml:"cipher_suites,omitempty"`
}

// ClientAuth is a listener's demand for client certificates.
type ClientAuth string

// The values of ClientAuth. The empty string means ClientAuthNone.
const (
	ClientAuthNone ClientAuth = "none"
	ClientAuthWant ClientAuth = "want" // wantClientAuth: verified if given
	ClientAuthNeed ClientAuth = "need" // needClientAuth
)
