package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/amqd/amqd/internal/config/internal/uri"
)

// linkParser reads a bridge's URI. Its errors never quote the text, whose options may hold a password.
type linkParser struct {
	ignored []string // options without a meaning here
	sawTLS  bool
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
	base := Link{Redial: Redial{InitialDelay: time.Second, MaxDelay: 30 * time.Second, Multiplier: 2}}
	members := []uri.URI{u}
	if u.Scheme == "static" {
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
	if u.Scheme == "failover" || u.Scheme == "masterslave" {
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
		l.Peers = append(l.Peers, peer)
	}
	return nil
}

func (p *linkParser) redial(l *Link, u uri.URI) error {
	exponential, attempts := true, 0
	err := p.options(u, map[string]any{
		"initialReconnectDelay": &l.Redial.InitialDelay,
		"maxReconnectDelay":     &l.Redial.MaxDelay,
		"backOffMultiplier":     &l.Redial.Multiplier,
		"useExponentialBackOff": &exponential,
		"maxReconnectAttempts":  &attempts,
		"randomize":             &l.Randomize,
	})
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
	peer := Peer{Address: u.Address, ConnectTimeout: 30 * time.Second, MaxInactivity: 30 * time.Second}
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
	return peer, p.options(u, map[string]any{
		"connectionTimeout":                &peer.ConnectTimeout,
		"wireFormat.maxInactivityDuration": &peer.MaxInactivity,
		"verifyHostName":                   &peer.VerifyHostName,
		"socket.verifyHostName":            &peer.VerifyHostName,
		"socket.enabledProtocols":          &p.protocols,
		"socket.enabledCipherSuites":       &p.cipherSuites,
	})
}

// tlsOption matches the options that restrict the TLS of a bridge, under any prefix.
var tlsOption = regexp.MustCompile(`(?i)enabledProtocols|enabledCipherSuites`)

// options stores each of u's options in the variable that targets names for it.
func (p *linkParser) options(u uri.URI, targets map[string]any) error {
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
				p.ignored = append(p.ignored, strconv.Quote(name))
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
