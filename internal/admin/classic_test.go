package admin_test

import (
	"encoding/xml"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

const brokerBean = "org.apache.activemq:type=Broker,brokerName=localhost"

func TestJolokiaReads(t *testing.T) {
	t.Parallel()
	s := newSite(t, users)
	conn := s.furnish()
	s.stock(conn, openwire.Queue("a:b=c/d"), 1)
	expiring := client.NewText("stale")
	expiring.Persistent, expiring.Expiration = false, time.Now().UnixMilli()-1
	s.ok(conn.Send(s.ctx, openwire.Queue("later"), expiring))
	s.eventually("/api/jolokia/read/"+brokerBean+",destinationType=Topic,destinationName=ActiveMQ.Advisory.Expired.Queue.later/EnqueueCount", `"value":1}`)

	const canonical = `"org.apache.activemq:brokerName=localhost,destinationName=orders,destinationType=Queue,type=Broker"`
	const durable = "org.apache.activemq:brokerName=localhost,clientId=app,consumerId=Durable(app_digest),destinationName=news,destinationType=Topic,endpoint=Consumer,type=Broker"
	for path, texts := range map[string][]string{
		"/read/" + ordersBean + "/QueueSize":                                     {`"status":200`, `"value":5}`, `"attribute":"QueueSize"`},
		"/read/" + ordersBean + "/InFlightCount,DLQ":                             {`"value":{"DLQ":false,"InFlightCount":2}`},
		"/read/" + ordersBean:                                                    {`"Name":"orders"`, `"AverageEnqueueTime"`, `"Subscriptions":[{"objectName"`},
		"/read/" + ordersBean + ",endpoint=Consumer,*/PrefetchSize":              {`{"PrefetchSize":2}`},
		"/read/" + brokerBean + ",service=Health/CurrentStatus":                  {`"value":"Good"`},
		"/read/" + brokerBean + ",service=JobScheduler,name=JMS":                 {`"ScheduledMessageCount":1`},
		"/read/" + brokerBean:                                                    {`{"objectName":` + canonical + `}`, `"InactiveDurableTopicSubscribers":[{"objectName":"` + durable},
		"/read/" + brokerBean + "/Topics/0/objectName":                           {`"value":"org.apache.activemq:brokerName=localhost,destinationName=news`},
		"/read/" + durable + "/ClientId,DestinationName,Active":                  {`{"Active":false,"ClientId":"app","DestinationName":"news"}`},
		"/read/org.apache.activemq:type=Broker,brokerName=*/BrokerName":          {`{"org.apache.activemq:brokerName=localhost,type=Broker":{"BrokerName":"localhost"}}`},
		"/search/org.apache.activemq:destinationName=or*s,destinationType=Q*e,*": {canonical},
		"/list/org.apache.activemq/type=Broker,brokerName=localhost/op":          {`"addQueue":{"args":[{`},
		"/list":                        {`"QueueSize":{`},
		"/":                            {`"product":"amqd"`},
		"/read/" + ordersBean + "x":    {`"status":404`, "InstanceNotFoundException"},
		"/read/" + ordersBean + "/No":  {`"status":404`, "AttributeNotFoundException"},
		"/read/java.lang:type=Runtime": {`"status":404`},
		"/read/nonsense":               {`"status":400`},
		"/write/" + ordersBean:         {`"status":400`},
		"/read/" + brokerBean + ",destinationType=Queue,destinationName=a_b&amp;c!/d/QueueSize":                                  {`"value":1}`},
		"/read/" + brokerBean + ",destinationType=Topic,destinationName=ActiveMQ.Advisory.MessageDLQd.Queue.orders/EnqueueCount": {`"value":1}`},
	} {
		s.want("GET /api/jolokia"+path, "", http.StatusOK, texts...)
	}

	const queues = `"mbean": "org.apache.activemq:brokerName=*,destinationName=*,destinationType=Queue,type=Broker"`
	answers := decode[[]struct{ Status int }](s, s.want("POST /api/jolokia/read", `[
		{"type": "read", `+queues+`, "attribute": ["QueueSize", "MinEnqueueTime"]},
		{"type": "READ", "mbean": "java.lang:type=Memory"},
		{"type": "read", `+queues+`, "target": {"url": "service:jmx:rmi:///elsewhere"}}
	]`, http.StatusOK, canonical+`:{"MinEnqueueTime":`))
	if got := fmt.Sprint(answers); got != "[{200} {404} {403}]" {
		t.Errorf("the statuses are %s", got)
	}
	for _, body := range []string{"", "null", "[null]", "{},{}", `{"type": 1}`, "[" + strings.Repeat("{},", 1000) + "{}]", strings.Repeat(" ", 1<<20+1)} {
		s.want("POST /api/jolokia", body, http.StatusOK, `"status":400`)
	}
}

func TestJolokiaOperations(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	conn := s.dial("")
	s.stock(conn, openwire.Queue("orders"), 6)
	s.reject(conn, "orders", "bad")
	const str = "java.lang.String"
	run := func(bean, operation, arguments string, texts ...string) string {
		t.Helper()
		return s.want("POST /api/jolokia/", fmt.Sprintf(`{"type": "exec", "mbean": %q, "operation": %q, "arguments": [%s]}`, bean, operation, arguments), http.StatusOK, texts...)
	}
	queue := func(name string) string { return strings.TrimSuffix(ordersBean, "orders") + name }

	run(queue("ActiveMQ.DLQ"), "browse()", "", `"Text":"m0"`, `"OriginalDestination":"queue://orders"`, `"JMSDeliveryMode":"PERSISTENT"`, `"LongProperties":{"n":0`)
	run(queue("ActiveMQ.DLQ"), "retryMessages()", "", `"value":1}`)
	run(ordersBean, "copyMatchingMessagesTo", `"", "copies"`, `"value":6}`)
	run(ordersBean, "moveMatchingMessagesTo("+str+", "+str+", int)", `"TRUE", "moved", 2`, `"value":2}`)
	run(ordersBean, "removeMatchingMessages", `"n = 5"`, `"value":1}`)
	run(ordersBean, "removeMatchingMessages", `"n = = 5"`, `"status":400`, "column 5")
	id := decode[struct{ Value string }](s, run(ordersBean, "sendTextMessage(java.util.Map,"+str+")", `{"JMSPriority": "7", "k": "v"}, "hello"`)).Value
	run(brokerBean, "browseQueue("+str+")", `"orders"`, id, `"JMSPriority":7`, `"PropertiesText":"{k=v}"`)
	run(ordersBean, "moveMessageTo", `"`+id+`", "moved"`, `"value":true}`)
	run(ordersBean, "removeMessage", `"`+id+`"`, `"value":false}`)
	run(ordersBean, "pause", "", `"status":200`)
	run(ordersBean, "resetStatistics", "", `"status":200`)
	s.want("GET "+orders, "", http.StatusOK, `"paused":true,"size":3`, `"enqueued":0`)
	run(queue("*"), "purge()", "", `"status":400`)
	run(ordersBean, "purge(int)", "1", `"status":400`)
	run(brokerBean, "addNetworkConnector", `"static:(tcp://elsewhere)"`, `"status":400`)
	run(brokerBean, "removeQueue", `"copies"`, `"status":200`)
	run(brokerBean, "removeQueue", `"copies"`, `"status":200`)

	for _, path := range []string{ordersBean + "/purge()", brokerBean + "/addQueue(" + str + ")/" + url.PathEscape("new one")} {
		if _, answer := s.do("GET /api/jolokia/exec/"+path, "", "Origin: http://localhost"); !strings.Contains(answer, `"status":200`) {
			t.Errorf("%s: %s", path, answer)
		}
	}
	s.want("GET /api/v1/queues?sort=size", "", http.StatusOK, `"new one"`, `"total":4`)
	s.want("GET "+orders, "", http.StatusOK, `"size":0`)
}

func TestHealthWorriesAtALimit(t *testing.T) {
	t.Parallel()
	s := newSite(t, "limits: {memory: 1MiB}")
	s.ok(s.dial("").Send(s.ctx, openwire.Queue("orders"), client.NewBytes(make([]byte, 1<<20))))
	s.want("GET /api/jolokia/read/"+brokerBean+",service=Health/CurrentStatus", "", http.StatusOK, `"Getting Worried {the memory limit`)
	s.want("POST "+orders+"/messages", `{"text": ""}`, http.StatusInsufficientStorage, "memory limit")
}

func TestXMLPages(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.stock(s.furnish(), openwire.Queue("a\abell"), 1)
	var page struct {
		Names []struct {
			Name string `xml:"name,attr"`
		} `xml:"queue"`
	}
	s.ok(xml.Unmarshal([]byte(s.want("GET /admin/xml/queues.jsp", "", http.StatusOK, `size="5" consumerCount="1" enqueueCount="6" dequeueCount="1"`)), &page))
	if len(page.Names) != 5 || page.Names[0].Name != hostile {
		t.Errorf("the queues are %q", page.Names)
	}
	s.want("GET /admin/xml/topics.jsp", "", http.StatusOK, `<topic name="news ">`)
	s.want("GET /admin/xml/subscribers.jsp", "", http.StatusOK, `selector="n &lt; 5" active="no"`, `pendingQueueSize="1"`)
}

// TestTelegraf runs its two ActiveMQ inputs, the second with the example settings that Telegraf ships.
func TestTelegraf(t *testing.T) {
	telegraf := tool(t, "AMQD_TELEGRAF", "telegraf")
	s := newSite(t, users)
	s.furnish()
	example, err := os.ReadFile(os.Getenv("AMQD_TELEGRAF_EXAMPLE"))
	s.ok(err)
	conf := filepath.Join(t.TempDir(), "telegraf.conf")
	s.ok(os.WriteFile(conf, fmt.Appendf(nil, "[[inputs.activemq]]\nurl = %q\nusername = \"admin\"\npassword = \"admin\"\n%s",
		s.url, strings.Replace(string(example), "http://localhost:8161", s.url, 1)), 0o600))
	out, err := exec.CommandContext(s.ctx, telegraf, "--test", "--config", conf).CombinedOutput()
	if err != nil || strings.Contains(string(out), " E! ") {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, parts := range [][]string{
		{"activemq_queues,", "name=orders", "size=5i", "consumer_count=1i"},
		{"activemq_topics,", "name=news", "enqueue_count=1i"},
		{"activemq_subscribers,", "subscription_name=digest", "pending_queue_size=1i"},
		{"activemq.queue,", "destinationName=orders", "QueueSize=5", "InFlightCount=2"},
		{"activemq.topic,", "MessageDLQd.Queue.orders", "EnqueueCount=1"},
		{"activemq.broker,", "brokerName=localhost", "TotalMessageCount=7", "StorePercentUsage=0"},
	} {
		if !slices.ContainsFunc(strings.Split(string(out), "\n"), func(line string) bool {
			return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) })
		}) {
			t.Errorf("no line has %q in:\n%s", parts, out)
		}
	}
}
