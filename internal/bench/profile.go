package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"
)

// A profiler saves the CPU and allocation profiles of one stretch of a profiled amqd's life.
// The zero profiler does nothing.
type profiler struct {
	from   string // HOST:PORT
	to     string // the start of the files' names
	length time.Duration

	pending []chan error
}

func (p *profiler) begin(ctx context.Context) {
	if p.from == "" {
		return
	}
	for kind, name := range map[string]string{"profile": "cpu", "allocs": "allocs"} {
		done := make(chan error, 1)
		p.pending = append(p.pending, done)
		url := fmt.Sprintf("http://%s/debug/pprof/%s?seconds=%d", p.from, kind, max(1, p.length/time.Second))
		go func() { done <- download(ctx, url, p.to+"."+name+".pprof") }()
	}
}

func (p *profiler) wait() (err error) {
	for _, done := range p.pending {
		err = errors.Join(err, <-done)
	}
	return err
}

func download(ctx context.Context, url, file string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s: %s", url, response.Status, body)
	}
	return os.WriteFile(file, body, 0o644)
}
