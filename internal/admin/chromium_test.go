package admin_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

// A chromium is one page of the browser, with a profile of its own.
type chromium struct {
	*site
	process   *browserProcess
	profile   string
	session   string
	downloads string // a directory
}

func (s *site) browser(program string) *chromium {
	process, err := sharedBrowser(program)
	s.ok(err)
	c := &chromium{site: s, process: process, downloads: s.TempDir()}
	whole := *c
	profile := c.call("Target.createBrowserContext", "{}").BrowserContextID
	c.profile = profile
	c.call("Browser.setDownloadBehavior", `{"behavior": "allow", "browserContextId": %q, "downloadPath": %s}`, profile, quoted(c.downloads))
	target := c.call("Target.createTarget", `{"url": "about:blank", "browserContextId": %q}`, profile).TargetID
	c.session = c.call("Target.attachToTarget", `{"targetId": %q, "flatten": true}`, target).SessionID
	s.Cleanup(func() {
		whole.call("Target.disposeBrowserContext", `{"browserContextId": %q}`, profile)
		for _, e := range process.takeEvents(c.session) {
			url := e.Params.Request.URL
			if e.Method != "Network.requestWillBeSent" || !strings.Contains(url, strings.TrimPrefix(c.url, "http://")) && !strings.HasPrefix(url, "data:") {
				s.Error(e.text)
			}
		}
	})
	for _, domain := range []string{"Runtime", "Page", "Network", "Log"} {
		c.call(domain+".enable", "{}")
	}
	c.call("Emulation.setFocusEmulationEnabled", `{"enabled": true}`) // since other tests' pages are open too
	c.resize(1280, 800)
	return c
}

// betweenPages matches the errors of a call that comes while one page replaces another. until then asks again.
var betweenPages = regexp.MustCompile("target navigated|context was destroyed|Cannot find (default execution )?context")

func (c *chromium) call(method, parameters string, args ...any) devToolsResult {
	c.Helper()
	reply, err := c.process.call(c.session, method, fmt.Sprintf(parameters, args...))
	c.ok(err)
	if reply.Error != nil && !betweenPages.MatchString(fmt.Sprint(reply.Error)) {
		c.Fatalf("%s: %v", method, reply.Error)
	}
	return reply.Result
}

func quoted(text string) []byte {
	encoded, _ := json.Marshal(text) // a string always can be
	return encoded
}

func (c *chromium) resize(width, height int) {
	c.call("Emulation.setDeviceMetricsOverride", `{"width": %d, "height": %d, "deviceScaleFactor": 1, "mobile": false}`, width, height)
}

func (c *chromium) open(url string) { c.call("Page.navigate", `{"url": %s}`, quoted(url)) }

func (c *chromium) evaluate(expression string) any {
	return c.call("Runtime.evaluate", `{"expression": %s, "returnByValue": true}`, quoted(expression)).Result.Value
}

// followsURL is false for the moment between a change of the URL and that of the page.
const followsURL = "[undefined, location.hash.slice(2).split('?')[0]].includes(document.querySelector('main')?.dataset.page)"

// until waits for an expression to be true.
func (c *chromium) until(expression string) {
	c.Helper()
	script := fmt.Sprintf("if (%s) { %s }", followsURL, expression)
	for deadline := time.Now().Add(waitTimeout / 2); c.evaluate(script) != true; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.Fatalf("never true: %s\nThe page says:\n%.3000s", expression, c.evaluate("document.body.innerText"))
		}
	}
}

// sees waits for each text to be on the page.
func (c *chromium) sees(texts ...string) {
	c.Helper()
	for _, text := range texts {
		c.until(fmt.Sprintf("document.body.innerText.includes(%s)", quoted(text)))
	}
}

// press types text, in which \r is Enter and \t is Tab.
func (c *chromium) press(text string) {
	for _, r := range text {
		key, code := string(r), 0
		if name, special := map[rune]string{'\r': "Enter", '\t': "Tab", '\x1b': "Escape"}[r]; special {
			key, code = name, int(r)
		}
		c.call("Input.dispatchKeyEvent", `{"type": "keyDown", "key": %s, "text": %s, "windowsVirtualKeyCode": %d}`, quoted(key), quoted(string(r)), code)
		c.call("Input.dispatchKeyEvent", `{"type": "keyUp", "key": %s, "windowsVirtualKeyCode": %d}`, quoted(key), code)
	}
}

// choose tabs to the control with a label, and presses Enter.
func (c *chromium) choose(label string) {
	c.Helper()
	c.sees(label)
	for range 200 {
		if c.evaluate("document.activeElement.matches('a, button') && document.activeElement.textContent") == label {
			c.press("\r")
			return
		}
		c.press("\t")
	}
	c.Fatalf("the keyboard cannot reach %q", label)
}

func (c *chromium) photograph(file string) {
	c.ok(os.WriteFile(file, c.call("Page.captureScreenshot", "{}").Data, 0o600))
}

// downloaded waits for a file whose name matches a pattern, and takes it.
func (c *chromium) downloaded(pattern string) string {
	c.Helper()
	var files []string
	c.site.until("the browser has saved "+pattern, func() bool {
		files, _ = filepath.Glob(filepath.Join(c.downloads, pattern)) // the pattern is good
		unfinished, _ := filepath.Glob(filepath.Join(c.downloads, "*.crdownload"))
		return len(files) == 1 && len(unfinished) == 0 && filepath.Ext(files[0]) != ".crdownload" // which may have been renamed between the two
	})
	content, err := os.ReadFile(files[0])
	c.ok(err)
	c.ok(os.Remove(files[0]))
	return string(content)
}
