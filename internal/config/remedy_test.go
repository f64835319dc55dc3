package config_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/config"
)

// check loads files, given as name and content in turn, as amqd check does. Its directory also holds keys.
func check(t *testing.T, in config.Inputs, files ...string) config.Report {
	t.Helper()
	dir := t.TempDir()
	if err := os.CopyFS(filepath.Join(dir, "keys"), os.DirFS("../auth/testdata")); err != nil {
		t.Fatal(err)
	}
	for i := 0; i < len(files); i += 2 {
		if err := os.WriteFile(filepath.Join(dir, files[i]), []byte(files[i+1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	in.Files = []string{filepath.Join(dir, "f"), filepath.Join(dir, "yaml")}
	in.Checks = append(in.Checks, auth.Check)
	_, report := config.Load(in)
	return report
}

func inBroker(content string) string { return "<beans><broker>" + content + "</broker></beans>" }

func policies(entries string) string {
	return "<destinationPolicy><policyMap><policyEntries>" + entries + "</policyEntries></policyMap></destinationPolicy>"
}

const keys = "<sslContext keyStore='keys/broker.jks' keyStorePassword='storepass' keyStoreKeyPassword='keypass' trustStore='keys/ca.pem'/>"

// A remedy is what a finding advises, and the same advice carried out.
type remedy struct {
	advice string   // a part of the finding
	xml    string   // the activemq.xml that earns it
	files  []string // beside it, as for check

	replace     []string // old and new text in the XML
	yaml        string   // to lay over it
	env, waive  []string
	flags       []config.Flag
	stillWarned bool // the remedy adds to the file, and so the warning stays
}

func remedies() []remedy {
	connector := func(uri string) string {
		return "<transportConnectors><transportConnector uri='" + uri + "'/></transportConnectors>"
	}
	plugins := func(content string) string { return inBroker("<plugins>" + content + "</plugins>") }
	grants := func(content string) string {
		return "<authorizationPlugin><map><authorizationMap>" + content + "</authorizationMap></map></authorizationPlugin>"
	}
	entries := func(content string) string {
		return grants("<authorizationEntries>" + content + "</authorizationEntries>")
	}
	const (
		logins   = "<simpleAuthenticationPlugin><users><authenticationUser username='a' password='b'/></users></simpleAuthenticationPlugin>"
		byUser   = " groupClass='org.apache.activemq.jaas.UserPrincipal'"
		jetty    = `<beans><broker/><import resource="jetty.xml"/></beans>`
		webPort  = `<bean class="a.WebConsolePort"><property name="host" value="127.0.0.1"/></bean>`
		hash     = "$2a$04$abcdefghijklmnopqrstuuABCDEFGHIJKLMNOPQRSTUVWXYZ01232"
		tempOnly = "<authorizationEntries><authorizationEntry tempQueue='true' read='a'/></authorizationEntries>"
	)
	open, jdbc := inBroker(connector("tcp://0.0.0.0:1")), inBroker("<persistenceAdapter><jdbcPersistenceAdapter/></persistenceAdapter>")
	return []remedy{
		{advice: "add security.users", xml: open, yaml: "security: {users: [{name: a, password: b}]}"},
		{advice: "set ACTIVEMQ_CONNECTION_USER", xml: open, env: []string{"ACTIVEMQ_CONNECTION_USER=a", "ACTIVEMQ_CONNECTION_PASSWORD=b"}},
		{advice: "listen on 127.0.0.1", xml: open, flags: []config.Flag{{Path: "listen.openwire", Value: "127.0.0.1:1"}}},
		{
			advice: "add security.permissions", yaml: "security: {permissions: {destinations: [{queue: a, read: b}]}}",
			xml: inBroker(connector("tcp://0.0.0.0:1") + "<plugins><simpleAuthenticationPlugin anonymousAccessAllowed='true'/></plugins>"),
		},
		{advice: "give its scheme ssl", xml: inBroker(connector("tcp://127.0.0.1:1?needClientAuth=true") + keys), replace: []string{"tcp:", "ssl:"}},
		{advice: "sslContext's keyStore", xml: inBroker(connector("ssl://127.0.0.1:1")), replace: []string{"</broker>", keys + "</broker>"}},
		{advice: "--waive jdbcPersistenceAdapter", xml: jdbc, waive: []string{"jdbcPersistenceAdapter"}, yaml: "shared_data: true"},

		{advice: "set delete_on_start: false", xml: "<broker deleteAllMessagesOnStartup='true'/>", yaml: "delete_on_start: false"},
		{
			advice: "a store_limit in YAML", xml: inBroker(policies("<policyEntry queue='a.>' storeUsageHighWaterMark='50'/>")),
			yaml: "destinations: [{queue: a.>, store_limit: 1GiB}]", stillWarned: true,
		},
		{
			advice: "schedulePeriodForDestinationPurge", xml: inBroker(policies("<policyEntry queue='a' gcInactiveDestinations='true'/>")),
			replace: []string{"<broker", "<broker schedulePeriodForDestinationPurge='1000'"},
		},
		{
			advice: "give it its own entry", xml: inBroker(policies("<policyEntry queue='a' topic='a'/>")),
			replace: []string{" topic", "/><policyEntry topic"},
		},
		{advice: `write "##"`, xml: "<broker brokerName='#1'/>", replace: []string{"#", "##"}},
		{advice: "write the value itself", xml: "<beans><bean id='n' class='a.Namer'/><broker brokerName='#n'/></beans>", replace: []string{"#n", "n"}},
		{advice: "use ${name}", xml: "<broker brokerName='#{n}'/>", replace: []string{"#{", "${"}, env: []string{"n=east"}},
		{
			advice:  "set ignoreResourceNotFound",
			xml:     "<beans><bean class='a.PropertyPlaceholderConfigurer'><property name='location' value='gone'/></bean><broker brokerName='${n:a}'/></beans>",
			replace: []string{"</bean>", "<property name='ignoreResourceNotFound' value='true'/></bean>"},
		},
		{advice: "--waive broker:west", xml: "<beans><broker/><broker brokerName='west'/></beans>", waive: []string{"broker:west"}},
		{advice: "--waive profile", xml: "<beans><broker/><beans profile='test'/></beans>", waive: []string{"profile"}},
		{advice: "--waive novelty", xml: "<broker novelty='1'/>", waive: []string{"novelty"}},

		{advice: "remove the others", xml: plugins("<simpleAuthenticationPlugin/>" + logins), replace: []string{"<simpleAuthenticationPlugin/>", ""}},
		{advice: "make them one", xml: plugins(logins + grants("") + entries("")), replace: []string{grants(""), ""}},
		{advice: "take groupClass out", xml: plugins(logins + entries("<authorizationEntry queue='a' read='a'"+byUser+"/>")), replace: []string{byUser, ""}},
		{advice: "--waive groupClass", xml: plugins(logins + entries("<authorizationEntry queue='a' groupClass='a.B'/>")), waive: []string{"groupClass"}},
		{advice: "--waive tempQueue", xml: plugins(logins + grants(tempOnly)), waive: []string{"tempQueue"}},
		{
			advice: "in a tempDestinationAuthorizationEntry", xml: plugins(logins + grants(tempOnly)),
			replace: []string{tempOnly, "<tempDestinationAuthorizationEntry><tempDestinationAuthorizationEntry read='a'/></tempDestinationAuthorizationEntry>"},
		},
		{advice: "--waive authorizationPlugin", xml: plugins(logins + "<authorizationPlugin/>"), waive: []string{"authorizationPlugin"}},

		{
			advice: "password_hash in YAML", xml: jetty,
			files: []string{"jetty.xml", "<beans>" + webPort + "</beans>", "jetty-realm.properties", "ann: MD5:00, admin"},
			yaml:  "waive: ['user:ann']\nhttp: {users: [{name: ann, groups: admin, password_hash: '" + hash + "'}]}",
		},
		{
			advice: "--waive constraint:own", xml: jetty, waive: []string{"constraint:own"},
			files: []string{"jetty.xml", "<beans>" + webPort + "<bean id='own' class='a.Constraint'/></beans>", "jetty-realm.properties", "ann: a, admin"},
		},
	}
}

func TestRemediesWork(t *testing.T) {
	for _, r := range remedies() {
		t.Run(r.advice, func(t *testing.T) {
			advises := func(f config.Finding) bool { return f.Level >= config.Warning && strings.Contains(f.Message, r.advice) }
			if report := check(t, config.Inputs{}, append(r.files, "f", r.xml, "yaml", "")...); !slices.ContainsFunc(report, advises) {
				t.Fatalf("no finding gives this advice: %v", report)
			}
			mended := strings.NewReplacer(r.replace...).Replace(r.xml)
			report := check(t, config.Inputs{Env: r.env, Waive: r.waive, Flags: r.flags}, append(r.files, "f", mended, "yaml", r.yaml)...)
			if report.Err() != nil || slices.ContainsFunc(report, advises) != r.stillWarned {
				t.Errorf("after the remedy: %v %v", report.At(config.Error), report.At(config.Warning))
			}
		})
	}
}

func TestWaiversOfAListenersOptionsWork(t *testing.T) {
	named := regexp.MustCompile(`--waive (\S+)\)`)
	for _, uri := range []string{
		"tcp://127.0.0.1:1?needClientAuth=true", "tcp://127.0.0.1:1?minmumWireFormatVersion=9", "ws://127.0.0.1:1?jetty.config=a",
		"ssl://127.0.0.1:1?keyStore=a", "ssl://127.0.0.1:1?sniRequired=true", "ssl://127.0.0.1:1?transport.needClientAuht=true",
	} {
		xml := inBroker(keys + "<transportConnectors><transportConnector uri='" + uri + "'/></transportConnectors>")
		refusal := check(t, config.Inputs{}, "f", xml, "yaml", "").Err()
		if refusal == nil {
			t.Fatalf("%s is not refused", uri)
		}
		if err := check(t, config.Inputs{Waive: named.FindStringSubmatch(refusal.Error())[1:]}, "f", xml, "yaml", "").Err(); err != nil {
			t.Errorf("%s, waived: %v", uri, err)
		}
	}
}
