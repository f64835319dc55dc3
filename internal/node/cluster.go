package node

import (
	"errors"
	"net/http"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin"
	"github.com/amqd/amqd/internal/admin/api"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/replica"
)

// A refusal is an error that also matches kind, a broker error that decides its HTTP status.
type refusal struct {
	error
	kind error
}

func (r refusal) Is(target error) bool { return target == r.kind }

// manageCluster shows the group on the HTTP port, and adds the routes behind "amqd cluster".
func manageCluster(storage storage, shown *service.Node, handler *admin.Server) {
	group, replicated := storage.(*groupStorage)
	if replicated {
		shown.Replication = func() service.Replication { return showReplication(group.member.Status()) }
	}
	route := func(method, path string, change func(*replica.Node, *http.Request) error) {
		handler.Handle(method+" "+api.Prefix+path, func(w http.ResponseWriter, r *http.Request) error {
			if !replicated {
				return refusal{errors.New("this broker is not in a group: it has no replication setting"), broker.ErrNotFound}
			}
			switch err := change(group.member, r); {
			case err == nil:
				api.WriteJSON(w, group.member.Status())
				return nil
			case api.Status(err) == http.StatusInternalServerError:
				return refusal{err, broker.ErrInUse} // the group's state forbids it
			default:
				return err
			}
		})
	}
	route(http.MethodGet, "/cluster", func(*replica.Node, *http.Request) error { return nil })
	route(http.MethodPut, "/cluster/members/{id}", func(member *replica.Node, r *http.Request) error {
		var body struct{ Address string }
		if err := api.ReadJSON(r, &body); err != nil {
			return err
		}
		if err := config.CheckPeer(*group.node.config().Replication, r.PathValue("id"), body.Address); err != nil {
			return refusal{err, broker.ErrInvalid}
		}
		return member.Add(r.Context(), r.PathValue("id"), body.Address)
	})
	route(http.MethodDelete, "/cluster/members/{id}", func(member *replica.Node, r *http.Request) error {
		return member.Remove(r.Context(), r.PathValue("id"))
	})
	route(http.MethodPost, "/cluster/transfer", func(member *replica.Node, r *http.Request) error {
		var body struct{ To string }
		if err := api.ReadJSON(r, &body); err != nil {
			return err
		}
		return member.Transfer(r.Context(), body.To)
	})
}

func showReplication(s replica.Status) service.Replication {
	shown := service.Replication{
		ID: s.ID, Role: string(s.Role), Leader: s.Leader, Term: s.Term, Lag: int64(s.Lag), Peers: []service.Peer{},
	}
	for _, m := range s.Members {
		if m.ID == s.ID {
			continue
		}
		peer := service.Peer{ID: m.ID, Address: m.Address, Role: string(m.Role), Reachable: m.Role != replica.Unreachable}
		if peer.Reachable {
			peer.Lag = new(int64(m.Lag))
		}
		shown.Peers = append(shown.Peers, peer)
	}
	return shown
}
