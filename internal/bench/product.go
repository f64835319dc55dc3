package main

import (
	"context"
	"debug/buildinfo"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The brokers that can be measured. Each but nats syncs a persistent message before it confirms it.
const (
	amqd    = "amqd"
	classic = "classic"
	artemis = "artemis"
	nats    = "nats" // acknowledges and stores nothing, so it is a ceiling and not a peer
)

// keyStorePassword guards a key that serves one benchmark on loopback.
const keyStorePassword = "benchmark"

// A node is the place of one broker.
type node struct {
	dir, address string
	tls          bool   // of the port at address
	stomp        string // the address of its STOMP port
	amqp         string // and that of its AMQP port
	mqtt         string // and that of its MQTT port
	bridgeTo     string // another node's address, or empty
	settings     string // more of an amqd's YAML
	pprof        string // where a profiled amqd serves its profiles
}

func (r *rig) command(product string, n node) (*exec.Cmd, error) {
	options := []string{"-Xms64m", "-Xmx1g"}
	if n.tls {
		options = append(options, "-Djavax.net.ssl.keyStore="+r.keyStore(), "-Djavax.net.ssl.keyStorePassword="+keyStorePassword)
	}
	switch product {
	case nats:
		host, port, err := net.SplitHostPort(n.address)
		return exec.Command(filepath.Join(r.Nats, "nats-server"), "--addr", host, "--port", port), err
	case classic:
		return r.java(options, classic, "Classic", n.dir, n.address, n.bridgeTo, n.stomp, n.amqp, n.mqtt)
	case artemis:
		if n.bridgeTo != "" {
			return nil, errors.New("has no OpenWire bridge")
		}
		sync, err := syncTime(n.dir)
		if err != nil {
			return nil, err
		}
		return r.java(options, artemis, "Artemis", n.dir, n.address, strconv.FormatInt(sync.Nanoseconds(), 10))
	default:
		return r.amqdCommand(n)
	}
}

func (r *rig) amqdCommand(n node) (*exec.Cmd, error) {
	// A file that names a listener opens no other, so the usual ports stay free.
	config := fmt.Sprintf("name: %s\nlisten: {openwire: %q, stomp: %q, amqp: %q, mqtt: %q}\n",
		filepath.Base(n.dir), n.address, n.stomp, n.amqp, n.mqtt)
	if n.tls {
		config = fmt.Sprintf("listeners: [{address: %q, tls: {key_store: %q, key_store_password: %q}}]\n", n.address, r.keyStore(), keyStorePassword)
	}
	if n.bridgeTo != "" {
		config += fmt.Sprintf("network: [{to: %q, duplex: true}]\n", "tcp://"+n.bridgeTo)
	}
	file := filepath.Join(n.dir, "amqd.yaml")
	args := []string{"serve", "--config", file, "--data", filepath.Join(n.dir, "data")}
	cmd := exec.Command(r.Amqd, append(args, r.AmqdArgs...)...)
	cmd.Env = append(os.Environ(), "BENCH_PPROF="+n.pprof)
	return cmd, os.WriteFile(file, []byte(config+n.settings), 0o644)
}

// keyStore is the file with the brokers' key and certificate, which is also the client's trust store.
func (r *rig) keyStore() string { return filepath.Join(r.Out, "tls.p12") }

func (r *rig) makeKeyStore(ctx context.Context) error {
	if err := os.RemoveAll(r.keyStore()); err != nil {
		return err
	}
	out, err := exec.CommandContext(ctx, "keytool", "-genkeypair", "-keystore", r.keyStore(), "-storepass", keyStorePassword,
		"-keyalg", "RSA", "-dname", "CN=bench", "-ext", "san=ip:127.0.0.1").CombinedOutput()
	if err != nil {
		return fmt.Errorf("keytool: %w: %s", err, out)
	}
	return nil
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

func (r *rig) natsVersion() string {
	info, err := buildinfo.ReadFile(filepath.Join(r.Nats, "nats-server"))
	if err != nil {
		return "" // launching reports it
	}
	return strings.TrimPrefix(info.Main.Version, "v")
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
