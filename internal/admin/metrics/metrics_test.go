package metrics

import (
	"bufio"
	"strings"
	"testing"

	"github.com/amqd/amqd/internal/admin/service"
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
