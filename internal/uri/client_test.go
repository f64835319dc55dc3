package uri

import (
	"slices"
	"strings"
	"testing"
)

func TestParseClient(t *testing.T) {
	for text, want := range map[string]string{
		" a:1 ":                                  "tcp://a:1",
		"NIO://a:1/b:2?x=1":                      "tcp://a:1",
		"ssl://a:1?socket.enabledProtocols=x,y":  "ssl://a:1",
		"a:1, auto+nio+ssl://[::1]:2,":           "tcp://a:1 ssl://[::1]:2",
		"failover:tcp://a:1,tcp://b:2":           "tcp://a:1 tcp://b:2",
		"failover://(tcp://a:1?x=1,ssl://b:2)?y": "tcp://a:1 ssl://b:2",
		"":                                       "",
		"a":                                      "",
		"a:1,b":                                  "",
		"tcp://a:70000":                          "",
		"http://a:1":                             "",
		"tcp://ann:secret@a:1":                   "",
		"failover:()":                            "",
		"failover:(tcp://a:1":                    "",
		"failover:(failover:(tcp://a:1))":        "",
		"tcp://a:1?x=1,tcp://b:2":                "",
	} {
		var got []string
		u, err := ParseClient(text)
		for _, broker := range u.Brokers() {
			got = append(got, broker.Scheme+"://"+broker.Address)
		}
		if (err != nil) != (want == "") || err == nil && strings.Join(got, " ") != want {
			t.Errorf("%q gives %q and %v, want %q", text, got, err, want)
		}
	}
}

func TestAlternatives(t *testing.T) {
	for _, text := range []string{"a:1, https://b/x", "failover:(a:1,https://b/x)?randomize=false", "FAILOVER:a:1,https://b/x"} {
		if got := Alternatives(text); !slices.Equal(got, []string{"a:1", "https://b/x"}) {
			t.Errorf("%q lists %q", text, got)
		}
	}
}

func TestRedact(t *testing.T) {
	got := Redact("failover:(tcp://ann:secret@a:1,tcp://b:2)?jms.password=se,cr)et&timeout=1")
	if want := "failover:(tcp://***@a:1,tcp://b:2)?jms.password=***&timeout=1"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
