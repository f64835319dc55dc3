package directory

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/go-ldap/ldap/v3"
)

const (
	// pageSize is below the limits that OpenLDAP and Active Directory have by default.
	pageSize = 250
	// maxEntries bounds the result of one search.
	maxEntries = 100_000
)

// A session is one connection to one server.
type session struct {
	client *Client
	socket net.Conn
	conn   *ldap.Conn
	suffix string
}

func (s *session) open(to server) error {
	s.renewDeadline()
	stream := s.socket
	if to.ldaps {
		secure := tls.Client(s.socket, s.client.tlsConfig(to.address))
		if err := secure.Handshake(); err != nil {
			return fmt.Errorf("TLS: %w", err)
		}
		stream = secure
	}
	s.conn = ldap.NewConn(stream, to.ldaps)
	s.conn.Start()
	if to.ldaps || !s.client.startTLS {
		return nil
	}
	if err := s.conn.StartTLS(s.client.tlsConfig(to.address)); err != nil {
		s.conn.Close() // its reader has stopped, and would not notice the socket closing
		return fmt.Errorf("StartTLS: %w", err)
	}
	return nil
}

// renewDeadline allows the time for one more answer. The library's own time-out covers neither writes nor handshakes.
func (s *session) renewDeadline() {
	_ = s.socket.SetDeadline(time.Now().Add(s.client.timeout)) // the next read will fail too
}

func (s *session) bind(dn, password string) error {
	s.renewDeadline()
	return s.conn.Bind(dn, password)
}

// bindAsBroker leaves the session as it is if the broker has no account.
func (s *session) bindAsBroker() error {
	if s.client.bindDN == "" {
		return nil
	}
	if err := s.bind(s.client.bindDN, s.client.bindPassword); err != nil {
		return fmt.Errorf("bind as %s: %w", s.client.bindDN, err)
	}
	return nil
}

// absolute completes a DN of the settings.
func (s *session) absolute(dn string) string {
	if dn == "" || s.suffix == "" {
		return dn + s.suffix
	}
	return dn + "," + s.suffix
}

// A query is a search. Its errors leave out the filter, since people type passwords for their name.
type query struct {
	base       string
	scope      int
	filter     string
	attributes []string
	limit      int // more entries than this are an error
}

func scopeOf(oneLevel bool) int {
	if oneLevel {
		return ldap.ScopeSingleLevel
	}
	return ldap.ScopeWholeSubtree
}

var errTooMany = errors.New("too many entries")

// search returns all the entries or an error, and never only a part of them.
func (s *session) search(q query) (entries []*ldap.Entry, _ error) {
	paging := ldap.NewControlPaging(pageSize)
	request := &ldap.SearchRequest{
		BaseDN: q.base, Scope: q.scope, Filter: q.filter, Controls: []ldap.Control{paging},
		Attributes: append([]string{"objectClass"}, q.attributes...), // an empty list would ask for all
		SizeLimit:  q.limit + 1, EnforceSizeLimit: true,
	}
	for range maxEntries/pageSize + 2 {
		s.renewDeadline()
		page, err := s.conn.Search(request)
		if page != nil {
			entries = append(entries, page.Entries...)
		}
		if len(entries) > q.limit {
			return nil, fmt.Errorf("search under %q: %w: the limit is %d", q.base, errTooMany, q.limit)
		}
		if err != nil {
			return nil, fmt.Errorf("search under %q: %w", q.base, err)
		}
		next, _ := ldap.FindControl(page.Controls, ldap.ControlTypePaging).(*ldap.ControlPaging)
		if next == nil || len(next.Cookie) == 0 {
			return entries, nil
		}
		paging.SetCookie(next.Cookie)
	}
	return nil, fmt.Errorf("search under %q: the server sends pages without end", q.base)
}

// read returns nil if there is no such entry, or the session may not see it. A referral says neither, and is an error.
func (s *session) read(dn string, attributes ...string) (*ldap.Entry, error) {
	entries, err := s.search(query{base: dn, scope: ldap.ScopeBaseObject, filter: "(objectClass=*)", attributes: attributes, limit: 1})
	if ldap.IsErrorAnyOf(err, ldap.LDAPResultNoSuchObject, ldap.LDAPResultInvalidDNSyntax) {
		return nil, nil
	}
	if len(entries) == 0 {
		return nil, err
	}
	return entries[0], nil
}

func hasClass(e *ldap.Entry, class string) bool {
	return slices.ContainsFunc(e.GetEqualFoldAttributeValues("objectClass"), func(c string) bool { return strings.EqualFold(c, class) })
}
