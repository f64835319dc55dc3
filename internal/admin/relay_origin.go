package admin

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/amqd/amqd/internal/loopback"
)

// originHeader carries an origin. It is read only from the connections of other nodes, and a
// node that relays overwrites it, so a caller gains nothing by sending one.
const originHeader = "Amqd-Origin"

// An origin is what the node that took a request knows of its caller, and the leader cannot see.
type origin struct {
	Node        string `json:"node"`
	Address     string `json:"address"`
	TLS         bool   `json:"tls,omitempty"`
	Certificate []byte `json:"certificate,omitempty"` // which that node has verified
	Forwarded   bool   `json:"forwarded,omitempty"`   // by a proxy before that node
	KnownHost   bool   `json:"known_host,omitempty"`  // that node answers to the request's Host
	NeedsLogin  bool   `json:"needs_login,omitempty"` // that node would not serve the caller without one
}

func (s *Server) originOf(r *http.Request, node string) origin {
	rules, open := s.rules.Load(), s.realm.Open()
	o := origin{Node: node, Address: r.RemoteAddr, TLS: r.TLS != nil, Forwarded: isForwarded(r), KnownHost: rules.allowsHost(r, open)}
	remote := o.Forwarded || !loopback.IsAddress(r.RemoteAddr)
	o.NeedsLogin = !open || remote && !rules.remoteWithoutLogin
	if o.TLS && len(r.TLS.PeerCertificates) > 0 {
		o.Certificate = r.TLS.PeerCertificates[0].Raw
	}
	return o
}

func (o origin) encode() string {
	text, _ := json.Marshal(o) // cannot fail on these types
	return string(text)
}

type originKey struct{}

// relayedFrom returns the zero origin for a request that came to this node's own port.
func relayedFrom(r *http.Request) origin {
	o, _ := r.Context().Value(originKey{}).(origin)
	return o
}

// asOriginal returns a relayed request as the other node had it.
func asOriginal(r *http.Request) (*http.Request, error) {
	var o origin
	if err := json.Unmarshal([]byte(r.Header.Get(originHeader)), &o); err != nil {
		return nil, fmt.Errorf("a relayed request must say where it is from: %w", err)
	}
	r = r.WithContext(context.WithValue(r.Context(), originKey{}, o))
	r.RemoteAddr, r.TLS = o.Address, nil
	if o.TLS {
		r.TLS = &tls.ConnectionState{HandshakeComplete: true}
	}
	if o.TLS && o.Certificate != nil {
		certificate, err := x509.ParseCertificate(o.Certificate)
		if err != nil {
			return nil, fmt.Errorf("the certificate of a relayed request: %w", err)
		}
		r.TLS.PeerCertificates = []*x509.Certificate{certificate}
	}
	return r, nil
}
