package auth

import "crypto/x509"

// Certificates returns those in force: the chains that the listener presents, and those that it trusts.
func (t *ServerTLS) Certificates() (presented, trusted []*x509.Certificate) {
	return t.current.Load().certificates()
}

// Certificates returns those in force: the chains that a bridge presents, and those that it trusts.
func (t *ClientTLS) Certificates() (presented, trusted []*x509.Certificate) {
	return t.current.Load().certificates()
}

func (r *tlsRules) certificates() (presented, trusted []*x509.Certificate) {
	for _, identity := range r.base.Certificates {
		presented = append(presented, chainOf(identity)...)
	}
	return presented, r.trust.anchors
}
