package admin_test

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/amqd/amqd/loadtest"
	"github.com/amqd/amqd/openwire"
)

const alertRules = "../../docs/alerts.yml"

// needsTrouble matches the metrics that TestPrometheusAlertsAndDashboard brings about.
var needsTrouble = regexp.MustCompile(`^amqd_(bridge_connected|destination_(slow_consumers|slow_episodes_total|full_total)?|(slow_client_since|certificate_expiry)_timestamp_seconds)$`)

func TestMetrics(t *testing.T) {
	t.Parallel()
	s := newSite(t, "memory: false")
	s.stock(s.furnish(), openwire.Queue("two\nlines"), 1)
	text := s.eventually("/metrics", `activemq_queue_in_flight_count{destination="orders"} 2`)
	s.want("GET /metrics", "", http.StatusOK,
		`activemq_queue_queue_size{destination="orders"} 5`, "activemq_connections 1\n", "activemq_message_total 8\n", "activemq_temp_usage_ratio 0\n",
		`activemq_topic_enqueue_count{destination="ActiveMQ.Advisory.MessageDLQd.Queue.orders"} 1`, "amqd_dead_letters 1\n", "amqd_prepared_branches 1\n",
		`amqd_subscription_pending{client_id="app",subscription="digest",destination="news"} 1`, "go_goroutines ")

	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(text))
	s.ok(err)
	var names []string
	for _, m := range families["activemq_queue_queue_size"].GetMetric() {
		names = append(names, m.GetLabel()[0].GetValue())
	}
	if want := []string{hostile, "ActiveMQ.DLQ", "later", "orders", "two\nlines"}; !slices.Equal(names, want) {
		t.Errorf("the labels read as %q", names)
	}

	s.want("GET /metrics", "", http.StatusOK, `amqd_queue_oldest_message_age_seconds{destination="later"} 0`+"\n", `amqd_queue_drain_seconds{destination="orders"} +Inf`,
		`amqd_subscription_oldest_message_age_seconds{client_id="app",subscription="digest",destination="news"} `)

	rules, err := os.ReadFile(alertRules)
	s.ok(err)
	_, follower := idle(t, "", "/metrics", "127.0.0.1:1")
	for _, name := range regexp.MustCompile(`\b(amqd|activemq)_\w+`).FindAllString(string(rules), -1) {
		if !strings.Contains(text+follower, "# TYPE "+name+" ") && !needsTrouble.MatchString(name) {
			t.Errorf("an alert reads %s, which is not served", name)
		}
	}
}

func TestPromtool(t *testing.T) {
	promtool := tool(t, "AMQD_PROMTOOL", "admin")
	s := newSite(t, "memory: false")
	s.furnish()
	_, follower := idle(t, "", "/metrics", "127.0.0.1:1")
	for _, c := range []struct{ arguments, input string }{
		{"check metrics", s.want("GET /metrics", "", http.StatusOK)},
		{"check metrics", follower},
		{"check rules " + alertRules, ""},
		{"test rules testdata/alerts_test.yml", ""},
	} {
		command := exec.CommandContext(s.ctx, promtool, strings.Fields(c.arguments)...)
		command.Stdin = strings.NewReader(c.input)
		if out, err := command.CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", c.arguments, err, out)
		}
	}
}

// crowd creates queues, each with one message.
func (s *site) crowd(queues int) {
	conn := s.dial("crowd")
	for n := range queues {
		s.ok(conn.SendAsync(s.ctx, openwire.Queue(fmt.Sprintf("tenant.%05d.orders", n)), textWith(s, "m", nil)))
	}
	s.ok(conn.Close())
	s.eventually("/api/v1/queues?search=tenant.&limit=1", fmt.Sprintf(`"total":%d`, queues))
}

// cpuSeconds returns what this process has used, which other load on the machine hardly changes.
func (s *site) cpuSeconds() float64 {
	families, err := prometheus.DefaultGatherer.Gather()
	s.ok(err)
	for _, family := range families {
		if family.GetName() == "process_cpu_seconds_total" {
			return family.GetMetric()[0].GetCounter().GetValue()
		}
	}
	return math.NaN()
}

// BenchmarkScrape times whole requests, the client's reading and inflating included, at 10,000 queues.
func BenchmarkScrape(b *testing.B) {
	s := newSite(b, "")
	s.crowd(10_000)
	for _, c := range [][2]string{
		{"metrics", "/metrics"},
		{"console", "/api/v1/queues?sort=-size&limit=50"},
		{"xml", "/admin/xml/queues.jsp"},
		{"jolokia", "/api/jolokia/read/" + brokerBean + ",destinationType=Queue,destinationName=*/QueueSize,EnqueueCount,ConsumerCount"},
		{"keda", "/api/jolokia/read/" + brokerBean + ",destinationType=Queue,destinationName=tenant.05000.orders/QueueSize"},
	} {
		b.Run(c[0], func(b *testing.B) {
			before := s.cpuSeconds()
			for b.Loop() {
				s.want("GET "+c[1], "", http.StatusOK, "tenant.")
			}
			b.ReportMetric(b.Elapsed().Seconds()*1000/float64(b.N), "ms/op")
			b.ReportMetric((s.cpuSeconds()-before)*1000/float64(b.N), "cpu-ms/op")
		})
	}
}

// BenchmarkScrapeAfterRestart has the first message of each of 10,000 queues on disk only.
func BenchmarkScrapeAfterRestart(b *testing.B) {
	config := settings(b, "memory: false")
	s := startSite(b, config)
	s.crowd(10_000)
	s.ok(s.server.Close())
	s = startSite(b, config)
	start, scrapes := s.cpuSeconds(), 1
	for strings.Count(s.want("GET /metrics", "", http.StatusOK), "amqd_queue_oldest_message_age_seconds{") < 10_000 {
		scrapes++
	}
	before := s.cpuSeconds()
	for b.Loop() {
		s.want("GET /metrics", "", http.StatusOK, "tenant.")
	}
	b.ReportMetric((s.cpuSeconds()-before)*1000/float64(b.N), "cpu-ms/op")
	b.ReportMetric((before-start)*1000, "cpu-ms-to-read-all")
	b.ReportMetric(float64(scrapes), "scrapes-to-read-all")
}

// BenchmarkMessagingWhileScraped reports the throughput lost to a scrape every five
// seconds, three times Prometheus's usual rate. Runs differ by more than that costs,
// so it alternates runs with no scrape and with ten times as many, and divides.
func BenchmarkMessagingWhileScraped(b *testing.B) {
	const run, every, usual = 2 * time.Second, 500 * time.Millisecond, 5 * time.Second
	s := newSite(b, "")
	s.crowd(10_000)
	throughput := func(scraped bool) float64 {
		var scraping sync.WaitGroup
		defer scraping.Wait()
		for at := run/10 + every/2; scraped && at < run; at += every {
			scraping.Go(func() {
				time.Sleep(at)
				s.do("GET /metrics", "")
			})
		}
		report, err := loadtest.Run(context.Background(), loadtest.Options{
			Workload: "transient", Brokers: []string{s.server.Addr("openwire").String()}, WarmUp: run / 10, Duration: run,
		})
		s.ok(err)
		return report.Rate
	}
	var lost []float64
	for b.Loop() {
		lost = append(lost, 100*(1-throughput(true)/throughput(false))*every.Seconds()/usual.Seconds())
	}
	slices.Sort(lost)
	b.Logf("percent lost in each pair: %.1f", lost)
	b.ReportMetric(lost[len(lost)/2], "%lost")
}
