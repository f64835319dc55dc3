package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/amqd/amqd"
	"github.com/amqd/amqd/internal/cli"
	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

// podSettings runs "amqd check" on a pod's settings as they are, and then moves its ports to loopback.
func (r release) podSettings(t *testing.T, pod string) amqd.Config {
	t.Helper()
	file, data := r.prepare(t, pod), t.TempDir()
	if code := cli.Main([]string{"check", "--quiet", "--data", data, file}); code != 0 {
		t.Fatalf("amqd check exits with %d", code)
	}
	settings, err := amqd.LoadConfig(file)
	if err != nil {
		t.Fatal(err)
	}
	settings.Data = data
	for i, l := range settings.Listeners {
		port := r.container().at("ports").named(string(l.Protocol)).at("containerPort").String()
		if l.Address != "0.0.0.0:"+port && !strings.HasPrefix(l.Address, "127.0.0.1:") {
			t.Errorf("the broker listens on %s, and the pod's port for %s is %s", l.Address, l.Protocol, port)
		}
		settings.Listeners[i].Address = "127.0.0.1:0"
	}
	return settings
}

// get asks a node's HTTP port, over TLS if there is a trust, and returns the status and the body.
func (g *guarded) get(trust *tls.Config, path, user, password string) string {
	g.Helper()
	scheme := "http://"
	if trust != nil {
		scheme = "https://"
	}
	request, err := http.NewRequestWithContext(g.ctx, http.MethodGet, scheme+g.server.Addr("http").String()+path, nil)
	g.ok(err)
	if user != "" {
		request.SetBasicAuth(user, password)
	}
	response, err := (&http.Transport{TLSClientConfig: trust, DisableKeepAlives: true}).RoundTrip(request)
	g.ok(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	g.ok(err)
	return fmt.Sprint(response.StatusCode, " ", string(body))
}

func (g *guarded) wantPrefix(got, want string) {
	g.Helper()
	if !strings.HasPrefix(got, want) {
		g.Errorf("got %.200q, want %q", got, want)
	}
}

func TestTheChartsSingleNode(t *testing.T) {
	r := renderChart(t, `
nodes: 1
users: {order-service: {groups: [senders]}}
permissions:
  destinations: [{queue: "orders.>", write: senders, admin: senders}]
tls: {secret: certificate}
serviceMonitor: {enabled: true}
config: {limits: {connections: 2000000}}`)
	for _, object := range []string{"PodDisruptionBudget/amqd", "Role/amqd", "Secret/amqd-nodes"} {
		if r[object].value != nil {
			t.Errorf("one node has a %s", object)
		}
	}
	if got, want := r["Service/amqd"].at("spec selector").strings(), r["StatefulSet/amqd"].at("spec template metadata labels").strings(); !maps.Equal(got, want) {
		t.Errorf("the Service selects %v, and the pod has %v", got, want)
	}
	keys, err := os.ReadFile(peerKeys(t).KeyStore)
	if err != nil {
		t.Fatal(err)
	}
	encoded := base64.StdEncoding.EncodeToString(keys)
	r["Secret/certificate"] = manifest{map[string]any{"data": map[string]any{"tls.crt": encoded, "tls.key": ""}}}
	trust := &tls.Config{RootCAs: x509.NewCertPool()}
	trust.RootCAs.AppendCertsFromPEM(keys)

	g := startGuarded(t, r.podSettings(t, "amqd-0"))
	for _, probe := range []string{"startupProbe", "livenessProbe", "readinessProbe"} {
		request := r.container().at(probe + " httpGet")
		g.wantPrefix(request.at("scheme").String()+" "+g.get(trust, request.at("path").String(), "", ""), "HTTPS 200")
	}
	login := r["ServiceMonitor/amqd"].at("spec endpoints 0 basicAuth")
	valueOf := func(m manifest) string { return r.secret(t, m.at("name").String())[m.at("key").String()] }
	user, password := valueOf(login.at("username")), valueOf(login.at("password"))
	g.wantPrefix(g.get(trust, "/metrics", user, password), "200 # HELP")
	g.wantPrefix(g.get(trust, "/metrics", "", ""), "401")

	_, err = g.dial(client.Options{TLS: trust, User: user, Password: password})
	g.throws("SecurityException", err)
	conn, err := g.dial(client.Options{TLS: trust, User: "order-service", Password: os.Getenv("PASSWORD_ORDER_SERVICE")})
	g.ok(err)
	g.ok(g.send(conn, openwire.Queue("orders.new")))
	g.throws("SecurityException", g.send(conn, openwire.Queue("other")))
	g.wantPrefix(g.get(trust, "/api/v1/queues/orders.new/messages", user, password), "403")
	g.wantPrefix(g.get(trust, "/api/v1/queues/orders.new/messages", os.Getenv("AMQD_USER"), os.Getenv("AMQD_PASSWORD")), "200")
}

func TestTheChartsGroup(t *testing.T) {
	r := renderChart(t, "config: {replication: {election_timeout: 2s}}")
	selector, labels := r["Service/amqd"].at("spec selector").strings(), r["StatefulSet/amqd"].at("spec template metadata labels").strings()
	if budget := r["PodDisruptionBudget/amqd"].at("spec"); budget.at("maxUnavailable").String() != "1" || !maps.Equal(budget.at("selector matchLabels").strings(), labels) {
		t.Errorf("the disruption budget is %v", budget)
	}
	labels["amqd-leader"] = "true"
	if !maps.Equal(selector, labels) {
		t.Errorf("the Service selects %v, want %v", selector, labels)
	}
	if got := r["Role/amqd"].at("rules").String(); got != "[map[apiGroups:[] resourceNames:[amqd-0 amqd-1 amqd-2] resources:[pods] verbs:[patch]]]" {
		t.Errorf("the Role allows %s", got)
	}
	var args []string
	for _, arg := range r.pod().at("containers").named("label").at("args").items() {
		args = append(args, arg.String())
	}
	if code := cli.Main(append(args, "--account", t.TempDir())); code != 1 { // for want of a certificate, and not 2 for its usage
		t.Errorf("amqd %v exits with %d", args, code)
	}

	keys := r.secret(t, "amqd-nodes")
	pair, err := tls.X509KeyPair([]byte(keys["tls.crt"]), []byte(keys["tls.key"]))
	if err != nil {
		t.Fatal(err)
	}
	peers := map[string]string{}
	for i, address := range slices.Sorted(maps.Values(groupConfigs(t, nil)[0].Replication.Peers)) {
		peers[fmt.Sprint("amqd-", i)] = address
	}
	start := func(pod string) *guarded {
		settings := r.podSettings(t, pod)
		replication := settings.Replication
		host, _, _ := net.SplitHostPort(replication.Peers[pod])
		if want := pod + "." + r["StatefulSet/amqd"].at("spec serviceName").String(); host != want || pair.Leaf.VerifyHostname(host) != nil {
			t.Errorf("the node is called %q, its pod %q, and its certificate %q", host, want, pair.Leaf.DNSNames)
		}
		replication.Peers, replication.Listen, replication.TLS.VerifyHostName = peers, "", new(false) // only a cluster resolves the names
		return startGuarded(t, settings)
	}
	readiness := r.container().at("readinessProbe httpGet path").String()
	first := start("amqd-0")
	first.until(func() bool { return first.server.Addr("http") != nil })
	first.wantPrefix(first.get(nil, readiness, "", ""), "503 not ready: joining")
	nodes := []*guarded{first, start("amqd-1"), start("amqd-2")}
	for _, g := range nodes {
		g.until(func() bool {
			return g.server.Addr("http") != nil && strings.HasPrefix(g.get(nil, readiness, "", ""), "200")
		})
	}
	first.until(func() bool { // a busy machine may cause an election
		i := slices.IndexFunc(nodes, func(g *guarded) bool { return strings.HasPrefix(g.get(nil, "/readyz", "", ""), "200") })
		if i < 0 || nodes[i].server.Addr("openwire") == nil {
			return false
		}
		conn, err := nodes[i].dial(client.Options{User: "app", Password: os.Getenv("PASSWORD_APP")})
		return err == nil && nodes[i].send(conn, ordersQueue) == nil
	})
}

func TestTheChartOpensAMQPAndMQTTOnRequest(t *testing.T) {
	for values, want := range map[string]string{"{nodes: 1}": " ", "{nodes: 1, amqp: true, mqtt: true}": "5672 1883"} {
		r := renderChart(t, values)
		ports := r["Service/amqd"].at("spec ports")
		if got := ports.named("amqp").at("port").String() + " " + ports.named("mqtt").at("port").String(); got != want {
			t.Errorf("%s: the Service has the ports %q, want %q", values, got, want)
		}
		g := startGuarded(t, r.podSettings(t, "amqd-0"))
		if opened := g.server.Addr("amqp") != nil && g.server.Addr("mqtt") != nil; opened != (want != " ") {
			t.Errorf("%s: the broker has opened them: %v", values, opened)
		}
	}
}

func TestValuesThatAreNullGrantNothing(t *testing.T) {
	for _, permissions := range []string{"null", "{destinations: null}"} {
		r := renderChart(t, "{nodes: 1, users: {former: null}, permissions: "+permissions+"}")
		if _, made := r.secret(t, "amqd-logins")["PASSWORD_FORMER"]; made {
			t.Error("a user that is null has a password")
		}
		g := startGuarded(t, r.podSettings(t, "amqd-0"))
		conn, err := g.dial(client.Options{User: "app", Password: os.Getenv("PASSWORD_APP")})
		g.ok(err)
		g.throws("SecurityException", g.send(conn, ordersQueue))
	}
}

func TestTheChartRefusesWrongValues(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		"nodes: 2":                     "/nodes",
		"replicas: 3":                  "replicas",
		"users: {'a}b': {}}":           "a}b",
		"users: {monitoring: {}}":      "monitoring",
		"users: {app: {password: pw}}": "password",
	} {
		if output, err := runHelm(t, values, "template", "amqd"); err == nil || !strings.Contains(output, want) {
			t.Errorf("%s: got %v and %.300q, want an error about %s", values, err, output, want)
		}
	}
}

func TestTheChartExposesNoPasswordsUnasked(t *testing.T) {
	t.Parallel()
	const (
		exposed   = "service: {type: LoadBalancer}\ntls: {secret: keys}\n"
		ownSecure = "service: {type: NodePort}\nconfig: {listeners: [{address: '0.0.0.0:61616', tls: true}]}"
	)
	for values, refused := range map[string]bool{
		"service: {type: LoadBalancer}":                       true,
		"service: {type: NodePort, http: false}":              true,
		"service: {type: LoadBalancer, trustedNetwork: true}": false,
		exposed:   false,
		ownSecure: false,
		exposed + "config: {listeners: [{address: '0.0.0.0:61617'}]}":                              true,
		exposed + "config: {listeners: [{address: '0.0.0.0:61617', tls: false}]}":                  true,
		exposed + "config: {listen: {stomp: '0.0.0.0:61612'}, listeners: []}":                      true,
		exposed + "config: {listeners: [{address: ':61617', tls: true}], listen: {http: ':8161'}}": false,
	} {
		output, err := runHelm(t, values, "template", "amqd")
		if refused != (err != nil) || refused != strings.Contains(output, "set service.trustedNetwork") {
			t.Errorf("%s: got %v and %.300q", values, err, output)
		}
	}
}

func TestTheManualsValuesMakeValidSettings(t *testing.T) {
	page, err := os.ReadFile("../../docs/kubernetes.md")
	if err != nil {
		t.Fatal(err)
	}
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	if len(examples) == 0 {
		t.Fatal("found no example")
	}
	for _, example := range examples {
		r := renderChart(t, example[1])
		file := t.TempDir() + "/amqd.yaml"
		saveFile(t, file, r["ConfigMap/amqd"].at("data amqd.yaml").String())
		for name, value := range r.secret(t, "amqd-logins") {
			t.Setenv(name, value)
		}
		for _, variable := range r.container().at("env").items() {
			t.Setenv(variable.at("name").String(), "amqd-0")
		}
		if _, err := amqd.LoadConfig(file); err != nil {
			t.Errorf("%s\n%v", example[1], err)
		}
	}
}
