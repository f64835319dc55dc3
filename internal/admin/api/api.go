// Package api serves /api/v1, which openapi.yaml describes.
//
// It turns requests into calls of package service. Who may ask is settled before it.
package api

import (
	_ "embed"
	"fmt"
	"net/http"

	"github.com/amqd/amqd/internal/admin/service"
)

// Prefix starts every path.
const Prefix = "/api/v1"

//go:embed openapi.yaml
var description []byte

// A call is one request to an active broker.
type call struct {
	*service.Instance
	w http.ResponseWriter
	r *http.Request
	// query remembers the first parameter that was bad.
	query *query
}

// An endpoint returns its answer, or nil for none.
type endpoint func(*call) (any, error)

// answered is returned by an endpoint that has written its own answer.
type answered struct{}

var endpoints = map[string]endpoint{
	"GET /queues":                         (*call).listDestinations,
	"GET /queues/{name}":                  (*call).getDestination,
	"PUT /queues/{name}":                  (*call).createDestination,
	"DELETE /queues/{name}":               (*call).deleteDestination,
	"GET /queues/{name}/explanation":      (*call).explain,
	"GET /queues/{name}/messages":         (*call).browse,
	"GET /queues/{name}/count":            (*call).countMessages,
	"GET /queues/{name}/body":             (*call).queueBody,
	"POST /queues/{name}/messages":        (*call).send,
	"DELETE /queues/{name}/messages/{id}": (*call).deleteMessage,
	"POST /queues/{name}/purge":           (*call).bulkOp,
	"POST /queues/{name}/move":            (*call).bulkOp,
	"POST /queues/{name}/copy":            (*call).bulkOp,
	"POST /queues/{name}/retry":           (*call).bulkOp,
	"POST /queues/{name}/pause":           (*call).pause,
	"POST /queues/{name}/resume":          (*call).pause,
	"POST /queues/{name}/replay":          (*call).replay,
	"GET /trace":                          (*call).trace,
	"POST /purge":                         (*call).bulkOpOnPattern,
	"POST /retry":                         (*call).bulkOpOnPattern,

	"GET /topics":                  (*call).listDestinations,
	"GET /topics/{name}":           (*call).getDestination,
	"PUT /topics/{name}":           (*call).createDestination,
	"DELETE /topics/{name}":        (*call).deleteDestination,
	"POST /topics/{name}/messages": (*call).send,

	"GET /connections":                            (*call).listConnections,
	"GET /connections/{id}":                       (*call).getConnection,
	"DELETE /connections/{id}":                    (*call).disconnect,
	"GET /connections/{id}/count":                 (*call).countConnection,
	"GET /consumers":                              (*call).listConsumers,
	"GET /producers":                              (*call).listProducers,
	"GET /subscriptions":                          (*call).listSubscriptions,
	"DELETE /subscriptions/{client}/{name}":       (*call).unsubscribe,
	"GET /subscriptions/{client}/{name}/messages": (*call).browseSubscription,
	"GET /subscription":                           (*call).getSubscription,
	"GET /subscription/messages":                  (*call).browseSubscription,
	"GET /subscription/body":                      (*call).subscriptionBody,
	"POST /unsubscribe":                           (*call).unsubscribeByBody,
	"GET /bridges":                                (*call).listBridges,
	"GET /jobs":                                   (*call).listJobs,
	"GET /jobs/{id}":                              (*call).getJob,
	"GET /jobs/{id}/body":                         (*call).jobBody,
	"GET /schedule":                               (*call).listSchedule,
	"GET /dead-letters":                           (*call).groupDeadLetters,
	"DELETE /jobs/{id}":                           (*call).deleteJob,
	"GET /branches":                               (*call).listBranches,
	"POST /branches/{id}/commit":                  (*call).resolve,
	"POST /branches/{id}/rollback":                (*call).resolve,
	"GET /space":                                  (*call).listSpace,
	"GET /trouble":                                (*call).listTrouble,
	"GET /backup":                                 (*call).backup,
	"GET " + ReceiptsPath:                         (*call).listReceipts,
	"POST " + ImportPath:                          (*call).importPart,

	"GET /queues/{name}/export":                  (*call).export,
	"GET /subscriptions/{client}/{name}/export":  (*call).export,
	"GET /jobs/export":                           (*call).export,
	"POST /queues/{name}/replace":                (*call).replace,
	"POST /queues/{name}/remove":                 (*call).remove,
	"POST /subscriptions/{client}/{name}/remove": (*call).remove,
	"POST /jobs/remove":                          (*call).remove,
	"POST /jobs/hold":                            (*call).holdJobs,
	"POST /jobs/release":                         (*call).holdJobs,
	"GET /imports":                               (*call).listFileImports,
	importFileRoute:                              (*call).importFile,

	"GET /samples":               (*call).brokerSamples,
	"GET /queues/{name}/samples": (*call).destinationSamples,
	"GET /topics/{name}/samples": (*call).destinationSamples,
}

// New returns the handler for paths under Prefix.
func New(node *service.Node) http.Handler {
	mux := http.NewServeMux()
	for pattern, serve := range endpoints {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			inst, err := node.Active()
			if err != nil {
				WriteError(w, err)
				return
			}
			answer(&call{Instance: inst, w: w, r: r, query: newQuery(r)}, serve)
		})
	}
	// These need no active broker.
	mux.HandleFunc("GET /broker", func(w http.ResponseWriter, r *http.Request) {
		WriteJSON(w, Broker{node.Overview(), service.CallerOf(r.Context())})
	})
	mux.HandleFunc("GET /advisories", func(w http.ResponseWriter, r *http.Request) {
		answer(&call{w: w, r: r, query: newQuery(r)}, func(c *call) (any, error) {
			after := c.query.position("after")
			return CursorPage[service.Event]{Items: node.Feed.Since(uint64(after))}, c.query.done()
		})
	})
	mux.HandleFunc("GET /openapi.yaml", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = w.Write(description) // the client has gone
	})
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		writeProblem(w, http.StatusNotFound, Problem{Error: fmt.Sprintf("there is no %s %.200s; %s/openapi.yaml lists what there is", r.Method, Prefix+r.URL.Path, Prefix)})
	})
	return http.StripPrefix(Prefix, mux)
}

// Broker is the node, and what the caller may do there.
type Broker struct {
	service.Overview
	Caller service.Caller `json:"caller"`
}

func answer(c *call, serve endpoint) {
	// A change takes no parameter. Ignoring ?selector= would purge everything.
	if c.r.Method != http.MethodGet && c.r.Method != http.MethodHead && c.r.URL.RawQuery != "" && c.r.Pattern != importFileRoute {
		WriteError(c.w, invalid("a change takes its arguments in a JSON body, not in the URL"))
		return
	}
	switch result, err := serve(c); {
	case err != nil:
		WriteError(c.w, err)
	case result == nil:
		c.w.WriteHeader(http.StatusNoContent)
	case result != answered{}:
		WriteJSON(c.w, result)
	}
}
