package config

import "testing"

func TestReplicationPeersAreReadAndPrinted(t *testing.T) {
	c := loadText(t, "replication:\n  id: a\n  peers: {a: 127.0.0.1:7001, 2: 127.0.0.1:7002, c: 127.0.0.1:7003}\n")
	equal(t, "peers", c.Replication.Peers, map[string]string{"a": "127.0.0.1:7001", "2": "127.0.0.1:7002", "c": "127.0.0.1:7003"})
	sameSettings(t, loadText(t, printed(t, c)), c)
}
