package admin_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

const schedulerBean = brokerBean + ",service=JobScheduler,name=JMS"

func queueBean(name string) string {
	return brokerBean + ",destinationType=Queue,destinationName=" + name
}
func topicBean(name string) string {
	return brokerBean + ",destinationType=Topic,destinationName=" + name
}

type jolokiaAnswer struct {
	Status int
	Value  any
	Error  string
}

func (s *site) jolokia(request map[string]any) jolokiaAnswer {
	s.Helper()
	body, err := json.Marshal(request)
	s.ok(err)
	return decode[jolokiaAnswer](s, s.want("POST /api/jolokia/?canonicalNaming=true", string(body), http.StatusOK))
}

// read returns one attribute, or all if it is empty.
func (s *site) read(bean, attribute string) any {
	s.Helper()
	request := map[string]any{"type": "read", "mbean": bean}
	if attribute != "" {
		request["attribute"] = attribute
	}
	answer := s.jolokia(request)
	if answer.Status != http.StatusOK {
		s.Fatalf("read %s of %s: %s", attribute, bean, answer.Error)
	}
	return answer.Value
}

// search returns the name of the one MBean that a pattern matches.
func (s *site) search(pattern string) string {
	s.Helper()
	names, _ := s.jolokia(map[string]any{"type": "search", "mbean": pattern}).Value.([]any)
	if len(names) != 1 {
		s.Fatalf("%s matches %q", pattern, names)
	}
	return names[0].(string)
}

func (s *site) exec(bean, operation string, arguments ...any) jolokiaAnswer {
	s.Helper()
	return s.jolokia(map[string]any{"type": "exec", "mbean": bean, "operation": operation, "arguments": append([]any{}, arguments...)})
}

// is fails unless a value's JSON has each of some texts.
func (s *site) is(value any, texts ...string) {
	s.Helper()
	encoded, err := json.Marshal(value)
	s.ok(err)
	for _, text := range texts {
		if !strings.Contains(string(encoded), text) {
			s.Errorf("got %.2000s, want it to have %s", encoded, text)
		}
	}
}

func TestJolokiaOptions(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.furnish()
	const queues = "/read/" + brokerBean + ",destinationType=Queue,destinationName=*"
	for path, text := range map[string]string{
		"/read/" + ordersBean + "/QueueSize,No":                                             `"status":404`,
		"/read/" + ordersBean + "/QueueSize,No?ignoreErrors=true":                           `{"No":"ERROR: No such attribute: No (class javax.management.AttributeNotFoundException)","QueueSize":5}`,
		"/read/" + ordersBean + "/*":                                                        `"QueueSize":5`,
		"/read/" + ordersBean + "/AverageBlockedTime":                                       `"value":0.0}`,
		"/read/" + ordersBean + "/Name?includeRequest=false":                                `{"status":200`,
		"/read/" + brokerBean + "/Topics/*/objectName":                                      `"value":["org.apache.activemq:brokerName=localhost,destinationName=news`,
		"/read/" + brokerBean + "/Queues?maxCollectionSize=1":                               `Queue,type=Broker"}]}`,
		queues + "/QueueSize,Name/*/QueueSize":                                              `destinationName=orders,destinationType=Queue,type=Broker":5`,
		queues + "/QueueSize?canonicalNaming=false":                                         `"` + ordersBean + `":{"QueueSize":5}`,
		"/search/" + ordersBean + "?canonicalNaming=false":                                  `"value":["` + ordersBean + `"]`,
		"/list?maxDepth=1":                                                                  `"value":{"org.apache.activemq":1}`,
		"/list?maxDepth=2":                                                                  `"type=Broker,brokerName=localhost":1`,
		"/list?maxDepth=-1":                                                                 `"status":400`,
		"/list/" + strings.Replace(queueBean("ord*"), ":", "/", 1) + "/attr/QueueSize/type": `destinationName=orders":"long"}`,
	} {
		s.want("GET /api/jolokia"+path, "", http.StatusOK, text)
	}
	s.is(s.jolokia(map[string]any{"type": "read", "mbean": ordersBean, "attribute": []string{"No"}, "config": map[string]any{"ignoreErrors": true}}), "ERROR: ")

	count := `{"type": "read", "mbean": "` + brokerBean + `", "attribute": "TotalQueuesCount"}`
	add := `{"type": "exec", "mbean": "` + brokerBean + `", "operation": "addQueue", "arguments": ["new"]}`
	answers := decode[[]jolokiaAnswer](s, s.want("POST /api/jolokia", "["+count+","+add+","+count+"]", http.StatusOK))
	if answers[0].Value != 4.0 || answers[2].Value != 5.0 {
		t.Errorf("a read after a change in the same list does not see it: %v", answers)
	}
}

// TestJolokiaGuardsEveryOperation finds them in the list, so that a new one is covered too.
func TestJolokiaGuardsEveryOperation(t *testing.T) {
	t.Parallel()
	s := newSite(t, users+"  permissions: {destinations: [{queue: '>', read: [admins], write: [admins], admin: [admins]}, "+
		"{topic: '>', read: [admins], write: [admins], admin: [admins]}]}\nhttp: {viewer_groups: '*'}")
	s.furnish()
	type signature struct{ Args []struct{ Name, Type string } }
	listed := decode[struct {
		Value map[string]struct{ Op map[string]json.RawMessage }
	}](s, s.want("GET /api/jolokia/list/org.apache.activemq", "", http.StatusOK))
	harmless := []string{
		"health", "healthList", "healthStatus", "queryQueues", "queryTopics", "getTransportConnectorByType", "connectionCount", "getAllJobs",
		"getNextScheduleJobs", "isMatchingQueue", "isMatchingTopic", "cursorSize", "doesCursorHaveSpace", "doesCursorHaveMessagesBuffered",
	}
	examples := map[string]any{
		"selector": "TRUE", "filter": "", "headers": nil, "properties": "body=b", "delimiter": ",", "limit": 1, "count": 1, "page": 1, "pageSize": 1,
		"first": "2000-01-01 00:00:00", "last": "2100-01-01 00:00:00", "time": "2000-01-01 00:00:00",
	}
	refused := 0
	for properties, bean := range listed.Value {
		for name, forms := range bean.Op {
			if forms[0] != '[' {
				forms = slices.Concat([]byte("["), forms, []byte("]"))
			}
			for _, form := range decode[[]signature](s, string(forms)) {
				var arguments []any
				for _, parameter := range form.Args {
					example, special := examples[parameter.Name]
					if !special {
						example = "orders"
					}
					arguments = append(arguments, example)
				}
				answer := s.as("viewer").exec("org.apache.activemq:"+properties, name, arguments...)
				browsesNothing := strings.HasPrefix(name, "browse") && strings.Contains(properties, "Advisory")
				switch {
				case slices.Contains(harmless, name), browsesNothing:
					s.is(answer, `"Status":200`)
				case answer.Status != http.StatusForbidden:
					t.Errorf("%s%v of %s: got %+v", name, form.Args, properties, answer)
				default:
					refused++
				}
			}
		}
	}
	if refused < 100 {
		t.Errorf("only %d operations were tried", refused)
	}
	s.is(s.as("viewer").read(ordersBean, ""), `"MessageGroups":"ERROR: forbidden`, `"QueueSize":5`)
}

func TestJolokiaClients(t *testing.T) {
	t.Parallel()
	s := newSite(t, users)
	conn := s.furnish()
	const connection = brokerBean + ",connector=clientConnectors,connectorName=openwire,connectionViewType=clientId,connectionName=app"
	producer := brokerBean + ",endpoint=dynamicProducer,clientId=app,producerId=*"
	s.is(s.read(connection, ""), `"UserName":"admin"`, `"Consumers":[{"objectName"`, `"Blocked":false`)
	s.is(s.read(producer, ""), `"SentCount":10`, `"DestinationName":"later"`)
	s.exec(s.search(producer), "resetStatistics")
	s.is(s.read(producer, "SentCount"), `"SentCount":0`)

	worker := s.consume(conn, openwire.Queue(hostile), client.ConsumerOptions{Pull: true})
	d, err := worker.Receive(s.ctx)
	s.ok(err)
	s.ok(d.Ack())
	s.ok(conn.Flush(s.ctx))
	consumer := brokerBean + ",consumerId=" + strings.ReplaceAll(worker.ID().String(), ":", "_") + ",*"
	s.eventually("/api/jolokia/read/"+consumer, `"ConsumedCount":1`)
	s.exec(s.search(consumer), "resetStatistics")
	s.is(s.read(consumer, ""), `"ConsumedCount":0`, `"DispatchedCounter":0`, `"Connection":{"objectName":"org.apache.activemq:brokerName=localhost,connectionName=app`)

	s.is(s.exec(s.search(brokerBean+",transactionType=RecoveredXaTransaction,xid=*"), "heuristicCommit"), `"Status":200`)
	s.is(s.read(queueBean("later"), "QueueSize"), "1")

	s.is(s.exec(connection, "stop"), `"Status":200`)
	<-conn.Done()
	s.eventually("/api/jolokia/read/"+brokerBean+"/CurrentConnectionsCount,TotalConnectionsCount", `{"CurrentConnectionsCount":0,"TotalConnectionsCount":1}`)
	for _, action := range []string{"reset", "commit", "disconnect"} {
		if !s.logged(logrus.Fields{"action": action, "user": "admin", "protocol": "jolokia"}) {
			t.Errorf("the %s is not in the log", action)
		}
	}
}

func TestJolokiaBacklogsAndJobs(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	conn := s.furnish()
	digest := topicBean("news") + ",endpoint=Consumer,clientId=app,consumerId=Durable(app_digest)"
	s.is(s.exec(brokerBean, "createDurableSubscriber", "other", "all", "news", nil), "Durable(other_all)")
	id := s.exec(topicBean("news"), "sendTextMessageWithProperties", "body=a=b;JMSType=t;password=secret", ";").Value
	s.is(s.exec(topicBean("news"), "sendTextMessageWithProperties", "body=a,b"), `"Status":400`)
	s.is(s.exec(topicBean("news"), "browseAsTable", "JMSType = 't'").Value, fmt.Sprintf(`{%q:{`, id), `"Text":"a=b"`, `"PropertiesText":"{}"`)
	held := s.exec(digest, "browse").Value.([]any)
	s.is(held, `"Text":"m0"`)
	s.exec(digest, "removeMessage", held[0].(map[string]any)["JMSMessageID"])
	s.is(s.exec(digest, "browse").Value, "[]")

	for _, c := range []struct{ count, left int }{{0, 5}, {-1, 5}, {2, 3}} {
		s.exec(ordersBean, "purge", c.count)
		s.is(s.read(ordersBean, "QueueSize"), fmt.Sprint(c.left))
	}
	s.is(s.exec(ordersBean, "getMessage", "none"), `"Status":200,"Value":null`)
	s.is(decode[any](s, s.exec(brokerBean, "queryQueues", `{"filter": "nonEmpty", "sortColumn": "queueSize", "sortOrder": "desc"}`, 1, 1).Value.(string)),
		`{"count":3,"data":{"`+ordersBean+`":{`, `"queueSize":3`, `"dlq":false`)
	s.is(s.exec(brokerBean, "queryQueues", "", 1<<40, 1<<40).Value, `\"data\":{}`)
	s.is(s.exec(brokerBean, "queryQueues", "", 0, 1), `"Status":400`)

	s.ok(conn.Send(s.ctx, openwire.Queue("later"), textWith(s, "job", map[string]any{"AMQ_SCHEDULED_PERIOD": 86_400_000, "AMQ_SCHEDULED_REPEAT": 3})))
	s.is(s.read(schedulerBean, ""), `"DelayedMessageCount":1`, `"ScheduledMessageCount":2`, `"period":86400000,"repeat":3`)
	s.is(s.exec(schedulerBean, "removeAllJobs", "", "tomorrow"), `"Status":400`)
	s.exec(schedulerBean, "removeAllJobsAtScheduledTime", s.read(schedulerBean, "NextScheduleTime"))
	s.is(s.exec(schedulerBean, "getAllJobs", time.Now().Format(time.DateTime), "2200-01-01 00:00:00").Value, `"delay":0,"destinationName":"later"`)
	s.is(s.read(schedulerBean, "ScheduledMessageCount"), "1")
	s.exec(schedulerBean, "removeAllJobs")
	s.is(s.read(schedulerBean, ""), `"AllJobs":{}`, `"NextScheduleTime":null`)
}

func TestJolokiaCountsForwards(t *testing.T) {
	t.Parallel()
	far := newSite(t, "name: far")
	near := newSite(t, fmt.Sprintf("network: [{name: out, to: 'tcp://%s', static: ['queue://orders', 'topic://news']}]", far.server.Addr("openwire")))
	near.eventually("/api/jolokia/read/"+topicBean("news")+"/ConsumerCount", `"value":1}`)
	conn := near.dial("")
	near.stock(conn, openwire.Queue("orders"), 3)
	near.stock(conn, openwire.Topic("news"), 2)
	near.eventually("/api/jolokia/read/"+ordersBean+"/ForwardCount", `"value":3}`)
	near.eventually("/api/jolokia/read/"+topicBean("news")+"/ForwardCount", `"value":2}`)
	far.is(far.read(strings.Replace(ordersBean, "localhost", "far", 1), ""), `"NetworkEnqueues":3`, `"ForwardCount":0`)
	near.is(near.read(brokerBean+",connector=networkConnectors,*", ""), `"PrefetchSize":1000`, `"RemoteBrokerName":"far"`, `"DequeueCounter":5`)
}

func TestJolokiaCountsRefusedConnections(t *testing.T) {
	t.Parallel()
	s := newSite(t, "listeners: [{address: '127.0.0.1:0', max_connections: 1}, {protocol: http, address: '127.0.0.1:0'}]")
	s.dial("")
	if _, err := client.Dial(s.ctx, s.server.Addr("openwire").String(), client.Options{}); err == nil {
		t.Fatal("a second client got in")
	}
	s.is(s.read(brokerBean+",connector=clientConnectors,connectorName=openwire", ""), `"ConnectionCount":1`, `"MaxConnectionExceededCount":1`)
}
