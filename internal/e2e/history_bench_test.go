package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/amqd/amqd"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/loadtest"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

var (
	pastMessages    = flag.Int("history.messages", 1_000_000, "past messages that BenchmarkHistoryLookup searches")
	historyDuration = flag.Duration("history.duration", 5*time.Second, "how long BenchmarkHistoryCost measures each broker")
)

func startWithHistory(b *testing.B, data string, h *amqd.History) *amqd.Server {
	logger, _ := logtest.NewNullLogger()
	server, err := amqd.Start(b.Context(), amqd.Config{
		Data: data, Listen: amqd.Listen{OpenWire: "127.0.0.1:0", HTTP: "127.0.0.1:0"},
		Destinations: []amqd.Destination{{Queue: ">", History: h}},
	}, amqd.WithLogger(logger))
	if err != nil {
		b.Fatal(err)
	}
	return server
}

// BenchmarkHistoryCost plays the load test's persistent workload against three brokers in turn: one without history, one whose
// history grows, and one that deletes as much history as it adds. The clients share the broker's process.
func BenchmarkHistoryCost(b *testing.B) {
	brokers := []struct {
		name    string
		history *amqd.History
		rate    float64
	}{{name: "off"}, {name: "growing", history: &amqd.History{Keep: time.Hour}}, {name: "steady", history: &amqd.History{Keep: time.Second}}}
	for b.Loop() {
		for i := range brokers {
			server := startWithHistory(b, b.TempDir(), brokers[i].history)
			report, err := loadtest.Run(b.Context(), loadtest.Options{
				Workload: "persistent", Brokers: []string{server.Addr("openwire").String()}, WarmUp: 2 * time.Second, Duration: *historyDuration,
			})
			if closeErr := server.Close(); err != nil || closeErr != nil {
				b.Fatal(err, closeErr)
			}
			brokers[i].rate += report.Rate
		}
	}
	for i, each := range brokers {
		b.ReportMetric(each.rate/float64(b.N), each.name+"-msgs/s")
		if i > 0 {
			b.ReportMetric(100*(1-each.rate/brokers[0].rate), each.name+"-%cost")
		}
	}
}

// BenchmarkHistoryLookup times whole trace requests, after a restart.
func BenchmarkHistoryLookup(b *testing.B) {
	data, kept := b.TempDir(), &amqd.History{Keep: 24 * time.Hour}
	server := startWithHistory(b, data, kept)
	producer := fillHistory(b, server)
	if err := server.Close(); err != nil {
		b.Fatal(err)
	}
	server = startWithHistory(b, data, kept)
	defer server.Close()
	for name, query := range map[string]func(n int) url.Values{
		"id": func(n int) url.Values {
			return url.Values{"id": {openwire.MessageID{ProducerID: producer, ProducerSequenceID: int64(n + 1)}.String()}}
		},
		"property": func(n int) url.Values { return url.Values{"selector": {fmt.Sprintf("orderId = 'order-%d'", n)}} },
	} {
		b.Run(name, func(b *testing.B) {
			var slowest time.Duration
			for b.Loop() {
				began := time.Now()
				answer, err := http.Get(fmt.Sprintf("http://%s/api/v1/trace?%s", server.Addr("http"), query(rand.IntN(*pastMessages)).Encode()))
				if err != nil {
					b.Fatal(err)
				}
				var trace service.Trace
				err = json.NewDecoder(answer.Body).Decode(&trace)
				if _ = answer.Body.Close(); err != nil || len(trace.Stories) != 1 || len(trace.Stories[0].Events) != 3 {
					b.Fatalf("found %+v, %v", trace, err)
				}
				slowest = max(slowest, time.Since(began))
			}
			b.ReportMetric(slowest.Seconds()*1000, "slowest-ms")
		})
	}
}

// fillHistory passes messages with three properties through a queue, and returns their producer.
func fillHistory(b *testing.B, server *amqd.Server) openwire.ProducerID {
	must := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	conn, err := client.Dial(b.Context(), server.Addr("openwire").String(), client.Options{})
	must(err)
	var received atomic.Int64
	last := make(chan openwire.ProducerID, 1)
	queue := openwire.Queue("orders")
	consumer, err := conn.Consume(b.Context(), queue, client.ConsumerOptions{Handler: func(d client.Delivery) {
		if received.Add(1) == int64(*pastMessages) {
			last <- d.MessageID.ProducerID
		}
	}})
	must(err)
	body := make([]byte, 200)
	for n := range *pastMessages {
		m := client.NewBytes(body)
		must(m.SetProperties(map[string]any{"orderId": fmt.Sprint("order-", n), "region": "eu", "total": n % 1000}))
		must(conn.SendAsync(b.Context(), queue, m))
	}
	must(conn.Flush(b.Context()))
	producer := <-last
	must(consumer.Close(b.Context()))
	must(conn.Close())
	time.Sleep(3 * time.Second) // for the last of the index
	return producer
}
