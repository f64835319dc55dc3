package admin_test

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

func TestConsoleWithAwkwardNames(t *testing.T) {
	t.Parallel()
	program := tool(t, "AMQD_CHROMIUM", "admin")
	s := newSite(t, "")
	conn := s.dial("..")
	s.stock(conn, openwire.Queue("X"), 3)
	s.stock(conn, openwire.Queue("src.child"), 1)
	c := s.browser(program)

	consumer := s.consume(conn, openwire.Queue("queue://X"), client.ConsumerOptions{})
	c.visit("consumers")
	c.follow("queue://queue://X")
	c.sees("queue://queue://X is empty")
	s.ok(consumer.Close(s.ctx))

	for _, name := range []string{"queue://X", ".", "..", "/"} {
		s.stock(conn, openwire.Queue(name), 1)
		c.visit("queues")
		c.follow("queue://" + name)
		c.sees("queue://" + name + " has 1 message waiting")
		c.click("header", "Delete")
		c.sees("Delete the queue queue://"+name+"?", "Its 1 message will be deleted too")
		c.confirm("Delete", "Deleted queue://"+name+".")
		c.sees("All queues")
		s.want("GET /api/v1/queues/"+url.PathEscape("queue://"+name), "", http.StatusNotFound)
	}
	s.want("GET /api/v1/queues/X", "", http.StatusOK, `"size":3`)

	c.visit("queues/src.*")
	c.sees("There is no queue of exactly this name.")
	c.until("!document.body.innerText.includes('Pause')")

	s.ok(s.consume(conn, openwire.Topic("news"), client.ConsumerOptions{Durable: "."}).Close(s.ctx))
	s.stock(conn, openwire.Topic("news"), 2)
	c.visit("topics")
	c.sees("offline for")
	c.click("td", "Delete")
	c.sees("Delete the subscription . of client ..?", "the topic news", "backlog of 2 messages")
	c.confirm("Delete", "Deleted the subscription . of ...")
	s.want("GET /api/v1/subscriptions", "", http.StatusOK, `"total":0`)
}

func TestConsoleWithADoubleClick(t *testing.T) {
	program := tool(t, "AMQD_CHROMIUM", "admin")
	s := newSite(t, "")
	conn := s.dial("app")
	s.stock(conn, openwire.Queue("orders"), 3)
	s.reject(conn, "orders", "one", "two", "three")
	c := s.browser(program)
	c.visit("dead-letters")
	c.clickTimes("td", "Retry", 1, 2)
	c.sees("Retry 1 message in ActiveMQ.DLQ?", "It goes back to queue://orders.")
	c.clickTimes("dialog", "Retry", 2) // as if it had opened under the pointer
	c.until("document.querySelectorAll('dialog').length === 1 && !document.querySelector('dialog .primary').disabled")
	s.want("GET "+orders, "", http.StatusOK, `"size":0`)
	c.evaluate("{ const form = document.querySelector('dialog form'); form.requestSubmit(); form.requestSubmit() }")
	c.reports("Retried 1 message.")
	c.until("!document.body.innerText.includes('m0') && !document.body.innerText.includes('Out of date')")
	s.want("GET "+orders, "", http.StatusOK, `"size":1`)

	c.visit("queues/orders")
	c.click("header", "Pause")
	c.reports("Paused.")
	c.clickTimes("header", "Resume", 2) // the second click, on the button that the first has brought
	c.click("header", "Send")
	c.sees("Send a message")
	c.evaluate("{ const form = document.querySelector('dialog form'); form.requestSubmit(); form.requestSubmit() }")
	c.reports("Sent ID:")
	s.want("GET "+orders, "", http.StatusOK, `"size":2`, `"paused":true`)
}

func TestConsoleWithQuestionsThatCountMessages(t *testing.T) {
	program := tool(t, "AMQD_CHROMIUM", "admin")
	s := newSite(t, "")
	conn := s.furnish()
	s.consume(conn, openwire.Topic("ticks"), client.ConsumerOptions{Prefetch: 2})
	s.stock(conn, openwire.Topic("ticks"), 7)
	tx, err := conn.BeginXA(s.ctx, openwire.XATransactionID{FormatID: 1, GlobalID: "open", BranchQualifier: "b"})
	s.ok(err)
	s.ok(tx.Send(s.ctx, openwire.Queue("later"), client.NewText("uncommitted")))
	s.ok(conn.Flush(s.ctx)) // a send in a transaction does not wait for the broker
	c := s.browser(program)
	c.visit("connections")
	c.click("td", "Disconnect")
	c.sees("7 messages for its non-durable topic subscribers will be lost.", "2 messages that it has not acknowledged will be delivered again.",
		"1 message that it has sent and not committed will be rolled back.")
	c.keep("disconnect")
	c.cancel()

	c.visit("storage")
	c.click("td", "Roll back")
	c.sees("This discards 1 message that the branch has sent, and returns 0 that it has consumed.")
	c.cancel()
	c.visit("jobs")
	c.click("td", "Delete")
	c.sees("Delete 1 scheduled message for queue://later?")
	c.cancel()

	c.visit("queues/orders")
	c.click(".finding", "Disconnect")
	c.sees("Disconnect app?")
	c.cancel()
	c.click("form", "Purge")
	c.sees("Purge 3 messages in orders?", "Consumers hold another 2")
	s.stock(conn, openwire.Queue("orders"), 30)
	c.confirm("Purge", "Deleted 3 messages.")
	s.want("GET "+orders, "", http.StatusOK, `"size":32`)
}

func TestConsoleWithMessagesThatArriveDuringAQuestion(t *testing.T) {
	t.Parallel()
	program := tool(t, "AMQD_CHROMIUM", "admin")
	s := newSite(t, "")
	conn := s.dial("app")
	s.want("PUT "+orders, "", http.StatusNoContent)
	for _, name := range []string{"news", "sport"} {
		s.ok(s.consume(conn, openwire.Topic(name), client.ConsumerOptions{Durable: name}).Close(s.ctx))
	}
	c := s.browser(program)
	for page, destination := range map[string]openwire.Destination{
		"queues/orders": openwire.Queue("orders"), "topics/news": openwire.Topic("news"), "subscriptions/app/sport": openwire.Topic("sport"),
	} {
		c.visit(page)
		c.click("header", "Delete")
		c.seesIn("dialog", "Delete the ")
		s.stock(conn, destination, 3)
		c.click("dialog", "Delete")
		c.seesIn("dialog .error", "It now holds 3 messages, so nothing was deleted.")
		c.confirm("Delete", "Deleted ")
	}
	s.want("GET "+orders, "", http.StatusNotFound)
	s.want("GET /api/v1/subscriptions", "", http.StatusOK, `"total":0`)
}

func TestConsoleWithMistakes(t *testing.T) {
	program := tool(t, "AMQD_CHROMIUM", "admin")
	s := newSite(t, troubleRules)
	conn := s.dial("app")
	s.overfill(conn)
	c := s.browser(program)
	c.visit("queues/small")
	c.click("header", "Send")
	c.enter("text", "typed with care")
	c.click("dialog", "Send")
	c.until("document.querySelector('dialog .error').textContent.includes('limit')")
	c.until("document.querySelector('textarea').value === 'typed with care' && document.querySelector('#toast').textContent === ''")
	c.keep("send")
	c.cancel()

	c.click("form", "Copy")
	for _, mistake := range [][2]string{{"small", "to itself"}, {"parkde", "There is no queue parkde."}} {
		c.enter("to", mistake[0])
		c.click("dialog", "Copy")
		c.sees(mistake[1])
	}
	c.keep("copy")
	s.want("GET /api/v1/queues", "", http.StatusOK, `"total":1`, `"size":1,`)
	c.evaluate("document.querySelector('[name=create]').click()")
	c.confirm("Copy", "Copied 1 message. Created parkde.")

	c.visit("queues")
	for _, each := range [][2]string{{"small", "small exists already."}, {"..", "Created ..."}} {
		c.click("header", "New queue")
		c.enter("name", each[0])
		c.confirm("Create", each[1])
	}
}

// visit goes to a page of the console.
func (c *chromium) visit(page string) { c.open(c.url + "/#/" + page) }

// follow waits for a link in a table, and clicks it.
func (c *chromium) follow(label string) {
	c.Helper()
	c.until(fmt.Sprintf("{ const link = [...document.querySelectorAll('td a')].find(a => a.textContent === %s); link?.click(); link !== undefined }", quoted(label)))
}

func (c *chromium) click(within, label string) {
	c.Helper()
	c.clickTimes(within, label, 1)
}

// clickTimes clicks the first button with a label, once for each count. A double click's counts are 1 and 2.
func (c *chromium) clickTimes(within, label string, counts ...int) {
	c.Helper()
	c.until(fmt.Sprintf(`{
		const button = [...document.querySelectorAll('%s button')].find(b => b.textContent === %s && b.checkVisibility() && !b.disabled);
		for (const detail of %s.match(/\d/g)) button?.dispatchEvent(new MouseEvent('click', { detail, bubbles: true, cancelable: true }));
		button !== undefined }`, within, quoted(label), quoted(fmt.Sprint(counts))))
}

// enter fills in a field of the open dialog. One that has closed stays in the page until the next frame.
func (c *chromium) enter(field, text string) {
	c.Helper()
	c.until(fmt.Sprintf("{ const field = document.querySelector('dialog[open] [name=%s]'); if (field) field.value = %s; field?.dispatchEvent(new Event('change')); field !== null }", field, quoted(text)))
}

func (c *chromium) confirm(verb, outcome string) {
	c.Helper()
	c.click("dialog", verb)
	c.reports(outcome)
}

// reports waits for an outcome, and for its dialog to be gone.
func (c *chromium) reports(outcome string) {
	c.Helper()
	c.sees(outcome)
	c.until("!document.querySelector('dialog')")
}

func (c *chromium) cancel() {
	c.Helper()
	c.click("dialog", "Cancel")
	c.until("!document.querySelector('dialog')")
}
