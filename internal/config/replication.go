package config

import (
	"maps"
	"slices"
	"strings"
)

// Replication makes the broker one node of a group that shares its store by Raft.
type Replication struct {
	// ID names this node among Peers.
	ID string `yaml:"id"`
	// Peers gives the HOST:PORT of every node, this one included, by its id.
	Peers map[string]string `yaml:"peers"`
}

func (k *checker) replication(r *Replication) {
	if r == nil {
		return
	}
	ids := slices.Sorted(maps.Keys(r.Peers))
	if len(ids) == 0 {
		k.errorf("replication.peers", "name every node, as in peers: {a: 127.0.0.1:7001, b: 127.0.0.1:7002, c: 127.0.0.1:7003}")
	} else if !slices.Contains(ids, r.ID) {
		k.errorf("replication.id", "cannot be %.80q: want one of the peers, %s", r.ID, strings.Join(ids, ", "))
	}
	for _, id := range ids {
		if _, _, err := splitAddress(r.Peers[id]); err != nil {
			k.errorf(join("replication.peers", id), "cannot be %.80q: %v", r.Peers[id], err)
		}
	}
}
