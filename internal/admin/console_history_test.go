package admin_test

import (
	"net/http"
	"testing"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

func TestConsoleWithTraceAndReplay(t *testing.T) {
	t.Parallel()
	program := tool(t, "AMQD_CHROMIUM", "admin")
	s := newSite(t, "memory: false\ndestinations: [{queue: orders, history: {keep: 1h}}]")
	shop, billing := s.dial("shop"), s.dial(hostile)
	s.stock(shop, openwire.Queue("orders"), 4)
	s.reject(billing, "orders", "wrong total")
	consumer := s.consume(billing, openwire.Queue("orders"), client.ConsumerOptions{Pull: true})
	for range 3 {
		d, err := consumer.Receive(s.ctx)
		s.ok(err)
		s.ok(d.Ack())
	}
	s.ok(consumer.Close(s.ctx))
	c := s.browser(program)

	c.visit("queues/ActiveMQ.DLQ")
	c.openMessage(0)
	c.followIn("dialog", "Trace this message")
	c.seesIn(".story", "shop", "wrong total", "onerror")
	c.lacks("java.lang.Throwable")
	c.keep("trace")
	c.followIn(".story", "waiting")
	c.until("document.querySelector('[name=selector]').value.startsWith('JMSMessageID')")
	c.seesIn("td", "m0")

	c.visit("trace")
	c.submit("Or a selector", "n = = 2")
	c.sees("column 5")
	c.submit("Or a selector", "n = 2")
	c.sees("Found 1 message", "It has left the broker.")
	c.submit("Until", "2001-01-01 09:30")
	c.sees("Found no message")
	c.reload()
	c.until("document.querySelector('[name=until]')?.value === '2001-01-01 09:30:00'")
	c.evaluate("history.back()")
	c.click(".story", "Replay from orders")
	c.click("dialog", "Continue")
	c.sees("Replay 1 message to queue://orders?")
	c.confirm("Replay", "Replayed 1 message.")
	s.want("GET "+orders+"/messages", "", http.StatusOK, `"body":"m2"`)

	c.visit("queues/orders")
	c.click("header", "Replay")
	c.click("dialog", "Continue")
	c.seesIn("dialog .error", "needs a selector")
	c.enter("since", "1h")
	c.enter("ended", "acknowledged")
	c.enter("to", "again")
	c.keep("replay")
	c.click("dialog", "Continue")
	c.seesIn("dialog .error", "There is no queue again.")
	c.tick("dialog")
	c.click("dialog", "Continue")
	c.sees("Replay 3 messages to again?", "3 were consumed")
	c.confirm("Replay", "Replayed 3 messages. Created again.")

	c.followIn(".tiles", "Dequeued")
	c.sees("Found 4 messages")
}
