package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func FuzzYAML(f *testing.F) {
	f.Add(fixture(f, "everything.yaml"))
	f.Add("destinations:\n  - &a {queue: a, redelivery: true}\n  - {<<: *a, queue: '${B:b}'}\nid: |\n  text\n")
	f.Fuzz(fuzzLoad)
}

func FuzzXML(f *testing.F) {
	f.Add(fixture(f, "everything.xml"))
	f.Add(inBroker(policies(`<policyEntry queue="*.a"/>`) + `<plugins><discardingDLQBrokerPlugin/><redeliveryPlugin><redeliveryPolicyMap>
		<entries><redeliveryPolicy queue="b.>"/></entries></redeliveryPolicyMap></redeliveryPlugin></plugins>`))
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "import") || strings.Contains(text, "location") {
			t.Skip("it would open files that the fuzzer names")
		}
		fuzzLoad(t, text)
	})
}

// fuzzLoad holds any file to two promises: findings are single printable
// lines, and what is accepted prints as YAML that means the same.
func fuzzLoad(t *testing.T, text string) {
	file := filepath.Join(t.TempDir(), "f")
	load := func(text string) (Config, Report) {
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return Load(Inputs{Files: []string{file}})
	}
	c, report := load(text)
	for _, finding := range report {
		if strings.ContainsAny(finding.String(), "\n\r\x1b") {
			t.Errorf("unprintable finding %q", finding)
		}
	}
	if report.Err() != nil {
		return
	}
	again, report := load(printed(t, c))
	if err := report.Err(); err != nil {
		t.Fatalf("%v\nin\n%s", err, printed(t, c))
	}
	equal(t, "options", Policies(again), Policies(c))
	equal(t, "ports", addresses(again), addresses(c))
}

func FuzzBridgeURI(f *testing.F) {
	f.Add("static:(failover:(tcp://a:1?connectionTimeout=5,ssl://b:2)?randomize=false,tcp://c:3)?maxReconnectDelay=50")
	f.Fuzz(func(t *testing.T, text string) {
		links, _ := new(linkParser).parse(text)
		for _, link := range links {
			if len(link.Peers) == 0 || link.Redial.InitialDelay <= 0 || link.Redial.Multiplier < 1 {
				t.Errorf("unusable link %+v", link)
			}
		}
	})
}
