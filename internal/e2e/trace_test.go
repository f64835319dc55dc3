package e2e

import (
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"
	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/internal/mqttclient"
	"github.com/amqd/amqd/internal/protocol/mqtt/packet"
	"github.com/amqd/amqd/openwire"
)

func startVaultWithHistory(t *testing.T, yaml string) *vault {
	settings := guardedSettings(t, yaml)
	kept := &amqd.History{Keep: 1 << 50}
	settings.Memory, settings.Data = false, t.TempDir()
	settings.Destinations = append(settings.Destinations, amqd.Destination{Queue: ">", History: kept}, amqd.Destination{Topic: ">", History: kept})
	return seedVault(startGuarded(t, settings))
}

// stories returns those of the messages that are or were in a destination.
func (v *vault) stories(user, destination string) []service.Story {
	v.Helper()
	answer, err := v.request(user, "GET /api/v1/trace?selector=TRUE&destination="+destination, "")
	v.ok(err)
	var trace service.Trace
	v.ok(json.Unmarshal([]byte(answer), &trace))
	return trace.Stories
}

func TestAStoryTellsNothingOfADestinationThatItsUserMayNotRead(t *testing.T) {
	v := startVaultWithHistory(t, settingsWithHTTP)
	v.ok(v.send(v.as("root", "secret-sender"), openwire.Queue("relay")))
	v.ok(v.send(v.root, openwire.Queue("open.list,secret.list")))
	v.ok(sendingWith(openwire.Queue("secret.later,open.later"), "AMQ_SCHEDULED_DELAY", "3600000")(v, v.root))
	for _, move := range [][2]string{{"secret.q", "open.in"}, {"fixed.q", "secret.out"}} {
		_, err := v.request("root", "POST /api/v1/queues/"+move[0]+"/move", `{"to": "`+move[1]+`"}`)
		v.ok(err)
	}
	told := func(user string) (text string) {
		for _, story := range v.stories(user, "%3E") {
			text += fmt.Sprintln(story.Events, story.Now)
		}
		return text
	}
	toRoot, toEve := told("root"), told("eve")
	for _, name := range []string{"secret-sender", "relay", "secret.list", "secret.later", "secret.q", "secret.out"} {
		if !strings.Contains(toRoot, name) || strings.Contains(toEve, name) {
			t.Errorf("only root should be told of %s, but root is told\n%s\nand eve\n%s", name, toRoot, toEve)
		}
	}
	for _, sentence := range []string{
		"Routed to queue://open.q from a destination that you may not read.",
		"Arrived in queue://open.in by a move from a destination that you may not read",
		"Moved from queue://fixed.q to a destination that you may not read",
		"Sent to queue://open.list by client",
		"It is scheduled for queue://open.later,",
	} {
		if !strings.Contains(toEve, sentence) {
			t.Errorf("eve is not told %q, but\n%s", sentence, toEve)
		}
	}
}

func TestMessagesOfEveryProtocolHaveStories(t *testing.T) {
	const listeners = `protocol: http}, {address: "127.0.0.1:0", protocol: amqp}, {address: "127.0.0.1:0", protocol: mqtt}`
	v := startVaultWithHistory(t, strings.Replace(settingsWithHTTP, "protocol: http}", listeners, 1)+"http: {rest_messaging: true}")

	conn, err := amqp.NewConn(v.ctx, v.socket("amqp"), &amqp.ConnOptions{ContainerID: "scale", SASLType: amqp.SASLTypePlain("eve", "eve-hunter2")})
	v.ok(err)
	defer conn.Close()
	session, err := conn.NewSession(v.ctx, nil)
	v.ok(err)
	sender, err := session.NewSender(v.ctx, "open.amqp", nil)
	v.ok(err)
	v.ok(sender.Send(v.ctx, &amqp.Message{Value: "m", Properties: &amqp.MessageProperties{MessageID: "chosen by the client"}}, nil))
	receiver, err := session.NewReceiver(v.ctx, "open.amqp", nil)
	v.ok(err)
	m, err := receiver.Receive(v.ctx, nil)
	v.ok(err)
	v.ok(receiver.AcceptMessage(v.ctx, m))

	login := mqttLogin("eve")
	login.ClientID, login.OnMessage = "pump", func(c *mqttclient.Conn, p *packet.Packet) { c.Ack(p.ID) }
	pump, err := mqttclient.New(v.ctx, v.socket("mqtt"), login)
	v.ok(err)
	defer pump.Close()
	v.ok(pump.Request(&packet.Packet{Type: packet.Publish, QoS: 1, Topic: "$queue/open/mqtt", Payload: []byte("m")}))
	v.ok(pump.Subscribe("$queue/open/mqtt"))

	for _, route := range []string{"POST /api/message/open.rest?type=queue", "GET /api/message/open.rest?type=queue&readTimeout=30000"} {
		_, err := v.request("eve", route, "m")
		v.ok(err)
	}

	for queue, clientID := range map[string]string{"open.amqp": "scale", "open.mqtt": "pump", "open.rest": ""} {
		var stories []service.Story
		v.until(func() bool {
			stories = v.stories("eve", queue)
			return len(stories) > 0 && len(stories[0].Now) == 0
		})
		answer, err := v.request("eve", "GET /api/v1/trace?id="+url.QueryEscape(stories[0].ID), "")
		v.ok(err)
		var byID service.Trace
		v.ok(json.Unmarshal([]byte(answer), &byID))
		var steps []string
		for _, story := range byID.Stories {
			for _, event := range story.Events {
				t.Log(story.ID, event.Text)
				if event.User == "eve" && strings.HasPrefix(event.ClientID, clientID) && story.BodyKept {
					steps = append(steps, event.What)
				}
			}
		}
		if !slices.Equal(steps, []string{"sent", "delivered", "acknowledged"}) {
			t.Errorf("the story of the message in %s is %s", queue, answer)
		}
	}
}

func TestATraceShowsOnlyWhatItsUserMayReadAndIsAudited(t *testing.T) {
	v := startVaultWithHistory(t, settingsWithHTTP)
	ask := func(user, route, body string) string {
		t.Helper()
		answer, err := v.request(user, route, body)
		v.ok(err)
		return answer
	}
	v.scheduleSecret()
	v.ok(v.send(v.root, openwire.Topic("open.t")))
	ask("root", "POST /api/v1/queues/open.q/move", `{"to": "secret.q"}`)
	ask("root", "POST /api/v1/queues/secret.q/purge", "")

	const all = "JMSPriority >= 0"
	everything := "GET /api/v1/trace?selector=" + url.QueryEscape(all)
	for user, want := range map[string][]string{
		"eve":  {"queue://fixed.q", "queue://open.q", "topic://open.t"},
		"root": {"queue://Consumer.a.VirtualTopic.t", "queue://fixed.q", "queue://open.q", "queue://secret.q", "topic://open.t", "topic://secret.t"},
	} {
		var trace service.Trace
		v.ok(json.Unmarshal([]byte(ask(user, everything, "")), &trace))
		var seen []string
		for _, story := range trace.Stories {
			seen = append(seen, story.Message.Destination)
			for _, event := range story.Events {
				seen = append(seen, event.Destination)
			}
			for _, place := range story.Now {
				seen = append(seen, place.Destination)
			}
		}
		if slices.Sort(seen); !slices.Equal(slices.Compact(seen), want) {
			t.Errorf("%s sees messages of %v, want %v", user, slices.Compact(seen), want)
		}
		line := v.audited(logrus.Fields{"audit": "read", "action": "trace", "user": user, "selector": all, "messages": len(trace.Stories)})
		if shown, _ := line["destinations"].(string); len(strings.Fields(shown)) != len(want) {
			t.Errorf("the trail says that %s has seen %s", user, shown)
		}
	}

	for route, body := range map[string]string{
		everything + "&destination=secret.q":         "",
		everything + "&destination=topic://secret.t": "",
		"POST /api/v1/queues/secret.q/replay":        `{"since": "1h", "to": "open.q"}`,
		"POST /api/v1/queues/open.q/replay":          `{"since": "1h", "dry_run": true}`,
	} {
		if answer, err := v.request("eve", route, body); err == nil {
			t.Errorf("%s has answered %s", route, answer)
		}
	}
	v.audited(logrus.Fields{"action": "trace", "user": "eve", "object": "queue://secret.q", "outcome": "refused"})

	ask("root", "POST /api/v1/queues/secret.q/replay", `{"since": "1h"}`)
	v.audited(logrus.Fields{"audit": "change", "action": "replay", "user": "root", "object": "queue://secret.q", "outcome": "done", "messages": 2})
}
