package admin_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

const readers = users + `    - {name: clerk, password: clerk, groups: shop}
    - {name: watcher, password: watcher, groups: [shop, monitors]}
  permissions:
    destinations:
      - {queue: '>', read: admins, write: admins, admin: admins}
      - {topic: '>', read: [admins, shop], write: admins, admin: admins}
      - {queue: 'orders', read: shop}
http: {viewer_groups: monitors, users: [{name: scraper, password: scraper, groups: shop}]}`

func TestTheRightToReadAQueueShowsItsMessagesAndNothingElse(t *testing.T) {
	t.Parallel()
	s := newSite(t, readers)
	temporary, err := s.furnish().TempQueue(s.ctx)
	s.ok(err)
	clerk := s.as("clerk")
	clerk.want("GET "+orders+"/messages?selector=n%3D5", "", http.StatusOK, `"body":"m5"`)
	if !s.logged(logrus.Fields{"action": "browse", "user": "clerk", "object": "queue://orders", "outcome": "done"}) {
		t.Error("the browse is not in the log")
	}
	for _, queue := range []string{"later", "missing", "ActiveMQ.DLQ", "%3E", "orders,later", "temp-queue:%2F%2F" + temporary.Name} {
		clerk.want("GET /api/v1/queues/"+queue+"/messages", "", http.StatusForbidden, "may not read")
	}
	for _, request := range []string{
		"GET " + orders, "GET " + orders + "/explanation", "GET /api/v1/queues", "GET /api/v1/broker", "GET /api/v1/jobs", "GET /metrics", "GET /",
		"GET /api/v1/subscriptions/app/digest/messages", "GET /api/jolokia/exec/" + ordersBean + "/browse()", "GET " + orders + "%2Fmessages",
		"GET /api/jolokia/../v1/queues/orders/messages?p=/list",
		"POST " + orders + "/messages", "DELETE " + orders + "/messages/x", "POST " + orders + "/purge", "POST /api/v1/purge",
	} {
		clerk.want(request, "", http.StatusForbidden)
	}
	s.as("viewer").want("GET "+orders+"/messages", "", http.StatusForbidden)
	s.as("scraper").want("GET "+orders+"/messages", "", http.StatusForbidden) // it only shares a group's name

	watcher := s.as("watcher")
	watcher.want("GET /api/jolokia/exec/"+ordersBean+"/browse()", "", http.StatusOK, `"Text":"m5"`)
	watcher.want("GET /api/v1/subscriptions/app/digest/messages", "", http.StatusForbidden)
	watcher.want("GET /api/v1/jobs/x", "", http.StatusForbidden)

	s.ok(s.server.Reload(settings(t, strings.Replace(readers, "{queue: 'orders', read: shop}", "{queue: 'later', read: shop}", 1))))
	clerk.want("GET "+orders+"/messages", "", http.StatusForbidden)
	clerk.want("GET /api/v1/queues/later/messages", "", http.StatusOK)

	s.ok(s.server.Reload(settings(t, strings.Replace(readers, "{queue: 'orders', read: shop}", "{queue: '>', read: shop}", 1))))
	clerk.want("GET "+orders+"/messages", "", http.StatusOK)
	clerk.want("GET /api/v1/queues/temp-queue:%2F%2F"+temporary.Name+"/messages", "", http.StatusForbidden, "may not read")
}

func TestPurgeAndRetryByPattern(t *testing.T) {
	t.Parallel()
	s := newSite(t, users)
	conn := s.dial("")
	for _, queue := range []string{"a.x", "a.y", "b", broker.ReceiptQueue} {
		s.stock(conn, openwire.Queue(queue), 3)
	}
	s.want("POST /api/v1/purge", `{"pattern": "a.*", "dry_run": true}`, http.StatusOK, `{"queue":"a.x","size":3,"done":0`, `{"queue":"a.y"`)
	s.as("viewer").want("POST /api/v1/purge", `{"pattern": "a.*"}`, http.StatusForbidden)
	for _, body := range []string{``, `{"pattern": "topic://>"}`, `{"pattern": ">", "selector": ""}`, `{"pattern": ">", "limit": 0}`, `{"pattern": ">", "dryrun": true}`,
		`{"pattern": ">.DLQ"}`, `{"pattern": "b,a.>.DLQ"}`} {
		s.want("POST /api/v1/purge", body, http.StatusBadRequest)
	}
	s.want("POST /api/v1/queues/a.*/purge", "", http.StatusNotFound)
	s.want("POST /api/v1/purge", `{"pattern": "a.*,b", "selector": "n > 0", "limit": 3}`, http.StatusOK,
		`"a.x","size":3,"done":2`, `"a.y","size":3,"done":1`, `"b","size":3,"done":0`)
	s.reject(conn, "b", "broken")
	s.want("POST /api/v1/retry", `{"pattern": "ActiveMQ.*"}`, http.StatusOK, `"ActiveMQ.DLQ","size":1,"done":1`)
	s.want("POST /api/v1/purge", `{"pattern": ">"}`, http.StatusOK, `"b","size":3,"done":3`)
	s.want("GET /api/v1/queues/"+broker.ReceiptQueue, "", http.StatusOK, `"size":3`)
}

func TestSendWithACountADelayOrAFile(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	sent := decode[struct{ IDs []string }](s, s.want("POST "+orders+"/messages", `{"text": "x", "count": 3, "group": "g", "group_sequence": 2}`, http.StatusOK))
	if len(sent.IDs) != 3 || sent.IDs[0] == sent.IDs[2] {
		t.Fatalf("the ids are %q", sent.IDs)
	}
	s.want("GET "+orders+"/messages?selector=JMSXGroupSeq%3D2", "", http.StatusOK, sent.IDs...)
	s.want("POST "+orders+"/messages", `{"text": "x", "properties": {"JMSXGroupID": "h", "JMSXGroupSeq": 7}}`, http.StatusOK)
	s.want("GET "+orders+"/messages?selector=JMSXGroupSeq%3D7", "", http.StatusOK, `"group":"h"`, `"properties":{}`)
	for _, body := range []string{`{"text": "", "properties": {"JMSXGroupSeq": "x"}}`, `{"text": "", "count": 0}`, `{"text": "", "count": 1001}`, `{"text": "", "delay_ms": -1}`} {
		s.want("POST "+orders+"/messages", body, http.StatusBadRequest)
	}
	s.want("POST /api/v1/topics/news/messages", `{"text": "soon", "delay_ms": 3600000, "persistent": false}`, http.StatusOK)
	s.want("GET /api/v1/jobs?destination=orders", "", http.StatusOK, `"items":[]`)
	jobs := decode[struct{ Items []struct{ ID string } }](s, s.want("GET /api/v1/jobs?destination=topic://news", "", http.StatusOK))
	s.want("GET /api/v1/jobs/"+jobs.Items[0].ID, "", http.StatusOK, `"delay_ms":3600000`, `"body":"soon"`, `"persistent":false`)

	part := func(name, content string) string {
		return "--B\r\nContent-Disposition: form-data; name=\"" + name + "\"\r\n\r\n" + content + "\r\n"
	}
	for form, want := range map[string]int{
		part("text", "\ufeffa file") + part("draft", `{"type": "upload"}`) + "--B--": http.StatusOK,
		part("bytes", "\xff") + "--B--":                                              http.StatusOK,
		part("text", "\xff") + "--B--":                                               http.StatusBadRequest,
		part("text", "a") + part("text", "b") + "--B--":                              http.StatusBadRequest,
		part("file", "a") + "--B--":                                                  http.StatusBadRequest,
		part("text", "cut short"):                                                    http.StatusBadRequest,
	} {
		if status, answer := s.do("POST /api/v1/queues/files/messages", form, "Content-Type: multipart/form-data; boundary=B"); status != want {
			t.Errorf("%q: got %d %s", form, status, answer)
		}
	}
	s.want("GET /api/v1/queues/files/messages", "", http.StatusOK, `"type":"upload"`, `"body":"a file"`, `"body":"/w=="`)
	s.want("GET /api/v1/queues/files", "", http.StatusOK, `"size":2`)
}

func TestBrowsingASubscriptionConsumesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, "memory: false")
	conn := s.furnish()
	s.stock(conn, openwire.Topic("news"), 2)
	const backlog = "GET /api/v1/subscriptions/app/digest/messages"
	first := decode[struct{ Next string }](s, s.want(backlog+"?limit=2", "", http.StatusOK, `"destination":"topic://news"`))
	s.want(backlog+"?after="+first.Next, "", http.StatusOK, `"body":"m1"`)
	s.want("GET /api/v1/subscriptions/app/other/messages", "", http.StatusNotFound)
	d, err := s.consume(conn, openwire.Topic("news"), client.ConsumerOptions{Durable: "digest", Selector: "n < 5"}).Receive(s.ctx)
	s.ok(err)
	s.want(backlog+"?id="+d.MessageID.String(), "", http.StatusOK, `"body":"m0"`, `"in_flight":true`)
}
