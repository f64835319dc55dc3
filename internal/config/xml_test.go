package config

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/amqd/amqd/broker/policy"
)

func inBroker(content string) string { return "<beans><broker>\n" + content + "\n</broker></beans>" }

func policies(entries string) string {
	return "<destinationPolicy><policyMap><policyEntries>" + entries + "</policyEntries></policyMap></destinationPolicy>"
}

func TestXMLSaysTheSameAsYAML(t *testing.T) {
	xml, yaml := fixture(t, "everything.xml"), fixture(t, "everything.yaml")
	sameSettings(t, loadText(t, xml), loadText(t, yaml))
}

func TestXMLAsPeopleSaveIt(t *testing.T) {
	clean := fixture(t, "everything.xml")
	want := loadText(t, clean)
	forms := asSaved(t, clean)
	forms["Latin-1"] = strings.NewReplacer("UTF-8", "ISO-8859-1", "é", "\xe9").Replace(clean)
	forms["prefixes"] = strings.ReplaceAll(regexp.MustCompile(`<(/?)(\w)`).ReplaceAllString(clean, "<${1}amq:$2"), "xmlns=", "xmlns:amq=")
	forms["capitals and spaces"] = strings.NewReplacer(`"true"`, `" TRUE "`, `"64 MB"`, `"64mb"`, "nio://", "NIO://").Replace(clean)
	for name, text := range forms {
		t.Run(name, func(t *testing.T) { sameSettings(t, loadText(t, text), want) })
	}
}

func TestBadXMLNamesLineCauseAndRemedy(t *testing.T) {
	for text, want := range map[string]string{
		inBroker(policies("<policyEntry queue='a'\n\n memoryLimt='1'/>")):                            "f:4: error: policyEntry memoryLimt: unknown attribute of policyEntry; did you mean memoryLimit?",
		inBroker(policies("<policyEntry queue='a'\n memoryLimit='big'/>")):                           `f:3: error: policyEntry memoryLimit: cannot be "big": want a size`,
		inBroker(policies("<policyEntry queue='a' useCache='x' queuePrefetch='1k'/>")):               "want a whole number",
		inBroker(policies("<policyEntry memoryLimit='1'/>")):                                         "names neither a queue nor a topic",
		inBroker(policies("<policyEntry queue='a' deadLetterStrategy='#gone'/>")):                    "#id of a bean that this file defines",
		inBroker("<transportConectors/>"):                                                            "f:2: error: transportConectors: unknown element of broker; did you mean transportConnectors?",
		inBroker("<transportConnectors><transportConnector uri='tpc://a:1'/></transportConnectors>"): "did you mean tcp?",
		inBroker("<transportConnectors><transportConnector/></transportConnectors>"):                 "has no uri",
		inBroker("<plugins><authorizationPlugin/></plugins>"):                                        "has no map of permissions",
		inBroker("<plugins><authorizationPlugin><map/></authorizationPlugin></plugins>"):             "has no map of permissions",
		inBroker("<plugins>"):                              "f:3: error: bad XML",
		"<broker persistent='ture'/>":                      "want true or false",
		"<broker brokerName='${nope}'/>":                   "${nope} has no value",
		"<broker brokerName='#{1+1}'/>":                    "cannot evaluate",
		"<broker brokerName='ENC(AAAA)'/>":                 "set ACTIVEMQ_ENCRYPTION_PASSWORD",
		"<broker brokerName='a' brokerName='b'/>":          "brokerName twice",
		"<broker brokerName='caf\xe9'/>":                   "declare its encoding",
		"<beans/>":                                         "holds no broker element",
		"<beans><broker/><broker brokerName='b'/></beans>": "one amqd is one broker",
		strings.Repeat("<a>", 100_000):                     "nested 64 deep",
		"<broker/>" + strings.Repeat(" ", 4<<20):           "larger than 4 MiB",
		"<beans><list id='a'><ref bean='a'/></list>\n<broker plugins='#a'/></beans>": "--waive list",
	} {
		t.Run(want, func(t *testing.T) {
			write(t, "f", text)
			_, report := Load(Inputs{Files: []string{"f"}})
			wantFindings(t, report.At(Error), want)
		})
	}
}

func TestUnsupportedPartsStopTheStartUntilWaived(t *testing.T) {
	for waiver, content := range map[string]string{
		"jdbcPersistenceAdapter": "<persistenceAdapter><jdbcPersistenceAdapter dataSource='#db'/></persistenceAdapter>",
		"lease-database-locker":  "<persistenceAdapter><kahaDB><locker><lease-database-locker/></locker></kahaDB></persistenceAdapter>",
		"lDAPAuthorizationMap":   "<plugins><authorizationPlugin><map><lDAPAuthorizationMap/></map></authorizationPlugin></plugins>",
		"com.example.Guard":      "<plugins><bean class='com.example.Guard'><property name='x' value='${unset}'/></bean></plugins>",
		"networkConnector:mesh":  "<networkConnectors><networkConnector name='mesh' uri='multicast://default'/></networkConnectors>",
	} {
		t.Run(waiver, func(t *testing.T) {
			write(t, "f", inBroker(content), "waive.yaml", "shared_data: true\nwaive: ['"+waiver+"']")
			_, report := Load(Inputs{Files: []string{"f"}, Waive: []string{"another"}})
			wantFindings(t, report.At(Error), "--waive "+waiver+")")
			if err := report.Err(); strings.Contains(err.Error(), "did you mean") {
				t.Errorf("taken for a misspelling: %v", err)
			}
			c, report := Load(Inputs{Files: []string{"f", "waive.yaml"}})
			wantFindings(t, report.At(Error))
			wantFindings(t, report.At(Warning), "no port is opened", "is waived")
			c.Waive, c.SharedData = nil, false
			sameSettings(t, c, Config{Data: filepath.Join("activemq-data", "amqd"), Listeners: []Listener{}})
		})
	}
}

func TestWaivedLockNeedsAnotherElection(t *testing.T) {
	adapter := func(content string) string { return "<persistenceAdapter>" + content + "</persistenceAdapter>" }
	leased := adapter("<kahaDB directory='shared'><locker><lease-database-locker/></locker></kahaDB>")
	for _, c := range []struct {
		waiver, content string
		locks           bool
	}{
		{"jdbcPersistenceAdapter", adapter("<jdbcPersistenceAdapter/>"), true},
		{"persistenceAdapter", adapter("<jdbcPersistenceAdapter/>"), true},
		{"replicatedLevelDB", adapter("<replicatedLevelDB/>"), true},
		{"com.example.Store", adapter("<bean class='com.example.Store'/>"), true},
		{"persistenceFactory", "<persistenceFactory><journalPersistenceAdapterFactory/></persistenceFactory>", true},
		{"masterConnector", "<masterConnector/>", true},
		{"lease-database-locker", leased, true},
		{"locker", leased, true},
		{"kahaDB", leased, true},
		{"jdbcPersistenceAdapter", adapter("<jdbcPersistenceAdapter useLock='false'/>"), false},
		{"jmsBridgeConnectors", "<jmsBridgeConnectors/>", false},
	} {
		write(t, "f", inBroker(c.content), "shared.yaml", "shared_data: true",
			"group.yaml", "replication: {id: a, peers: {a: '127.0.0.1:7001', b: '127.0.0.1:7002', c: '127.0.0.1:7003'}}")
		errorsWith := func(files ...string) Report {
			_, report := Load(Inputs{Files: files, Waive: []string{c.waiver}, Flags: []Flag{{"--data", "data", "own"}}})
			return report.At(Error)
		}
		if c.locks {
			wantFindings(t, errorsWith("f"), "both brokers of a pair would be active")
		} else {
			wantFindings(t, errorsWith("f"))
		}
		wantFindings(t, errorsWith("f", "shared.yaml"))
		wantFindings(t, errorsWith("f", "group.yaml"))
	}
}

func TestNothingIsFetched(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("fetched %s", r.URL) }))
	defer server.Close()
	write(t, "secret", "hunter2",
		"entity", fmt.Sprintf(`<!DOCTYPE broker SYSTEM "%s/dtd" [<!ENTITY x SYSTEM "secret">]><broker brokerName="&x;"/>`, server.URL),
		"import", fmt.Sprintf(`<beans><import resource="%s/a.xml"/><property-placeholder location="%[1]s/p"/><broker/></beans>`, server.URL))
	_, report := Load(Inputs{Files: []string{"entity"}})
	wantFindings(t, report, "other entities are not read")
	_, report = Load(Inputs{Files: []string{"import"}})
	wantFindings(t, report.At(Warning), "never fetches", "never fetches", "no port is opened")
}

func TestPlaceholders(t *testing.T) {
	const configurer = `<bean class="org.jasypt.spring4.properties.EncryptablePropertyPlaceholderConfigurer">
		<property name="locations"><list><value>file:${activemq.conf}/a.properties</value><value>classpath:b.properties</value></list></property>
	</bean>
	<bean class="org.jasypt.encryption.pbe.config.EnvironmentStringPBEConfig"><property name="passwordEnvName" value="KEY"/></bean>`
	env := []string{"KEY=open sesame", "A=from env", "SITE_NAME=relaxed", "ACTIVEMQ_OPTS=-Xmx2g -Dflag=\"two words\""}
	for _, c := range []struct{ beans, written, want string }{
		{configurer, "${A}", "from file"},
		{configurer, "${nested}", "from file!"},
		{configurer, "${escaped}", "café"},
		{configurer, "${secret}", "s3crét"},
		{configurer, "${flag}", "two words"},
		{configurer, "${unset:${A}}", "from file"},
		{configurer, "#{systemEnvironment['KEY']}", "open sesame"},
		{`<context:property-placeholder location="classpath:a.properties"/>`, "${A} ${site.name}", "from env relaxed"},
	} {
		write(t, "conf/activemq.xml", "<beans>"+c.beans+`<broker brokerName="`+c.written+`"/></beans>`,
			"conf/a.properties", "\uFEFFA = from file\r\nnested=${A}!\r\n",
			"conf/b.properties", "escaped: ca\\\r\n  f\\u00e9\nsecret=ENC(35j3pvh50RtWSlfUOmCa5Q==)")
		equal(t, c.written, mustLoad(t, Inputs{Files: []string{"conf/activemq.xml"}, Env: env}).Name, c.want)
	}
	write(t, "f", `<broker brokerName="${A}"/>`)
	_, report := Load(Inputs{Files: []string{"f"}, Env: []string{"A=${A}${A}"}})
	wantFindings(t, report.At(Error), "refer to one another")
}

func TestStoreGoesBesideKahaDB(t *testing.T) {
	write(t, "data/kahadb/db-1.log", "journal", "conf/activemq.xml",
		`<beans><import resource="broker.xml"/></beans>`, "conf/broker.xml", `<beans><import resource="activemq.xml"/>
		<broker dataDirectory="/elsewhere"><persistenceAdapter><kahaDB directory="${activemq.data}/kahadb"/></persistenceAdapter></broker></beans>`)
	c, report := Load(Inputs{Files: []string{"conf/activemq.xml"}})
	base, _ := os.Getwd()
	equal(t, "data", c.Data, filepath.Join(base, "data", "kahadb", "amqd"))
	wantFindings(t, report.At(Warning), "holds KahaDB files", "no port is opened")
}

func TestPercentOfJvmHeap(t *testing.T) {
	c := loadText(t, inBroker("<systemUsage><memoryUsage percentOfJvmHeap='25'/></systemUsage>"), "ACTIVEMQ_OPTS_MEMORY=-Xms8M -Xmx64M")
	equal(t, "memory", c.Limits.Memory, 16<<20)
}

func TestRedeliveryPluginKeepsEachDestinationsPolicy(t *testing.T) {
	c := loadText(t, inBroker(policies(`<policyEntry queue="*.eu" prioritizedMessages="true"/>`)+`
		<plugins><redeliveryPlugin sendToDlqIfMaxRetriesExceeded="false"><redeliveryPolicyMap><redeliveryPolicyMap>
			<redeliveryPolicyEntries><redeliveryPolicy queue="pay.>" maximumRedeliveries="-1" useExponentialBackOff="true"/></redeliveryPolicyEntries>
			<defaultEntry><redeliveryPolicy maximumRedeliveries="2" backOffMultiplier="3" useCollisionAvoidance="true"/></defaultEntry>
		</redeliveryPolicyMap></redeliveryPolicyMap></redeliveryPlugin></plugins>`))
	type outcome struct {
		prioritized bool
		policy.Redelivery
	}
	got := map[string]outcome{}
	for _, rule := range Policies(c).Rules {
		got[rule.Pattern.Name] = outcome{rule.Policy.Prioritized, *rule.Policy.Redelivery}
	}
	pay := policy.Redelivery{MaxRedeliveries: -1, InitialDelay: time.Second, Delay: time.Second, Multiplier: 5, Discard: true}
	rest := policy.Redelivery{MaxRedeliveries: 2, InitialDelay: time.Second, Delay: time.Second, Jitter: 0.15, Discard: true}
	equal(t, "rules", got, map[string]outcome{"pay.eu": {true, pay}, "pay.>": {false, pay}, "*.eu": {true, rest}, ">": {false, rest}})
}

func TestDefaultEntryAndDiscardingPluginReachEveryKind(t *testing.T) {
	c := loadText(t, inBroker(`<plugins><discardingDLQBrokerPlugin/></plugins><destinationPolicy><policyMap>
		<defaultEntry><policyEntry memoryLimit="5"/></defaultEntry><policyEntries><policyEntry topic=">" memoryLimit="6"/></policyEntries>
	</policyMap></destinationPolicy>`))
	got := map[string]int64{}
	for _, rule := range Policies(c).Rules {
		got[rule.Pattern.String()] = rule.Policy.MemoryLimit
		equal(t, "strategy", rule.Policy.DeadLetter.Strategy, policy.DeadLetterDiscard)
	}
	equal(t, "limits", got, map[string]int64{"queue://>": 5, "topic://>": 6, "temp-queue://>": 5, "temp-topic://>": 5})
}

func TestJettyImport(t *testing.T) {
	const broker = `<beans><broker/><import resource="jetty.xml"/></beans>`
	load := func(files ...string) Config {
		write(t, append(files, "activemq.xml", broker)...)
		return mustLoad(t, Inputs{Files: []string{"activemq.xml"}})
	}
	equal(t, "absent", addresses(load()), []string{"http 127.0.0.1:8161"})

	c := load("jetty.xml", `<beans>
		<bean class="org.eclipse.jetty.security.HashLoginService"><property name="config" value="${activemq.conf}/realm"/></bean>
		<bean id="adminSecurityConstraint" class="org.eclipse.jetty.util.security.Constraint"><property name="roles" value="ops"/></bean>
		<bean id="securityConstraint" class="org.eclipse.jetty.util.security.Constraint"><property name="roles" value="user"/></bean>
		<bean class="org.apache.activemq.web.WebConsolePort"><property name="host" value="::1"/><property name="port" value="9000"/></bean>
		<bean class="org.eclipse.jetty.server.ServerConnector">
			<property name="host" value="#{systemProperties['jetty.host']}"/><property name="port" value="#{systemProperties['jetty.port']}"/>
		</bean>
		<bean class="org.eclipse.jetty.server.ServerConnector"><property name="port" value="9443"/><constructor-arg>
			<bean class="org.eclipse.jetty.util.ssl.SslContextFactory"><property name="keyStorePath" value="/k"/></bean>
		</constructor-arg></bean>
	</beans>`, "realm", "ann: OBF:1v2j1uum1xtv1zej1zer1xtn1uvk1v1v, ops, user\n")
	equal(t, "ports", addresses(c), []string{"http [::1]:9000", "http-2 0.0.0.0:9443"})
	equal(t, "keys", c.Listeners[1].TLS, &TLS{KeyStore: "/k"})
	equal(t, "logins", c.HTTP, HTTP{BrokerLogins: new(false), Users: []User{{Name: "ann", Password: "password", Groups: []string{"ops", "user"}}}, AdminGroups: []string{"ops"}, ViewerGroups: []string{"user"}, RESTGroups: []string{"user"}})

	c = load("jetty.xml", `<beans><bean class="org.apache.activemq.spring.jetty.JettyServerBean"/></beans>`,
		"jetty-spring.properties", "jetty.http.port=9001",
		"jetty/jetty-security.xml", `<Configure><New class="a.JAASLoginService"><Set name="loginModuleName">console</Set></New></Configure>`)
	equal(t, "port of 6.3", addresses(c), []string{"http 127.0.0.1:9001"})
	equal(t, "realm of 6.3", c.HTTP.JAAS.Realm, "console")
}

func TestImportWithoutAWebServerOpensNoPort(t *testing.T) {
	for _, name := range []string{"jetty.xml", "jetty-logging.xml", "jetty-absent.xml"} {
		write(t, "f", `<beans><broker/><import resource="`+name+`"/></beans>`,
			"jetty.xml", "<beans><!-- the console is switched off --></beans>",
			"jetty-logging.xml", `<beans><bean class="org.eclipse.jetty.util.log.Slf4jLog"/></beans>`)
		c, _ := Load(Inputs{Files: []string{"f"}})
		equal(t, name, addresses(c), nil)
	}
}

func TestAddressFilterBeyondLoopbackStopsTheStart(t *testing.T) {
	const filter = `<New class="org.eclipse.jetty.server.handler.InetAccessHandler"/>`
	for host, want := range map[string][]string{"127.0.0.1": nil, "0.0.0.0": {"--waive InetAccessHandler"}} {
		for _, jetty := range []string{
			`<bean class="a.WebConsolePort"><property name="host" value="` + host + `"/></bean>` + filter,
			`<bean class="a.JettyServerBean"/>`,
		} {
			write(t, "f", `<beans><broker/><import resource="jetty.xml"/></beans>`, "jetty.xml", "<beans>"+jetty+"</beans>",
				"jetty-spring.properties", "jetty.http.host="+host, "jetty/jetty-security.xml", "<Configure>"+filter+"</Configure>")
			_, report := Load(Inputs{Files: []string{"f"}})
			wantFindings(t, report.At(Error), want...)
		}
	}
}

func TestRealFiles(t *testing.T) {
	dir := filepath.Join("..", "..", "..", "shared", "data", "activemq-xml")
	if _, err := os.Stat(dir); err != nil {
		t.Skipf("left out: the eight real files are not in %s", dir)
	}
	want := map[string][]string{
		"acl-statistics-stomp": nil, "composite-queue-selectors": nil, "duplex-network": nil, "placeholder-defaults-camel": nil,
		"scheduler-individual-dlq": nil, "virtual-topic-mirrored-queue": nil,
		"jaas-ldap-template":               {"refreshInterval", "legacyGroupMapping", "percentOfJvmHeap", "storeUsage limit", "tempUsage limit"},
		"mutual-tls-network-custom-plugin": {"network-topic", "network-queue", "bean com.example.amq6dualjaasplugin."},
	}
	for _, name := range slices.Sorted(maps.Keys(want)) {
		_, report := Load(Inputs{Files: []string{filepath.Join(dir, name+".xml")}})
		wantFindings(t, report.At(Error), want[name]...)
	}
}

func TestChainedGuardsAreNotAddedUp(t *testing.T) {
	const permissions = "<authorizationPlugin><map><authorizationMap/></map></authorizationPlugin>\n"
	write(t, "f", inBroker("<plugins><simpleAuthenticationPlugin/>\n<jaasAuthenticationPlugin/>\n"+permissions+permissions+"</plugins>"))
	_, report := Load(Inputs{Files: []string{"f"}})
	wantFindings(t, report.At(Error), "f:3: error: jaasAuthenticationPlugin: is a second plugin", "f:5: error: authorizationPlugin: is the second")
	_, report = Load(Inputs{Files: []string{"f"}, Waive: []string{"simpleAuthenticationPlugin"}})
	wantFindings(t, report.At(Error), "f:5: error: authorizationPlugin")
}
