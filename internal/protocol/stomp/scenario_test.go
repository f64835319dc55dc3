package stomp

import (
	"crypto/rand"
	"flag"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

var classic = flag.String("classic", "", "play the scenarios against the STOMP `port` of a Classic with the interop tests' shared.xml")

// TestScenarios plays testdata/*.txt. "== name" starts a scenario, and "== name: differs"
// one that Classic fails. Each further line is one of these:
//
//	ann> SEND a:1 | body    ann sends a frame, and first a 1.2 CONNECT unless that is one
//	ann< MESSAGE a:1 | body her next frame has at least these headers, and any body given
//	ann raw "SEND\n"        she writes a Go string
//	ann quiet, ann closed   nothing comes; the broker closes
//	ann drops               she closes
//	wait 1s
//
// Among expected headers, !a must be absent and a:=x is kept as $x. A body of ~text
// need only contain it, and is not checked in Classic's errors. $n is a name of the
// scenario's own, \s a space and \0 a NUL. Other escapes go to and from the wire as they are.
func TestScenarios(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatalf("no scenarios: %v", err)
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		check(t, err)
		for _, script := range strings.Split("\n"+string(text), "\n== ")[1:] {
			lines := strings.Split(script, "\n")
			name, differs := strings.CutSuffix(lines[0], ": differs")
			t.Run(name, func(t *testing.T) {
				switch {
				case *classic == "":
					inBubble(t, rigOptions{}, func(t *testing.T, r *rig) { play(t, lines[1:], r.dial) })
				case differs:
					t.Skip("Classic differs")
				default:
					t.Parallel()
					play(t, lines[1:], func() net.Conn { return dialClassic(t) })
				}
			})
		}
	}
}

func dialClassic(t *testing.T) net.Conn {
	conn, err := net.Dial("tcp", *classic)
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

type stage struct {
	t         *testing.T
	dial      func() net.Conn
	peers     map[string]*peer
	variables map[string]string
}

var (
	variable = regexp.MustCompile(`\$[a-z]+`)
	blanks   = strings.NewReplacer(`\s`, " ", `\0`, "\x00")
)

func play(t *testing.T, lines []string, dial func() net.Conn) {
	s := stage{t, dial, map[string]*peer{}, map[string]string{"$n": "n" + rand.Text()[:8]}}
	for _, line := range lines {
		if line != "" && line[0] != '#' {
			t.Log(line)
			s.step(variable.ReplaceAllStringFunc(line, func(name string) string { return s.variables[name] }))
		}
	}
}

func (s *stage) step(line string) {
	who, rest, _ := strings.Cut(line, " ")
	head, body, hasBody := strings.Cut(rest, " |")
	body = blanks.Replace(strings.TrimPrefix(body, " "))
	words := strings.Fields(head)
	for i := range words {
		words[i] = blanks.Replace(words[i])
	}
	if who == "wait" {
		length, err := time.ParseDuration(rest)
		check(s.t, err)
		time.Sleep(length)
		return
	}
	p := s.peer(strings.TrimRight(who, "<>"), words[0])
	switch {
	case strings.HasSuffix(who, ">"):
		p.send(words[0], body, words[1:]...)
	case strings.HasSuffix(who, "<"):
		s.expect(p, words[0], words[1:], body, hasBody)
	case words[0] == "raw":
		text, err := strconv.Unquote(strings.TrimPrefix(rest, "raw "))
		check(s.t, err)
		p.write(text)
	case rest == "quiet":
		p.expectQuiet()
	case rest == "closed":
		p.expectClosed()
	case rest == "drops":
		check(s.t, p.conn.Close())
	default:
		s.t.Fatal("the line means nothing")
	}
}

func (s *stage) peer(name, firstWord string) *peer {
	if s.peers[name] == nil {
		s.peers[name] = newPeer(s.t, s.dial())
		if firstWord != "CONNECT" && firstWord != "STOMP" && firstWord != "raw" {
			s.peers[name].login()
		}
	}
	return s.peers[name]
}

func (s *stage) expect(p *peer, command string, headers []string, body string, hasBody bool) {
	f := p.expect(command)
	for _, header := range headers {
		name, want, _ := strings.Cut(header, ":")
		got, present := f.Lookup(strings.TrimPrefix(name, "!"))
		kept, keep := strings.CutPrefix(want, "=")
		if present == (name[0] == '!') || present && !keep && got != want {
			s.t.Fatalf("got %q, want %s", f, header)
		}
		if keep {
			s.variables["$"+kept] = got
		}
	}
	if part, loose := strings.CutPrefix(body, "~"); loose {
		if !strings.Contains(string(f.Body), part) && (*classic == "" || command != "ERROR") {
			s.t.Fatalf("got the body %q, want one with %q", f.Body, part)
		}
	} else if hasBody && string(f.Body) != body {
		s.t.Fatalf("got the body %q, want %q", f.Body, body)
	}
}
