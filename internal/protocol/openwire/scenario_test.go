package openwire_test

import (
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

// TestScenarios plays testdata/*.txt. A line that starts with "==" names a
// scenario, and those with "|" are its settings. Each other line is a step,
// and the lines with ">" after it are all that the clients then see. A word
// ending in "..." stands for the rest of a line.
//
//	subscribe WHO FROM [prefetch=N selector=S priority=N durable=NAME exclusive retroactive show=PROPERTY,...]
//	work WHO FROM [every=TIME batch=N prefetch=N selector=S pull exclusive]    consumes unseen, at that pace
//	churn WHO FROM every=TIME [pool=N threads=N prefetch=N pull template overlap]    the same, with a consumer for each message
//	pace WHO TIME   stop WHO
//	send TO TEXT... [times=N by=WHO transient ttl=TIME priority=N group=G seq=N PROPERTY:=VALUE]
//	ack WHO TEXT...   poison WHO TEXT   close WHO   disconnect WHO
//	browse QUEUE [selector=S]   queues   wait TIME   restart
func TestScenarios(t *testing.T) {
	for _, file := range must(filepath.Glob("testdata/*.txt"))(t) {
		text := string(must(os.ReadFile(file))(t))
		for _, scenario := range strings.Split(text, "== ")[1:] {
			name, script, _ := strings.Cut(scenario, "\n")
			t.Run(strings.TrimSuffix(filepath.Base(file), ".txt")+"/"+name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) { play(t, strings.Split(script, "\n")) })
			})
		}
	}
}

type scene struct {
	*stage
	actors map[string]*actor

	mu   sync.Mutex
	seen map[string][]string // by actor, since the last step
}

type actor struct {
	*client.Conn
	socket   net.Conn
	consumer *client.Consumer
	held     map[string]client.Delivery // scene.mu guards it, and pace
	pace     time.Duration
	stop     func() // ends its churn
}

func play(t *testing.T, lines []string) {
	var yaml strings.Builder
	for _, line := range lines {
		if setting, ok := strings.CutPrefix(line, "| "); ok {
			yaml.WriteString(setting + "\n")
		}
	}
	s := &scene{stage: newStage(t, yaml.String()), actors: map[string]*actor{}, seen: map[string][]string{}}
	for i, line := range lines {
		if line == "" || strings.ContainsAny(line[:1], "#|>") {
			continue
		}
		var want []string
		for _, next := range lines[i+1:] {
			expected, ok := strings.CutPrefix(next, "> ")
			if !ok {
				break
			}
			want = append(want, expected)
		}
		s.step(parseStep(line))
		synctest.Wait()
		if got := s.take(); !slices.EqualFunc(got, want, matches) {
			t.Fatalf("after %q (line %d of the scenario) the clients see\n\t%s\nwant\n\t%s", line, i+1, strings.Join(got, "\n\t"), strings.Join(want, "\n\t"))
		}
	}
}

func matches(got, want string) bool {
	start, open := strings.CutSuffix(want, "...")
	return got == want || open && strings.HasPrefix(got, start)
}

func (s *scene) see(who, format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seen[who] = append(s.seen[who], who+" "+fmt.Sprintf(format, args...))
}

func (s *scene) take() (all []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, who := range slices.Sorted(maps.Keys(s.seen)) {
		all = append(all, s.seen[who]...)
	}
	clear(s.seen)
	return all
}

type step struct {
	words   []string
	options map[string]string
}

var stepWord = regexp.MustCompile(`(?:[^\s"]|"[^"]*")+`)

func parseStep(line string) step {
	st := step{options: map[string]string{}}
	for _, word := range stepWord.FindAllString(line, -1) {
		key, value, ok := strings.Cut(strings.ReplaceAll(word, `"`, ""), "=")
		if ok || slices.Contains([]string{"exclusive", "retroactive", "pull", "transient", "template", "overlap"}, key) {
			st.options[key] = value
		} else {
			st.words = append(st.words, key)
		}
	}
	return st
}

func (st step) has(key string) bool {
	_, ok := st.options[key]
	return ok
}

func (s *scene) number(st step, key string, fallback int) int {
	if !st.has(key) {
		return fallback
	}
	return must(strconv.Atoi(st.options[key]))(s.t)
}

func (s *scene) destination(name string) openwire.Destination {
	return must(openwire.ParseDestination(strings.ReplaceAll(name, "AA.", "topic://ActiveMQ.Advisory."), openwire.KindQueue))(s.t)
}

func (s *scene) actor(who string) *actor {
	if s.actors[who] == nil {
		a := &actor{socket: s.dial(), held: map[string]client.Delivery{}}
		a.Conn = must(client.New(s.t.Context(), a.socket, client.Options{ClientID: who, OnCommand: func(command openwire.Command) {
			switch command := command.(type) {
			case *openwire.ConnectionError:
				s.see(who, "is told %s", command.Exception.Message)
			case *openwire.ConsumerControl:
				if command.Close {
					s.see(who, "is closed")
				}
			}
		}}))(s.t)
		s.actors[who] = a
	}
	return s.actors[who]
}

func (s *scene) step(st step) {
	t, args := s.t, st.words[1:]
	switch st.words[0] {
	case "subscribe":
		s.subscribe(args[0], args[1], st)
	case "work":
		s.work(args[0], args[1], st)
	case "churn":
		s.churn(args[0], args[1], st)
	case "stop":
		s.actors[args[0]].stop()
	case "pace":
		s.mu.Lock()
		defer s.mu.Unlock()
		s.actors[args[0]].pace = must(time.ParseDuration(args[1]))(t)
	case "send":
		s.send(args[0], args[1:], st)
	case "ack":
		for _, text := range args[1:] {
			check(t, s.delivery(args[0], text).Ack())
		}
	case "poison":
		check(t, s.delivery(args[0], args[1]).Poison("it is bad"))
	case "close":
		check(t, s.actors[args[0]].consumer.Close(t.Context()))
	case "disconnect":
		check(t, s.actors[args[0]].socket.Close())
		delete(s.actors, args[0])
	case "browse":
		for m, err := range s.actor("browser").Browse(t.Context(), s.destination(args[0]), st.options["selector"]) {
			s.see("browser", "sees %s", describe(must(m, err)(t)))
		}
	case "queues":
		for _, q := range s.broker.Destinations(openwire.Queue(">")) {
			s.see("queue", "%s holds %d", q.Destination.Name, q.Size)
		}
	case "wait":
		time.Sleep(must(time.ParseDuration(args[0]))(t))
	case "restart":
		s.stop()
		s.start()
		clear(s.actors)
	default:
		t.Fatalf("there is no step %q", st.words[0])
	}
}

func (s *scene) delivery(who, text string) client.Delivery {
	s.mu.Lock()
	defer s.mu.Unlock()
	d, ok := s.actors[who].held[text]
	if !ok {
		s.t.Fatalf("%s does not have %s", who, text)
	}
	return d
}

func (s *scene) consumerOptions(st step) client.ConsumerOptions {
	return client.ConsumerOptions{
		Prefetch: s.number(st, "prefetch", 0), Priority: int8(s.number(st, "priority", 0)),
		Selector: st.options["selector"], Durable: st.options["durable"],
		Exclusive: st.has("exclusive"), Retroactive: st.has("retroactive"), Pull: st.has("pull"),
	}
}

// subscribe starts a consumer that acknowledges nothing by itself, not even as delivered.
func (s *scene) subscribe(who, from string, st step) {
	a, options := s.actor(who), s.consumerOptions(st)
	options.Ack, options.Handler = client.IndividualAck, func(d client.Delivery) {
		s.see(who, "receives %s", describe(d.Message, strings.Split(st.options["show"], ",")...))
		text, _ := d.Text()
		s.mu.Lock()
		defer s.mu.Unlock()
		a.held[text] = d
	}
	var err error
	if a.consumer, err = a.Consume(s.t.Context(), s.destination(from), options); err != nil {
		s.see(who, "is refused: %v", err)
	}
}

func (s *scene) work(who, from string, st step) {
	a, options, batch := s.actor(who), s.consumerOptions(st), s.number(st, "batch", 1)
	options.Ack, a.pace = client.ClientAck, must(time.ParseDuration(st.options["every"]))(s.t)
	consumer, ctx := must(a.Consume(s.t.Context(), s.destination(from), options))(s.t), s.t.Context()
	a.consumer = consumer
	go func() {
		for n := 1; ; n++ {
			d, err := consumer.Receive(ctx)
			s.mu.Lock()
			pace := a.pace
			s.mu.Unlock()
			select {
			case <-ctx.Done():
				return
			case <-time.After(pace):
			}
			if err != nil || n%batch == 0 && d.Ack() != nil {
				return
			}
		}
	}()
}

func (s *scene) send(to string, texts []string, st step) {
	who := "producer"
	if st.has("by") {
		who = st.options["by"]
	}
	a, ctx := s.actor(who), s.t.Context()
	properties := map[string]any{}
	for key, value := range st.options {
		if name, ok := strings.CutSuffix(key, ":"); ok {
			properties[name] = value
		}
	}
	destination := s.destination(to)
	var messages []*openwire.Message
	for _, text := range slices.Repeat(texts, s.number(st, "times", 1)) {
		m := client.NewText(text)
		m.Persistent, m.Priority, m.GroupSequence = !st.has("transient"), uint8(s.number(st, "priority", 4)), int32(s.number(st, "seq", 0))
		m.GroupID = openwire.NullString{String: st.options["group"], Valid: st.has("group")}
		if st.has("ttl") {
			m.Expiration = time.Now().Add(must(time.ParseDuration(st.options["ttl"]))(s.t)).UnixMilli()
		}
		check(s.t, m.SetProperties(properties))
		messages = append(messages, m)
	}
	go func() { // a send may be held back for several steps
		for _, m := range messages {
			began := time.Now()
			if err := a.Send(ctx, destination, m); err != nil && ctx.Err() == nil {
				s.see(who, "is refused: %v", err)
			} else if waited := time.Since(began); waited > 0 && err == nil {
				s.see(who, "waited %v", waited)
			}
		}
	}()
}

var shownProperties = []string{"consumerCount", "discardedCount", "reason", "rate", "threshold", "_AMQ_NotifType", "_AMQ_Address"}

func describe(m *openwire.Message, alsoShown ...string) string {
	text, _ := m.Text()
	if m.Kind != openwire.TextMessage {
		text = strings.TrimPrefix(m.Destination.Name, "ActiveMQ.Advisory.")
	}
	if info, ok := m.DataStructure.(*openwire.ConsumerInfo); ok {
		text += " of " + info.ClientID
	} else if _, ok := m.DataStructure.(*openwire.RemoveInfo); ok {
		text += " removed"
	}
	for _, name := range slices.Concat(shownProperties, alsoShown) {
		if value, ok := m.Property(name); ok {
			if f, ok := value.(float64); ok {
				value = strconv.FormatFloat(f, 'g', 2, 64)
			}
			text += fmt.Sprint(" ", name, "=", value)
		}
	}
	if m.RedeliveryCounter > 0 {
		text += " redelivered"
	}
	if m.GroupFirstForConsumer {
		text += " first"
	}
	return text
}
