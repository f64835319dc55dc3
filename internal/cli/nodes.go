package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/amqd/amqd/internal/replica"
	"github.com/amqd/amqd/internal/uri"
)

// probeTimeout is how long a node that is frozen or cut off delays a command.
const probeTimeout = 5 * time.Second

// eachNode returns flags for each address that --http lists.
func (f *httpFlags) eachNode() (nodes []*httpFlags) {
	for _, address := range uri.Alternatives(f.HTTP) {
		nodes = append(nodes, &httpFlags{HTTP: address, loginFlags: f.loginFlags})
	}
	return nodes
}

// chooseNode returns the first address in --http whose broker serves, or else that of a
// follower, or else of any node that answers. A command asks only that one, since a change
// that fails halfway must not be made again elsewhere.
func (f *httpFlags) chooseNode(ctx context.Context) (string, error) {
	addresses := uri.Alternatives(f.HTTP)
	switch len(addresses) {
	case 0:
		return "", errors.New("--http names no address")
	case 1:
		return addresses[0], nil
	}
	transport, err := f.transport()
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, probeTimeout, fmt.Errorf("no answer in %v", probeTimeout))
	defer cancel()
	answers := make([]chan readiness, len(addresses))
	for i, address := range addresses {
		request, err := f.newRequest(ctx, http.MethodGet, address, "/readyz", nil)
		if err != nil {
			return "", err
		}
		answers[i] = make(chan readiness, 1)
		go func() { answers[i] <- probe(transport, request) }()
	}
	var follower, other string
	var failures []error
	for i, address := range addresses {
		switch answer := <-answers[i]; {
		case answer.err != nil:
			failures = append(failures, unreachable(address, answer.err))
		case answer.serves:
			return address, nil
		case answer.follows:
			follower = cmp.Or(follower, address)
		default:
			other = cmp.Or(other, address)
		}
	}
	if chosen := cmp.Or(follower, other); chosen != "" {
		return chosen, nil
	}
	return "", errors.Join(failures...)
}

// readiness is what a node's /readyz says.
type readiness struct {
	serves, follows bool
	err             error
}

func probe(transport *http.Transport, request *http.Request) readiness {
	response, err := transport.RoundTrip(request)
	if err != nil {
		return readiness{err: err}
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, 256))
	return readiness{
		serves:  response.StatusCode == http.StatusOK && strings.HasPrefix(string(text), "ready"),
		follows: strings.Contains(string(text), string(replica.Follower)),
		err:     err,
	}
}
