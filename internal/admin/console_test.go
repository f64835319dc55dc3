package admin_test

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"
)

const slowOrders = "destinations: [{queue: orders, slow_consumer: {threshold: 2/s, check_period: 200ms}}]\n"

func TestConsoleFromTheKeyboard(t *testing.T) {
	program := tool(t, "AMQD_CHROMIUM", "admin")
	s := newSite(t, slowOrders+users)
	s.furnish()
	c := s.browser(program)
	c.logIn("admin", "")
	c.sees("Deepest queues", "orders", hostile)

	c.press("gq")
	c.sees("All queues")
	c.press("/ord")
	c.until("document.querySelectorAll('tbody tr').length === 1")
	c.press("\x1bj\r")
	c.sees("Prefetch windows are full", "holds 2 messages with a prefetch of 2", "m5", "app has rejected 1 message in the last hour")
	c.until("document.querySelector('.chart .line')?.getAttribute('d').includes('L')")

	c.press("/n = = 4\r")
	c.sees("column 5")
	c.lacks("Export")
	c.evaluate("document.activeElement.select()")
	c.press("n > 3\r")
	c.until("document.body.innerText.includes('m4') && !document.body.innerText.includes('m3')")
	c.choose("Purge")
	c.sees("Purge 2 messages in orders?", "match n > 3")
	c.press("\r") // the default is to cancel
	c.until("!document.querySelector('dialog')")
	s.want("GET "+orders, "", http.StatusOK, `"size":5`)
	c.press("\r")
	c.sees("Purge 2 messages in orders?")
	c.press("\t\r")
	c.reports("Deleted 2 messages.")
	c.choose("Pause")
	c.sees("The queue is paused")

	c.press("gd")
	c.sees("no such customer", "queue://orders")
	c.choose("Retry")
	c.confirm("Retry", "Retried 1 message.")
	s.want("GET "+orders, "", http.StatusOK, `"size":4`)

	c.open(c.evaluate("location.href.split('#')[0]").(string) + "#/queues/" + url.PathEscape(hostile))
	c.sees("No consumer is attached", "Page 1")
	c.press("j\r")
	c.until(fmt.Sprintf("document.querySelector('dialog pre')?.textContent === %s", quoted(hostile)))
	c.until("document.querySelectorAll('img').length === 1") // the logo
	c.press("\x1b")
	c.until("!document.querySelector('dialog')")

	for _, page := range [][]string{
		{"t", "digest", "offline for"}, {"x", "All connections", "app"}, {"a", "MessageDLQd", "rejected", "app", "became a dead letter"}, {"n", "no bridges"}, {"s", "1:67:62", "queue://later"},
	} {
		c.press("g" + page[0])
		c.sees(page[1:]...)
	}
	s.ok(s.server.Close())
	c.sees("The broker does not answer")
}

func TestConsoleWithDeadLettersThatShareAnID(t *testing.T) {
	program := tool(t, "AMQD_CHROMIUM", "admin")
	s := newSite(t, users)
	s.deadLettersWithOneID()
	c := s.browser(program)
	c.logIn("admin", "dead-letters")
	c.sees("queue://first", "queue://second")
	c.evaluate("[...document.querySelectorAll('button')].findLast(b => b.textContent === 'Retry').click()")
	c.confirm("Retry", "Retried 1 message.")
	s.want("GET /api/v1/queues/second", "", http.StatusOK, `"size":1`)

	c.choose("Retry all")
	c.sees("Retry 1 message in ActiveMQ.DLQ?")
	c.press("\t\r")
	s.eventually("/api/v1/queues/first", `"size":1`)
}

func TestConsoleWithTenThousandQueues(t *testing.T) {
	program := tool(t, "AMQD_CHROMIUM", "admin")
	s := newSite(t, slowOrders+users)
	s.furnish()
	s.crowd(10_000)
	c := s.browser(program)
	c.logIn("viewer", "queues")
	c.sees("1–50 of 10,004", "(read only)")
	c.until("document.querySelectorAll('*').length < 1000 && !document.body.innerText.includes('New queue')")
	c.choose("Queue")
	c.until("document.querySelector('th').ariaSort === 'ascending'")
	c.press("\r")
	c.until("document.querySelector('td').textContent.startsWith('tenant.09999')")
	c.choose("Next")
	c.sees("51–100 of")
	c.press("/04242")
	c.sees("tenant.04242.orders")
	c.press("\x1bgc")
	c.sees("slow: below threshold")
}
