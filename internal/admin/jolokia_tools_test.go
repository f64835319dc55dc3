package admin_test

import (
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const adapterJars = `^jolokia-(client|core|json|server-core|service-serializer)`

func java(args ...string) *exec.Cmd { return exec.Command("java", slices.Concat(quickJVM, args)...) }

func (s *site) jmxURL() string {
	return "service:jmx:jolokia+http://" + s.server.Addr("http").String() + "/api/jolokia/"
}

// TestJMXClient reads every attribute of every MBean through Jolokia's JMX adapter, and runs operations.
func TestJMXClient(t *testing.T) {
	adapter := jars(t, adapterJars)
	s := newSite(t, users+"memory: false")
	s.furnish()
	out, err := java("-cp", adapter, "../../interop/jolokia/Jmx.java", s.jmxURL(), "admin", "admin").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, line := range []string{
		"orders QueueSize = 5 (Long)", "orders PrefetchSize = 2 (Integer)", "null ScheduledMessageCount = 1 (Integer)",
		"(ObjectName[])", "orders AverageBlockedTime = 0.0 (Double)", "then 6", "removed 1",
	} {
		if !strings.Contains(string(out), line) {
			t.Errorf("no line has %q in:\n%s", line, out)
		}
	}
}

// exporterRules are like those that people have for Classic.
const exporterRules = `
lowercaseOutputName: true
rules:
  - pattern: org.apache.activemq<type=Broker, brokerName=(\S*), destinationType=Queue, destinationName=(\S*)><>(\w+)
    name: activemq_queue_$3
    attrNameSnakeCase: true
    labels: {destination: $2}
  - pattern: org.apache.activemq<type=Broker, brokerName=(\S*)><>Total(.*)Count
    name: activemq_$2_total
    type: COUNTER
`

func TestJMXExporter(t *testing.T) {
	adapter, exporter := jars(t, adapterJars), jars(t, "^jmx_prometheus")
	s := newSite(t, users)
	s.furnish()
	file, address := filepath.Join(t.TempDir(), "exporter.yaml"), freeAddress(t)
	s.ok(os.WriteFile(file, fmt.Appendf(nil, "jmxUrl: %s\nusername: viewer\npassword: viewer%s", s.jmxURL(), exporterRules), 0o600))
	background(t, java("-cp", exporter+string(filepath.ListSeparator)+adapter, "io.prometheus.jmx.WebServer", address, file), "Running")
	scraper := s.as("")
	scraper.url = "http://" + address
	scraper.want("GET /metrics", "", http.StatusOK, "jmx_scrape_error 0.0",
		`activemq_queue_queue_size{destination="orders"} 5.0`, `activemq_queue_blocked_sends{destination="orders"} 0.0`,
		"activemq_connections_total 1.0")
}

// TestHawtio uses its ActiveMQ pages, through its own proxy.
func TestHawtio(t *testing.T) {
	hawtio := jars(t, "^hawtio-app")
	program := tool(t, "AMQD_CHROMIUM", "jolokia")
	s := newSite(t, users)
	s.furnish()
	s.want("DELETE /api/v1/queues/"+url.PathEscape(hostile), "", http.StatusNoContent) // hawtio's list of queues would run it
	address := freeAddress(t)
	host, port, err := net.SplitHostPort(address)
	s.ok(err)
	// It is kept from looking for this machine's other addresses, and has no login of its own.
	background(t, java("-Duser.home="+t.TempDir(), "-Djava.io.tmpdir="+t.TempDir(), "-Dhawtio.localAddressProbing=false",
		"-Dhawtio.authenticationEnabled=false", "-jar", hawtio, "--host", host, "--port", port, "--openUrl", "false"), "Welcome to Hawtio")

	front := s.as("")
	front.url = "http://" + address
	c := front.browser(program)
	c.open(front.url + "/hawtio/jvm/connect")
	c.sees("Add connection")
	_, brokerPort, err := net.SplitHostPort(s.server.Addr("http").String())
	s.ok(err)
	c.evaluate(fmt.Sprintf(`localStorage.jvmConnect = JSON.stringify([{name: 'amqd', scheme: 'http', host: '127.0.0.1', port: %s,
		path: '/api/jolokia', useProxy: true}])`, brokerPort))
	c.open(front.url + "/hawtio/activemq?con=amqd")
	c.sees("Log In")
	c.evaluate("document.querySelector('input').focus()")
	c.press("admin\tadmin\r")
	c.sees("ActiveMQ.DLQ", "Blocked sends", "JobScheduler", "clientConnectors")

	click := func(selector, label string) {
		t.Helper()
		c.until(fmt.Sprintf("[...document.querySelectorAll(%s)].some(e => e.textContent.trim() == %s && !e.click())", quoted(selector), quoted(label)))
	}
	visit := func(node, tab string, texts ...string) {
		t.Helper()
		c.open(front.url + "/hawtio/activemq/attributes?con=amqd&nid=root-org.apache.activemq-Broker-localhost" + node)
		c.sees(texts[0])
		click("a", tab)
		c.sees(texts[1:]...)
	}
	visit("", "Queues", "Broker version", "Dispatch Count", "later")
	click("a", "Durable Subscribers")
	c.sees("digest")
	visit("-Queue-orders", "Browse", "destinationName=orders", "Message ID", ":1:1:6")
	visit("-Queue-later", "Delete", "destinationName=later", "Delete queue")
	click("button", "Delete queue")
	click(".modal button", "Delete")
	s.eventually("/api/v1/queues/later", "not found")
}
