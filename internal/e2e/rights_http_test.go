package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

// request asks the HTTP port for "METHOD /path". Its error is an answer of 401 or 403.
func (g *guarded) request(user, route, body string) (string, error) {
	g.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(g.ctx, method, "http://"+g.server.Addr("http").String()+path, strings.NewReader(body))
	g.ok(err)
	request.SetBasicAuth(user, user+"-hunter2")
	request.Header.Set("Content-Type", "application/json")
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	g.ok(err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	g.ok(err)
	if response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden {
		return "", fmt.Errorf("%s: %s", response.Status, answer)
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		g.Fatalf("%s: %s: %s", route, response.Status, answer)
	}
	return string(answer), nil
}

func httpWays() (ways []way) {
	const secret = "/api/v1/queues/secret.q"
	for route, body := range map[string]string{
		"POST " + secret + "/messages":            `{"text": "m"}`,
		"POST /api/v1/topics/secret.t/messages":   `{"text": "m"}`,
		"GET " + secret + "/messages":             "",
		"GET " + secret + "/count":                "",
		"POST /api/v1/unsubscribe":                `{"client_id": "owner", "name": "kept"}`,
		"GET /api/v1/backup":                      "",
		"POST " + secret + "/copy":                `{"to": "open.q"}`,
		"POST " + secret + "/move":                `{"to": "open.q"}`,
		"POST " + secret + "/retry":               "",
		"POST " + secret + "/purge":               "",
		"POST " + secret + "/pause":               "",
		"POST /api/v1/import":                     `{"source": "elsewhere", "destination": "queue://fixed.new"}`,
		"PUT /api/v1/queues/fixed.new":            "",
		"PUT /api/v1/topics/fixed.new":            "",
		"DELETE " + secret:                        "",
		"DELETE /api/v1/subscriptions/owner/kept": "",
	} {
		onDisk := strings.HasSuffix(route, "backup") || strings.HasSuffix(route, "import")
		ways = append(ways, way{name: route, protocol: "http", typical: strings.HasSuffix(route, "messages"), onDisk: onDisk, prepare: func(v *vault) func() error {
			return func() error {
				_, err := v.request("eve", route, body)
				return err
			}
		}})
	}
	ways = append(ways, way{name: "delete a job", protocol: "http", prepare: func(v *vault) func() error {
		id := v.scheduleSecret()
		return func() error {
			_, err := v.request("eve", "DELETE /api/v1/jobs/"+id, "")
			return err
		}
	}})
	for _, path := range []string{"/api/v1/consumers", "/api/v1/subscriptions", secret + "/explanation", "/admin/xml/subscribers.jsp"} {
		ways = append(ways, seeingSelectors("http", "GET "+path))
	}
	return ways
}

func (v *vault) scheduleSecret() (id string) {
	v.ok(sendingWith(openwire.Queue("secret.q"), "AMQ_SCHEDULED_DELAY", int64(3_600_000))(v, v.root))
	answer, err := v.request("root", "GET /api/v1/jobs", "")
	v.ok(err)
	var jobs struct{ Items []struct{ ID string } }
	v.ok(json.Unmarshal([]byte(answer), &jobs))
	return jobs.Items[0].ID
}

const secretSelector = "account = 'secret-42'"

func seeingSelectors(protocol, route string) way {
	return way{name: "see selectors by " + route, protocol: protocol, filtered: true, prepare: func(v *vault) func() error {
		v.consumer(v.root, openwire.Queue("secret.q"), client.ConsumerOptions{Selector: secretSelector})
		v.consumer(v.root, secretTopic, client.ConsumerOptions{Selector: secretSelector, Durable: "selective"})
		return func() error {
			answer, err := v.request("eve", route, "")
			if err == nil && !strings.Contains(answer, "secret-42") {
				return errWithheld
			}
			return err
		}
	}}
}

func jolokiaWays() (ways []way) {
	const (
		broker = "org.apache.activemq:type=Broker,brokerName=localhost"
		queue  = broker + ",destinationType=Queue,destinationName=secret.q"
	)
	for _, call := range []struct{ bean, operation, arguments string }{
		{queue, "sendTextMessage(java.lang.String)", `"m"`},
		{queue, "browse()", ""},
		{broker, "browseQueue", `"secret.q"`},
		{queue, "copyMatchingMessagesTo", `"", "open.q"`},
		{queue, "moveMatchingMessagesTo", `"", "open.q"`},
		{queue, "removeMatchingMessages", `""`},
		{queue, "retryMessages", ""},
		{queue, "purge", ""},
		{broker, "addQueue", `"fixed.new"`},
		{broker, "addTopic", `"fixed.new"`},
		{broker, "removeQueue", `"secret.q"`},
		{broker, "destroyDurableSubscriber", `"owner", "kept"`},
	} {
		body := fmt.Sprintf(`{"type": "exec", "mbean": %q, "operation": %q, "arguments": [%s]}`, call.bean, call.operation, call.arguments)
		ways = append(ways, way{name: call.operation, protocol: "jolokia", typical: call.operation == "browse()", prepare: func(v *vault) func() error {
			return func() error {
				answer, err := v.request("eve", "POST /api/jolokia", body)
				if err == nil && !strings.Contains(answer, `"status":200`) {
					return fmt.Errorf("jolokia: %s", answer)
				}
				return err
			}
		}})
	}
	return append(ways, seeingSelectors("jolokia", "GET /api/jolokia/read/"+broker+",endpoint=Consumer,*"))
}
