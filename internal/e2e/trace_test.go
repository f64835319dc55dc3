package e2e

import (
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/openwire"
)

func TestATraceShowsOnlyWhatItsUserMayReadAndIsAudited(t *testing.T) {
	settings := guardedSettings(t, settingsWithHTTP)
	kept := &amqd.History{Keep: 1 << 50}
	settings.Memory, settings.Data = false, t.TempDir()
	settings.Destinations = append(settings.Destinations, amqd.Destination{Queue: ">", History: kept}, amqd.Destination{Topic: ">", History: kept})
	v := seedVault(startGuarded(t, settings))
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
