package admin_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

// A chromium is one page of a headless browser, driven over DevTools's pipe.
// The few calls that the tests need are not worth a library that takes a minute to compile.
type chromium struct {
	*site
	commands, replies *os.File
	reader            *bufio.Reader
	session           string
	calls             int
	faults            []string // exceptions, dialogs, and requests to elsewhere
}

func (s *site) browser(program string) *chromium {
	theirCommands, commands, err := os.Pipe()
	s.ok(err)
	replies, theirReplies, err := os.Pipe()
	s.ok(err)
	// The sandbox cannot start as root, as in containers; the browser sees only the test's broker.
	process := exec.Command(program, "--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--disable-background-networking",
		"--no-proxy-server", "--remote-debugging-pipe", "--user-data-dir="+s.TempDir())
	process.ExtraFiles = []*os.File{theirCommands, theirReplies}
	s.ok(process.Start())
	_, _ = theirCommands.Close(), theirReplies.Close()
	c := &chromium{site: s, commands: commands, replies: replies, reader: bufio.NewReader(replies)}
	s.Cleanup(func() {
		_ = commands.Close() // which ends it
		defer time.AfterFunc(10*time.Second, func() { _ = process.Process.Kill() }).Stop()
		_, _ = process.Wait(), replies.Close()
		for _, fault := range c.faults {
			s.Error(fault)
		}
	})
	target := c.call("Target.createTarget", `{"url": "about:blank"}`).TargetID
	c.session = c.call("Target.attachToTarget", `{"targetId": %q, "flatten": true}`, target).SessionID
	for _, domain := range []string{"Runtime", "Page", "Network", "Log"} {
		c.call(domain+".enable", "{}")
	}
	c.resize(1280, 800)
	return c
}

type devToolsResult struct {
	TargetID, SessionID string
	Data                []byte
	Result              struct{ Value any }
	ExceptionDetails    any
}

func (c *chromium) call(method, parameters string, args ...any) devToolsResult {
	c.Helper()
	c.calls++
	_, err := fmt.Fprintf(c.commands, `{"id": %d, "sessionId": %q, "method": %q, "params": %s}`+"\x00", c.calls, c.session, method, fmt.Sprintf(parameters, args...))
	c.ok(err)
	c.ok(c.replies.SetReadDeadline(time.Now().Add(waitTimeout)))
	for {
		text, err := c.reader.ReadString(0)
		c.ok(err)
		reply := decode[struct {
			ID     int
			Method string
			Error  any
			Result devToolsResult
			Params struct {
				Request struct{ URL string }
				Entry   struct{ Source string }
			}
		}](c.site, strings.TrimSuffix(text, "\x00"))
		switch url := reply.Params.Request.URL; {
		case strings.Contains(fmt.Sprint(reply.Error), "target navigated"): // the page has been replaced; until asks again
			return devToolsResult{}
		case reply.Error != nil:
			c.Fatalf("%s: %v", method, reply.Error)
		case reply.ID == c.calls:
			return reply.Result
		case reply.Method == "Runtime.exceptionThrown", reply.Method == "Page.javascriptDialogOpening", reply.Params.Entry.Source == "security",
			url != "" && !strings.Contains(url, strings.TrimPrefix(c.url, "http://")):
			c.faults = append(c.faults, text)
		}
	}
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

// until waits for an expression to be true.
func (c *chromium) until(expression string) {
	c.Helper()
	for deadline := time.Now().Add(waitTimeout / 2); c.evaluate(expression) != true; time.Sleep(20 * time.Millisecond) {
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
