package metrics

import (
	"bufio"
	"strings"
	"testing"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/openwire"
)

func TestAbsentPeersHaveASeriesEach(t *testing.T) {
	var text strings.Builder
	e := exposition{bufio.NewWriter(&text)}
	e.bridges([]service.Bridge{{Name: "hub", RemoteName: "east"}, {Name: "hub", RemoteName: "west"}})
	if err := e.Flush(); err != nil {
		t.Fatal(err)
	}
	for _, peer := range []string{"east", "west"} {
		if want := `amqd_bridge_connected{bridge="hub",peer="` + peer + `"} 0`; !strings.Contains(text.String(), want) {
			t.Errorf("there is no %s in:\n%s", want, &text)
		}
	}
}

func TestSlowClientsLabelIsShortAndEscaped(t *testing.T) {
	var text strings.Builder
	e := exposition{bufio.NewWriter(&text)}
	name := "a\"} 1\n\xffb" + strings.Repeat("c", 60_000)
	e.slow([]broker.SlowEpisode{{Destination: openwire.Queue("orders"), Rule: broker.SlowByRate, Application: name}}, nil)
	if err := e.Flush(); err != nil {
		t.Fatal(err)
	}
	if want := `client_id="a\"} 1\nbccc`; !strings.Contains(text.String(), want) || text.Len() > 1000 {
		t.Errorf("want %s in under 1,000 bytes, got %d:\n%.1000s", want, text.Len(), &text)
	}
}
