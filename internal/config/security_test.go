package config

import "testing"

func TestEmptyUserListOpensNothing(t *testing.T) {
	for text, want := range map[string][]string{
		"security: {users: []}":                                          {"f:1: error: security.users: lists nobody"},
		"security:\n  users:\n#   - {name: a, password: b}":              {"f:2: error: security.users: lists nobody"},
		"http: {users: []}":                                              {"f:1: error: http.users: lists nobody"},
		"security: {users: [], require_login: true}":                     nil,
		"security: {users: [{name: a, password: b}]}\nhttp: {users: []}": nil,
	} {
		write(t, "f", text)
		_, report := Load(Inputs{Files: []string{"f"}})
		wantFindings(t, report.At(Error), want...)
	}
	wantFindings(t, Check(Config{Security: Security{Users: []User{}}}), "security.users: lists nobody")
}

func TestXMLLetsEveryLoginBridgeUntilYAMLSaysWhich(t *testing.T) {
	write(t, "f", inBroker(`<plugins><simpleAuthenticationPlugin/><authorizationPlugin><map><authorizationMap/></map></authorizationPlugin></plugins>
		<transportConnectors><transportConnector uri="tcp://127.0.0.1:1" updateClusterClients="true"/></transportConnectors>`),
		"more", "security: {permissions: {bridges: brokers}}")
	c, report := Load(Inputs{Files: []string{"f"}})
	equal(t, "as in Classic", c.Security.Permissions.Bridges, []string{Everyone})
	wantFindings(t, report.At(Warning), "told only of the brokers that this one dials")
	c, report = Load(Inputs{Files: []string{"f", "more"}})
	equal(t, "narrowed", c.Security.Permissions.Bridges, []string{"brokers"})
	wantFindings(t, report.At(Warning))
}

func TestEveryLoginCannotBeATrustedBridge(t *testing.T) {
	c := Config{Security: Security{RequireLogin: true, TrustedBridges: []string{"brokers", " * "}}}
	wantFindings(t, Check(c), "security.trusted_bridges: cannot be every login")
}

func TestABrokerWithoutLoginsIsToldHowToTrustItsPeers(t *testing.T) {
	xml := inBroker(`<transportConnectors><transportConnector uri="tcp://127.0.0.1:1" updateClusterClients="true"/></transportConnectors>`)
	const remedy = `security: {trusted_bridges: "*"}`
	_, report := reportOn(t, Inputs{}, xml)
	wantFindings(t, report.At(Warning), remedy)
	_, report = reportOn(t, Inputs{}, xml, remedy)
	wantFindings(t, append(report.At(Warning), report.At(Error)...))
}
