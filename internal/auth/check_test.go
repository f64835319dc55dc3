package auth

import (
	"os"
	"strings"
	"testing"

	"github.com/amqd/amqd/internal/config"
)

func TestCheckGivesEachProblemItsLine(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{
		"login.config": "activemq-domain {\n a.Ldap required;\n a.Custom required;\n};",
		"f": `security:
  users:
    - {name: ann, password: hunter2}
    - {name: ann, password: hunter2}
  jaas: {file: login.config}
  permissions:
    destinations:
      - {read: all}
tls:
  key_store: absent.p12
listeners:
  - {address: "127.0.0.1:1", tls: true}
  - {address: "127.0.0.1:2", tls: {protocols: TLSv9}}
  - {address: "127.0.0.1:3", protocol: http}
http:
  users: [{name: bob}]
network:
  - to: ssl://127.0.0.1:4
    tls: {trust_store: f}
`} {
		wantError(t, os.WriteFile(name, []byte(text), 0o600), "")
	}
	settings, report := config.Load(config.Inputs{Files: []string{"f"}})
	wantError(t, report.Err(), "")
	want := []string{
		`f:4: error: security.users[1]: user "ann": listed twice`,
		"f:5: error: security.jaas: login.config: line 2: the login module a.Ldap",
		"f:5: error: security.jaas: login.config: line 3: the login module a.Custom",
		"f:8: error: security.permissions.destinations[0]: permission 1: needs a queue",
		"f:10: error: tls.key_store: open absent.p12",
		"f:13: error: listeners[1].tls.protocols: unknown TLS protocol",
		`f:16: error: http.users[0]: user "bob": needs a password`,
		"f:19: error: network[0].tls.trust_store: f: it is not a JKS",
	}
	got := Check(settings)
	if len(got) != len(want) {
		t.Fatalf("got %d problems, want %d:\n%v", len(got), len(want), got.Err())
	}
	for i, finding := range got {
		if !strings.HasPrefix(finding.String(), want[i]) {
			t.Errorf("got  %s\nwant %s", finding, want[i])
		}
	}
}

func TestAGuestModuleIsNoLogin(t *testing.T) {
	const (
		guest     = "org.apache.activemq.jaas.GuestLoginModule sufficient;"
		passwords = `org.apache.activemq.jaas.PropertiesLoginModule required org.apache.activemq.jaas.properties.user="none" org.apache.activemq.jaas.properties.group="none";`
		wide      = "listen: {openwire: '0.0.0.0:1'}\n"
		jaas      = "security: {jaas: {file: login.config}}\n"
	)
	xml := func(plugins string) string {
		return `<broker xmlns="http://activemq.apache.org/schema/core"><plugins><jaasAuthenticationPlugin/>` + plugins +
			`</plugins><transportConnectors><transportConnector uri="tcp://0.0.0.0:1"/></transportConnectors></broker>`
	}
	for name, c := range map[string]struct {
		modules, settings string
		waive             []string
		errors, warnings  int
	}{
		"guests":                  {modules: guest + passwords, settings: wide + jaas, errors: 1},
		"guests with a password":  {modules: passwords + guest, settings: wide + jaas},
		"on loopback":             {modules: guest, settings: jaas},
		"allowed":                 {modules: guest, settings: wide + jaas + "allow_without_login: true"},
		"under permissions":       {modules: guest, settings: wide + "security: {jaas: {file: login.config}, permissions: true}"},
		"XML":                     {modules: guest, settings: xml(""), warnings: 1},
		"XML with a waived guard": {modules: guest, settings: xml("<authorizationPlugin/>"), waive: []string{"authorizationPlugin"}, errors: 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			for file, text := range map[string]string{"login.config": "activemq-domain {" + c.modules + "};", "none": "", "f": c.settings} {
				wantError(t, os.WriteFile(file, []byte(text), 0o600), "")
			}
			settings, report := config.Load(config.Inputs{Files: []string{"f"}, Waive: c.waive})
			wantError(t, report.Err(), "")
			got := Check(settings)
			if len(got.At(config.Error)) != c.errors || len(got.At(config.Warning)) != c.warnings {
				t.Fatalf("got %v, want %d errors and %d warnings", got, c.errors, c.warnings)
			}
			if len(got) > 0 && !strings.Contains(got[0].Message, "GuestLoginModule") {
				t.Errorf("%s does not name the cause", got[0])
			}
		})
	}
}
