package admin_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/amqd/amqd"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

// comparedXML is read by both brokers. It takes their data directory, and the address of a peer.
const comparedXML = `<beans xmlns="http://www.springframework.org/schema/beans" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
    xsi:schemaLocation="http://www.springframework.org/schema/beans http://www.springframework.org/schema/beans/spring-beans.xsd
      http://activemq.apache.org/schema/core http://activemq.apache.org/schema/core/activemq-core.xsd">
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="localhost" dataDirectory="%s" schedulerSupport="true">
    <destinationPolicy><policyMap><policyEntries>
      <policyEntry queue="orders" prioritizedMessages="true" producerFlowControl="false" memoryLimit="8 mb"/>
      <policyEntry topic="news" alwaysRetroactive="true" memoryLimit="8 mb">
        <pendingMessageLimitStrategy><constantPendingMessageLimitStrategy limit="50"/></pendingMessageLimitStrategy>
      </policyEntry>
    </policyEntries></policyMap></destinationPolicy>
    <networkConnectors><networkConnector name="out" uri="static:(tcp://%s)" messageTTL="2" prefetchSize="7" advisoryPrefetchSize="9"/></networkConnectors>
    <systemUsage><systemUsage>
      <memoryUsage><memoryUsage limit="64 mb"/></memoryUsage>
      <storeUsage><storeUsage limit="256 mb"/></storeUsage>
      <tempUsage><tempUsage limit="128 mb"/></tempUsage>
    </systemUsage></systemUsage>
    <transportConnectors><transportConnector name="openwire" uri="tcp://127.0.0.1:0" updateClusterClients="true" updateClusterFilter="a.*"/></transportConnectors>
  </broker>
</beans>`

// TestJolokiaAgreesWithClassic gives both brokers the same settings and clients, and compares each MBean's
// attributes, their types and values, its operations, and what a series of those returns and does.
// testdata/jolokia_differences.txt has every difference with its reason.
func TestJolokiaAgreesWithClassic(t *testing.T) {
	agent := jars(t, "^jolokia-agent-jvm")
	want := observe(t, func(file string) *site { return startClassic(t, agent, file) })
	got := observe(t, func(file string) *site { return startFromXML(t, file) })
	known := readDifferences(t)
	same := 0
	for _, fact := range slices.Sorted(maps.Keys(want)) {
		ours, has := got[fact]
		if ours == want[fact] {
			same++
			continue
		}
		if !known.excuses(fact, has) {
			t.Errorf("%s\n\tClassic: %.2000s\n\tamqd:    %.2000s", fact, want[fact], ours)
		}
	}
	for _, d := range known {
		if !d.used && d.kind != "varies" {
			t.Errorf("this is no difference any more: %s %s", d.kind, d.pattern)
		}
	}
	t.Logf("%d of Classic's %d facts are the same in amqd", same, len(want))
}

// A difference says that amqd lacks the facts that a pattern matches, that it differs in them, or that they vary from run to run.
type difference struct {
	kind, pattern string
	used          bool
}

type differences []*difference

func readDifferences(t *testing.T) (all differences) {
	text, err := os.ReadFile("testdata/jolokia_differences.txt")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		words := strings.Fields(line)
		if len(words) < 3 || words[0] == "#" {
			continue
		}
		for _, member := range words[2:] {
			all = append(all, &difference{kind: words[0], pattern: words[1] + " " + member})
		}
	}
	return all
}

// excuses takes a fact such as "queue:orders QueueSize value". A difference in a value excuses none in its type.
func (all differences) excuses(fact string, has bool) bool {
	words := strings.Fields(fact)
	for _, d := range all {
		matches, _ := path.Match(d.pattern, words[0]+" "+words[1])
		if matches && (d.kind == "lacks") != has && (!has || words[2] == "value") {
			d.used = true
			return true
		}
	}
	return false
}

func startClassic(t *testing.T, agent, file string) *site {
	command := exec.Command("../../interop/classic", file)
	command.Env = append(os.Environ(), "JAVA_OPTS=-javaagent:"+agent+"=host=127.0.0.1,port=0,discoveryEnabled=false,agentContext=/api/jolokia")
	url := background(t, command, `started with URL (http://[\d.:]+)`, `Apache ActiveMQ .* started`)[1]
	return &site{TB: t, ctx: t.Context(), url: url, web: &http.Client{Timeout: waitTimeout}}
}

func startFromXML(t *testing.T, file string) *site {
	s := &site{TB: t, ctx: t.Context(), web: &http.Client{Timeout: waitTimeout}}
	config, err := amqd.LoadConfig(file)
	s.ok(err)
	config.Listen.HTTP = "127.0.0.1:0"
	logger, _ := logtest.NewNullLogger()
	s.server, err = amqd.Start(context.Background(), config, amqd.WithLogger(logger))
	s.ok(err)
	t.Cleanup(func() { s.ok(s.server.Close()) })
	s.url = "http://" + s.server.Addr("http").String()
	return s
}

// An observation collects what one broker says, with its ids and addresses replaced by words.
type observation struct {
	*site
	facts   map[string]string
	aliases []string
	job     string
}

func observe(t *testing.T, start func(file string) *site) map[string]string {
	peer, dir := newSite(t, "name: peer"), t.TempDir()
	file := filepath.Join(dir, "activemq.xml")
	peer.ok(os.WriteFile(file, fmt.Appendf(nil, comparedXML, dir, peer.server.Addr("openwire")), 0o600))
	o := &observation{site: start(file), facts: map[string]string{}}
	o.useBroker(peer)
	o.describeBeans()
	o.operate()
	return o.facts
}

func (o *observation) alias(text, word string) {
	o.aliases = append(o.aliases, text, word, strings.ReplaceAll(text, ":", "_"), word)
}

var (
	// Classic lists the properties in the order of a hash table.
	propertiesText = regexp.MustCompile(`"PropertiesText":"[^"]*,[^"]*"`)
	ports          = regexp.MustCompile(`(localhost|127\.0\.0\.1)[:_]\d+`)
	timestamps     = regexp.MustCompile(`\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)?`)
)

// note sorts the lists of MBeans, which have no order.
func (o *observation) note(fact string, value any) {
	if list, ok := value.([]any); ok && strings.HasPrefix(fmt.Sprint(list), "[map[objectName:") {
		list = slices.DeleteFunc(list, func(item any) bool { return isLeftOut(fmt.Sprint(item)) })
		slices.SortFunc(list, func(a, b any) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
		value = list
	}
	encoded, err := json.Marshal(value)
	o.ok(err)
	text := propertiesText.ReplaceAllString(string(encoded), "PROPERTIES")
	if strings.Contains(fact, "Jobs") { // elsewhere, a message of Classic's may have the same id
		text = strings.ReplaceAll(text, o.job, "JOB")
	}
	text = strings.NewReplacer(o.aliases...).Replace(text)
	o.facts[fact] = timestamps.ReplaceAllString(ports.ReplaceAllString(text, "HOST"), "TIME")
}

// useBroker leaves one of each kind of client and message.
func (o *observation) useBroker(peer *site) {
	address := o.read(brokerBean, "TransportConnectors").(map[string]any)["openwire"].(string)
	conn, err := client.Dial(o.ctx, address, client.Options{ClientID: "app"})
	o.ok(err)
	o.Cleanup(func() { _ = conn.Close() })
	o.alias(string(conn.ID()), "APP")
	orders, news := openwire.Queue("orders"), openwire.Topic("news")

	for n := range 9 {
		m := textWith(o.site, strings.Repeat("m", n), map[string]any{"n": int32(n), "even": n%2 == 0, "region": "eu", "total": 1.5})
		m.CorrelationID, m.Type, m.ReplyTo = openwire.NewString("c"), openwire.NewString("t"), openwire.Queue("replies")
		m.GroupID = openwire.NewString("g")
		o.ok(conn.Send(o.ctx, orders, m))
	}
	worker := o.consume(conn, orders, client.ConsumerOptions{Pull: true, Selector: "n < 2", Priority: 3})
	first, err := worker.Receive(o.ctx)
	o.ok(err)
	o.ok(first.Ack())
	_, err = worker.Receive(o.ctx)
	o.ok(err)
	o.ok(conn.Send(o.ctx, openwire.Queue("blobs"), client.NewBytes([]byte{1, 255})))

	o.ok(o.consume(conn, news, client.ConsumerOptions{Durable: "offline", Selector: "n < 5"}).Close(o.ctx))
	o.consume(conn, news, client.ConsumerOptions{Durable: "online", Prefetch: 10})
	o.consume(conn, news, client.ConsumerOptions{Prefetch: 10})
	o.stock(conn, news, 2)

	temporary, err := conn.TempQueue(o.ctx)
	o.ok(err)
	o.consume(conn, temporary, client.ConsumerOptions{Prefetch: 1})
	producer := openwire.ProducerID{ConnectionID: conn.ID(), SessionID: 1, Value: 99}
	_, err = conn.Request(o.ctx, &openwire.ProducerInfo{ProducerID: producer, Destination: orders, WindowSize: 5000})
	o.ok(err)
	o.ok(conn.Send(o.ctx, orders, textWith(o.site, "job", map[string]any{"AMQ_SCHEDULED_DELAY": 3_600_000})))
	for id := range o.read(schedulerBean, "AllJobs").(map[string]any) {
		o.job = id
	}
	_, err = conn.Begin(o.ctx)
	o.ok(err)

	peer.consume(peer.dial(""), openwire.Queue("remote"), client.ConsumerOptions{})
	o.stock(conn, openwire.Queue("remote"), 3)
	o.eventually("/api/jolokia/read/"+queueBean("remote")+"/ForwardCount", `"value":3`)
	o.eventually("/api/jolokia/read/"+topicBean("news")+"/InFlightCount", `"value":4`)
}

// isLeftOut covers advisory topics, which amqd does not create, and the inner connections of a bridge.
func isLeftOut(name string) bool {
	return strings.Contains(name, "ActiveMQ.Advisory") || strings.Contains(name, "=out_") || strings.Contains(name, "connectorName=vm")
}

var labelKeys = regexp.MustCompile(`(?:destinationType|destinationName|endpoint|service|connector|connectionViewType|transactionType)=([^,]*)|(Durable\(.*?\)|networkBridge)`)

// label shortens an MBean's name to the words that tell it from the others here.
func (o *observation) label(properties string) string {
	words := []string{}
	for _, match := range labelKeys.FindAllStringSubmatch(strings.NewReplacer(o.aliases...).Replace(properties), -1) {
		words = append(words, match[1]+match[2])
	}
	if len(words) == 0 {
		return "Broker"
	}
	return strings.Join(words, ":")
}

func (o *observation) describeBeans() {
	type operation struct {
		Args []struct{ Type string }
		Ret  string
	}
	listed := decode[struct {
		Value map[string]struct {
			Attr map[string]struct{ Type string }
			Op   map[string]json.RawMessage
		}
	}](o.site, o.want("GET /api/jolokia/list/org.apache.activemq?canonicalNaming=false", "", http.StatusOK))
	for properties, bean := range listed.Value {
		if isLeftOut(properties) {
			continue
		}
		label := o.label(properties)
		o.note(label+" name value", properties)
		for name, value := range o.read("org.apache.activemq:"+properties, "").(map[string]any) {
			o.note(label+" "+name+" type", bean.Attr[name].Type)
			o.note(label+" "+name+" value", value)
		}
		for name, forms := range bean.Op {
			if forms[0] != '[' {
				forms = slices.Concat([]byte("["), forms, []byte("]"))
			}
			for _, form := range decode[[]operation](o.site, string(forms)) {
				o.note(fmt.Sprintf("%s %s() %v", label, name, form.Args), form.Ret)
			}
		}
	}
}

// operate runs a series of operations. After each it notes the result, and the state that it may have changed.
func (o *observation) operate() {
	offline := topicBean("news") + ",endpoint=Consumer,clientId=app,consumerId=Durable(app_offline)"
	idOf := func(browsed jolokiaAnswer) any { return browsed.Value.([]any)[0].(map[string]any)["JMSMessageID"] }
	third := idOf(o.exec(ordersBean, "browse(java.lang.String)", "n = 3"))
	now, later := time.Now().Format(time.DateTime), time.Now().Add(2*time.Hour).Format(time.DateTime)
	step := 0
	run := func(bean, operation string, arguments ...any) {
		step++
		name, _, _ := strings.Cut(operation, "(")
		fact := fmt.Sprintf("run:%s %s value %02d", o.label(bean), name, step)
		answer := o.exec(bean, operation, arguments...)
		if answer.Status != http.StatusOK {
			o.Fatalf("%s: %s", fact, answer.Error)
		}
		o.note(fact, answer.Value)
		o.note(fmt.Sprintf("after:%s %s value %02d", o.label(bean), name, step), []any{
			o.read(queueBean("*"), "QueueSize"), o.read(queueBean("*"), "Paused"), o.read(ordersBean, "MessageGroups"),
			o.read(schedulerBean, "ScheduledMessageCount"), o.read(topicBean("news")+",consumerId=Durable*,*", "PendingQueueSize"),
		})
	}
	const str = "java.lang.String"
	run(queueBean("blobs"), "browse()")
	run(ordersBean, "browse("+str+")", "n > 6")
	run(ordersBean, "getMessage", third)
	run(ordersBean, "browseAsTable("+str+")", "n = 3")
	run(brokerBean, "browseQueue", "blobs")
	run(brokerBean, "getTransportConnectorByType", "tcp")
	run(topicBean("news"), "browse()")
	run(offline, "browse()")
	run(offline, "cursorSize")
	run(offline, "isMatchingTopic", "news")
	run(offline, "isMatchingQueue", "news")
	run(offline, "removeMessage", idOf(o.exec(offline, "browse()")))
	run(ordersBean, "doesCursorHaveSpace")
	run(ordersBean, "copyMatchingMessagesTo("+str+","+str+",int)", "even", "copies", 2)
	run(ordersBean, "moveMessageTo", third, "copies")
	run(ordersBean, "removeMatchingMessages("+str+")", "n = 8")
	run(queueBean("copies"), "purge(long)", 0)
	run(queueBean("copies"), "purge(long)", 2)
	run(ordersBean, "removeMessageGroup", "g")
	run(ordersBean, "pause")
	run(ordersBean, "resume")
	run(queueBean("copies"), "sendTextMessageWithProperties("+str+","+str+")", "body=a,b;JMSPriority=7;k=v", ";")
	run(queueBean("copies"), "removeMatchingMessages("+str+")", "k = 'v' AND JMSPriority = 7")
	run(queueBean("copies"), "purge()")
	run(brokerBean, "removeQueue", "copies")
	run(brokerBean, "addQueue", "added")
	run(brokerBean, "createDurableSubscriber", "other", "made", "news", "n = 1")
	run(brokerBean, "destroyDurableSubscriber", "other", "made")
	run(brokerBean+",service=Health", "healthList")
	run(brokerBean+",connector=clientConnectors,connectorName=openwire", "connectionCount")
	run(schedulerBean, "getAllJobs("+str+","+str+",boolean)", now, later, true)
	run(schedulerBean, "removeAllJobs("+str+","+str+")", "2000-01-01 00:00:00", now)
	run(schedulerBean, "removeAllJobs("+str+","+str+")", now, later)

	for i, filter := range []string{`{"name": "o", "filter": "nonEmpty"}`, `{"filter": "noConsumer", "sortColumn": "queueSize", "sortOrder": "desc"}`} {
		page := decode[struct {
			Count int
			Data  map[string]struct {
				Name      string
				QueueSize int
			}
		}](o.site, o.exec(brokerBean, "queryQueues", filter, 1, 1).Value.(string))
		o.note(fmt.Sprint("run:Broker queryQueues value ", i), page)
	}
}
