package explain

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/amqd/amqd/broker"
)

// The other causes are tested on a real broker, in package broker.

func TestUnreadableDiskComesFirst(t *testing.T) {
	if got := Of(Facts{QueueState: broker.QueueState{Waiting: 1, Unreadable: true}}, true).Findings; len(got) != 2 || got[0].Cause != Unreadable {
		t.Errorf("got %+v", got)
	}
}

func TestSlowWorkerIsFoundBetweenItsConsumers(t *testing.T) {
	got := Of(Facts{
		QueueState:   broker.QueueState{Waiting: 800, SlowThreshold: 10},
		SlowEpisodes: []broker.SlowEpisode{{ClientID: "billing-7", Rule: broker.SlowByRate}},
	}, true).Findings
	if len(got) != 1 || got[0].Details[0] != "Client billing-7 opens a consumer for each receive, and acknowledges below the threshold of 10 a second" {
		t.Errorf("got %+v", got)
	}
}

func TestCrowdIsAbridged(t *testing.T) {
	facts := Facts{QueueState: broker.QueueState{Waiting: 1}}
	for range 1000 {
		facts.Consumers = append(facts.Consumers, ConsumerFacts{ConsumerState: broker.ConsumerState{WindowFull: true}, Eligible: 1})
	}
	if got := Of(facts, true).Findings[0].Details; len(got) != maxDetails+1 || got[maxDetails] != "and 990 more" {
		t.Errorf("got %q", got)
	}
}

func TestCommandsSurviveAShell(t *testing.T) {
	for _, name := range []string{"orders.eu", "a b", "it's", "$(echo x); `echo y`", "a>b", "-y"} {
		q := inquiry{Facts: Facts{QueueState: broker.QueueState{Queue: name}}}
		out, err := exec.Command("sh", "-c", `amqd() { printf '%s\n' "$@"; }; `+q.command("purge")).Output()
		if got := strings.Replace(string(out), "--\n", "", 1); err != nil || got != "purge\n"+name+"\n" {
			t.Errorf("%q became %q, %v", name, out, err)
		}
	}
}
