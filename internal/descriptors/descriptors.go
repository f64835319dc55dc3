// Package descriptors divides the process's file descriptors among those who use them.
//
// The store fails when it cannot open a file, and anybody can open a connection.
// So the store, the group and the bridges get theirs first, and the ports keep to
// what is left. Each user enforces its own share.
package descriptors

import (
	"cmp"
	"fmt"
	"math"

	"github.com/amqd/amqd/internal/config"
)

// Setting names the limit for an operator who is to raise it.
const Setting = "the limit on open files (ulimit -n, or systemd's LimitNOFILE)"

const (
	// A store also has its log, manifest, lock and folder open, and what it is writing.
	uncachedFiles = 32
	// A port has one more for a connection that it is refusing, and a bridge for a name that it is looking up.
	perPort, perBridge = 2, 3
	// A node dials each peer for Raft, for the feed and for reports.
	perPeer = 8
	// leastConnections is the fewest with which it is worth starting.
	leastConnections = 8
)

// Shares say how many descriptors each user may hold.
type Shares struct {
	Files       int // that the stores keep open for reading
	Replication int // connections, before the replication port refuses callers
	HTTP        int // connections to the HTTP ports
	Clients     int // connections to all other ports
}

// Divide shares out a limit, for settings that have their defaults. Neither kind of
// connection gets more than its setting allows.
func Divide(limit int, c config.Config) (Shares, error) {
	var s Shares
	// The spare ones are for the runtime, for files that a reload or a backup reads, and for reads that pin a file.
	reserved := within(limit/16, 16, 1024) + perPort*len(config.Endpoints(c))
	if !c.Memory {
		s.Files = within(limit/4, 16, 512)
		reserved += s.Files + uncachedFiles
	}
	if c.Replication != nil {
		dialled := perPeer * len(c.Replication.Peers)
		s.Replication = max(2*dialled, min(limit/16, 256))
		reserved += s.Replication + dialled + perPort
	}
	for _, bridge := range config.Bridges(c) {
		reserved += perBridge * len(bridge.Links)
	}
	left := limit - reserved
	if left < leastConnections {
		return Shares{}, fmt.Errorf("the process may open %d files, of which the broker needs %d before its first client; raise %s", limit, reserved, Setting)
	}
	clients := cmp.Or(c.Limits.Connections.Count(), math.MaxInt)
	s.HTTP = min(cmp.Or(c.Limits.HTTPConnections.Count(), math.MaxInt), max(left/8, left-clients))
	s.Clients = min(clients, left-s.HTTP)
	return s, nil
}

func within(n, least, most int) int { return min(max(n, least), most) }
