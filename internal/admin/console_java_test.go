package admin_test

import (
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// kinds runs testdata/Kinds.java, and returns the messages that it has printed.
func (s *site) kinds(classPath, verb string, args ...string) (printed []string) {
	s.Helper()
	args = slices.Concat(quickJVM, []string{"-cp", classPath, "testdata/Kinds.java", verb, "tcp://" + s.server.Addr("openwire").String()}, args)
	output, err := exec.CommandContext(s.ctx, "java", args...).CombinedOutput()
	if err != nil {
		s.Fatalf("%v\n%s", err, output)
	}
	for line := range strings.Lines(string(output)) {
		if message, ok := strings.CutPrefix(line, "got "); ok {
			printed = append(printed, strings.TrimSpace(message))
		}
	}
	return printed
}

func TestConsoleWithJava(t *testing.T) {
	t.Parallel()
	program, classPath := tool(t, "AMQD_CHROMIUM", "admin"), tool(t, "AMQD_CLIENT_JARS", "admin")
	s := newSite(t, "")
	s.kinds(classPath, "fill")
	c := s.browser(program)

	c.visit("queues/kinds")
	for row, texts := range [][]string{
		{"text, 8 B", "small\tbyte\t3", "large\tlong\t1541815603606036481"},
		{"00 01 4a fe", "..J."},
		{"short\tshort\t7", "char\tchar", "bytes\tbytes", "long\tlong\t9223372036854775807"},
		{"0\tfloat\t1.5", "1\tstring\t\"two\""},
		{"object, ", "ac ed 00 05"},
		{"No body"},
	} {
		c.openMessage(row)
		c.seesIn("dialog", texts...)
		c.closeDialog()
	}

	// An edit changes what was edited, and nothing else.
	c.tick("thead")
	c.click("form", "Edit")
	for n := range 6 {
		c.seesIn("dialog", fmt.Sprintf("message %d of 6", n+1))
		c.enter("correlation_id", "edited")
		if n == 0 {
			c.enter("text", "one\ntwo\nthree")
		}
		c.click("dialog", "Resend")
	}
	c.reports("Resent 6 edited messages to queue://kinds.")

	c.click("header", "Send")
	c.enter("kind", "map")
	c.addValue("entry", "id", "long", "9007199254740993")
	c.addValue("entry", "raw", "bytes", "ff 00")
	c.addValue("property", "total", "int", "120")
	c.addValue("property", "urgent", "boolean", "true")
	c.enter("correlation_id", "new")
	c.confirm("Send", "Sent ID:")
	c.click("header", "Send")
	c.enter("kind", "stream")
	c.addValue("item", "", "double", "-0.25")
	c.addValue("item", "", "char", "z")
	c.confirm("Send", "Sent ID:")

	const kept = `| edited large=Long:1541815603606036481 lines=String:a\nb small=Byte:3`
	want := []string{
		`String:one\r\ntwo\r\nthree ` + kept,
		"byte[]:[0, 1, 74, -2] " + kept,
		"bytes=byte[]:[1, 2, 3] char=Character:c long=Long:9223372036854775807 short=Short:7 " + kept,
		"Float:1.5 String:two " + kept,
		"ArrayList:[x] " + kept,
		kept,
		"id=Long:9007199254740993 raw=byte[]:[-1, 0] | new total=Integer:120 urgent=Boolean:true",
		"Double:-0.25 Character:z | null",
	}
	if got := s.kinds(classPath, "print", "kinds"); !slices.Equal(got, want) {
		t.Errorf("Java reads\n%s\nand not\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}

	c.visit("dead-letters")
	c.seesRow("Out of redeliveries", "queue://failing", "2")
	c.lacks("RedeliveryPolicy", "java.lang.Throwable")

	c.visit("queues/keep")
	c.click(".finding", "Commit")
	c.sees("This delivers 1 message that the branch has sent")
	c.confirm("Commit", "Committed XID:")
	c.sees("in a branch")
	c.visit("storage")
	c.click("td", "Roll back")
	c.confirm("Roll back", "Rolled back XID:")
	s.want("GET /api/v1/branches", "", http.StatusOK, `"total":0`)
	s.want("GET /api/v1/queues/drop", "", http.StatusOK, `"size":0`)
}
