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
)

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
	for _, n := range []node{single, member} {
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
