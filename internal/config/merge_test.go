package config

import (
	"fmt"
	"strings"
	"testing"
)

const threePorts = `<broker><transportConnectors>
	<transportConnector name="secure" uri="ssl://127.0.0.1:1"/>
	<transportConnector name="main" uri="tcp://127.0.0.1:2?maximumConnections=7"/>
	<transportConnector name="text" uri="stomp://127.0.0.1:3"/>
</transportConnectors><sslContext keyStore="/k"/></broker>`

func TestWhichListenersOpen(t *testing.T) {
	flag := func(protocol, address string) Flag { return Flag{"--" + protocol, "listen." + protocol, address} }
	for name, c := range map[string]struct {
		first, second string
		flags         []Flag
		want          []string
	}{
		"a flag moves one default": {
			flags: []Flag{flag("openwire", "127.0.0.1:9"), flag("http", "off")},
			want:  []string{"openwire 127.0.0.1:9", "stomp 127.0.0.1:61613"},
		},
		"a file opens only its own, and a flag adds": {
			first: "listen: {stomp: '127.0.0.1:3'}", flags: []Flag{flag("http", "127.0.0.1:9")},
			want: []string{"stomp 127.0.0.1:3", "http 127.0.0.1:9"},
		},
		"off alone names no listener": {
			first: "listen: {stomp: off}",
			want:  []string{"openwire 127.0.0.1:61616", "http 127.0.0.1:8161"},
		},
		"a flag moves the plain listener": {
			first: threePorts, flags: []Flag{flag("openwire", "127.0.0.1:9"), flag("stomp", "off")},
			want: []string{"secure 127.0.0.1:1", "main 127.0.0.1:9"},
		},
		"a later file shuts one": {
			first: threePorts, second: "listen: {openwire: off}",
			want: []string{"text 127.0.0.1:3"},
		},
		"a later file names them anew": {
			first: threePorts, second: "listen: {openwire: '127.0.0.1:9'}",
			want: []string{"openwire 127.0.0.1:9"},
		},
		"an XML file without connectors opens none": {first: "<broker/>"},
	} {
		t.Run(name, func(t *testing.T) {
			write(t, "1", c.first, "2", c.second)
			equal(t, "ports", addresses(mustLoad(t, Inputs{Files: []string{"1", "2"}, Flags: c.flags})), c.want)
		})
	}
}

func TestMovedListenerKeepsItsOptions(t *testing.T) {
	write(t, "f", threePorts)
	moved := Endpoints(mustLoad(t, Inputs{Files: []string{"f"}, Flags: []Flag{{"--openwire", "listen.openwire", "127.0.0.1:9"}}}))[1]
	equal(t, "limit", moved.MaxConnections, 7)
	equal(t, "origin", moved.Origin, "--openwire")
}

func TestYAMLAddsToXML(t *testing.T) {
	write(t, "a.xml", `<broker brokerName="old" advisorySupport="false"><destinationPolicy><policyMap><policyEntries>
		<policyEntry queue=">" memoryLimit="1mb" prioritizedMessages="true"/>
	</policyEntries></policyMap></destinationPolicy></broker>`,
		"b.yaml", `
name: new
advisories: {anonymous_producers: true}
destinations:
  - {topic: ">", paused: true}
  - {queue: ">", memory_limit: 2MiB, slow_consumer: {threshold: 1/s}}`)
	c := mustLoad(t, Inputs{Files: []string{"a.xml", "b.yaml"}})
	equal(t, "name", c.Name, "new")
	equal(t, "advisories", c.Advisories, Advisories{Enabled: new(false), AnonymousProducers: true})
	equal(t, "destinations", c.Destinations, []Destination{
		{Queue: ">", MemoryLimit: 2 << 20, Prioritized: true, SlowConsumer: &SlowConsumer{Threshold: 1}},
		{Topic: ">", Paused: true},
	})
}

func TestImageVariablesGiveLogins(t *testing.T) {
	c := loadText(t, "security: {users: [{name: app, password: old, groups: shop}]}\nhttp: {users: [{name: admin, password: admin}]}",
		"ACTIVEMQ_CONNECTION_USER=app", "ACTIVEMQ_CONNECTION_PASSWORD=new", "ACTIVEMQ_WEB_USER=ops", "ACTIVEMQ_WEB_PASSWORD=pw")
	app := User{Name: "app", Password: "new", Groups: []string{"shop"}}
	equal(t, "clients", c.Security.Users, []User{app})
	equal(t, "console", HTTPSecurity(c).Users, []User{{Name: "ops", Password: "pw", Groups: []string{"admins"}}, app})

	c = loadText(t, "http: {admin_groups: [operators]}", "ACTIVEMQ_WEB_USER=ops", "ACTIVEMQ_WEB_PASSWORD=pw")
	equal(t, "admin groups", c.HTTP.AdminGroups, []string{"operators"})
	equal(t, "its groups", c.HTTP.Users[0].Groups, []string{"operators"})

	_, report := Load(Inputs{Env: []string{"ACTIVEMQ_CONNECTION_USER=app"}})
	wantFindings(t, report, "error: has no password; set ACTIVEMQ_CONNECTION_PASSWORD")
	_, report = Load(Inputs{Env: []string{"ACTIVEMQ_CONNECTION_PASSWORD=a", "ACTIVEMQ_WEB_USER=", "ACTIVEMQ_WEB_PASSWORD=b"}})
	wantFindings(t, report, "error: has no user; set ACTIVEMQ_CONNECTION_USER", "error: has no user; set ACTIVEMQ_WEB_USER")
}

func TestOriginsReachWebSocketListenersFromXML(t *testing.T) {
	write(t, "xml", inBroker(`<transportConnectors><transportConnector uri="ws://localhost:1"/></transportConnectors>`),
		"origins", "allowed_origins: [shop.example.com]", "yaml", "listeners: [{protocol: ws, address: 'localhost:1'}]")
	_, report := Load(Inputs{Files: []string{"xml"}})
	wantFindings(t, report.At(Warning))
	if !strings.Contains(fmt.Sprint(report.At(Applied)), "refuses web pages from other sites") {
		t.Errorf("the report says nothing of origins:\n%v", report)
	}
	_, report = Load(Inputs{Files: []string{"yaml"}})
	wantFindings(t, report.At(Warning))
	c, report := Load(Inputs{Files: []string{"xml", "origins"}})
	wantFindings(t, report.At(Warning))
	equal(t, "origins", Endpoints(c)[0].AllowedOrigins, []string{"shop.example.com"})
}
