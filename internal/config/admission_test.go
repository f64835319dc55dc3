package config

import (
	"fmt"
	"strings"
	"testing"
)

const (
	simpleLogins = `<plugins><simpleAuthenticationPlugin/></plugins>`
	isRefused    = "add allow_without_login: true, or set AMQD_ALLOW_WITHOUT_LOGIN=true"
)

func connector(uri string) string {
	return `<transportConnectors><transportConnector uri="` + strings.ReplaceAll(uri, "&", "&amp;") + `"/></transportConnectors>`
}

func TestNoPortIsOpenByOmission(t *testing.T) {
	const wide = "listen: {openwire: '0.0.0.0:1'}\n"
	wideXML, flag := connector("tcp://0.0.0.0:1"), []Flag{{"--stomp", "listen.stomp", ":2"}}
	refused, warned := []string{isRefused}, []string{"is open to other machines"}
	for name, c := range map[string]struct {
		in               Inputs
		files            []string
		errors, warnings []string
	}{
		"YAML":                      {files: []string{wide}, errors: refused},
		"YAML that allows it":       {files: []string{wide + "allow_without_login: true"}},
		"an empty heading":          {files: []string{wide + "security:"}, errors: refused},
		"a host name":               {files: []string{"listeners: [{protocol: ws, address: 'mq.example:1'}]"}, errors: refused},
		"TLS alone":                 {files: []string{"listeners: [{address: ':1', tls: {key_store: k}}]"}, errors: refused},
		"client certificates":       {files: []string{"listeners: [{address: ':1', tls: {key_store: k, trust_store: t, client_auth: need}}]"}},
		"users":                     {files: []string{wide + "security: {users: [{name: a, password: b}]}"}},
		"users of HTTP alone":       {files: []string{wide + "http: {users: [{name: a, password: b}]}"}, errors: refused},
		"anonymous with all rights": {files: []string{wide + "security: {anonymous: true}"}, errors: refused},
		"anonymous with some":       {files: []string{wide + "security: {anonymous: true, permissions: true}"}},
		"HTTP":                      {files: []string{"listen: {http: ':1'}"}, warnings: []string{"will serve only this machine"}},
		"a flag":                    {in: Inputs{Flags: flag}, errors: refused},

		"XML":                             {files: []string{inBroker(wideXML)}, warnings: warned},
		"a flag beside XML":               {in: Inputs{Flags: flag}, files: []string{inBroker(wideXML)}, errors: refused, warnings: warned},
		"an empty heading over XML":       {files: []string{inBroker(simpleLogins + wideXML), "security:"}},
		"XML whose logins YAML takes out": {files: []string{inBroker(simpleLogins + wideXML), "security: {require_login: }"}, errors: refused},
		"XML whose logins are waived": {
			in: Inputs{Waive: []string{"simpleAuthenticationPlugin"}}, files: []string{inBroker(simpleLogins + wideXML)},
			errors: refused, warnings: []string{"is waived"},
		},
		"XML that admits anonymous clients": {
			files:    []string{inBroker(`<plugins><simpleAuthenticationPlugin anonymousAccessAllowed="true"/></plugins>` + wideXML)},
			warnings: warned,
		},
	} {
		t.Run(name, func(t *testing.T) {
			settings, report := reportOn(t, c.in, c.files...)
			wantFindings(t, report.At(Error), c.errors...)
			wantFindings(t, report.At(Warning), c.warnings...)
			if c.errors == nil {
				loadText(t, printed(t, settings))
			}
		})
	}
	wantFindings(t, Check(Config{Listen: Listen{OpenWire: "0.0.0.0:1"}}), isRefused)
}

func TestImageStartsOnlyWithALogin(t *testing.T) {
	for env, want := range map[string][]string{
		"": {"ACTIVEMQ_CONNECTION_USER", "ACTIVEMQ_CONNECTION_USER"},
		"ACTIVEMQ_WEB_USER=a ACTIVEMQ_WEB_PASSWORD=b":               {isRefused, isRefused},
		"ACTIVEMQ_CONNECTION_USER=a ACTIVEMQ_CONNECTION_PASSWORD=b": nil,
	} {
		_, report := Load(Inputs{Files: []string{"../../packaging/image/amqd.yaml"}, Env: strings.Fields(env)})
		wantFindings(t, report.At(Error), want...)
	}
}

func TestPublicCertificatesAdmitNobody(t *testing.T) {
	const listener, jaas = "listeners: [{address: 'localhost:1', tls: {key_store: k, client_auth: %s}}]\n", "security: {jaas: {file: f}}"
	for text, want := range map[string][]string{
		fmt.Sprintf(listener, "need"):                           {"listeners[0].tls: has no trust store"},
		fmt.Sprintf(listener, "need") + "tls: {trust_store: t}": nil,
		fmt.Sprintf(listener, "want") + jaas:                    {"listeners[0].tls: has no trust store"},
		fmt.Sprintf(listener, "want"):                           nil,

		"network: [{to: 'ssl://a:1'}]":                                             nil,
		"network: [{to: 'ssl://a:1?verifyHostName=false'}]":                        {"checks no host name and has no trust store"},
		"network: [{to: 'ssl://a:1', tls: {verify_host_name: false}}]":             {"checks no host name and has no trust store"},
		"network: [{to: 'ssl://a:1?verifyHostName=false', tls: {trust_store: t}}]": nil,
	} {
		_, report := reportOn(t, Inputs{}, text)
		wantFindings(t, report, want...)
	}
}

func TestBridgeTakesTheTLSOptionsOfItsURI(t *testing.T) {
	c := loadText(t, "network: [{to: 'ssl://a:1?socket.enabledProtocols=TLSv1.3&socket.enabledCipherSuites=A,B'}]")
	equal(t, "TLS", Bridges(c)[0].TLS, &TLS{Protocols: []string{"TLSv1.3"}, CipherSuites: []string{"A", "B"}})
	for to, want := range map[string]string{
		"static:(ssl://a:1?socket.enabledProtocols=TLSv1.3,ssl://b:1?socket.enabledProtocols=TLSv1.2)": "differs between the peers",
		"failover:(ssl://a:1)?socket.enabledProtocols=TLSv1.3":                                         "does not apply it here",
	} {
		wantFindings(t, Check(Config{Network: []Bridge{{To: to}}}), want)
	}
}

func TestReloadWidensNoRealm(t *testing.T) {
	const whole = `
security:
  jaas:
    file: f
    tls_needs_certificate: true
http:
  broker_logins: false
  viewer_groups: staff`
	before := loadText(t, whole)
	for line, want := range map[string]string{
		"tls_needs_certificate": "certificate of TLS clients", "broker_logins": "realm of the HTTP port's own", "viewer_groups": "viewer_groups", "none": "",
	} {
		guard, _ := guardLost(before, loadText(t, strings.Replace(whole, line, "#", 1)))
		equal(t, "without "+line, guard, want)
	}
}

// Classic 5.18 ships these five, and no logins.
func TestTheUsualFiveConnectorsOpen(t *testing.T) {
	var connectors string
	for _, uri := range []string{"tcp://0.0.0.0:61616", "amqp://0.0.0.0:5672", "stomp://0.0.0.0:61613", "mqtt://0.0.0.0:1883", "ws://0.0.0.0:61614"} {
		connectors += `<transportConnector uri="` + uri + `?maximumConnections=1000&amp;wireFormat.maxFrameSize=104857600"/>`
	}
	connectors = "<transportConnectors>" + connectors + "</transportConnectors>"
	settings, report := reportOn(t, Inputs{}, inBroker(connectors))
	equal(t, "listeners", len(Endpoints(settings)), 5)
	wantFindings(t, report.At(Warning), "warning: security: the broker, at 0.0.0.0:61616, 0.0.0.0:5672, 0.0.0.0:61613, 0.0.0.0:1883, 0.0.0.0:61614, is open")
	_, report = reportOn(t, Inputs{}, inBroker(simpleLogins+connectors))
	wantFindings(t, report.At(Warning))
}
