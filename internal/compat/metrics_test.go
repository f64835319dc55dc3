package compat_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/amqd/amqd"
	"github.com/amqd/amqd/internal/compat"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

// startTroubled starts a broker that has a certificate, a slow consumer, a dead letter and a full queue.
func startTroubled(t *testing.T) node {
	file := filepath.Join(t.TempDir(), "amqd.yaml")
	check(t, os.WriteFile(file, fmt.Appendf(nil, `
data: %q
tls: {key_store: %q, key_store_password: storepass}
network: [{to: "ssl://%s"}]
destinations: [{queue: orders, slow_consumer: {threshold: 50/s, check_period: 100ms}, store_limit: 128KiB, fail_if_no_space: true}]
`, t.TempDir(), must(filepath.Abs("../auth/testdata/client.p12"))(t), start(t, amqd.Config{Memory: true}).Addr("http")), 0o600))
	n := start(t, must(amqd.LoadConfig(file))(t))
	conn, ctx, queue := n.dial("app"), t.Context(), openwire.Queue("orders")
	for err := error(nil); err == nil; {
		err = conn.Send(ctx, queue, client.NewText("m"))
	}
	must(conn.Consume(ctx, openwire.Topic("news"), client.ConsumerOptions{}))(t)
	must(conn.Consume(ctx, openwire.Topic("news"), client.ConsumerOptions{Durable: "digest"}))(t)
	consumer := must(conn.Consume(ctx, queue, client.ConsumerOptions{Prefetch: 2, Ack: client.IndividualAck}))(t)
	check(t, must(consumer.Receive(ctx))(t).Poison("no such customer"))
	eventually(t, func() error {
		text := string(must(n.get("/metrics"))(t))
		for _, name := range []string{"amqd_destination_slow_episodes_total", "amqd_destination_dead_letters_total"} {
			if !strings.Contains(text, name) {
				return fmt.Errorf("there is no %s", name)
			}
		}
		return nil
	})
	return n
}

// A metric shows only while there is something to measure, so this scrapes brokers that have something of everything.
func TestSurfaceOfMetrics(t *testing.T) {
	t.Parallel()
	fixture := filepath.Join(fixtures, must(os.ReadDir(fixtures))(t)[0].Name())
	peer := start(t, amqd.Config{Name: "north", Memory: true})
	single := start(t, amqd.Config{
		Data:    unpack(t, filepath.Join(fixture, "crashed.zip")),
		Network: []amqd.Bridge{{To: "tcp://" + peer.Addr("openwire").String()}},
	})
	reserveGroupPorts(t)
	member := startMember(t, amqd.Config{}, unpack(t, filepath.Join(fixture, "group.zip")), "a")

	var lines []string
	for _, n := range []node{single, member, startTroubled(t)} {
		parser := expfmt.NewTextParser(model.LegacyValidation)
		for name, family := range must(parser.TextToMetricFamilies(bytes.NewReader(must(n.get("/metrics"))(t))))(t) {
			if strings.HasPrefix(name, "go_") || strings.HasPrefix(name, "process_") { // the client library's, which vary with Go and the system
				continue
			}
			for _, metric := range family.Metric {
				var labels []string
				for _, label := range metric.Label {
					labels = append(labels, label.GetName())
				}
				slices.Sort(labels)
				lines = append(lines, fmt.Sprintf("%s{%s} %s", name, strings.Join(labels, ","), strings.ToLower(family.GetType().String())))
			}
		}
	}
	compat.Keep(t, "testdata/surface/metrics.txt", lines)
}
