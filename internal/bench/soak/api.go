package soak

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
)

// An api is the address of the broker's HTTP port.
type api string

// call sends request, unless it is nil, as JSON.
func (a api) call(ctx context.Context, method, path string, request any) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	var body bytes.Buffer
	if request != nil {
		if err := json.NewEncoder(&body).Encode(request); err != nil {
			return nil, err
		}
	}
	r, err := http.NewRequestWithContext(ctx, method, "http://"+string(a)+path, &body)
	if err != nil {
		return nil, err
	}
	r.Close = true // so that connections churn here too, and none outlives its broker
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %s: %s: %s", method, path, response.Status, answer)
	}
	return answer, err
}

func (a api) get(ctx context.Context, path string, into any) error {
	answer, err := a.call(ctx, http.MethodGet, "/api/v1"+path, nil)
	if err != nil {
		return err
	}
	return json.Unmarshal(answer, into)
}

func (a api) send(ctx context.Context, f *flow, payloads []payload) error {
	for _, l := range payloads {
		draft := map[string]any{"text": l.body(), "persistent": !f.transient}
		if _, err := a.call(ctx, http.MethodPost, "/api/v1/queues/"+f.name+"/messages", draft); err != nil {
			return err
		}
	}
	return nil
}

func (api) disconnect() {}

func (a api) browse(ctx context.Context, queue, selector string) (bodies []string, err error) {
	var page struct{ Items []struct{ Body string } }
	err = a.get(ctx, "/queues/"+queue+"/messages?max_body=1000000&selector="+url.QueryEscape(selector), &page)
	for _, item := range page.Items {
		bodies = append(bodies, item.Body)
	}
	return bodies, err
}

// brokerState are what a broker has for its clients.
type brokerState struct {
	Connections, Consumers, Producers int
	Memory                            struct{ Bytes int64 }
	backlog
}

type backlog struct {
	Messages, Jobs, Branches int
	Store, Spill             struct{ Bytes int64 }
}

func (a api) brokerState(ctx context.Context) (h brokerState, err error) {
	err = a.get(ctx, "/broker", &h)
	return h, err
}
