package admin_test

import (
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/amqd/amqd/internal/admin/api"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/openwire"
)

// logIn opens a page, and signs in there. A browser's own prompt would keep the sign-in page from showing.
func (c *chromium) logIn(user, page string) {
	c.Helper()
	c.visit(page)
	c.enterLogin(user, user)
	c.until("!document.querySelector('#sign-in')")
}

func (c *chromium) enterLogin(user, password string) {
	c.Helper()
	c.until("{ const user = document.querySelector('#sign-in [name=user]'); user?.focus(); user?.select(); user !== null }")
	c.press(user + "\t" + password + "\r")
}

// keepEachLook photographs the page light and dark, wide and narrow.
func (c *chromium) keepEachLook(name string) {
	for _, width := range []int{390, 1280} {
		for _, scheme := range []string{"dark", "light"} {
			c.resize(width, 800)
			c.call("Emulation.setEmulatedMedia", `{"features": [{"name": "prefers-color-scheme", "value": %q}]}`, scheme)
			c.evaluate("document.querySelector('.charts')?.scrollIntoView({block: 'center'})")
			c.keep(fmt.Sprint(name, "-", width, "-", scheme))
		}
	}
}

// newTab shares the page's storage.
func (c *chromium) newTab(page string) *chromium {
	tab := *c
	tab.session = ""
	target := tab.call("Target.createTarget", `{"url": %s, "browserContextId": %q}`, quoted(c.url+"/#/"+page), c.profile).TargetID
	tab.session = tab.call("Target.attachToTarget", `{"targetId": %q, "flatten": true}`, target).SessionID
	tab.call("Emulation.setFocusEmulationEnabled", `{"enabled": true}`)
	return &tab
}

func TestConsoleWithASignIn(t *testing.T) {
	program := tool(t, "AMQD_CHROMIUM", "admin")
	s := newSite(t, "memory: false\n"+strings.Replace(users, "password: viewer", "password: pässword", 1))
	s.stock(s.dial(""), openwire.Queue("orders"), 3)
	c := s.browser(program)
	c.visit("queues/orders?selector=n%3D2")
	c.enterLogin("viewer", "guess")
	c.sees("User name or password is invalid.")
	c.keepEachLook("sign-in")
	c.press("\x1b\x1b")
	c.until("document.querySelector('#sign-in').open")
	c.enterLogin("viewer", "pässword")
	c.sees("m2", "viewer (read only)")
	c.until("!document.body.innerText.includes('m1')")
	c.until("!/ssword/.test(JSON.stringify([localStorage, sessionStorage, location]) + document.body.innerHTML) && document.cookie === ''")
	token := c.evaluate("Object.values(localStorage)[0]").(string)

	// A broker on another port of the host has a session of its own.
	other := *c
	other.site = newSite(t, users)
	otherTab := other.newTab("")
	otherTab.enterLogin("admin", "admin")
	otherTab.sees("Deepest queues")
	tab := c.newTab("queues")
	tab.sees("orders", "viewer (read only)")

	c.click("aside", "Sign out")
	c.until("document.querySelector('#sign-in') !== null && !document.body.textContent.includes('m2')")
	tab.sees("Sign in to amqd")
	s.withToken(token).wantEnded("you have signed out")
	otherTab.visit("queues")
	otherTab.sees("All queues")
	c.logIn("admin", "storage")
	tab.sees("orders", "Sign out")
	c.click("main", "Download a backup")
	if backup := c.downloaded("amqd-backup*"); !strings.HasPrefix(backup, "\x1f\x8b") {
		t.Errorf("the backup is %.100q", backup)
	}
	c.evaluate("import('./api.js').then(api => api.download('queues/orders/export', {}, 'orders.jsonl'))")
	if export := c.downloaded("orders.jsonl"); !strings.Contains(export, "m2") {
		t.Errorf("the export is %.100q", export)
	}
}

func TestConsoleWithAUserWhoMayNotReadMessages(t *testing.T) {
	t.Parallel()
	program := tool(t, "AMQD_CHROMIUM", "admin")
	s := newSite(t, `
http: {users: [{name: monitor, password: monitor}]}
security:
  users: [{name: admin, password: admin, groups: [admins]}]
  permissions: {destinations: [{queue: ">", read: admins, write: admins, admin: admins}]}`)
	conn := s.dial("")
	s.stock(conn, openwire.Queue("orders"), 1)
	s.schedule(conn, 1)
	c := s.browser(program)
	c.logIn("monitor", "queues/orders")
	c.seesIn("[data-at=messages]", "only an admin group may read")
	c.lacks("Export", "m0")
	c.visit("jobs")
	c.seesRow("ID:")
	c.until("!document.querySelector('td.subject a')")
}

// It is not parallel, since another test could take its port between the two brokers.
func TestConsoleWithASessionThatEnds(t *testing.T) {
	program := tool(t, "AMQD_CHROMIUM", "admin")
	yaml := fmt.Sprintf("memory: false\nlisteners: [{protocol: openwire, address: '127.0.0.1:0'}, {protocol: http, address: %q}]", freeAddresses(t, 1)[0]) + users
	config := settings(t, yaml)
	s := startSite(t, config).as("admin")
	s.want("PUT "+orders, "", http.StatusNoContent)
	c := s.browser(program)
	c.logIn("admin", "queues/orders")
	c.click("main", "Send")
	c.until("{ const body = document.querySelector('dialog textarea'); body?.focus(); body !== null }")
	c.press("a long letter")

	s.ok(s.server.Close())
	s = startSite(t, config).as("admin")
	c.sees("The broker has restarted, which ends every session; sign in again.")
	c.keepEachLook("restarted")
	c.press("admin\r") // the name is still there
	c.until("document.activeElement.value === 'a long letter'")
	c.click("dialog", "Send")
	s.eventually(orders+"/messages", "a long letter")
	c.sees("messages 1", "when the broker started")
	c.until("document.querySelector('#alert').hidden")
	c.keep("after-restart")

	changed := settings(t, strings.Replace(yaml, "password: admin", "password: other", 1))
	changed.Data = config.Data
	s.ok(s.server.Reload(changed))
	c.sees("has a new password")
	c.enterLogin("viewer", "viewer")
	c.until("document.body.innerText.includes('viewer (read only)') && performance.getEntriesByType('navigation')[0].type === 'reload'")
}

// A test cannot wait for an hour, so a proxy makes the samples up. It serves the console under a path.
func TestConsoleWithAnHourOfSamples(t *testing.T) {
	program := tool(t, "AMQD_CHROMIUM", "admin")
	s := newSite(t, users)
	s.stock(s.dial(""), openwire.Queue("orders"), 300)
	s.want("PUT /api/v1/topics/news", "", http.StatusNoContent)
	target, err := url.Parse(s.url)
	s.ok(err)
	mux := http.NewServeMux()
	mux.Handle("/east/", http.StripPrefix("/east", httputil.NewSingleHostReverseProxy(target)))
	mux.HandleFunc("/east"+orders+"/samples", func(w http.ResponseWriter, _ *http.Request) {
		samples := service.Samples{Now: time.Now(), PeriodSeconds: 30}
		for n := 1; n < 120; n++ {
			sample := service.Sample{Time: samples.Now.Add(time.Duration(n-120) * 30 * time.Second), Size: int64(min(n*50, 300+(120-n)*40))}
			if n != 60 {
				sample.EnqueueRate, sample.DequeueRate = new(40+20*math.Sin(float64(n)/9)), new(float64(min(n, 45)))
			}
			if n < 45 || n >= 60 {
				samples.Items = append(samples.Items, sample)
			}
		}
		api.WriteJSON(w, samples)
	})
	proxy := httptest.NewServer(mux)
	t.Cleanup(proxy.Close)
	behind := *s
	behind.url = proxy.URL + "/east"
	c := behind.browser(program)
	c.logIn("admin", "queues/orders")

	const depth = "document.querySelector('.chart')"
	c.until(depth + "?.querySelectorAll('.line').length === 2 && " + depth + ".querySelectorAll('.gap').length === 1")
	c.sees("messages 300", "3,000", "Grey: not recorded")
	c.keepEachLook("charts")
	point := func(share float64) {
		c.evaluate(fmt.Sprintf(`{ const plot = %s.querySelector('svg'), box = plot.getBoundingClientRect();
			plot.dispatchEvent(new PointerEvent('pointermove', { clientX: box.left + box.width * %v })) }`, depth, share))
	}
	point(0.43)
	c.sees("messages –")
	point(0.504)
	c.until("/messages 2,[67]/.test(document.body.innerText)")
	c.keep("charts-pointed")
	c.click("main", "5 minutes")
	c.until(depth + ".querySelectorAll('.line').length === 1 && !document.querySelector('.gap')")
	c.keep("charts-minutes")

	for page, title := range map[string]string{"": "Messages in queues", "topics/news": "Backlog"} {
		c.visit(page)
		c.until(fmt.Sprintf("%s?.querySelector('h2')?.textContent === %q && %[1]s.querySelector('.gap') !== null", depth, title))
	}
}
