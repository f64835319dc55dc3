package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/amqd/amqd"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

func TestRealClassicFilesCarryAMessage(t *testing.T) {
	dir := filepath.Join("..", "shared", "data", "activemq-xml")
	if _, err := os.Stat(dir); err != nil {
		t.Skipf("left out: the real files are not in %s", dir)
	}
	queue := openwire.Queue
	for name, c := range map[string]struct {
		user     string
		to, from openwire.Destination
	}{
		"acl-statistics-stomp":         {"mcollective", queue("mcollective.q"), queue("mcollective.q")},
		"scheduler-individual-dlq":     {"", queue("q"), queue("q")},
		"composite-queue-selectors":    {"", queue("pass"), queue("pass")},
		"virtual-topic-mirrored-queue": {"", queue("q"), queue("Consumer.a.VirtualTopic.q.wiretap")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			settings, err := amqd.LoadConfig(filepath.Join(dir, name+".xml"))
			if err != nil {
				t.Fatal(err)
			}
			settings.Data = t.TempDir()
			for i := range settings.Listeners {
				settings.Listeners[i].Address = "127.0.0.1:0"
			}
			g := startGuarded(t, settings)
			conn, err := g.dial(client.Options{User: c.user, Password: "changeme"})
			g.ok(err)
			consumer := g.consumer(conn, c.from, client.ConsumerOptions{})
			g.ok(g.send(conn, c.to))
			g.receive(consumer)
		})
	}
}
