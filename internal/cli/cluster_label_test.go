package cli

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// fakeKubernetes keeps the leader's label of each pod in the namespace "mq".
type fakeKubernetes struct {
	mu      sync.Mutex
	token   string
	labels  map[string]string
	refused int
}

func (k *fakeKubernetes) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	k.mu.Lock()
	defer k.mu.Unlock()
	var patch struct {
		Metadata struct{ Labels map[string]string }
	}
	pod := strings.TrimPrefix(r.URL.Path, "/api/v1/namespaces/mq/pods/")
	_, exists := k.labels[pod]
	switch {
	case r.Header.Get("Authorization") != "Bearer "+k.token:
		k.refused++
		http.Error(w, "the token has expired", http.StatusUnauthorized)
	case !exists:
		http.NotFound(w, r)
	case r.Method != http.MethodPatch || r.Header.Get("Content-Type") != "application/merge-patch+json" || json.NewDecoder(r.Body).Decode(&patch) != nil:
		http.Error(w, "not a patch", http.StatusBadRequest)
	default:
		k.labels[pod] = patch.Metadata.Labels["amqd-leader"]
	}
}

func (k *fakeKubernetes) await(t *testing.T, labels string, refused int) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		k.mu.Lock()
		got, ok := fmt.Sprint(k.labels), k.refused >= refused
		k.mu.Unlock()
		if got == labels && ok {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("got %s, want %s after %d refusals", got, labels, refused)
		}
	}
}

func TestTheLabelFollowsTheLeader(t *testing.T) {
	t.Parallel()
	kubernetes := &fakeKubernetes{token: "new", labels: map[string]string{"a": "true", "c": "true"}} // b is being replaced, and c is dead
	api := httptest.NewTLSServer(kubernetes)
	defer api.Close()
	var leads atomic.Bool
	node := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !leads.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer node.Close()
	command := clusterLabelCommand{Pod: "a", Pods: []string{"a", "b", "c"}, Probe: node.URL, API: api.URL, Account: t.TempDir()}
	save := func(name, text string) {
		if err := os.WriteFile(filepath.Join(command.Account, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	save("ca.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: api.Certificate().Raw})))
	save("namespace", "mq")
	save("token", "old")

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var complaints strings.Builder
	ended := make(chan error, 1)
	go func() { ended <- command.Run(ctx, &terminal{out: io.Discard, err: &complaints}) }()
	kubernetes.await(t, "map[a:true c:true]", 1)
	save("token", "new")
	kubernetes.await(t, "map[a:false c:true]", 1)
	leads.Store(true)
	kubernetes.await(t, "map[a:true c:false]", 1)
	node.Close()
	kubernetes.await(t, "map[a:false c:false]", 1)
	stop()
	if err := <-ended; err != nil || !strings.Contains(complaints.String(), "status 401: the token has expired") {
		t.Errorf("got %v, and it said %q", err, complaints.String())
	}
}
