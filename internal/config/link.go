package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/amqd/amqd/internal/config/internal/tree"
	"github.com/amqd/amqd/internal/uri"
)

// linkParser reads a bridge's URI. Its errors never quote the text, whose options may hold a password.
type linkParser struct {
	findings Report // about options that are not applied
	sawTLS   bool
	// The TLS options of its peers. They apply to the whole bridge.
	protocols, cipherSuites []string
}

func (p *linkParser) parse(text string) ([]Link, error) {
	if text == "" {
		return nil, errors.New("is missing; name the other broker, as in tcp://HOST:61616")
	}
	u, err := uri.Parse(text)
	if err != nil {
		return nil, err
	}
	// Classic's defaults for a static: list.
	base := Link{Redial: Redial{
		InitialDelay: time.Second, MaxDelay: 30 * time.Second, Multiplier: 2, MinConnectTime: 5 * time.Second,
	}}
	members := []uri.URI{u}
	if u.Scheme == "static" {
		copyOptionsToMembers(u, "discovered.")
		if err := p.redial(&base, u); err != nil {
			return nil, err
		}
		members = u.Members
	}
	links := make([]Link, len(members))
	for i, member := range members {
		links[i] = base
		if err := p.link(&links[i], member); err != nil {
			return nil, err
		}
	}
	return links, nil
}

func (p *linkParser) link(l *Link, u uri.URI) error {
	members := []uri.URI{u}
	if u.Scheme == "masterslave" {
		// It stands for a static: list around a failover: one.
		maps.Copy(u.Options, takeOptions(u, "discovered."))
	}
	preferred, err := preferredPeers(u)
	if err != nil {
		return err
	}
	if u.Scheme == "failover" || u.Scheme == "masterslave" {
		copyOptionsToMembers(u, "nested.")
		members, l.Randomize = u.Members, u.Scheme == "failover"
		if err := p.redial(l, u); err != nil {
			return err
		}
	}
	for _, member := range members {
		peer, err := p.peer(member)
		if err != nil {
			return err
		}
		peer.Preferred = slices.Contains(preferred, peer.Address)
		l.Peers = append(l.Peers, peer)
	}
	return nil
}

// takeOptions removes u's options that have a prefix, and returns them without it.
func takeOptions(u uri.URI, prefix string) map[string]string {
	taken := map[string]string{}
	for written, value := range u.Options {
		if name, ok := strings.CutPrefix(written, prefix); ok {
			taken[name] = value
			delete(u.Options, written)
		}
	}
	return taken
}

// copyOptionsToMembers gives a list's options with that prefix to each of its members.
func copyOptionsToMembers(list uri.URI, prefix string) {
	options := takeOptions(list, prefix)
	for _, member := range list.Members {
		maps.Copy(member.Options, options)
	}
}

// preferredPeers returns the addresses to which a list with priorityBackup goes back.
func preferredPeers(list uri.URI) (addresses []string, err error) {
	if list.Members == nil || !strings.EqualFold(list.Options["priorityBackup"], "true") {
		return nil, nil
	}
	named := splitList(list.Options["priorityURIs"])
	if len(named) == 0 {
		return []string{list.Members[0].Address}, nil
	}
	for _, text := range named {
		u, err := uri.Parse(text)
		if err != nil || !slices.ContainsFunc(list.Members, func(member uri.URI) bool { return member.Address == u.Address }) {
			return nil, errors.New("option priorityURIs: want members of the list, with commas between them")
		}
		addresses = append(addresses, u.Address)
	}
	return addresses, nil
}

func (p *linkParser) redial(l *Link, u uri.URI) error {
	exponential, attempts := true, 0
	targets := map[string]any{
		"initialReconnectDelay": &l.Redial.InitialDelay,
		"maxReconnectDelay":     &l.Redial.MaxDelay,
		"backOffMultiplier":     &l.Redial.Multiplier,
		"useExponentialBackOff": &exponential,
		"maxReconnectAttempts":  &attempts,
		"randomize":             &l.Randomize,
		"minConnectTime":        &l.Redial.MinConnectTime,
	}
	tuning := ""
	if u.Scheme != "static" {
		tuning = failoverTuning
		targets["reconnectDelayExponent"] = &l.Redial.Multiplier
		targets["priorityBackup"], targets["priorityURIs"] = new(bool), new([]string) // see preferredPeers
	}
	err := p.options(u, targets, tuning)
	if !exponential || l.Redial.Multiplier < 1 {
		l.Redial.Multiplier = 1
	}
	// When failover: gives up, the static: around it starts it again.
	if u.Scheme != "failover" {
		l.Redial.MaxAttempts = max(attempts, 0)
	}
	l.Redial.InitialDelay = max(l.Redial.InitialDelay, 10*time.Millisecond) // never a busy loop
	l.Redial.MaxDelay = max(l.Redial.MaxDelay, l.Redial.InitialDelay)
	return err
}

func (p *linkParser) peer(u uri.URI) (Peer, error) {
	peer := Peer{
		Address: u.Address, ConnectTimeout: 30 * time.Second, MaxInactivity: 30 * time.Second, InitialDelay: 10 * time.Second,
	}
	switch strings.TrimPrefix(u.Scheme, "auto+") {
	case "tcp", "nio", "auto":
	case "ssl", "nio+ssl":
		peer.TLS, p.sawTLS = true, true
	default:
		return peer, fmt.Errorf("amqd cannot reach a broker by %q; use tcp://HOST:PORT or ssl://HOST:PORT, "+
			"alone or in a static:, failover: or masterslave: list", u.Scheme)
	}
	if host, port, err := splitAddress(u.Address); err != nil || host == "" || port == 0 {
		return peer, errors.New("a peer needs a host and a port, as in tcp://broker:61616")
	}
	monitored, limited := true, true
	err := p.options(u, map[string]any{
		"connectionTimeout":                           &peer.ConnectTimeout,
		"wireFormat.maxInactivityDuration":            &peer.MaxInactivity,
		"verifyHostName":                              &peer.VerifyHostName,
		"socket.verifyHostName":                       &peer.VerifyHostName,
		"socket.enabledProtocols":                     &p.protocols,
		"socket.enabledCipherSuites":                  &p.cipherSuites,
		"wireFormat.maxInactivityDurationInitalDelay": &peer.InitialDelay, // Classic's spelling
		"useInactivityMonitor":                        &monitored,
		"wireFormat.maxFrameSize":                     &peer.MaxFrameSize,
		"wireFormat.maxFrameSizeEnabled":              &limited,
		"soWriteTimeout":                              &peer.WriteTimeout,
	}, peerTuning)
	if !monitored {
		peer.MaxInactivity = 0
	}
	if !limited {
		peer.MaxFrameSize = math.MaxInt64
	}
	return peer, err
}

// These options change nothing that a client can see. They stand between spaces.
const (
	failoverTuning = "backup backupPoolSize maxCacheSize rebalanceUpdateURIs reconnectDelay reconnectSupported startupMaxReconnectAttempts " +
		"timeout trackMessages trackTransactionProducers updateURIsSupported warnAfterReconnectAttempts"
	peerTuning = "closeAsync connectAttemptTimeout daemon dynamicManagement ioBufferSize jmxPort keepAlive keepAliveResponseRequired logWriterName " +
		"minmumWireFormatVersion soLinger soTimeout socketBufferSize startLogging tcpNoDelay threadName trace useKeepAlive useLocalHost " +
		"socket.keepAlive socket.receiveBufferSize socket.sendBufferSize socket.soLinger socket.soTimeout socket.tcpNoDelay " +
		"wireFormat.cacheEnabled wireFormat.cacheSize wireFormat.host wireFormat.includePlatformDetails wireFormat.sizePrefixDisabled " +
		"wireFormat.stackTraceEnabled wireFormat.tcpNoDelayEnabled wireFormat.tightEncodingEnabled wireFormat.version"
)

// lackingOptions says what a bridge goes without.
var lackingOptions = map[string]string{
	"updateURIsURL": "amqd dials only the peers that the URI names; add the others to its list",
	"diffServ":      "amqd does not mark its packets",
	"typeOfService": "amqd does not mark its packets",
}

// unapplied reports an option that has no target.
func (p *linkParser) unapplied(u uri.URI, name string, targets map[string]any, tuning string) {
	f := tree.Finding{Level: Warning, Message: fmt.Sprintf("option %.80q ", name)}
	switch {
	case slices.Contains(strings.Fields(tuning), name):
		f.Level, f.Message = tree.NoEffect, f.Message+"is one that amqd does not need"
	case lackingOptions[name] != "":
		f.Message += "is ignored: " + lackingOptions[name]
	case u.Members != nil:
		f.Message += "means nothing on a " + u.Scheme + ": list, and is ignored; a peer's option belongs on the peer" + tree.Suggest(name, slices.Sorted(maps.Keys(targets)))
	default:
		f.Message += "is unknown, and ignored" + tree.Suggest(name, slices.Sorted(maps.Keys(targets)))
	}
	if !slices.Contains(p.findings, f) {
		p.findings = append(p.findings, f)
	}
}

// tlsOption matches the options that restrict the TLS of a bridge, under any prefix.
var tlsOption = regexp.MustCompile(`(?i)enabledProtocols|enabledCipherSuites`)

// options stores each of u's options in the variable that targets names for it.
func (p *linkParser) options(u uri.URI, targets map[string]any, tuning string) error {
	for _, name := range slices.Sorted(maps.Keys(u.Options)) {
		var err error
		switch text := u.Options[name]; target := targets[name].(type) {
		case *bool:
			*target, err = parseBool(text)
		case **bool:
			*target = new(bool)
			**target, err = parseBool(text)
		case *[]string:
			if *target != nil && !slices.Equal(*target, splitList(text)) {
				err = errors.New("differs between the peers; give each its own bridge")
			}
			*target = splitList(text)
		case *int:
			*target, err = parseInt(text)
		case *int64:
			*target, err = strconv.ParseInt(text, 10, 64)
			if err != nil || *target < 1 {
				err = errors.New("want a number of bytes")
			}
		case *float64:
			*target, err = parseNumber(text)
		case *time.Duration:
			var ms int
			ms, err = parseInt(text)
			*target = time.Duration(max(ms, 0)) * time.Millisecond
		default:
			if tlsOption.MatchString(name) {
				err = errors.New("amqd does not apply it here; write socket.enabledProtocols or socket.enabledCipherSuites on each peer")
			} else {
				p.unapplied(u, name, targets, tuning)
			}
		}
		if err != nil {
			return fmt.Errorf("option %s: %w", name, err)
		}
	}
	return nil
}

func parseInt(text string) (int, error) {
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return 0, errors.New("want a whole number, up to 2147483647")
	}
	return int(n), nil
}

func splitAddress(address string) (host string, port uint64, err error) {
	host, digits, err := net.SplitHostPort(address)
	port, portErr := strconv.ParseUint(digits, 10, 16)
	if cmp.Or(err, portErr) != nil || strings.ContainsAny(host, "/ \t@") {
		return "", 0, errors.New("want HOST:PORT, as in 127.0.0.1:61616, with a port up to 65535")
	}
	return host, port, nil
}
