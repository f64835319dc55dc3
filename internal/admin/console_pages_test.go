package admin_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/amqd/amqd"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/node"
	"github.com/amqd/amqd/internal/store/storetest"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

func TestConsoleWithTopicsAndConnections(t *testing.T) {
	t.Parallel()
	program := tool(t, "AMQD_CHROMIUM", "admin")
	s := newSite(t, tightQueue)
	shop, watcher := s.dial("shop"), s.dial("watcher")
	for name, topic := range map[string]string{"own": "news.eu", "wide": "news.>", "other": "sport"} {
		s.ok(s.consume(shop, openwire.Topic(topic), client.ConsumerOptions{Durable: name}).Close(s.ctx))
	}
	s.consume(watcher, openwire.Topic("*.eu"), client.ConsumerOptions{})
	s.stock(shop, openwire.Topic("news.eu"), 3)
	s.block(shop)
	c := s.browser(program)

	c.visit("topics")
	c.follow("news.eu")
	c.seesRow("watcher", "topic://*.eu")
	c.seesRow("wide", "topic://news.>")
	c.lacks("sport")
	c.clickInRow("own", "3")
	c.sees("Durable subscription", "offline for", "m2")
	c.openMessage(1)
	c.click("dialog", "Download")
	if got := c.downloaded("*.txt"); got != "m1" {
		t.Errorf("the download has %q", got)
	}
	c.closeDialog()
	c.followIn("dl", "topic://news.eu")
	c.follow("watcher")
	c.sees("Nothing blocks it", "topic://*.eu")
	c.click("header", "Disconnect")
	c.confirm("Disconnect", "Disconnected watcher.")
	c.sees("This connection has closed.")

	c.visit("topics/news.eu")
	c.click("header", "Delete")
	c.sees("Its 1 durable subscription will be deleted too, with 3 messages", "own of client shop", "up to 3 messages")
	c.confirm("Delete", "Deleted news.eu.")
	s.want("GET /api/v1/subscriptions", "", http.StatusOK, `"total":2`)

	s.dial("idle")
	c.visit("")
	c.followIn(".tiles", "Blocked sends")
	c.sees("Only those with sends that wait")
	c.seesRow("shop")
	c.lacks("idle")
	c.follow("blocked")
	c.sees("Why it is blocked", "1 send waiting for space", "its store limit is reached")
	c.followIn(".finding", "queue://tight")
	c.click(".finding", "Purge the queue")
	c.confirm("Purge", "Deleted 1 message.")
	c.sees("waits")
}

func TestConsoleWithJobs(t *testing.T) {
	t.Parallel()
	program := tool(t, "AMQD_CHROMIUM", "admin")
	s := newSite(t, "destinations: [{queue: orders, redelivery: {initial_delay: 1000h}}]")
	conn := s.dial("")
	s.schedule(conn, 120)
	s.stock(conn, openwire.Queue("orders"), 1)
	s.reject(conn, "orders", "not yet")
	c := s.browser(program)
	c.visit("jobs")
	c.sees("1–50 of 121", "later.049")
	c.click(".pager", "Next")
	c.sees("51–100 of 121")
	c.click(".pager", "Next")
	c.sees("later.119")
	c.submit("Search By due time", "later.11")
	c.until("document.querySelectorAll('tbody tr').length === 10")
	c.submit("Selector", "n = 117")
	c.until("document.querySelectorAll('tbody tr').length === 1")
	c.followIn("td", "ID:")
	c.sees("job 117", "queue://later.117")
	c.click("header", "Delete")
	c.confirm("Delete", "Deleted 1 scheduled message.")
	c.sees("1–50 of 120")

	c.visit("queues/orders")
	c.seesIn("[data-at=jobs]", "redelivery")
	c.followIn(".finding", "See the messages that wait")
	c.sees("Only those for orders, and that wait for redelivery.")
	c.followIn("td", "ID:")
	c.seesIn("pre", "m0")
}

func TestConsoleWithGroupsOfDeadLetters(t *testing.T) {
	t.Parallel()
	program := tool(t, "AMQD_CHROMIUM", "admin")
	s := newSite(t, "destinations: [{queue: '>', dead_letter: {strategy: individual}}]")
	conn := s.dial("")
	for n := range 12 {
		s.stock(conn, openwire.Queue(fmt.Sprint("q", n)), 1)
		s.reject(conn, fmt.Sprint("q", n), "rare")
	}
	s.stock(conn, openwire.Queue("orders"), 3)
	s.reject(conn, "orders", "no customer 17", "disk full", "no customer 18")
	c := s.browser(program)
	c.visit("dead-letters")
	c.until("document.querySelector('tbody').rows.length === 14")
	c.follow("no customer …")
	c.sees("m0", "m2")
	c.lacks("m1", "REGEX")
	c.reload()
	c.click("header", "Retry")
	c.sees("Retry 2 messages in ActiveMQ.DLQ.Queue.orders?", "whose causes differ", "They go back to queue://orders.")
	c.confirm("Retry", "Retried 2 messages.")
	c.sees("None of these dead letters is left.")
	s.want("GET "+orders, "", http.StatusOK, `"size":2`)

	c.visit("queues")
	c.click("header", "By pattern")
	c.enter("action", "retry")
	c.enter("pattern", "ActiveMQ.DLQ.>")
	c.click("dialog", "Continue")
	c.sees("Retry 13 messages in 13 queues?")
	c.confirm("Retry", "Retried 13 messages.")
	c.click("header", "By pattern")
	c.enter("action", "pause")
	c.enter("pattern", "orders,q1")
	c.click("dialog", "Continue")
	c.confirm("Pause", "Paused 2 queues.")
	c.clickInRow("orders", "paused")
	c.click(".finding", "Resume dispatch")
	c.reports("Resumed.")
	c.lacks("amqd resume", "amqd purge")
	s.want("GET "+orders, "", http.StatusOK, `"size":3`, `"paused":false`)
}

func TestConsoleWithItsPlaceInTheURL(t *testing.T) {
	t.Parallel()
	program := tool(t, "AMQD_CHROMIUM", "admin")
	s := newSite(t, "")
	conn := s.dial("app")
	s.crowd(200)
	s.stock(conn, openwire.Queue("orders"), 80)
	s.consume(conn, openwire.Queue("orders"), client.ConsumerOptions{Prefetch: 2})
	c := s.browser(program)
	c.visit("queues")
	c.submit("Search All queues", "tenant")
	c.sees("of 200")
	c.click("th", "Queue")
	c.until("document.querySelector('th').ariaSort === 'ascending'")
	c.click(".pager", "Next")
	c.sees("51–100 of 200")
	c.reload()
	c.sees("51–100 of 200", "tenant.00050")
	c.until("document.querySelector('[type=search]').value === 'tenant'")
	c.follow("tenant.00050.orders")
	c.sees("No consumer is attached")
	for _, text := range []string{"51–100 of 200", "1–50 of 200", "1–50 of 200", "1–50 of 201"} {
		before := c.evaluate("location.hash").(string)
		c.evaluate("history.back()")
		c.until(fmt.Sprintf("location.hash !== %s", quoted(before)))
		c.sees(text)
	}
	c.until("document.querySelector('[type=search]').value === ''")

	c.clickInRow("orders", "2")
	c.sees("Only those in flight.", "m1")
	c.lacks("m2")
	c.followIn(".narrowed", "Show all")
	c.sees("m2")
	c.submit("Selector", "n >= 10")
	c.sees("m34")
	c.click("[data-at=messages] .pager", "Next")
	c.sees("Page 2", "m35")

	other := s.browser(program)
	other.open(c.evaluate("location.href").(string))
	other.sees("Page 2", "m35")
	other.until("document.querySelector('[name=selector]').value === 'n >= 10'")
	other.visit("queues?page=99&sort=nonsense&search=%")
	other.sees("Nothing matches.")
	other.visit("queues?page=99")
	other.sees("201–201 of 201")
}

// longName is one of a family that differ only at their ends.
func longName(end string) string {
	return strings.Repeat("com.example.logistics.WarehouseReplenishment.", 4) + end
}

func TestConsoleWithLongNames(t *testing.T) {
	t.Parallel()
	program := tool(t, "AMQD_CHROMIUM", "admin")
	s := newSite(t, "")
	conn := s.dial(longName("client-7"))
	s.stock(conn, openwire.Queue(longName("eu-7")), 3)
	s.reject(conn, longName("eu-7"), longName("Exception"))
	s.consume(conn, openwire.Queue(longName("us-7")), client.ConsumerOptions{Selector: "source = '" + longName("") + "'"})
	s.ok(s.consume(conn, openwire.Topic(longName("topic-7")), client.ConsumerOptions{Durable: longName("digest-7")}).Close(s.ctx))
	s.ok(conn.Send(s.ctx, openwire.Queue(longName("eu-7")), textWith(s, "job", map[string]any{"AMQ_SCHEDULED_DELAY": 3_600_000})))
	const allInView = `document.documentElement.scrollWidth <= innerWidth && [...document.querySelectorAll('.rows')].every(it => it.scrollWidth <= it.clientWidth) &&
		[...document.querySelectorAll('main :is(button, .badge, .name)')].every(it => it.getBoundingClientRect().right <= innerWidth)`
	c := s.browser(program)
	for _, width := range []int{1280, 1180, 360} {
		c.resize(width, 700)
		for _, page := range [][]string{
			{"queues", "eu-7", "no consumer"}, {"topics", "topic-7", "digest-7"}, {"dead-letters", "eu-7", "Retry"}, {"jobs", "eu-7", "Delete"},
			{"consumers", "client-7", "us-7"}, {"connections", "client-7", "Disconnect"}, {"advisories", "eu-7", "client-7"},
			{"queues/ActiveMQ.DLQ", "eu-7", "Edit"}, {"queues/" + longName("eu-7"), "No consumer is attached", "Edit"},
		} {
			c.visit(page[0])
			c.until(fmt.Sprintf("document.querySelector('nav [aria-current]')?.hash === '#/%s'", strings.Split(page[0], "/")[0]))
			c.sees(page[1:]...)
			c.until(allInView)
		}
	}
	const top = "(selector => document.querySelector(selector).getBoundingClientRect().top)"
	c.until(fmt.Sprintf("%[1]s('h1 .badge') < 200 && %[1]s('.finding') < %[1]s('.tiles') && %[1]s('.finding') < innerHeight", top))
	c.click("aside", "Menu")
	c.followIn("nav", "Topics")
	c.sees("offline for")
	c.until(fmt.Sprintf("%[1]s('[data-at=subscriptions] td.state') < %[1]s('[data-at=subscriptions] td.subject')", top))
}

func TestConsoleWithAReloadAndABackup(t *testing.T) {
	t.Parallel()
	program := tool(t, "AMQD_CHROMIUM", "admin")
	first := settings(t, "memory: false")
	var next atomic.Pointer[amqd.Config]
	logger, _ := logtest.NewNullLogger()
	server, err := amqd.Start(t.Context(), first, amqd.WithLogger(logger), amqd.WithSource(func() (amqd.Config, error) {
		if next.Load() == nil {
			return amqd.Config{}, errors.New("amqd.yaml:3: no such setting")
		}
		return *next.Load(), nil
	}))
	s := &site{TB: t, ctx: t.Context(), server: server, web: http.DefaultClient}
	s.ok(err)
	t.Cleanup(func() { s.ok(server.Close()) })
	s.url = "http://" + server.Addr("http").String()
	c := s.browser(program)
	c.visit("broker")
	c.sees(server.Addr("openwire").String())
	c.click("header", "Reload settings")
	c.click("dialog", "Reload")
	c.seesIn("dialog .error", "amqd.yaml:3: no such setting")
	changed := settings(t, "memory: false\nname: other\ndestinations: [{queue: orders, store_limit: 1MiB}]")
	changed.Data = first.Data
	next.Store(&changed)
	c.confirm("Reload", "Reloaded the settings.")
	c.sees("Changed\ndestinations", "Needs a restart\nname")

	c.visit("storage")
	c.click("header", "Download a backup")
	if got := c.downloaded("amqd-backup.tar.gz"); !strings.HasPrefix(got, "\x1f\x8b") {
		t.Errorf("the backup begins with %.20q", got)
	}
}

func TestConsoleWithAFullDisk(t *testing.T) {
	t.Parallel()
	program := tool(t, "AMQD_CHROMIUM", "admin")
	disk := storetest.NewDisk()
	disk.SetCapacity(1 << 30)
	logger, _ := logtest.NewNullLogger()
	started, err := node.Start(t.Context(), config.Config(settings(t, "memory: false")), node.Options{Logger: logger, Disk: disk})
	s := &site{TB: t, ctx: t.Context(), web: http.DefaultClient}
	s.ok(err)
	t.Cleanup(func() { s.ok(started.Close()) })
	s.url = "http://" + started.Addr("http").String()
	s.want("POST "+orders+"/messages", `{"text": "early", "count": 3}`, http.StatusOK)
	hog, err := disk.Create("hog", vfs.WriteCategoryUnspecified)
	s.ok(err)
	s.ok(errors.Join(hog.Preallocate(0, 1<<30-disk.Used()-16<<20), hog.Close()))
	s.until("the disk is found to be full", func() bool {
		status, _ := s.do("POST /api/v1/queues/filler/messages", `{"text": "m"}`)
		return status == http.StatusInsufficientStorage
	})

	c := s.browser(program)
	c.visit("queues/orders")
	c.seesIn("#alert", "the disk is full")
	c.sees("Flow control keeps new messages out", "early")
	c.keep("full-disk")
	c.click("header", "Send")
	c.enter("text", "typed with care")
	c.click("dialog", "Send")
	c.seesIn("dialog .error", "the disk is full")
	c.until("document.querySelector('textarea').value === 'typed with care'")
	c.cancel()
	c.click("form", "Export")
	if got := strings.Count(c.downloaded("*.jsonl"), "early"); got != 3 {
		t.Errorf("the export has %d messages", got)
	}
	c.followIn(".finding", "See what holds the disk")
	c.sees("What holds disk space")
	c.clickInRow("orders", "3")
	c.click("form", "Purge")
	c.confirm("Purge", "Deleted 3 messages.")
	disk.SetCapacity(1 << 40)
	c.until("document.querySelector('#alert').hidden")
}

func TestConsoleWithAFollower(t *testing.T) {
	program := tool(t, "AMQD_CHROMIUM", "admin")
	nodes := startTrio(t)
	leader := serving(nodes)
	at := slices.IndexFunc(nodes, func(s *site) bool { return s != leader })
	follower, id := nodes[at], []string{"a", "b", "c"}[at]
	conn := leader.dial("")
	leader.stock(conn, openwire.Queue("orders"), 2)
	leader.reject(conn, "orders", "wrong total")
	c := follower.browser(program)
	c.visit("dead-letters")
	c.sees("through " + id)
	c.follow("wrong total")
	c.openMessage(0)
	c.click("dialog", "Download")
	if got := c.downloaded("*.txt"); got != "m0" {
		t.Errorf("the download has %q", got)
	}
	c.closeDialog()
	c.click("td", "Edit")
	c.enter("text", "corrected")
	c.confirm("Resend", "to queue://orders.")

	c.visit("broker")
	c.click("header", "Reload settings")
	c.sees("This reloads node " + id + " alone")
	c.cancel()
	c.visit("network")
	c.clickInRow(id+" (this one)", "Make leader")
	c.confirm("Hand over", "Node "+id+" leads the group.")
	c.visit("queues/orders")
	c.sees("corrected")

	c.visit("network")
	other := []string{"a", "b", "c"}[(at+1)%3]
	c.clickInRow(other, "Remove")
	c.sees("With 2 voters left")
	c.confirm("Remove", "Node "+other+" has left the group.")
	c.click("header", "Add a node")
	c.enter("id", "d")
	c.enter("address", "no port")
	c.click("dialog", "Add")
	c.seesIn("dialog .error", "no port")
}
