// Package uri parses ActiveMQ's transport URIs, which may nest:
// static:(failover:(tcp://a:61616,tcp://b:61616)?randomize=false).
//
// Its errors never quote the text, whose options may hold a password.
package uri

import (
	"errors"
	"net/url"
	"slices"
	"strings"
)

// maxDepth is one more than static:(failover:(tcp://...)) needs.
const maxDepth = 3

// URI is an address, or a list of URIs.
type URI struct {
	Scheme  string // in lower case
	Address string // HOST:PORT; empty in a list
	Members []URI
	Options map[string]string
}

// Parse reads one URI.
func Parse(text string) (URI, error) { return parse(text, 0) }

func parse(text string, depth int) (u URI, err error) {
	scheme, rest, ok := strings.Cut(strings.TrimSpace(text), ":")
	if !ok || !isScheme(scheme) {
		return u, errors.New("want a URI such as tcp://HOST:61616")
	}
	u.Scheme = strings.ToLower(scheme)
	rest = strings.TrimPrefix(rest, "//")
	if u.Scheme == "simple" { // Classic's other name for it
		u.Scheme = "static"
	}
	if slices.Contains([]string{"static", "failover", "masterslave"}, u.Scheme) {
		return parseList(u, strings.TrimSpace(rest), depth)
	}
	address, query, _ := strings.Cut(rest, "?")
	if strings.Contains(address, "@") {
		return u, errors.New("a URI cannot hold a login; give the user and password as settings")
	}
	u.Address, _, _ = strings.Cut(address, "/") // a path names a local address to dial from
	u.Options, err = parseOptions(query)
	return u, err
}

func parseList(u URI, text string, depth int) (_ URI, err error) {
	if depth == maxDepth {
		return u, errors.New("the URI's lists are nested too deeply")
	}
	members, query := text, ""
	if strings.HasPrefix(text, "(") {
		end := strings.LastIndex(text, ")")
		if end < 0 || text[end+1:] != "" && text[end+1] != '?' {
			return u, errors.New("the URI's list must end with a bracket, and then any ?options")
		}
		members, query = text[1:end], strings.TrimPrefix(text[end+1:], "?")
	}
	for _, member := range split(members) {
		m, err := parse(member, depth+1)
		if err != nil {
			return u, err
		}
		u.Members = append(u.Members, m)
	}
	if len(u.Members) == 0 {
		return u, errors.New("the URI's list is empty")
	}
	u.Options, err = parseOptions(query)
	return u, err
}

// split cuts text at the commas outside brackets, and drops blank parts.
func split(text string) (parts []string) {
	depth, start := 0, 0
	for i, c := range text + "," {
		switch {
		case c == '(':
			depth++
		case c == ')':
			depth--
		case c == ',' && depth == 0 || i == len(text):
			if part := strings.TrimSpace(text[start:i]); part != "" {
				parts = append(parts, part)
			}
			start = i + 1
		}
	}
	return parts
}

func parseOptions(query string) (map[string]string, error) {
	options := map[string]string{}
	for pair := range strings.SplitSeq(query, "&") {
		name, value, _ := strings.Cut(pair, "=")
		value, err := url.QueryUnescape(value)
		if err != nil {
			return nil, errors.New("an option of the URI has a bad %-escape")
		}
		name = strings.TrimSpace(name)
		if name != "" {
			options[name] = strings.TrimSpace(value)
		}
	}
	return options, nil
}

func isScheme(s string) bool {
	return s != "" && strings.Trim(strings.ToLower(s), "abcdefghijklmnopqrstuvwxyz0123456789+-") == ""
}
