package admin

import (
	"fmt"
	"net/http"

	"github.com/amqd/amqd/internal/admin/service"
)

// maxVoterLag is how many log entries a node may lack and count as caught up. A busy group writes that many in a second or two.
const maxVoterLag = 1000

// serveReadiness says whether this node serves clients or, with ?voter, whether its group can count on its vote.
func (s *Server) serveReadiness(w http.ResponseWriter, r *http.Request) {
	inst, err := s.node.Active()
	ready, details := err == nil && inst.Broker.Err() == nil, ""
	if s.node.Replication != nil {
		node := s.node.Replication()
		details = fmt.Sprintf(": %s, lag %d", node.Role, node.Lag)
		if r.URL.Query().Has("voter") {
			ready = isCaughtUpVoter(node)
		}
	}
	text := "ready"
	if !ready {
		text = "not ready"
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_, _ = fmt.Fprintln(w, text+details) // the client has gone
}

func isCaughtUpVoter(node service.Replication) bool {
	return (node.Role == "leader" || node.Role == "follower") && node.Leader != "" && node.Lag <= maxVoterLag
}
