package admin_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

func TestConsoleWithBodies(t *testing.T) {
	t.Parallel()
	program := tool(t, "AMQD_CHROMIUM", "admin")
	s := newSite(t, "")
	conn, large := s.dial(""), strings.Repeat("0123456789\n", 2<<20) // over the 16 MiB of a browse
	for _, m := range []*openwire.Message{
		client.NewText(`{"id":1541815603606036481,"a":[1.0,{}],"a":"x, {y}"}`),
		client.NewText(`<?xml version="1.0"?><a t="1>0"><b>x &amp; y</b><img src="x" onerror="alert(1)"/><![CDATA[<c>]]></a>`),
		client.NewText(`<a><b></a>`),
		client.NewBytes([]byte("grüß")),
		client.NewText(large),
	} {
		s.ok(conn.Send(s.ctx, openwire.Queue("orders"), m))
	}
	c := s.browser(program)
	c.visit("queues/orders")
	c.seesIn("td", fmt.Sprint(time.Now().Year(), "-"))
	for row, want := range []string{
		"{\n  \"id\": 1541815603606036481,\n  \"a\": [\n    1.0,\n    {}\n  ],\n  \"a\": \"x, {y}\"\n}",
		"<?xml version=\"1.0\"?>\n<a t=\"1>0\">\n  <b>x &amp; y</b>\n  <img src=\"x\" onerror=\"alert(1)\"/>\n  <![CDATA[<c>]]>\n</a>",
		"<a><b></a>",
		"grüß",
	} {
		c.openMessage(row)
		c.until(fmt.Sprintf("document.querySelector('dialog pre').textContent === %s", quoted(want)))
		c.closeDialog()
	}
	c.openMessage(3)
	c.click("dialog", "Hex")
	c.sees("00000000  67 72 c3 bc c3 9f")
	c.closeDialog()

	c.openMessage(4)
	c.seesIn("dialog .note", "too large to show whole")
	c.click("dialog", "Download")
	if got := c.downloaded("ID-*.txt"); got != large {
		t.Errorf("the download has %d bytes, and the body %d", len(got), len(large))
	}
}

func TestConsoleWithHeadersAndFiles(t *testing.T) {
	t.Parallel()
	program := tool(t, "AMQD_CHROMIUM", "admin")
	s := newSite(t, "")
	s.want("PUT "+orders, "", http.StatusNoContent)
	c := s.browser(program)
	c.visit("queues/orders")
	c.click("header", "Send")
	c.pick("order.txt", "\xff\xfeh\x00\xe9\x00") // as PowerShell saves it
	c.addValue("property", "n", "int", "many")
	c.click("dialog", "Send")
	c.seesIn("dialog .error", "many")
	c.click("dialog", "Remove")
	for _, field := range [][2]string{{"priority", "7"}, {"reply_to", "topic://answers"}, {"group", "g"}, {"persistent", "false"}, {"copies", "2"}, {"ttl", "60"}} {
		c.enter(field[0], field[1])
	}
	c.click("dialog", "Send")
	c.seesIn("dialog .error", "60 is no duration")
	c.enter("ttl", "1h30m")
	c.confirm("Send", "Sent 2 messages.")
	s.want("GET "+orders+"/messages", "", http.StatusOK, `"body":"hé"`, `"priority":7`, `"reply_to":"topic://answers"`, `"group":"g"`, `"persistent":false`, `"expires"`)

	c.click("header", "Send")
	c.enter("kind", "bytes")
	c.enter("encoding", "hex")
	c.enter("bytes", "00 ff")
	c.enter("delay", "2h")
	c.confirm("Send", "for delivery at")
	c.followIn("[data-at=jobs]", "ID:")
	c.sees("Scheduled message", "00000000  00 ff")
}

func TestConsoleWithASelection(t *testing.T) {
	t.Parallel()
	program := tool(t, "AMQD_CHROMIUM", "admin")
	s := newSite(t, "")
	conn := s.dial("")
	s.stock(conn, openwire.Queue("orders"), 8)
	s.reject(conn, "orders", "wrong total")
	s.want("PUT /api/v1/queues/parked", "", http.StatusNoContent)
	c := s.browser(program)
	c.visit("queues/orders")
	c.tick("tbody tr:nth-child(2)")
	c.tick("tbody tr:nth-child(4)")
	c.sees("2 messages selected")
	c.click("form", "Move")
	c.sees("Move 2 messages in orders?")
	c.enter("to", "parked")
	c.confirm("Move", "Moved 2 messages.")
	c.lacks("selected")
	c.clickInRow("m7", "Copy")
	c.enter("to", "parked")
	c.confirm("Copy", "Copied 1 message.")
	s.want("GET /api/v1/queues/parked/count?selector=n=2+OR+n=4+OR+n=7", "", http.StatusOK, `"waiting":3`)
	c.click("form", "Purge")
	c.enter("limit", "2")
	c.confirm("Purge", "Deleted 2 messages.")

	c.visit("queues/ActiveMQ.DLQ")
	c.clickInRow("m0", "Edit")
	c.sees("Back to queue://orders")
	c.enter("text", "corrected")
	c.confirm("Resend", "Resent 1 edited message to queue://orders.")
	if got := s.want("GET "+orders+"/messages?selector=n=0", "", http.StatusOK, "corrected"); strings.Contains(got, "wrong total") {
		t.Errorf("it is still a dead letter: %s", got)
	}
	c.sees("No messages.")
}

func TestConsoleWithASelectorThatMeetsStrings(t *testing.T) {
	t.Parallel()
	program := tool(t, "AMQD_CHROMIUM", "admin")
	s := newSite(t, "")
	conn := s.dial("")
	for _, total := range []string{"120", "80"} {
		s.ok(conn.Send(s.ctx, openwire.Queue("orders"), textWith(s, "order of "+total, map[string]any{"total": total, "n": 1})))
	}
	s.consume(conn, openwire.Queue("orders"), client.ConsumerOptions{Selector: "convert_string_expressions:total > 500"}) // as a STOMP client's
	c := s.browser(program)
	c.visit("queues/orders")
	c.sees("total > 500 (1 consumer) matches nothing")
	c.submit("Selector", "total > 1000")
	c.until("[...document.querySelectorAll('.empty')].some(it => it.innerText === 'No message matches the selector.')")
	c.submit("Selector", "n = '1'")
	c.sees("n is 1, which is no string")
	c.submit("Selector", "total > 100")
	c.sees(`total is the string "120"`)
	c.followIn(".empty", "Count strings as numbers")
	c.sees("order of 120")
	c.click("form", "Purge")
	c.sees("Purge 1 message in orders?", "match total > 100")
	c.lacks("convert_string")
	c.confirm("Purge", "Deleted 1 message.")
	s.want("GET "+orders+"/messages", "", http.StatusOK, "order of 80")
}

func TestConsoleWithExportAndImport(t *testing.T) {
	t.Parallel()
	program := tool(t, "AMQD_CHROMIUM", "admin")
	s := newSite(t, "")
	conn := s.dial("")
	s.stock(conn, openwire.Queue("orders"), 1300)
	s.reject(conn, "orders", "wrong total")
	c := s.browser(program)
	c.visit("queues/orders?selector=n+>%3D+100")
	c.sees("m100")
	c.click("form", "Export")
	file := c.downloaded("queues-orders.jsonl")

	offer := func(content string) {
		c.click("header", "Import")
		c.pick("orders.jsonl", content)
		c.enter("to", "restored")
		c.tick("dialog")
		c.click("dialog", "Continue")
	}
	offer(file + "[oops\n")
	c.seesIn("dialog .error", "Line 1201 is no message")
	c.cancel()

	// The broker refuses a line of the second part, and is asked again once that is mended.
	windows := "\ufeff" + strings.ReplaceAll(file, "\n", "\r\n\r\n")
	offer(strings.Replace(windows, `"body":"m1299"`, `"bodi":"m1299"`, 1))
	c.sees("Import 1,200 messages from orders.jsonl?", "1,200 to restored")
	c.click("dialog", "Import")
	c.seesIn("dialog .error", "line 2399", "bodi", "stopped after 1,000 messages")
	c.cancel()
	offer(windows)
	c.sees("Import 200 messages from orders.jsonl?", "will not be repeated")
	c.confirm("Import", "Imported 200 messages.")
	s.want("GET /api/v1/queues/restored", "", http.StatusOK, `"size":1200`)

	offer(file)
	c.sees("Import this file all the same")
	c.until("!document.querySelector('dialog form').checkValidity()")
	c.tick("dialog")
	c.confirm("Import", "Imported 1,200 messages.")

	c.visit("queues/ActiveMQ.DLQ")
	c.sees("wrong total")
	c.click("form", "Export")
	edited := strings.Replace(c.downloaded("*DLQ.jsonl"), `"m0"`, `"corrected"`, 1)
	c.click("header", "Import")
	c.pick("edited.jsonl", edited)
	c.enter("mode", "retry")
	c.click("dialog", "Continue")
	c.confirm("Resend", "Resent 1 edited message.")
	s.want("GET "+orders+"/messages?selector=n=0", "", http.StatusOK, "corrected")
}
