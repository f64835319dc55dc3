package config

import (
	"slices"
	"testing"
)

const (
	byUser  = ` groupClass="org.apache.activemq.jaas.UserPrincipal"`
	byGroup = ` groupClass="org.apache.activemq.jaas.GroupPrincipal"`
)

func withPermissions(loginPlugin, mapAttributes, content string) string {
	return "<plugins><" + loginPlugin + "/><authorizationPlugin><map><authorizationMap" + mapAttributes + ">" +
		content + "</authorizationMap></map></authorizationPlugin></plugins>"
}

// reportOn loads texts as files, each over those before it.
func reportOn(t *testing.T, in Inputs, texts ...string) (Config, Report) {
	t.Helper()
	var files []string
	for i, text := range texts {
		name := string(rune('a' + i))
		files, in.Files = append(files, name, text), append(in.Files, name)
	}
	write(t, files...)
	return Load(in)
}

func TestGroupClassSaysWhomAGrantNames(t *testing.T) {
	const entries = `<authorizationEntries>
		<authorizationEntry queue="inherits"/><authorizationEntry queue="users"` + byUser + `/><authorizationEntry queue="groups"` + byGroup + `/>
	</authorizationEntries><defaultEntry><authorizationEntry read="a"/></defaultEntry>
	<tempDestinationAuthorizationEntry><tempDestinationAuthorizationEntry read="a"/></tempDestinationAuthorizationEntry>`
	for ofMap, inherited := range map[string]bool{"": false, byGroup: false, byUser: true} {
		permissions := loadText(t, inBroker(withPermissions("jaasAuthenticationPlugin", ofMap, entries))).Security.Permissions
		got := map[string]bool{"temporary": permissions.Temporary.ByUser}
		for _, p := range permissions.Destinations {
			got[p.Queue+p.Topic] = p.ByUser
		}
		equal(t, "by user", got, map[string]bool{"inherits": inherited, "temporary": inherited, "users": true, "groups": false, ">": false})
	}
}

func TestDualPluginNeedsACertificateOverTLS(t *testing.T) {
	c := loadText(t, inBroker("<plugins><jaasDualAuthenticationPlugin/></plugins>"))
	equal(t, "for clients", c.Security.JAAS.TLSNeedsCertificate, true)
	equal(t, "for HTTPS", HTTPSecurity(c).JAAS.TLSNeedsCertificate, false)
}

func TestPluginsThatWouldAdmitMoreAreRefused(t *testing.T) {
	const entry = `<authorizationEntries><authorizationEntry queue="q" read="a"/></authorizationEntries>`
	for content, want := range map[string][]string{
		withPermissions("jaasAuthenticationPlugin", ` groupClass="com.example.Role"`, entry):               {"--waive groupClass"},
		withPermissions("simpleAuthenticationPlugin", byUser, entry):                                       {"knows only by their groups"},
		"<plugins><simpleAuthenticationPlugin/></plugins><plugins><jaasAuthenticationPlugin/></plugins>":   {"is a second plugin"},
		`<plugins><runtimeConfigurationPlugin checkPeriod="1000"/><simpleAuthenticationPlugin/></plugins>`: nil,
		`<plugins><runtimeConfigurationPlugin/><simpleAuthenticationPlugin/></plugins>`:                    nil,
		`<plugins><runtimeConfigurationPlugin checkPeriod="1000"/></plugins>`:                              nil,
	} {
		_, report := reportOn(t, Inputs{}, inBroker(content))
		wantFindings(t, report.At(Error), want...)
	}
}

func TestAutoPortSpeaksOnlyWhatItLists(t *testing.T) {
	for list, want := range map[string][]Protocol{
		"default": {ProtocolOpenWire}, "amqp": {ProtocolAMQP},
		"stomp,mqtt":    {ProtocolSTOMP, ProtocolMQTT},
		"stomp,default": {ProtocolOpenWire, ProtocolSTOMP},
		"":              {ProtocolOpenWire, ProtocolSTOMP, ProtocolAMQP, ProtocolMQTT},
	} {
		e := Endpoints(loadText(t, inBroker(connector("auto+nio://localhost:1?auto.protocols="+list))))[0]
		var got []Protocol
		for _, p := range choices[ProtocolAuto] {
			if e.Serves(p) {
				got = append(got, p)
			}
		}
		equal(t, list, got, want)
	}
}

func TestTheLeastFrameLimitHolds(t *testing.T) {
	for _, uri := range []string{
		"stomp://localhost:1?transport.maxFrameSize=1024&wireFormat.maxFrameSize=4096",
		"stomp://localhost:1?wireFormat.maxDataLength=4096&wireFormat.maxFrameSize=1024",
		"ws://localhost:1?transport.maxFrameSize=1024",
		"auto://localhost:1?wireFormat.default.maxFrameSize=1024",
	} {
		equal(t, uri, Endpoints(loadText(t, inBroker(connector(uri))))[0].MaxFrameSize, 1024)
	}
}

func TestConnectorGuardsAreNeverIgnored(t *testing.T) {
	const keys = `<sslContext keyStore="k" trustStore="t"/>`
	for content, want := range map[string]string{
		connector("auto://localhost:1?auto.protocols=default,openwire"):    `"openwire" is no protocol`,
		connector("auto://localhost:1?auto.protocol=default"):              "did you mean auto.protocols?",
		connector("auto://localhost:1?wireFormat.stomp.maxFrameSize=1024"): "--waive wireFormat.stomp.maxFrameSize",
		connector("tcp://localhost:1?needClientAuth=true"):                 "--waive needClientAuth",
		connector("tcp://localhost:1?minmumWireFormatVersion=12"):          "--waive minmumWireFormatVersion",
		connector("ws://localhost:1?jetty.config=guard.xml"):               "--waive jetty.config",
		connector("ssl://localhost:1?NeedClientAuth=true") + keys:          "did you mean needClientAuth?",
		connector("wss://localhost:1?transport.trustStore=other") + keys:   "--waive trustStore",
		connector("wss://localhost:1?transport.sniRequired=true") + keys:   "--waive sniRequired",

		`<sslContext trustStoreAlgorithm="Pinning"/>`: "--waive trustStoreAlgorithm",
		`<transportConnectors><transportConnector uri="tcp://localhost:1" maximumConsumersAllowedPerConnection="0"/></transportConnectors>`: "--waive maximumConsumers",
		`<transportConnectors><transportConnector uri="tcp://localhost:1" maximumProducersAllowedPerConnection="0"/></transportConnectors>`: "--waive maximumProducers",
	} {
		_, report := reportOn(t, Inputs{}, inBroker(content))
		wantFindings(t, report.At(Error), want)
	}

	write(t, "f", inBroker(keys), "java.security", "ocsp.enable=true")
	_, report := Load(Inputs{Files: []string{"f"}, Env: []string{"ACTIVEMQ_OPTS=-Dcom.sun.net.ssl.checkRevocation=true"}})
	wantFindings(t, report.At(Error), "--waive checkRevocation", "--waive ocsp.enable")
}

func TestJavaSecurityFileMayBeAbsentButNotUnreadable(t *testing.T) {
	const trusting, unreadable = `<sslContext keyStore="k" trustStore="t"/>`, "cannot tell whether it sets ocsp.enable"
	for name, c := range map[string]struct {
		broker, named string
		files, want   []string
	}{
		"none named, and none there": {broker: trusting},
		"named, and absent":          {broker: trusting, named: "absent"},
		"without OCSP":               {broker: trusting, files: []string{"java.security", "ocsp.enable=false"}},
		"unreadable, and not needed": {files: []string{"java.security", "a=\xe9"}},
		"not text":                   {broker: trusting, files: []string{"java.security", "a=\xe9"}, want: []string{unreadable}},
		"not a file":                 {broker: trusting, files: []string{"java.security/a", ""}, want: []string{unreadable}},
		"named by a URL": {
			broker: trusting, named: "=file:own", files: []string{"own", "ocsp.enable=true"}, want: []string{"--waive ocsp.enable"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			write(t, append(c.files, "f", inBroker(c.broker))...)
			in := Inputs{Files: []string{"f"}}
			if c.named != "" {
				in.Env = []string{"ACTIVEMQ_OPTS=-Djava.security.properties=" + c.named}
			}
			_, report := Load(in)
			wantFindings(t, report.At(Error), c.want...)
		})
	}
}

func TestMissingPropertyFileBringsNoDefaultIntoForce(t *testing.T) {
	for attribute, want := range map[string][]string{
		"": {"${secret} would take its default"}, `ignore-resource-not-found="true"`: nil,
	} {
		_, report := reportOn(t, Inputs{}, `<beans><property-placeholder location="absent" `+attribute+`/><broker><plugins>
			<simpleAuthenticationPlugin><users><authenticationUser username="a" password="${secret:admin}"/></users></simpleAuthenticationPlugin>
		</plugins></broker></beans>`)
		wantFindings(t, report.At(Error), want...)
	}
}

func TestAMQPAndMQTTOpenOnlyWhereNamed(t *testing.T) {
	opened := func(c Config) (all []string) {
		for _, e := range Endpoints(c) {
			all = append(all, string(e.Protocol)+" "+e.Address)
		}
		return all
	}
	defaults := []string{"openwire 127.0.0.1:61616", "stomp 127.0.0.1:61613", "http 127.0.0.1:8161"}
	equal(t, "defaults", opened(Config{}), defaults)
	equal(t, "a file", opened(loadText(t, "listen: {amqp: 'localhost:1', mqtt: 'localhost:2'}")), []string{"amqp localhost:1", "mqtt localhost:2"})
	flagged, _ := Load(Inputs{Flags: []Flag{{Origin: "--mqtt", Path: "listen.mqtt", Value: "localhost:2"}}})
	equal(t, "a flag", opened(flagged), slices.Insert(defaults, 2, "mqtt localhost:2"))
	for _, scheme := range []string{"amqp", "amqp+nio", "mqtt", "mqtt+nio"} {
		c, report := reportOn(t, Inputs{}, inBroker(connector(scheme+"://localhost:1?maximumConnections=9&wireFormat.maxFrameSize=4096")))
		wantFindings(t, report.At(Warning))
		equal(t, scheme, opened(c), []string{scheme[:4] + " localhost:1"})
		equal(t, scheme, Endpoints(c)[0].MaxFrameSize, 4096)
	}
}
