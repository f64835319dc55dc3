package uri

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
)

// ParseClient reads where a client is to connect: one OpenWire broker, as HOST:PORT or a
// URI, or a failover: list of them. Several with commas between them are a list that is
// tried in order, and only once at the start. The scheme of each broker becomes tcp or ssl.
func ParseClient(text string) (URI, error) {
	text = strings.TrimSpace(text)
	if !IsFailover(text) {
		list, query, _ := strings.Cut(text, "?") // an option's value may have commas
		members := split(list)
		for i, member := range members {
			if !strings.Contains(member, "://") {
				members[i] = "tcp://" + member
			}
		}
		switch {
		case len(members) == 0:
			return URI{}, errors.New("the address is empty")
		case query != "" && (len(members) > 1 || strings.Contains(query, ",tcp://") || strings.Contains(query, ",ssl://")):
			return URI{}, errors.New("a list with options must be written as failover:(URI,URI)?OPTIONS")
		case len(members) > 1:
			text = "failover:(" + strings.Join(members, ",") + ")?randomize=false&startupMaxReconnectAttempts=1"
		default:
			text = members[0] + "?" + query
		}
	}
	u, err := Parse(text)
	if err != nil {
		return u, err
	}
	if u.Scheme != "failover" {
		return u, u.checkBroker()
	}
	for i := range u.Members {
		if err := u.Members[i].checkBroker(); err != nil {
			return u, err
		}
	}
	return u, nil
}

func (u *URI) checkBroker() error {
	switch strings.TrimPrefix(u.Scheme, "auto+") {
	case "tcp", "nio", "auto":
		u.Scheme = "tcp"
	case "ssl", "nio+ssl":
		u.Scheme = "ssl"
	default:
		return fmt.Errorf("%.20s: is not for an OpenWire client; use host:port, tcp://host:port, ssl://host:port, "+
			"or a failover: list of those", u.Scheme)
	}
	_, port, err := net.SplitHostPort(u.Address)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return errors.New("a broker needs a host and a port, as in tcp://broker:61616")
	}
	return nil
}

// Brokers returns the members of a list, or else u alone.
func (u URI) Brokers() []URI {
	if u.Members != nil {
		return u.Members
	}
	return []URI{u}
}

// IsFailover reports whether text is a failover: list.
func IsFailover(text string) bool {
	return strings.HasPrefix(strings.ToLower(strings.TrimSpace(text)), "failover:")
}

// Split returns the addresses or URIs that text lists with commas. A failover: list counts as one.
func Split(text string) []string {
	if IsFailover(text) && !strings.Contains(text, "(") {
		return []string{strings.TrimSpace(text)}
	}
	return split(text)
}

// Alternatives returns the addresses or URLs of any scheme that text lists, with or
// without failover: around them. The options of the list are dropped.
func Alternatives(text string) []string {
	if IsFailover(text) {
		_, text, _ = strings.Cut(text, ":")
		text, _, _ = strings.Cut(strings.TrimLeft(text, "/( "), ")")
	}
	return split(text)
}

var secrets = regexp.MustCompile(`(?i)(password=)[^&]*|(://)[^/?]*(@)`)

// Redact returns text without the passwords in it.
func Redact(text string) string { return secrets.ReplaceAllString(text, "$1$2***$3") }
