package admin_test

import (
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/api"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

const orders = "/api/v1/queues/orders"

func TestAPIShowsEverything(t *testing.T) {
	t.Parallel()
	s := newSite(t, "name: east\nmemory: false")
	s.furnish()
	s.eventually(orders, `"size":5,"in_flight":2`)
	for path, texts := range map[string][]string{
		"/broker":                            {`"name":"east"`, `"active":true`, `"dead_letters":1`, `"jobs":1`, `"branches":1`, `"messages":7`},
		"/queues?dead_letters=true":          {`"name":"ActiveMQ.DLQ"`, `"total":1`},
		"/queues?search=ORD":                 {`"name":"orders"`, `"total":1`},
		"/queues?sort=-size&limit=1":         {`"name":"orders"`, `"total":4`},
		"/queues?offset=3":                   {`[{"name":"orders"`},
		"/queues?offset=9":                   {`"items":[]`},
		"/queues/" + url.PathEscape(hostile): {`"size":1`},
		"/queues/orders/explanation":         {`"cause":"prefetch_full"`},
		"/queues/orders/messages?limit=1":    {`"body":"m1"`, `"in_flight":true`, `"next":"`},
		"/queues/ActiveMQ.DLQ/messages":      {`no such customer"`, `"original_destination":"queue://orders"`},
		"/topics/news":                       {`"size":1`, `"enqueued":1`},
		"/topics":                            {`"name":"ActiveMQ.Advisory.MessageDLQd.Queue.orders"`},
		"/connections":                       {`"client_id":"app"`, `"consumers":1`},
		"/consumers?destination=orders":      {`"prefetch":2`, `"in_flight":2`, `"pending":3`},
		"/consumers?destination=later":       {`"total":0`},
		"/consumers?slow=true":               {`"total":0`},
		"/subscriptions":                     {`"name":"digest"`, `"active":false`, `"pending":1`},
		"/jobs":                              {`"destination":"queue://later"`},
		"/branches":                          {`"id":"1:67:62"`, `"sends":1`, `["queue://later"]`},
		"/space":                             {`[{"kind":"queue","name":"orders","messages":5`, `"app:digest"`, `"scheduler"`, `"transactions"`},
		"/advisories":                        {`"kind":"MessageDLQd"`},
	} {
		s.want("GET /api/v1"+path, "", http.StatusOK, texts...)
	}
}

func TestAPIChangesAndLogs(t *testing.T) {
	t.Parallel()
	s := newSite(t, users)
	conn := s.furnish()
	s.want("POST /api/v1/queues/ActiveMQ.DLQ/retry", "", http.StatusOK, `"done":1`)
	s.want("POST "+orders+"/copy", `{"to": "copies"}`, http.StatusOK, `"done":6`)
	s.want("POST "+orders+"/move", `{"to": "moved", "selector": "n > 1", "limit": 2}`, http.StatusOK, `"done":2,"in_flight":1`)
	s.want("POST "+orders+"/purge", "", http.StatusOK, `"done":2,"in_flight":2`)
	s.want("POST "+orders+"/pause", "", http.StatusNoContent)
	s.want("GET "+orders, "", http.StatusOK, `"paused":true`)
	s.want("POST "+orders+"/resume", "", http.StatusNoContent)
	if !s.logged(logrus.Fields{"action": "move", "user": "admin", "object": "queue://orders", "to": "queue://moved", "selector": "n > 1", "messages": 2}) {
		t.Error("the move is not in the log")
	}
	if !s.logged(logrus.Fields{"action": "move", "user": "admin", "limit": 2, "messages": nil}) {
		t.Error("the move was not logged as it began")
	}

	sent := decode[map[string]string](s, s.want("POST /api/v1/queues/new/messages", "\ufeff"+`{"text": "hi", "properties": {"n": 5, "f": 0.5}}`+"\r\n", http.StatusOK))
	s.want("GET /api/v1/queues/new/messages?selector="+url.QueryEscape("n = 5 AND f < 1"), "", http.StatusOK, sent["id"], `"persistent":true`)
	s.want("DELETE /api/v1/queues/new/messages/"+sent["id"], "", http.StatusNoContent)
	s.want("DELETE /api/v1/queues/new/messages/"+sent["id"], "", http.StatusNotFound)
	s.want("DELETE /api/v1/queues/new", "", http.StatusNoContent)
	s.want("DELETE "+orders, "", http.StatusConflict)
	s.want("PUT /api/v1/topics/made", "", http.StatusNoContent)
	s.want("GET /api/v1/topics/made", "", http.StatusOK)

	job := decode[api.CursorPage[broker.JobView]](s, s.want("GET /api/v1/jobs", "", http.StatusOK)).Items[0]
	s.want("DELETE /api/v1/jobs/"+job.ID, "", http.StatusNoContent)
	s.want("DELETE /api/v1/jobs/"+job.ID, "", http.StatusNotFound)
	s.want("POST /api/v1/branches/1:67:62/commit", "", http.StatusNoContent)
	s.want("POST /api/v1/branches/1:67:62/rollback", "", http.StatusNotFound)
	s.want("GET /api/v1/queues/later/messages", "", http.StatusOK, `"body":"prepared"`)
	s.want("DELETE /api/v1/subscriptions/app/digest", "", http.StatusNoContent)
	s.want("GET /api/v1/broker", "", http.StatusOK, `"jobs":0`, `"branches":0`)
	s.want("DELETE /api/v1/connections/"+string(conn.ID()), "", http.StatusNoContent)
	<-conn.Done()
	s.eventually(orders, `"size":2,"in_flight":0`)
}

func TestAPIRefusesBadInputAndChangesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.stock(s.dial(""), openwire.Queue("orders"), 3)
	for _, c := range []struct {
		request, body string
		status        int
		says          string
	}{
		{"POST " + orders + "/purge", `{"selector": "n = = 1"}`, 400, `"line":1,"column":5`},
		{"POST " + orders + "/purge", `{"selecter": "n = 1"}`, 400, "selecter"},
		{"POST " + orders + "/purge", `{"selector": ""}`, 400, "selector is empty"},
		{"POST " + orders + "/purge", `{"selector": " \n"}`, 400, "selector is empty"},
		{"POST " + orders + "/purge", `{"position": "0"}`, 400, "from a browse"},
		{"POST " + orders + "/purge", `{"position": ""}`, 400, "the body"},
		{"GET " + orders + "/messages?selector=a&selector=b", "", 400, "more than once"},
		{"POST " + orders + "/purge", `{"ids": []}`, 400, "ids is empty"},
		{"POST " + orders + "/purge", `{"limit": 0}`, 400, "at least 1"},
		{"POST " + orders + "/purge", `{} {"selector": "n = 1"}`, 400, "more after"},
		{"POST " + orders + "/purge", `selector=n`, 400, "the body"},
		{"POST " + orders + "/purge", `{"to": "elsewhere"}`, 400, "takes no"},
		{"POST " + orders + "/purge?selector=n", "", 400, "not in the URL"},
		{"POST " + orders + "%3Fx/purge", "", 400, "contains '?'"},
		{"POST /api/v1/queues/%3E/purge", "", 404, "does not exist"},
		{"GET " + orders + "/purge", "", 404, "there is no GET"},
		{"POST " + orders + "/move", "", 400, "needs"},
		{"POST " + orders + "/move", `{"to": "orders"}`, 400, "itself"},
		{"POST " + orders + "/messages", `{}`, 400, "text or bytes"},
		{"POST " + orders + "/messages", `{"text": "", "priority": 10}`, 400, "0 to 9"},
		{"POST " + orders + "/messages", `{"text": "", "properties": {"a": []}}`, 400, "must be a string"},
		{"POST " + orders + "/messages", `{"text": "", "properties": {"AMQ_SCHEDULED_DELAY": "soon"}}`, 400, "whole number"},
		{"POST " + orders + "/messages", strings.Repeat(" ", 16<<20+1), 413, "too large"},
		{"DELETE /api/v1/topics/queue:%2F%2Forders", "", 400, "is no topic"},
		{"GET " + orders + "/messages?selector=%27", "", 400, `"column":1`},
		{"GET " + orders + "/messages?selecter=n", "", 400, "no parameter"},
		{"GET " + orders + "/messages?after=x", "", 400, "earlier answer"},
		{"GET /api/v1/queues?limit=10001", "", 400, "1 to 10000"},
		{"GET /api/v1/queues?sort=colour", "", 400, "colour"},
		{"GET /api/v1/queues/nothing/explanation", "", 404, "queue://nothing"},
		{"GET /api/v1/backup", "", 400, "memory only"},
		{"GET /debug/pprof/", "", 404, "http.pprof"},
	} {
		s.want(c.request, c.body, c.status, c.says)
	}
	s.want("GET "+orders, "", http.StatusOK, `"size":3`)
	s.want("GET "+orders+"/messages?after=18446744073709551615", "", http.StatusOK, `"items":[]`)
}

func TestAPIPagesThroughAQueue(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.stock(s.dial(""), openwire.Queue("orders"), 9)
	var pages []string
	for after := "0"; after != ""; {
		run := decode[api.CursorPage[service.Message]](s, s.want("GET "+orders+"/messages?limit=3&selector=n%3E2&after="+after, "", http.StatusOK))
		page := ""
		for _, m := range run.Items {
			page += m.Body.(string)
		}
		pages, after = append(pages, page), run.Next
	}
	if !slices.Equal(pages, []string{"m3m4m5", "m6m7m8"}) {
		t.Errorf("the pages are %q", pages)
	}
}

// deadLettersWithOneID makes two dead letters with one id, which failed in the queues first and second.
func (s *site) deadLettersWithOneID() {
	s.Helper()
	conn := s.dial("")
	s.stock(conn, openwire.Queue("first,second"), 1)
	s.reject(conn, "first", "bad")
	s.reject(conn, "second", "bad")
	s.eventually("/api/v1/queues/ActiveMQ.DLQ/messages", "queue://second")
}

func TestAPITellsApartMessagesWithOneID(t *testing.T) {
	t.Parallel()
	const dlq = "/api/v1/queues/ActiveMQ.DLQ"
	s := newSite(t, "")
	s.deadLettersWithOneID()
	letters := decode[api.CursorPage[service.Message]](s, s.want("GET "+dlq+"/messages", "", http.StatusOK)).Items
	second := letters[1]
	if letters[0].ID != second.ID {
		t.Fatalf("the ids differ: %+v", letters)
	}
	s.want(fmt.Sprintf("GET %s/messages?limit=1&position=%d", dlq, second.Position), "", http.StatusOK, "queue://second")
	order := fmt.Sprintf(`{"ids": [%q], "position": "%d"}`, second.ID, second.Position)
	s.want("POST "+dlq+"/purge", order, http.StatusOK, `"done":1`)
	s.want("POST "+dlq+"/purge", order, http.StatusOK, `"done":0`)
	s.want("GET "+dlq+"/messages", "", http.StatusOK, "queue://first")
}

func TestAPIShowsAwkwardMessages(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	conn := s.dial("")
	mapped, broken, far := new(openwire.Message), client.NewText("x"), textWith(s, "héé", map[string]any{"nan": math.NaN(), "c": openwire.Char('c')})
	s.ok(mapped.SetMapBody(map[string]any{"inf": float32(math.Inf(1))}))
	broken.Compressed, far.Expiration = true, math.MaxInt64
	for _, m := range []*openwire.Message{mapped, broken, far, client.NewBytes([]byte{0, 255})} {
		s.ok(conn.Send(s.ctx, openwire.Queue("orders"), m))
	}
	s.want("GET "+orders+"/messages", "", http.StatusOK, `{"inf":"+Inf"}`, `"error":"compressed`, `{"c":"c","nan":"NaN"}`, `"expires":"9999-`, `"body":"AP8="`)
	s.want("GET "+orders+"/messages?max_body=4", "", http.StatusOK, `"body_bytes":5,"body":"hé","truncated":true`)
}

func TestAPIShowsBridges(t *testing.T) {
	t.Parallel()
	far := newSite(t, "name: west")
	s := newSite(t, "name: east\nnetwork: [{to: 'tcp://"+far.server.Addr("openwire").String()+"'}]")
	far.consume(far.dial(""), openwire.Queue("orders"), client.ConsumerOptions{})
	s.stock(s.dial(""), openwire.Queue("orders"), 2)
	s.eventually("/api/v1/bridges", `"forwarded":2`)
	s.want("GET /api/v1/bridges", "", http.StatusOK, `"remote_name":"west"`, `"connected":true`)
	s.want("GET /metrics", "", http.StatusOK, "amqd_bridge_connected{")
	s.want("GET /api/jolokia/read/org.apache.activemq:networkBridge=*,*/RemoteBrokerName", "", http.StatusOK, `"RemoteBrokerName":"west"`)
}
