// Package directory reads users, their groups and permissions from an LDAP server, such as
// OpenLDAP or Active Directory.
//
// Each question has a connection of its own, so nothing needs closing and no bind outlives its login.
// Every wait is bounded, no referral is followed, and no error holds a password. What
// to do while a directory is down is the caller's concern.
package directory

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-ldap/ldap/v3"

	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/loopback"
)

// A Client reaches the servers of one directory. It is safe for concurrent use.
type Client struct {
	servers              []server
	startTLS             bool
	bindDN, bindPassword string
	timeout              time.Duration
	tlsConfig            func(address string) *tls.Config

	preferred atomic.Int32 // the server that answered last
}

type server struct {
	url     string // without the suffix
	address string
	ldaps   bool
	suffix  string // the DN in the URL, to which bases are relative
}

// NewClient checks the settings, and connects to nothing.
func NewClient(settings config.LDAPConnection, timeout time.Duration, tlsConfig func(address string) *tls.Config) (*Client, error) {
	c := &Client{
		startTLS: settings.StartTLS == nil || *settings.StartTLS,
		bindDN:   settings.BindDN, bindPassword: settings.BindPassword,
		timeout: timeout, tlsConfig: tlsConfig,
	}
	var problems []error
	for i, text := range settings.Servers {
		s, err := parseServer(text)
		if err != nil { // the text may hold a password
			problems = append(problems, fmt.Errorf("server %d %w", i+1, err))
		}
		c.servers = append(c.servers, s)
	}
	if len(c.servers) == 0 {
		problems = append(problems, errors.New("no server is named; add one, such as ldaps://ldap.example.com"))
	}
	if (c.bindDN == "") != (c.bindPassword == "") {
		problems = append(problems, errors.New("the broker's account in the directory needs both a DN and a password"))
	}
	return c, errors.Join(problems...)
}

func parseServer(text string) (server, error) {
	defaultPorts := map[string]string{"ldap": ldap.DefaultLdapPort, "ldaps": ldap.DefaultLdapsPort}
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || defaultPorts[u.Scheme] == "" || u.Hostname() == "" || u.User != nil || u.RawQuery != "" {
		return server{}, errors.New("is not a URL such as ldaps://HOST or ldap://HOST:PORT")
	}
	s := server{
		url:     u.Scheme + "://" + u.Host,
		address: net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPorts[u.Scheme])),
		ldaps:   u.Scheme == "ldaps",
		suffix:  strings.TrimPrefix(u.Path, "/"),
	}
	return s, checkDN("has a path that", s.suffix)
}

// suffixes lists the DNs to which bases are relative, once each.
func (c *Client) suffixes() (dns []string) {
	for _, s := range c.servers {
		dns = append(dns, s.suffix)
	}
	slices.Sort(dns)
	return slices.Compact(dns)
}

// Unencrypted lists the servers on other machines to which passwords would go in clear.
func (c *Client) Unencrypted() (urls []string) {
	for _, s := range c.servers {
		if !s.ldaps && !c.startTLS && !loopback.IsAddress(s.address) {
			urls = append(urls, s.url)
		}
	}
	return urls
}

// ask puts a question to each server in turn, until one answers it. A refused
// login is an answer, since asking again would bring the account nearer to being locked.
func ask[T any](ctx context.Context, c *Client, question func(*session) (T, error)) (answer T, _ error) {
	var causes []string
	first := int(c.preferred.Load())
	for i := range c.servers {
		n := (first + i) % len(c.servers)
		err := c.withSession(ctx, c.servers[n], func(s *session) (err error) {
			answer, err = question(s)
			return err
		})
		if err == nil || errors.Is(err, ErrRefused) {
			c.preferred.Store(int32(n))
			return answer, err
		}
		if ctx.Err() != nil {
			return answer, context.Cause(ctx)
		}
		causes = append(causes, fmt.Sprintf("%s: %v", c.servers[n].url, err))
	}
	return answer, errors.New(strings.Join(causes, "; "))
}

func (c *Client) withSession(ctx context.Context, to server, use func(*session) error) error {
	socket, err := (&net.Dialer{Timeout: c.timeout}).DialContext(ctx, "tcp", to.address)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	s := &session{client: c, socket: socket, suffix: to.suffix}
	if err := s.open(to); err != nil {
		_ = socket.Close() // which also ends the library's goroutines
		return err
	}
	defer s.conn.Close()
	return use(s)
}
