package config

import (
	"strings"
	"testing"
)

func TestReplicationPeersAreReadAndPrinted(t *testing.T) {
	c := loadText(t, "replication:\n  id: a\n  peers: {a: 127.0.0.1:7001, 2: 127.0.0.1:7002, c: 127.0.0.1:7003}\n")
	equal(t, "peers", c.Replication.Peers, map[string]string{"a": "127.0.0.1:7001", "2": "127.0.0.1:7002", "c": "127.0.0.1:7003"})
	sameSettings(t, loadText(t, printed(t, c)), c)
}

func TestBadReplicationIsRefusedByName(t *testing.T) {
	const local = "id: a, peers: {a: 127.0.0.1:7001, b: 127.0.0.1:7002, c: 127.0.0.1:7003}"
	const remote = "id: a, peers: {a: 192.0.2.1:7001, b: 192.0.2.2:7001, c: 192.0.2.3:7001}"
	for settings, want := range map[string]string{
		local:  "",
		remote: "set replication.tls",
		remote + ", allow_remote_without_tls: true":                                      "",
		remote + ", tls: {key_store: k, trust_store: t}":                                 "",
		remote + ", tls: {key_store: k}":                                                 "needs trust_store",
		remote + ", tls: {trust_store: t}":                                               "needs key_store",
		remote + ", tls: {key_store: k, trust_store: t, client_auth: want}":              "always show their certificates",
		local + ", listen: 0.0.0.0:7001":                                                 "set replication.tls",
		local + ", listen: 127.0.0.1:61616":                                              "listens on that port already",
		local + ", election_timeout: 1ms":                                                "cannot be below 50ms",
		"id: a, peers: {a: 127.0.0.1:7001, b: 127.0.0.1:7002}":                           "three or five nodes",
		"id: d, peers: {a: 127.0.0.1:7001, b: 127.0.0.1:7002, c: 127.0.0.1:7003}":        "want one of the peers, a, b, c",
		"id: a, peers: {a: 127.0.0.1:7001, b: 127.0.0.1:7002, c: 127.0.0.1:7002}":        `node "b" has that address already`,
		"id: a, peers: {a: 127.0.0.1:7001, b: 127.0.0.1:7002, c: 127.0.0.1:0}":           "port 0",
		"id: a, peers: {a: 127.0.0.1:7001, b: 127.0.0.1:7002, c: 0.0.0.0:7003}":          "a host that the other nodes can reach",
		"id: a, peers: {a: 127.0.0.1:7001, b: 127.0.0.1:7002, c/d: 127.0.0.1:7003}":      "cannot be a node's id",
		"id: a, peers: {a: 127.0.0.1:1, b: 127.0.0.1:2, c: 127.0.0.1:3, b: 127.0.0.1:4}": `"b"`,
	} {
		write(t, "f", "replication: {"+settings+"}\n")
		_, report := Load(Inputs{Files: []string{"f"}})
		if err := report.Err(); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", settings, err, want)
		}
	}
}
