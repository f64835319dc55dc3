package admin_test

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/api"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

// schedule makes jobs whose order of due time is not that of their arrival. Job n is the nth to be due.
func (s *site) schedule(conn *client.Conn, count int) {
	s.Helper()
	for i := range count {
		n := i * 7 % count
		m := textWith(s, fmt.Sprint("job ", n), map[string]any{"n": n, "AMQ_SCHEDULED_DELAY": (n + 1) * 3_600_000})
		s.ok(conn.Send(s.ctx, openwire.Queue(fmt.Sprintf("later.%03d", n)), m))
	}
}

// block leaves a send of conn's waiting for space in the queue "tight".
func (s *site) block(conn *client.Conn) {
	s.Helper()
	s.ok(conn.Send(s.ctx, openwire.Queue("tight"), client.NewBytes(make([]byte, 2000))))
	s.ok(conn.SendAsync(s.ctx, openwire.Queue("tight"), client.NewText("waits")))
	s.eventually("/api/v1/broker", `"held_sends":1`)
}

const tightQueue = "memory: false\ndestinations: [{queue: tight, store_limit: 1KiB}]\n"

func TestJobsArePagedByDueTime(t *testing.T) {
	t.Parallel()
	s := newSite(t, "destinations: [{queue: orders, redelivery: {initial_delay: 1000h}}]")
	conn := s.dial("")
	s.schedule(conn, 120)
	s.stock(conn, openwire.Queue("orders"), 1)
	s.reject(conn, "orders", "not yet")
	s.eventually("/api/v1/broker", `"jobs":121`)
	for query, want := range map[string]string{
		"limit=2":                      "121 later.000 later.001",
		"limit=3&offset=100":           "121 later.100 later.101 later.102",
		"limit=2&sort=-due":            "121 orders later.119",
		"offset=121":                   "121",
		"search=LATER.11&offset=8":     "10 later.118 later.119",
		"selector=n>116&destination=x": "0",
		"selector=n>117":               "2 later.118 later.119",
		"redelivery=true":              "1 orders",
		"destination=later.007":        "1 later.007",
	} {
		page := decode[api.Page[broker.JobView]](s, s.want("GET /api/v1/schedule?"+query, "", http.StatusOK))
		got := fmt.Sprint(page.Total)
		for _, job := range page.Items {
			got += " " + strings.TrimPrefix(job.Destination, "queue://")
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", query, got, want)
		}
	}
	s.want("GET /api/v1/schedule?sort=id", "", http.StatusBadRequest, "must be due or -due")
}

func TestDeadLettersAreGroupedOverEveryQueue(t *testing.T) {
	t.Parallel()
	s := newSite(t, "destinations: [{queue: own, dead_letter: {strategy: individual}}]")
	conn := s.dial("")
	for _, queue := range []string{"own", "shared"} {
		s.stock(conn, openwire.Queue(queue), 3)
		s.reject(conn, queue, "no customer 17", "disk full", "no customer 18")
	}
	s.eventually("/api/v1/broker", `"dead_letters":6`)
	var got []string
	for _, g := range decode[service.DeadLetterGroups](s, s.want("GET /api/v1/dead-letters", "", http.StatusOK)).Items {
		_, cause, _ := strings.Cut(g.Cause, ": ")
		got = append(got, fmt.Sprint(g.Queue, " ", g.Origin, " ", cause, " ", g.Count))
		s.want("GET /api/v1/queues/"+g.Queue+"/count?selector="+url.QueryEscape(g.Selector), "", http.StatusOK, fmt.Sprintf(`"waiting":%d`, g.Count))
	}
	slices.Sort(got)
	if want := []string{
		"ActiveMQ.DLQ queue://shared disk full 1", "ActiveMQ.DLQ queue://shared no customer … 2",
		"ActiveMQ.DLQ.Queue.own queue://own disk full 1", "ActiveMQ.DLQ.Queue.own queue://own no customer … 2",
	}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAConnectionSaysWhyItIsBlocked(t *testing.T) {
	t.Parallel()
	s := newSite(t, tightQueue)
	s.dial("idle")
	s.block(s.dial("shop"))
	id := decode[api.Page[broker.ConnectionView]](s, s.want("GET /api/v1/connections?blocked=true", "", http.StatusOK, `"total":1`)).Items[0].ID
	s.want("GET /api/v1/connections/"+id, "", http.StatusOK, `"destination":"queue://tight"`, "its store limit is reached", `"sends":1`)
	s.want("GET /api/v1/connections/nobody", "", http.StatusNotFound)
}

func compressed(s *site, prefix, content []byte) []byte {
	out := bytes.NewBuffer(prefix)
	w := zlib.NewWriter(out)
	_, err := w.Write(content)
	s.ok(err)
	s.ok(w.Close())
	return out.Bytes()
}

func TestABodyOfAnyKindAndSizeIsDownloadedWhole(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	conn := s.dial("")
	text := strings.Repeat("a😀\x00é€", 100_000) // its parts end at every place in a character
	zippedText := client.NewText(text)
	zippedText.Content, zippedText.Compressed = compressed(s, nil, zippedText.Content), true
	huge := make([]byte, 65<<20) // more than is ever inflated in memory
	zippedBytes := client.NewBytes(compressed(s, binary.BigEndian.AppendUint32(nil, uint32(len(huge))), append(huge, "padding"...)))
	zippedBytes.Compressed = true
	entries := new(openwire.Message)
	s.ok(entries.SetMapBody(map[string]any{"n": int64(1541815603606036481)}))
	for i, each := range []struct {
		m    *openwire.Message
		want string
	}{
		{client.NewText(text), text}, {zippedText, text}, {zippedBytes, string(huge)}, {client.NewBytes([]byte{0, 255}), "\x00\xff"},
		{entries, `{"n":1541815603606036481}` + "\n"}, {client.NewText(""), ""},
	} {
		queue := fmt.Sprint("q", i)
		s.ok(conn.Send(s.ctx, openwire.Queue(queue), each.m))
		if got := s.want("GET /api/v1/queues/"+queue+"/body", "", http.StatusOK); got != each.want {
			t.Errorf("message %d: got %d bytes, %.40q, want %d", i, len(got), got, len(each.want))
		}
	}
	s.want("GET /api/v1/queues/q0/body?id=ID:gone", "", http.StatusNotFound, "may have been consumed")
}

func TestWhatShowsMessagesNeedsTheRightToReadThem(t *testing.T) {
	t.Parallel()
	s := newSite(t, `
http: {viewer_groups: [viewers]}
security:
  users:
    - {name: admin, password: admin, groups: [admins]}
    - {name: viewer, password: viewer, groups: [viewers]}
  permissions:
    destinations:
      - {queue: ">", read: [admins], write: [admins], admin: [admins]}
      - {topic: ">", read: [admins], write: [admins], admin: [admins]}
`)
	s.furnish()
	job := decode[api.Page[broker.JobView]](s, s.as("viewer").want("GET /api/v1/schedule", "", http.StatusOK)).Items[0].ID
	for _, path := range []string{
		"queues/orders/body", "jobs/" + job + "/body", "schedule?selector=n=1",
		"subscription/messages?client_id=app&name=digest", "subscription/body?client_id=app&name=digest",
	} {
		s.want("GET /api/v1/"+path, "", http.StatusOK)
		s.as("viewer").want("GET /api/v1/"+path, "", http.StatusForbidden)
	}
	s.as("viewer").want("GET /api/v1/dead-letters", "", http.StatusOK, `"items":[]`, `"hidden":1`)
	s.as("viewer").want("GET /api/v1/subscription?client_id=app&name=digest", "", http.StatusOK, `"selector":"(hidden)"`)
}
