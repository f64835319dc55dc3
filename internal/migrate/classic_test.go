package migrate

import (
	"crypto/x509"
	"encoding/pem"
	"os"
	"slices"
	"testing"

	"github.com/amqd/amqd/openwire"
)

func TestParseAddresses(t *testing.T) {
	for text, want := range map[string][]Address{
		" old:61616 ":                       {{hostPort: "old:61616"}},
		"TCP://old:1?jms.useAsyncSend=true": {{hostPort: "old:1"}},
		"auto+nio+ssl://[::1]:2":            {{hostPort: "[::1]:2", secure: true}},
		"ssl://old:3/":                      {{hostPort: "old:3", secure: true}},
		"tcp://old":                         nil,
		"stomp://old:61613":                 nil,
		"tcp://ann:secret@old:1":            nil,
		"failover:(tcp://a:1,ssl://b:2)":    {{hostPort: "a:1"}, {hostPort: "b:2", secure: true}},
	} {
		if got, err := ParseAddresses(text); !slices.Equal(got, want) || (err != nil) != (want == nil) {
			t.Errorf("ParseAddresses(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestACommonNameIsCheckedAndSoIsItsSigner(t *testing.T) {
	read := func(name string) *x509.Certificate {
		text, err := os.ReadFile("../auth/testdata/" + name)
		if err != nil {
			t.Fatal(err)
		}
		block, _ := pem.Decode(text)
		for block.Type != "CERTIFICATE" {
			block, text = pem.Decode(text)
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			t.Fatal(err)
		}
		return certificate
	}
	chain, roots := []*x509.Certificate{read("broker.pem")}, x509.NewCertPool()
	roots.AddCert(read("ca.pem"))
	if verifyAsJava(chain, roots, "localhost") == nil {
		t.Error("a stranger's certificate was accepted")
	}
	roots.AddCert(chain[0])
	if err := verifyAsJava(chain, roots, "localhost"); err != nil {
		t.Error(err)
	}
	if verifyAsJava(chain, roots, "elsewhere") == nil {
		t.Error("another host's certificate was accepted")
	}
}

func TestReadJob(t *testing.T) {
	const sent, start = 1_000_200, 1_000_500
	for _, c := range []struct {
		name, id     string
		properties   map[string]any
		due, left    int64
		whyUnmovable bool
	}{
		{"not yet begun", "ID:a-1:1:2:3:4", map[string]any{propertyDelay: "5000", propertyPeriod: 1000, propertyRepeat: 9}, start + 5000, 9, false},
		{"fired thrice, a little late", "ID:a-1:1:2:3:4", map[string]any{propertyPeriod: 1000, propertyRepeat: 9}, start + 4030, 6, false},
		{"long overdue", "ID:a-1:1:2:3:4", map[string]any{propertyPeriod: 1000, propertyRepeat: 9}, start + 99_000, 0, false},
		{"endless", "ID:a-1:1:2:3:4", map[string]any{propertyPeriod: 1000, propertyRepeat: -1}, start + 99_000, -1, false},
		{"cron", "ID:a-1:1:2:3:4", map[string]any{propertyCron: "* * * * *", propertyPeriod: 1000, propertyRepeat: 9}, start + 99_000, 9, false},
		{"cron's series", "ID:a-1:1", map[string]any{propertyCron: "* * * * *", propertyRepeat: 9}, start, 9, true},
	} {
		m := &openwire.Message{Timestamp: sent, OriginalDestination: orders.destination}
		c.properties[propertyJobID] = c.id
		if err := m.SetProperties(c.properties); err != nil {
			t.Fatal(err)
		}
		j := readJob(m, c.due)
		if j.repeatsLeft != c.left || j.estimated != (0 <= c.left && c.left < 9) || (j.whyUnmovable != "") != c.whyUnmovable || m.Destination != orders.destination || !c.whyUnmovable && m.MessageID.String() != c.id {
			t.Errorf("%s: %s to %s has %d repeats left, and stays for %q", c.name, m.MessageID, m.Destination, j.repeatsLeft, j.whyUnmovable)
		}
	}
}
