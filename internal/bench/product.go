package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The brokers that can be measured. Each syncs a persistent message before it confirms it.
const (
	amqd    = "amqd"
	classic = "classic"
	artemis = "artemis"
)

// A node is the place of one broker.
type node struct {
	dir, address string
	stomp        string // the address of its STOMP port
	bridgeTo     string // another node's address, or empty
	pprof        string // where a profiled amqd serves its profiles
}

func (r *rig) command(product string, n node) (*exec.Cmd, error) {
	heap := []string{"-Xms64m", "-Xmx1g"}
	switch product {
	case classic:
		return r.java(heap, classic, "Classic", n.dir, n.address, n.bridgeTo, n.stomp)
	case artemis:
		if n.bridgeTo != "" {
			return nil, errors.New("has no OpenWire bridge")
		}
		sync, err := syncTime(n.dir)
		if err != nil {
			return nil, err
		}
		return r.java(heap, artemis, "Artemis", n.dir, n.address, strconv.FormatInt(sync.Nanoseconds(), 10))
	default:
		return r.amqdCommand(n)
	}
}

func (r *rig) amqdCommand(n node) (*exec.Cmd, error) {
	// A file that names a listener opens no other, so the usual ports stay free.
	config := fmt.Sprintf("name: %s\nlisten: {openwire: %q, stomp: %q}\n", filepath.Base(n.dir), n.address, n.stomp)
	if n.bridgeTo != "" {
		config += fmt.Sprintf("network: [{to: %q, duplex: true}]\n", "tcp://"+n.bridgeTo)
	}
	file := filepath.Join(n.dir, "amqd.yaml")
	args := []string{"serve", "--config", file, "--data", filepath.Join(n.dir, "data")}
	cmd := exec.Command(r.Amqd, append(args, r.AmqdArgs...)...)
	cmd.Env = append(os.Environ(), "BENCH_PPROF="+n.pprof)
	return cmd, os.WriteFile(file, []byte(config), 0o644)
}

// java runs a main class of one module of the Maven project.
func (r *rig) java(options []string, module, class string, args ...string) (*exec.Cmd, error) {
	jars, err := r.jars(module)
	if err != nil {
		return nil, err
	}
	path := filepath.Join(r.Java, module, "target", "classes") + ":" + jars
	main := []string{"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", path, "amqd.bench." + class}
	return exec.Command("java", slices.Concat(options, main, args)...), nil
}

func (r *rig) jars(module string) (string, error) {
	jars, err := os.ReadFile(filepath.Join(r.Java, module, "target", "classpath"))
	if err != nil {
		return "", fmt.Errorf("%w; run mvn compile in %s", err, r.Java)
	}
	return string(jars), nil
}

// version reads a Java module's version of ActiveMQ from the first jar on its class path.
func (r *rig) version(module string) string {
	jars, _ := r.jars(module) // launching reports it
	first, _, _ := strings.Cut(jars, ":")
	return filepath.Base(filepath.Dir(first))
}

// syncTime returns the median time that the disk under dir takes to overwrite and sync one page.
func syncTime(dir string) (time.Duration, error) {
	f, err := os.CreateTemp(dir, "sync")
	if err != nil {
		return 0, err
	}
	defer os.Remove(f.Name())
	defer f.Close()
	page := make([]byte, 4096)
	times := make([]time.Duration, 101)
	for i := range times {
		began := time.Now()
		if _, err := f.WriteAt(page, 0); err != nil {
			return 0, err
		}
		if err := f.Sync(); err != nil {
			return 0, err
		}
		times[i] = time.Since(began)
	}
	slices.Sort(times)
	return times[len(times)/2], nil
}
