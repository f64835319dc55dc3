package admin_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

// writeKeyStore writes a self-signed certificate for loopback, with its key.
func writeKeyStore(tb testing.TB, path string, expires time.Time) {
	tb.Helper()
	s := &site{TB: tb}
	public, private, err := ed25519.GenerateKey(nil)
	s.ok(err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: expires}
	template.Subject.CommonName = "mq"
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	s.ok(err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	s.ok(err)
	s.ok(os.WriteFile(path, slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})), 0o600))
}

func secureListeners(keyStore string) string {
	return fmt.Sprintf(`
tls: {key_store: %q}
listeners:
  - {address: "127.0.0.1:0"}
  - {name: secure, address: "127.0.0.1:0", tls: true}
  - {protocol: http, address: "127.0.0.1:0"}
`, keyStore)
}

func TestCertificateExpiryFollowsAReload(t *testing.T) {
	t.Parallel()
	keyStore, expires := filepath.Join(t.TempDir(), "mq.pem"), time.Now().Add(time.Hour)
	writeKeyStore(t, keyStore, expires)
	config := settings(t, secureListeners(keyStore))
	s := startSite(t, config)
	const series = `amqd_certificate_expiry_timestamp_seconds{use="listener",name="secure",store="key_store",subject="CN=mq"} %d`
	s.want("GET /metrics", "", http.StatusOK, fmt.Sprintf(series, expires.Unix()))
	expires = expires.AddDate(1, 0, 0)
	writeKeyStore(t, keyStore, expires)
	s.ok(s.server.Reload(config))
	s.want("GET /metrics", "", http.StatusOK, fmt.Sprintf(series, expires.Unix()))
}

// startPrometheus scrapes the nodes as the job amqd, and runs the sample rules.
func startPrometheus(t *testing.T, program string, nodes []*site) *site {
	dir, address := t.TempDir(), freeAddresses(t, 1)[0]
	p := &site{TB: t, ctx: t.Context(), url: "http://" + address, web: &http.Client{Timeout: waitTimeout}}
	var targets []string
	for _, node := range nodes {
		targets = append(targets, node.server.Addr("http").String())
	}
	rules, err := filepath.Abs(alertRules)
	p.ok(err)
	p.ok(os.WriteFile(filepath.Join(dir, "prometheus.yml"), fmt.Appendf(nil, `
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [%q]
scrape_configs: [{job_name: amqd, static_configs: [{targets: ["%s"]}]}]
`, rules, strings.Join(targets, `", "`)), 0o600))
	command := exec.CommandContext(t.Context(), program,
		"--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address="+address, "--log.level=warn")
	command.Dir, command.Stderr = dir, t.Output()
	p.ok(command.Start())
	t.Cleanup(func() { _ = command.Wait() }) // the context has killed it
	p.until("Prometheus is ready", func() bool {
		response, err := p.web.Get(p.url + "/-/ready")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	return p
}

// query returns the labels of each series that an expression gives now.
func (s *site) query(expression string) (series []map[string]string) {
	s.Helper()
	type answer struct {
		Data struct {
			Result []struct{ Metric map[string]string }
		}
	}
	for _, result := range decode[answer](s, s.want("GET /api/v1/query?query="+url.QueryEscape(expression), "", http.StatusOK)).Data.Result {
		series = append(series, result.Metric)
	}
	return series
}

type dashboard struct {
	Templating struct {
		List []struct{ Name, Type, Query, AllValue string }
	}
	Panels []struct {
		Title, Type string
		Targets     []struct{ Expr, LegendFormat string }
	}
}

func TestPrometheusAlertsAndDashboard(t *testing.T) {
	program := tool(t, "AMQD_PROMETHEUS", "admin")
	keyStore := filepath.Join(t.TempDir(), "mq.pem")
	writeKeyStore(t, keyStore, time.Now().Add(time.Hour))
	north := newSite(t, "name: north")
	config := settings(t, troubleRules+"network: [{to: 'tcp://"+north.server.Addr("openwire").String()+"'}]"+secureListeners(keyStore))
	s := startSite(t, config)
	standbyConfig := settings(t, "memory: false")
	standbyConfig.Data = config.Data
	standby, group := startSite(t, standbyConfig), startTrio(t)
	serving(group)

	// One of each trouble, and a queue and a subscription that shrink for as long as the test lasts.
	const backlog = 3000
	shop, billing := s.dial("shop"), s.dial("billing-7")
	s.stock(shop, openwire.Queue("orders"), 100)
	s.consume(billing, openwire.Queue("orders"), client.ConsumerOptions{Prefetch: 2})
	s.consume(billing, openwire.Topic("news"), client.ConsumerOptions{Prefetch: 1})
	shrinking := []*client.Consumer{
		s.consume(billing, openwire.Queue("invoices"), client.ConsumerOptions{Prefetch: 1}),
		s.consume(billing, openwire.Topic("news"), client.ConsumerOptions{Prefetch: 1, Durable: "digest"}),
	}
	for range backlog {
		s.ok(shop.SendAsync(s.ctx, openwire.Queue("invoices"), client.NewText("m")))
		s.ok(shop.SendAsync(s.ctx, openwire.Topic("news"), client.NewText("m")))
	}
	s.expire(shop, openwire.Queue("quotes"), 1)
	s.overfill(shop)
	// Only now, so that the first scrape sees the backlogs at their highest.
	p := startPrometheus(t, program, append([]*site{s, standby}, group...))
	await := func(what, expression string) (series []map[string]string) {
		t.Helper()
		p.until(what+" has data: "+expression, func() bool {
			for _, consumer := range shrinking {
				d, err := consumer.Receive(s.ctx)
				s.ok(err)
				s.ok(d.Ack())
			}
			series = p.query(expression)
			return len(series) > 0
		})
		return series
	}

	await("every node", "count(up == 1) == 5 and count(amqd_active == 0) == 3")
	for _, summary := range []string{
		"The queue orders has slow consumers, by the rule rate: billing-7.", "Messages of quotes have become dead letters",
		"Producers have found no space in small", "CN=mq, in the key_store of listener secure, expires in 5",
	} {
		p.eventually("/api/v1/alerts", summary)
	}
	p.until("no alert is pending for a standby or a follower", func() bool {
		return len(p.query(`ALERTS and on (instance) amqd_active == 0 or ALERTS{instance=""}`)) == 0
	})
	if rules := p.want("GET /api/v1/rules", "", http.StatusOK); strings.Contains(rules, `"health":"err"`) {
		t.Errorf("a rule fails: %s", rules)
	}

	text, err := os.ReadFile("../../docs/dashboard.json")
	s.ok(err)
	board := decode[dashboard](s, string(text))
	values := []string{"$job", "amqd", "$__rate_interval", "1m"}
	for _, v := range board.Templating.List {
		if v.Type != "query" {
			continue
		}
		call := regexp.MustCompile(`^label_values\((.+), (\w+)\)$`).FindStringSubmatch(strings.NewReplacer(values...).Replace(v.Query))
		p.want("GET /api/v1/label/"+call[2]+"/values?match[]="+url.QueryEscape(call[1]), "", http.StatusOK,
			map[string]string{"job": `["amqd"]`, "destination": `"news","orders"`}[v.Name])
		if v.AllValue != "" {
			values = append(values, "$"+v.Name, v.AllValue)
		}
	}
	queries := 0
	for _, panel := range board.Panels {
		if len(panel.Targets) == 0 && panel.Type != "row" {
			t.Errorf("%q has no query", panel.Title)
		}
		for _, target := range panel.Targets {
			queries++
			labels := await(panel.Title, strings.NewReplacer(values...).Replace(target.Expr))[0]
			for _, label := range regexp.MustCompile(`{{(\w+)}}`).FindAllStringSubmatch(target.LegendFormat, -1) {
				if labels[label[1]] == "" {
					t.Errorf("the legend of %q shows %s, which %v lacks", panel.Title, label[1], labels)
				}
			}
		}
	}
	if t.Logf("%d queries have data", queries); queries == 0 {
		t.Error("the dashboard has no query")
	}
}
