package descriptors

import (
	"strings"
	"testing"

	"github.com/amqd/amqd/internal/config"
)

func TestDivide(t *testing.T) {
	group := &config.Replication{ID: "a", Peers: map[string]string{"a": "127.0.0.1:1", "b": "127.0.0.1:2", "c": "127.0.0.1:3"}}
	for name, c := range map[string]struct {
		limit    int
		settings config.Config
		want     Shares
	}{
		"plenty":      {524288, config.Config{}, Shares{Files: 512, HTTP: 1000, Clients: 100000}},
		"usual":       {1024, config.Config{}, Shares{Files: 256, HTTP: 83, Clients: 583}},
		"in memory":   {1024, config.Config{Memory: true}, Shares{HTTP: 119, Clients: 835}},
		"group":       {1024, config.Config{Replication: group}, Shares{Files: 256, Replication: 64, HTTP: 72, Clients: 504}},
		"few clients": {1024, config.Config{Limits: config.Limits{Connections: 66}}, Shares{Files: 256, HTTP: 600, Clients: 66}},
		"unlimited":   {1024, config.Config{Limits: config.Limits{Connections: -1, HTTPConnections: -1}}, Shares{Files: 256, HTTP: 83, Clients: 583}},
		"bridges": {
			1024, config.Config{Network: []config.Bridge{{To: "static:(tcp://127.0.0.1:1,tcp://127.0.0.1:2)"}}},
			Shares{Files: 256, HTTP: 82, Clients: 578},
		},
	} {
		if got, err := Divide(c.limit, config.WithDefaults(c.settings)); got != c.want || err != nil {
			t.Errorf("%s: got %+v, %v; want %+v", name, got, err, c.want)
		}
	}
}

func TestTooFewDescriptorsStopTheStart(t *testing.T) {
	if _, err := Divide(64, config.WithDefaults(config.Config{})); err == nil || !strings.Contains(err.Error(), "ulimit -n") {
		t.Errorf("got %v", err)
	}
}
