package admin_test

import (
	"fmt"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

// keep photographs the page if the directory AMQD_SCREENSHOTS is given.
func (c *chromium) keep(name string) {
	if dir := os.Getenv("AMQD_SCREENSHOTS"); dir != "" {
		c.photograph(filepath.Join(dir, name+".png"))
	}
}

func TestConsoleWithLongs(t *testing.T) {
	program := tool(t, "AMQD_CHROMIUM", "admin")
	s := newSite(t, "")
	m := new(openwire.Message)
	s.ok(m.SetMapBody(map[string]any{"least": int64(math.MinInt64), "double": 1e300}))
	s.ok(m.SetProperties(map[string]any{"tweet": int64(1541815603606036481)}))
	s.ok(s.dial("").Send(s.ctx, openwire.Queue("orders"), m))
	c := s.browser(program)
	c.visit("queues/orders")
	c.sees("tweet=1541815603606036481")
	c.evaluate("document.querySelector('button.link').click()")
	c.sees("least\tlong\t-9223372036854775808")
	c.click("dialog", "JSON")
	c.sees(`"least": -9223372036854775808`, `"double": 1e+300`)
	c.until("document.querySelector('dialog code').textContent === '1541815603606036481'")
}

// It is not parallel, since another test could take its port between the two brokers.
func TestConsoleWithAQueueThatChanges(t *testing.T) {
	program := tool(t, "AMQD_CHROMIUM", "admin")
	config := settings(t, fmt.Sprintf("listeners: [{protocol: openwire, address: '127.0.0.1:0'}, {protocol: http, address: %q}]\n", freeAddresses(t, 1)[0])+
		"destinations: [{queue: orders, redelivery: {initial_delay: 1h}}]")
	s := startSite(t, config)
	s.want("PUT "+orders, "", http.StatusNoContent)
	c := s.browser(program)
	c.visit("queues/orders")
	c.sees("No messages.", "All is well")
	s.stock(s.dial(""), openwire.Queue("orders"), 2)
	c.sees("m1", "orders has 2 messages waiting")

	// The next broker has other messages at the same positions, and the same counts.
	s.ok(s.server.Close())
	s = startSite(t, config)
	conn := s.dial("")
	s.want("PUT "+orders, "", http.StatusNoContent)
	for _, text := range []string{"first of the new", "second of the new"} {
		s.ok(conn.Send(s.ctx, openwire.Queue("orders"), client.NewText(text)))
	}
	c.sees("second of the new")
	c.click("td", "Delete")
	c.confirm("Delete", "Deleted 1 message.")

	s.reject(conn, "orders", "not yet")
	c.sees("Why messages wait", "The broker holds 1 message that consumers rejected", "No messages.")
	c.keep("redelivery")
	s.want("GET "+orders+"/explanation", "", http.StatusOK, `"cause":"redelivery_delay"`)
}

func TestConsoleWithABrokerThatHangsAndStops(t *testing.T) {
	t.Parallel()
	program := tool(t, "AMQD_CHROMIUM", "admin")
	s := newSite(t, "")
	s.stock(s.dial(""), openwire.Queue("orders"), 30)
	c := s.browser(program)
	c.visit("queues/orders")
	c.sees("m24")
	c.evaluate("scrollTo(0, document.body.scrollHeight)")
	const warnsInView = "{ const box = document.querySelector('#alert').getBoundingClientRect(); scrollY > 0 && box.height > 0 && box.top >= 0 }"

	c.call("Fetch.enable", "{}") // which holds back every request
	c.sees("The broker does not answer: it hangs", "last up to date at")
	c.until(warnsInView)
	c.keep("hung")
	c.call("Fetch.disable", "{}")
	c.until("document.querySelector('#alert').hidden")

	s.ok(s.server.Close())
	c.sees("The broker does not answer (")
	c.until(warnsInView)
	c.click("form", "Purge")
	c.until("document.querySelector('#toast.failed')?.textContent.startsWith('Failed: ')")
	c.keep("stopped")
}

func TestConsoleWithAGroupThatLosesNodes(t *testing.T) {
	program := tool(t, "AMQD_CHROMIUM", "admin")
	nodes := startTrio(t)
	leader := serving(nodes)
	followers := slices.DeleteFunc(slices.Clone(nodes), func(s *site) bool { return s == leader })
	network := "network: [{to: 'tcp://" + leader.server.Addr("openwire").String() + "'}]"
	dialler := func() *site { return newSite(t, "name: west\n"+network) }
	west := dialler()

	c := followers[0].browser(program)
	c.visit("network")
	c.sees("west", "up for", "through")
	west.ok(west.server.Close())
	c.sees("west", "down for")
	leader.ok(followers[1].server.Close())
	c.until("[...document.querySelectorAll('tr')].some(row => /unreachable\\s+unknown/.test(row.innerText))")
	c.keep("follower")
	followers[0].eventually("/api/v1/broker", `"lag":null,"reachable":false`)
	followers[0].eventually("/api/v1/cluster", `"lag":null`)
	followers[0].eventually("/metrics", `"} NaN`)

	dialler()
	c = leader.browser(program)
	c.visit("network")
	c.sees("up for")
	leader.ok(followers[0].server.Close())
	c.sees("This node has no active broker", "Not known at present.")
	c.until("!document.body.innerText.includes('up for')")
	c.keep("ex-leader")
}
