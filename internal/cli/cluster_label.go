package cli

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	// leaderLabel is what the chart's Service selects.
	leaderLabel = "amqd-leader"

	labelPollEvery = 250 * time.Millisecond
	// labelRenewEvery repairs a label that a former leader, or a person, has overwritten.
	labelRenewEvery = 10 * time.Second
	labelRetryAfter = 2 * time.Second
	labelTimeout    = 5 * time.Second
)

// clusterLabelCommand runs beside a node on Kubernetes. A pod's readiness cannot
// lead clients to the leader, since the disruption budget needs it to mean a voter.
type clusterLabelCommand struct {
	Pod     string   `required:"" placeholder:"NAME" help:"This node's pod."`
	Pods    []string `placeholder:"NAME" help:"The group's pods. A leader clears the label of the others, whose machine may be dead."`
	Probe   string   `default:"http://127.0.0.1:8161/readyz" placeholder:"URL" help:"Where this node says whether it serves clients."`
	API     string   `name:"api" default:"https://kubernetes.default.svc" placeholder:"URL" help:"The API server of Kubernetes."`
	Account string   `default:"/var/run/secrets/kubernetes.io/serviceaccount" placeholder:"DIR" help:"Holds the service account's token, namespace and ca.crt."`
}

// Run outlasts any failure of the API server, since a container that exits would make its pod unready.
func (c *clusterLabelCommand) Run(ctx context.Context, term *terminal) error {
	trust, err := (&loginFlags{CA: filepath.Join(c.Account, "ca.crt")}).tlsConfig()
	if err != nil {
		return err
	}
	client := &http.Client{Timeout: labelTimeout, Transport: &http.Transport{TLSClientConfig: trust}}
	defer client.CloseIdleConnections()
	var led bool
	var due time.Time
	for ticks := time.Tick(labelPollEvery); ; {
		leads := c.nodeServes(ctx, client)
		if leads != led || !time.Now().Before(due) {
			err := c.labelPods(ctx, client, leads)
			due = time.Now().Add(labelRenewEvery)
			if err != nil && ctx.Err() == nil {
				due = time.Now().Add(labelRetryAfter)
				fmt.Fprintln(term.err, "amqd:", printable(err.Error()))
			} else if leads != led {
				fmt.Fprintf(term.out, "%s=%t\n", leaderLabel, leads)
			}
			led = leads
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
	}
}

func (c *clusterLabelCommand) nodeServes(ctx context.Context, client *http.Client) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.Probe, nil)
	if err != nil {
		return false
	}
	status, _, err := exchange(client, request)
	return err == nil && status == http.StatusOK
}

func (c *clusterLabelCommand) labelPods(ctx context.Context, client *http.Client, leads bool) error {
	if err := c.label(ctx, client, c.Pod, leads); err != nil || !leads {
		return err
	}
	for _, pod := range slices.DeleteFunc(slices.Clone(c.Pods), func(pod string) bool { return pod == c.Pod }) {
		if err := c.label(ctx, client, pod, false); err != nil {
			return err
		}
	}
	return nil
}

func (c *clusterLabelCommand) label(ctx context.Context, client *http.Client, pod string, leads bool) error {
	token, err := os.ReadFile(filepath.Join(c.Account, "token")) // each time, since the kubelet replaces it
	if err != nil {
		return err
	}
	namespace, err := os.ReadFile(filepath.Join(c.Account, "namespace"))
	if err != nil {
		return err
	}
	url := c.API + "/api/v1/namespaces/" + pathSegment(strings.TrimSpace(string(namespace))) + "/pods/" + pathSegment(pod)
	patch := fmt.Sprintf(`{"metadata":{"labels":{%q:"%t"}}}`, leaderLabel, leads)
	request, err := http.NewRequestWithContext(ctx, http.MethodPatch, url, strings.NewReader(patch))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
	request.Header.Set("Content-Type", "application/merge-patch+json")
	switch status, body, err := exchange(client, request); {
	case err != nil:
		return err
	case status == http.StatusOK, status == http.StatusNotFound && pod != c.Pod: // which is being replaced
		return nil
	default:
		return fmt.Errorf("label the pod %s: status %d: %.500s", pod, status, body)
	}
}

func exchange(client *http.Client, request *http.Request) (status int, body []byte, _ error) {
	response, err := client.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(io.LimitReader(response.Body, 1<<20))
	return response.StatusCode, body, err
}
