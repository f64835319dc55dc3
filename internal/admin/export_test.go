package admin_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

const deadLetters = "/api/v1/queues/ActiveMQ.DLQ"

var positionField = regexp.MustCompile(`"position":"(\d+)",`)

func (s *site) exported(backlog string) string {
	s.Helper()
	return s.want("GET "+backlog+"/export", "", http.StatusOK)
}

func TestAWholeMessageIsSentWithItsTypes(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	const message = `{"id":"ID:mine:1:1:1","kind":"map","body":{"n":{"short":"7"}},"compressed":true,"properties":{"big":{"long":"9007199254740993"},"JMSXGroupID":"g"}}`
	s.want("POST "+orders+"/messages", `{"message":`+message+`,"count":2,"ttl_ms":3600000}`, http.StatusOK)
	d, err := s.consume(s.dial(""), openwire.Queue("orders"), client.ConsumerOptions{}).Receive(s.ctx)
	s.ok(err)
	body, _ := d.MapBody()
	big, _ := d.Property("big")
	if m := d.Message; body["n"] != int16(7) || big != int64(9007199254740993) || m.GroupID.String != "g" || m.Expiration == 0 || m.MessageID.String() == "ID:mine:1:1:1" {
		t.Errorf("got %+v", m)
	}
	s.want("POST "+orders+"/messages", `{"message":{},"text":"x"}`, http.StatusBadRequest, "takes only")
	s.want("POST "+orders+"/messages", `{"message":{"properties":{"n":1}}}`, http.StatusBadRequest, "say which type")
}

func TestADeadLetterIsEditedAndRetriedOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t, users+"memory: false")
	conn := s.dial("")
	s.ok(conn.Send(s.ctx, openwire.Queue("orders"), client.NewText("old"+strings.Repeat(".", 1<<20)))) // a move would reuse a body this large
	s.reject(conn, "orders", "no such customer")
	s.eventually(deadLetters, `"size":1`)
	edit := `{"retry":true,"message":` + strings.Replace(s.exported(deadLetters), `"old.`, `"new.`, 1) + "}"

	s.as("viewer").want("POST "+deadLetters+"/replace", edit, http.StatusForbidden)
	s.want("POST "+deadLetters+"/replace", strings.Replace(edit, "queue://orders", "topic://unheard", 1), http.StatusBadRequest, "stays as it was")
	id := decode[map[string]string](s, s.want("POST "+deadLetters+"/replace", edit, http.StatusOK, `"destination":"queue://orders"`))["id"]
	s.want("POST "+deadLetters+"/replace", edit, http.StatusNotFound)
	s.want("GET "+deadLetters, "", http.StatusOK, `"size":0`)
	if got := s.exported(orders); strings.Count(got, "\n") != 1 || !strings.Contains(got, `"new.`) || !strings.Contains(got, id) || strings.Contains(got, "no such customer") {
		t.Errorf("the queue has %.600s", got)
	}
	if !s.logged(logrus.Fields{"action": "replace", "user": "admin", "message": id, "to": "queue://orders"}) {
		t.Error("the replacement is not in the log")
	}
}

func TestAReplacementTakesTheMessageAtItsPosition(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.want("POST /api/v1/imports/a?to=orders", `{"id":"ID:same","body":"a"}`+"\n"+`{"id":"ID:same","body":"b"}`+"\n"+`{"body":"c"}`, http.StatusOK)
	before := strings.Split(s.exported(orders), "\n")
	s.want("POST "+orders+"/replace", `{"message":`+strings.Replace(before[1], `"body":"b"`, `"body":"B"`, 1)+"}", http.StatusOK)
	after := strings.Split(s.exported(orders), "\n")
	if after[0] != before[0] || after[1] != before[2] || !strings.Contains(after[2], `"body":"B"`) || strings.Contains(after[2], "original_destination") {
		t.Errorf("the queue has %q", after)
	}
	s.want("POST "+orders+"/replace", `{"retry":true,"message":{"id":"ID:same","original_destination":"other"}}`, http.StatusBadRequest, "no dead letter")
	s.consume(s.dial(""), openwire.Queue("orders"), client.ConsumerOptions{Prefetch: 1})
	s.eventually(orders, `"in_flight":1`)
	s.want("POST "+orders+"/replace", `{"message":`+before[0]+"}", http.StatusConflict, "a consumer holds it")
}

func TestEveryBacklogIsImportedAsItWasExported(t *testing.T) {
	t.Parallel()
	from, to := newSite(t, users), newSite(t, users+"memory: false")
	conn := from.furnish()
	cron := textWith(from, "daily", map[string]any{"AMQ_SCHEDULED_CRON": "0 3 29 2 *", "AMQ_SCHEDULED_REPEAT": int32(2), "AMQ_SCHEDULED_PERIOD": 1000})
	cron.Persistent = false
	from.ok(conn.Send(from.ctx, openwire.Topic("news"), cron))
	from.eventually(deadLetters, `"size":1`)
	for i, backlog := range []string{orders, deadLetters, "/api/v1/subscriptions/app/digest", "/api/v1/jobs"} {
		file := from.exported(backlog)
		n, request := strings.Count(file, "\n"), fmt.Sprint("POST /api/v1/imports/", i)
		to.as("viewer").want(request, file, http.StatusForbidden)
		to.want(request, file, http.StatusOK, fmt.Sprintf(`"taken":%d,"repeated":0`, n))
		to.want(request, file, http.StatusOK, fmt.Sprintf(`"taken":0,"repeated":%d`, n))
		if got, want := positionField.ReplaceAllString(to.exported(backlog), ""), positionField.ReplaceAllString(file, ""); got != want || n == 0 {
			t.Errorf("%s was\n%sand is\n%s", backlog, want, got)
		}
	}
	to.want("GET /api/v1/subscriptions", "", http.StatusOK, `"selector":"n \u003c 5"`)
	to.want("POST /api/v1/imports/other", from.exported("/api/v1/jobs"), http.StatusConflict, "line 1: the broker already has job")
	from.want("GET "+orders, "", http.StatusOK, `"size":5`)
	if !from.logged(logrus.Fields{"action": "export", "object": "queue://orders", "messages": 5}) ||
		!to.logged(logrus.Fields{"action": "import", "object": "subscription://app:digest", "messages": 1}) {
		t.Error("the export or the import is not in the log")
	}
}

func TestAnImportTakesAllOfAPartOnceOrNoneOfIt(t *testing.T) {
	t.Parallel()
	s := newSite(t, "limits: {frame_size: 64KiB}")
	const request, two = "POST /api/v1/imports/key?to=orders", `{"body":"a"}` + "\n" + `{"body":"a"}` + "\n"
	s.want(request, two+"\n{", http.StatusBadRequest, "line 4: ")
	s.want(request+"&line=11", two+`{"body":"`+strings.Repeat("x", 1<<16)+`"}`, http.StatusBadRequest, "line 13: ", "max_frame_size")
	s.want(request, strings.Repeat("{}\n", 10_001), http.StatusBadRequest, "in parts")
	s.want("POST /api/v1/imports/key", two, http.StatusBadRequest, `line 1: it has no \"destination\"`)
	s.want(request+"&more=true", two, http.StatusOK, `"taken":2`)
	s.want(request+"&first=3", two, http.StatusConflict, "cannot go on")
	s.want(request, `{"body":"a"}`+"\n"+`{"body":"b"}`, http.StatusConflict, "not the same")
	s.want(request+"&first=2", `{"expires":1}`, http.StatusOK, `"taken":1,"repeated":0,"expired":1`)
	s.want(request+"&first=2", `{"expires":1}`, http.StatusOK, `"taken":0,"repeated":1`)
	s.want("GET /api/v1/imports", "", http.StatusOK, `"messages":3`, `"finished":true`, `"total":1`)
	s.want("GET /api/v1/queues/amqd.migration", "", http.StatusOK, `"size":1`)
	if got := s.exported(orders); strings.Count(got, "\n") != 2 {
		t.Errorf("the queue has\n%s", got)
	}
}

func TestAnExportNeedsTheRightToRead(t *testing.T) {
	t.Parallel()
	s := newSite(t, `
security:
  users:
    - {name: admin, password: admin, groups: [admins]}
    - {name: app, password: app, groups: [apps]}
  permissions:
    destinations:
      - {queue: orders, read: [apps]}
`)
	s.want("POST /api/v1/imports/a", `{"destination":"orders","body":"mine"}`+"\n"+`{"destination":"secret"}`, http.StatusOK)
	app := s.as("app")
	app.want("GET "+orders+"/export", "", http.StatusOK, "mine")
	for _, request := range []string{"GET /queues/secret/export", "GET /jobs/export", "GET /imports", "POST /queues/orders/remove", "POST /jobs/hold"} {
		app.want(strings.Replace(request, " ", " /api/v1", 1), "", http.StatusForbidden)
	}
}

func TestAHeldJobWaitsUntilItIsReleased(t *testing.T) {
	t.Parallel()
	s := newSite(t, "memory: false")
	places := func(line string) string {
		return fmt.Sprintf(`{"messages":{%q:"ID:job"}}`, positionField.FindStringSubmatch(line)[1])
	}
	s.want("POST /api/v1/imports/a", `{"id":"ID:job","destination":"orders","job":{"due":"2090-01-01T00:00:00Z"}}`, http.StatusOK)
	waiting := s.exported("/api/v1/jobs")
	held := s.want("POST /api/v1/jobs/hold", places(waiting), http.StatusOK, `"due":"2090-01-01T00:00:00.000Z"`)
	s.want("GET /api/v1/jobs", "", http.StatusOK, `"due":"21`)
	s.want("GET /api/v1/jobs/export?selector=amqdHeldDue+IS+NOT+NULL", "", http.StatusOK, held)
	s.want("POST /api/v1/jobs/hold", places(held), http.StatusOK, held)
	released := s.want("POST /api/v1/jobs/release", places(held), http.StatusOK)
	s.want("GET /api/v1/jobs", "", http.StatusOK, `"due":"20`)
	s.want("POST /api/v1/jobs/remove", places(waiting), http.StatusOK, `"done":0`)
	s.want("POST /api/v1/jobs/remove", strings.Replace(places(released), "ID:job", "ID:other", 1), http.StatusOK, `"done":0`)
	s.want("POST /api/v1/jobs/remove", places(released), http.StatusOK, `"done":1`)
}
