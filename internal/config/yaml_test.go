package config

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestBadYAMLNamesLineCauseAndRemedy(t *testing.T) {
	for text, want := range map[string]string{
		"name: a\nlissen: {}":                                                   "f:2: error: lissen: unknown setting; did you mean listen?",
		"destinations:\n- queue: a\n  slowConsumer: {}":                         "f:3: error: destinations[0].slowConsumer: unknown setting; did you mean slow_consumer?",
		"listen: {multicast: x}":                                                "the settings here are openwire, stomp, http",
		"listeners: [{protocol: ws, address: 'localhost:1', only: [openwire]}]": `cannot name "openwire"; this listener can serve [stomp amqp mqtt]`,
		"listeners: [{address: 'localhost:1', only: [stomp]}]":                  "is for auto and ws listeners",
		"listen: 61616":                                        `listen: want settings, as in "openwire: ..."`,
		"listen:\n  openwire: 61616":                           `f:2: error: listen.openwire: cannot be "61616": want HOST:PORT`,
		"listen: {openwire: 'a:70000'}":                        "port up to 65535",
		"listen:\n  http: ':1'\n  stomp: 127.0.0.1:1":          "f:2: error: listen.http: f:3 listens on that port already",
		"tls: {key_store_password hunter2}":                    `f:1: error: tls: write "key_store_password: ...", with a colon and a space`,
		"name: [a]":                                            "name: want a single value",
		"name: ''":                                             "leave it out for the default, localhost",
		"name: a\nname: b":                                     `f:2: error: bad YAML: mapping key "name" already defined`,
		"name: a\n---\nname: b":                                "a second YAML document",
		"limits:\n\tmemory: 1g":                                "f:2: error: bad YAML",
		"name: caf\xe9":                                        "f:1: error: is not UTF-8",
		"just words":                                           "want YAML settings",
		"name: ${NOPE}":                                        "${NOPE} has no value",
		"limits: {memory: lots}":                               `cannot be "lots": want a size`,
		"limits: {connections: 0}":                             "leave it out for the default",
		"limits: {handshake_timeout: 5}":                       "want a time with its unit",
		"security:\n  permissions:":                            "f:2: error: security.permissions: want true, false, or its settings",
		"destinations: {queue: a}":                             "want a list",
		"destinations: [{spill: false}]":                       "names neither a queue nor a topic",
		"destinations: [{queue: a, topic: b}]":                 "names both",
		"destinations: [{queue: 'a?b', temp_queue: true}]":     "want only one of",
		"slow_consumer: {}":                                    "needs a threshold",
		"slow_consumer: {threshold: 10}":                       "such as 10/s",
		"slow_consumer: {threshold: 1/s, policy: kil}":         "did you mean kill?",
		"destinations: [{topic: a, redistribution_delay: 0s}]": "queues only",
		"destinations: [{queue: a, dead_letter: {prefix: x}}]": "strategy: individual",
		"destinations: [{topic: a, pending_limit: true}]":      "either count or multiplier",
		"create: ['a.*']":                                      "cannot create the pattern queue://a.*",
		"listeners: [{address: '127.0.0.1:1', tls: true}]":     "TLS needs a key store",
		"network: [{duplex: true}]":                            "network[0].to: is missing",
		"network: [{to: 'multicast://default'}]":               `cannot reach a broker by "multicast"`,
		"network: [{to: 'tcp://a'}]":                           "a host and a port",
		"network: [{to: 'static:(tcp://a:1'}]":                 "must end with a bracket",
		"network: [{to: 'tcp://a:1', tls: true}]":              "write ssl://",
		"composites: [{queue: a}]":                             "forwards nowhere",

		"composites: [{queue: a, forward_to: [{queue: b, selector: 'x ='}]}]":                            "composites[0].forward_to[0].selector: ",
		"composites: [{queue: a, forward_to: [{queue: a}]}]":                                             "queue://a -> queue://a; to keep a copy",
		"composites: [{queue: a, forward_to: [{topic: b.c}]}, {topic: 'b.*', forward_to: [{queue: a}]}]": "queue://a -> topic://b.* -> queue://a",
		"composites: [{queue: 'Consumer.>', forward_to: [{topic: VirtualTopic.x}]}]":                     "forwards in a cycle",
		"name: " + strings.Repeat("[", 100_000):                                                          "nested more than 64 deep",
		strings.Repeat("- ", 100_000):                                                                    "nested more than 64 deep",
	} {
		t.Run(want, func(t *testing.T) {
			write(t, "f", text)
			_, report := Load(Inputs{Files: []string{"f"}})
			wantFindings(t, report.At(Error), want)
		})
	}
}

func TestUnquotedPatternIsExplained(t *testing.T) {
	for _, pattern := range []string{">", "*.a", "*", ">\n    spill: false"} {
		write(t, "f", "destinations:\n  - queue: "+pattern+"\n")
		if _, report := Load(Inputs{Files: []string{"f"}}); !strings.Contains(fmt.Sprint(report.Err()), "quote") {
			t.Errorf("%q: got %v", pattern, report.Err())
		}
	}
}

func TestEveryProblemIsReported(t *testing.T) {
	write(t, "f", "naame: a\nlimits: {store: x}\ndestinations: [{}]\n")
	_, report := Load(Inputs{Files: []string{"f", "absent"}})
	wantFindings(t, report, "f:1:", "f:2:", "f:3:", "absent: error: no such file")
}

func TestAliasesCannotExplode(t *testing.T) {
	text := "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := range 12 {
		text += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 10))
	}
	write(t, "f", text)
	_, report := Load(Inputs{Files: []string{"f"}})
	wantFindings(t, report, "aliases included")
}

func TestAnchorsShareSettings(t *testing.T) {
	c := loadText(t, "destinations:\n  - &base {queue: a, prioritized: true}\n  - {<<: *base, queue: b}")
	equal(t, "entries", c.Destinations, []Destination{{Queue: "a", Prioritized: true}, {Queue: "b", Prioritized: true}})
}

func TestScalarsStayAsWritten(t *testing.T) {
	for written, want := range map[string]string{
		"007": "007", "no": "no", "1.50": "1.50", "0x1F": "0x1F", "'a$${b}'": "a${b}", "'${P}'": "${x}", "'${Q:d:e}'": "d:e",
		"ENC(35j3pvh50RtWSlfUOmCa5Q==)": "s3crét",
	} {
		c := loadText(t, "security:\n  users:\n  - name: a\n    password: "+written, "P=${x}", "ACTIVEMQ_ENCRYPTION_PASSWORD=open sesame")
		equal(t, written, c.Security.Users[0].Password, want)
	}
}

// asSaved returns a text as editors on other systems would store it.
func asSaved(t *testing.T, text string) map[string]string {
	t.Helper()
	forms := map[string]string{"BOM": "\uFEFF" + text, "CRLF": strings.ReplaceAll(text, "\n", "\r\n"), "CR": strings.ReplaceAll(text, "\n", "\r")}
	for name, order := range map[string]unicode.Endianness{"UTF-16LE": unicode.LittleEndian, "UTF-16BE": unicode.BigEndian} {
		wide, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(strings.Replace(text, "UTF-8", "UTF-16", 1))
		if err != nil {
			t.Fatal(err)
		}
		forms[name] = wide
	}
	return forms
}

func TestYAMLAsPeopleSaveIt(t *testing.T) {
	clean := fixture(t, "everything.yaml")
	want := loadText(t, clean)
	for name, text := range asSaved(t, clean) {
		t.Run(name, func(t *testing.T) { sameSettings(t, loadText(t, text), want) })
	}
	for _, empty := range []string{"", "# nothing yet\n", "---\n"} {
		sameSettings(t, loadText(t, empty), Config{})
	}
	write(t, "a.xml", "", "b.yaml", "")
	_, report := Load(Inputs{Files: []string{"a.xml", "b.yaml"}})
	wantFindings(t, report, "a.xml: error: is empty", "b.yaml: warning: holds no settings")
}

func TestPrintedSettingsReadBack(t *testing.T) {
	original := loadText(t, fixture(t, "everything.yaml"))
	original.Name = "null"
	original.ID = "a: b #c\n${d} \"é\" \x1b"
	text := printed(t, original)
	if strings.Contains(text, "s3cret") || strings.Contains(text, "007") {
		t.Errorf("a secret was printed:\n%s", text)
	}
	again := loadText(t, text)
	equal(t, "second print", printed(t, again), text)
	equal(t, "options", Policies(again), Policies(original))
	if password := again.Security.Users[0].Password; password == mask {
		t.Error("the mask works as a password")
	}
}

func TestSecretsStayOutOfReports(t *testing.T) {
	for _, text := range []string{
		"security: {users: [{name: a, password=hunter2}]}",
		"security: {users: [a=hunter2]}",
		"security: {users: [{name: a, password: x,hunter2,hunter2b}]}",
		"tls:\n  key_password: *hunter2",
		"tls:\n  key_password: !hunter2",
		"tls:\n  key_password: >hunter2",
		"tls:\n  key_password: 'hunter2\n",
		"network: [{to: 'tcp://a:hunter2@b:1'}]",
		"network: [{to: 'static:(tcp://b:1?password=hunter2'}]",
		`<broker><networkConnectors><networkConnector password="a&hunter2"/></networkConnectors></broker>`,
		`<broker><sslContext keyStorePasword="hunter2"/></broker>`,
	} {
		write(t, "f", text)
		if _, report := Load(Inputs{Files: []string{"f"}}); report.Err() == nil || strings.Contains(fmt.Sprint(report), "hunter2") {
			t.Errorf("%s: got %v", text, report)
		}
	}
	if text := printed(t, Config{Network: []Bridge{{To: "tcp://b:1?jms.password=hunter2"}}}); strings.Contains(text, "hunter2") {
		t.Errorf("got %s", text)
	}
}

func TestOriginThatCanNeverMatchIsRefused(t *testing.T) {
	write(t, "f", `listeners: [{protocol: ws, address: "localhost:1"}]
allowed_origins: ["*", "https://a.example.com/", "localhost:*", "https://a.example.com/shop", "[a"]`)
	_, report := Load(Inputs{Files: []string{"f"}})
	wantFindings(t, report.At(Error), `f:2: error: allowed_origins: no page's origin can match "https://a.example.com/shop"`, `"[a"`)
}
