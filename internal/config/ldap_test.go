package config

import (
	"reflect"
	"strings"
	"testing"
)

func TestCachedLDAPMapSaysTheSameAsYAML(t *testing.T) {
	xml := loadText(t, inBroker(`<plugins><jaasAuthenticationPlugin/><authorizationPlugin><map><cachedLDAPAuthorizationMap
		connectionURL="ldap://a/dc=x,dc=y  ldaps://b LDAP://c" connectionProtocol="ssl" connectionUsername="cn=broker" connectionPassword="hunter2"
		authentication="simple" queueSearchBase="ou=q" topicSearchBase="ou=t" legacyGroupMapping="false" groupObjectClass="group"
		userNameAttribute="sAMAccountName" readPermissionGroupSearchFilter="(cn=r)" refreshInterval="300000"/></map></authorizationPlugin></plugins>`),
		"ACTIVEMQ_OPTS=-Djavax.net.ssl.trustStorePassword=hunter2")
	yaml := loadText(t, `
security:
  jaas: {file: login.config}
  ldap: {tls: {trust_store_password: hunter2}}
  permissions:
    bridges: "*"
    ldap:
      servers: ["ldaps://a/dc=x,dc=y", "ldaps://b", "ldaps://c"]
      start_tls: false
      bind_dn: cn=broker
      bind_password: hunter2
      queue_base: ou=q
      topic_base: ou=t
      temp_base: ou=Temp,ou=Destination,ou=ActiveMQ,ou=system
      group_class: group
      user_name_attribute: sAMAccountName
      read_filter: (cn=r)
      refresh: 5m`)
	if !reflect.DeepEqual(xml.Security.Permissions, yaml.Security.Permissions) || !reflect.DeepEqual(xml.Security.LDAP, yaml.Security.LDAP) {
		t.Errorf("got:\n%s\nwant:\n%s", printed(t, xml), printed(t, yaml))
	}
	if strings.Contains(printed(t, xml), "hunter2") {
		t.Error("a password is printed")
	}
	for attributes, want := range map[string]string{"": "30s", `refreshInterval="-1"`: "30s", `refreshInterval="0"`: "1s", `refreshDisabled="true" refreshInterval="9"`: "0s"} {
		c := loadText(t, inBroker("<plugins><authorizationPlugin><map><cachedLDAPAuthorizationMap "+attributes+"/></map></authorizationPlugin></plugins>"))
		if p := LDAPPermissionSettings(c.Security); p.Refresh.String() != want || !p.LegacyGroups {
			t.Errorf("%s: got %+v, want legacy groups and a refresh of %s", attributes, p, want)
		}
	}
}

func TestLDAPThatGuardsNothingIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"{ldap: true}": "checks no login",
		"{ldap: {servers: 'ldaps://a'}, require_login: true}":                         "checks no login",
		"{ldap: {servers: 'ldaps://a', users: true, tls: {verify_host_name: false}}}": "any public certificate",
	} {
		write(t, "f", "security: "+text)
		_, report := Load(Inputs{Files: []string{"f"}})
		wantFindings(t, report.At(Error), want)
	}
}

func TestAReloadKeepsTheGuardsOfADirectory(t *testing.T) {
	const whole = "security: {ldap: {users: true, tls: {trust_store: ca.pem}}, permissions: {ldap: {queue_base: ou=q, temp_base: ou=t}}}"
	was := WithDefaults(loadText(t, whole))
	for without, want := range map[string]string{
		"queue_base: ou=q, ":           "",
		", temp_base: ou=t":            "permissions on temporary destinations",
		", tls: {trust_store: ca.pem}": "trust store for the directory",
	} {
		if got, _ := guardLost(was, WithDefaults(loadText(t, strings.Replace(whole, without, "", 1)))); got != want {
			t.Errorf("without %q: got %q, want %q", without, got, want)
		}
	}
}

func TestHTTPTakesTheDirectorysUsersOnlyWithTheBrokersLogins(t *testing.T) {
	const text = "security: {ldap: {users: true, timeout: 9s}}\n"
	if !hasLDAPUsers(HTTPSecurity(loadText(t, text))) {
		t.Error("HTTP lacks the directory")
	}
	if own := HTTPSecurity(loadText(t, text+"http: {broker_logins: false}")); hasLDAPUsers(own) || own.LDAP.Timeout.String() != "9s" {
		t.Errorf("HTTP with logins of its own has %+v", own.LDAP)
	}
}
