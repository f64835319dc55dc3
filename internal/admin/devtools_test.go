package admin_test

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"
)

// A browserProcess is the headless Chromium that all tests share, driven over DevTools's pipe.
// The few calls that they need are not worth a library that takes a minute to compile.
type browserProcess struct {
	command  *exec.Cmd
	dir      string
	commands *os.File

	mu      sync.Mutex
	calls   int
	waiting map[int]chan devToolsMessage
	events  map[string][]devToolsMessage // by session: requests, exceptions, dialogs and breaches of the security policy
}

type devToolsMessage struct {
	ID                int
	SessionID, Method string
	Error             any
	Result            devToolsResult
	Params            struct {
		Request struct{ URL string }
		Entry   struct{ Source string }
	}
	text string
}

type devToolsResult struct {
	BrowserContextID, TargetID, SessionID string
	Data                                  []byte
	Result                                struct {
		Value    any
		ObjectID string
	}
}

var theBrowser struct {
	once    sync.Once
	process *browserProcess
	err     error
}

func TestMain(m *testing.M) {
	m.Run()
	if theBrowser.process != nil {
		theBrowser.process.stop()
	}
}

func sharedBrowser(program string) (*browserProcess, error) {
	theBrowser.once.Do(func() { theBrowser.process, theBrowser.err = startBrowser(program) })
	return theBrowser.process, theBrowser.err
}

func startBrowser(program string) (*browserProcess, error) {
	dir, dirErr := os.MkdirTemp("", "chromium")
	theirCommands, commands, commandsErr := os.Pipe()
	replies, theirReplies, repliesErr := os.Pipe()
	if err := errors.Join(dirErr, commandsErr, repliesErr); err != nil {
		return nil, err
	}
	// The sandbox cannot start as root, as in containers; the browser sees only the tests' brokers.
	command := exec.Command(program, "--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--disable-background-networking",
		"--disable-background-timer-throttling", "--no-proxy-server", "--remote-debugging-pipe", "--user-data-dir="+dir)
	command.ExtraFiles = []*os.File{theirCommands, theirReplies}
	if err := errors.Join(command.Start(), theirCommands.Close(), theirReplies.Close()); err != nil {
		return nil, err
	}
	p := &browserProcess{command: command, dir: dir, commands: commands, waiting: map[int]chan devToolsMessage{}, events: map[string][]devToolsMessage{}}
	go p.read(bufio.NewReader(replies))
	return p, nil
}

func (p *browserProcess) stop() {
	_ = p.commands.Close() // which ends it
	defer time.AfterFunc(10*time.Second, func() { _ = p.command.Process.Kill() }).Stop()
	_, _ = p.command.Wait(), os.RemoveAll(p.dir)
}

func (p *browserProcess) read(replies *bufio.Reader) {
	for {
		text, err := replies.ReadString(0)
		if err != nil {
			return // and any call times out
		}
		m := devToolsMessage{text: strings.TrimSuffix(text, "\x00")}
		if err := json.Unmarshal([]byte(m.text), &m); err != nil {
			m.Error = err
		}
		p.mu.Lock()
		switch {
		case m.ID != 0:
			p.waiting[m.ID] <- m
			delete(p.waiting, m.ID)
		case m.Method == "Network.requestWillBeSent", m.Method == "Runtime.exceptionThrown", m.Method == "Page.javascriptDialogOpening", m.Params.Entry.Source == "security":
			p.events[m.SessionID] = append(p.events[m.SessionID], m)
		}
		p.mu.Unlock()
	}
}

func (p *browserProcess) call(session, method, parameters string) (devToolsMessage, error) {
	reply := make(chan devToolsMessage, 1)
	p.mu.Lock()
	p.calls++
	id := p.calls
	p.waiting[id] = reply
	p.mu.Unlock()
	// A File keeps each Write whole.
	if _, err := fmt.Fprintf(p.commands, `{"id": %d, "sessionId": %q, "method": %q, "params": %s}`+"\x00", id, session, method, parameters); err != nil {
		return devToolsMessage{}, err
	}
	select {
	case m := <-reply:
		return m, nil
	case <-time.After(waitTimeout):
		return devToolsMessage{}, fmt.Errorf("the browser has not answered %s", method)
	}
}

func (p *browserProcess) takeEvents(session string) []devToolsMessage {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer delete(p.events, session)
	return p.events[session]
}
