package auth

import (
	"bytes"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"
)

// A tlsRole says on which side of a handshake a set of stores stands.
type tlsRole uint8

const (
	onListener tlsRole = iota
	onBridge
	onNode // of a replicated group, which both listens and dials
)

// The sizes of RSA key that crypto/tls works with.
const fewestRSABits, mostRSABits = 1024, 8192

var weakSignatures = []x509.SignatureAlgorithm{x509.MD2WithRSA, x509.MD5WithRSA, x509.SHA1WithRSA, x509.DSAWithSHA1, x509.ECDSAWithSHA1}

// review returns an error for each certificate in the stores that will fail a handshake.
// A JVM accepts most of them, so the operator would otherwise learn of it from the clients.
func (r *tlsRules) review(u tlsRole, now time.Time) error {
	var problems []error
	for _, identity := range r.base.Certificates {
		problems = append(problems, inSetting("key_store", reviewChain(chainOf(identity), u, now)))
	}
	if u == onListener && r.base.ClientAuth == tls.NoClientCert {
		return errors.Join(problems...) // it judges no peer
	}
	for _, c := range r.trust.anchors {
		problems = append(problems, inSetting("trust_store", reviewAnchor(c, now)))
	}
	if next := r.trust.nextUpdate; !next.IsZero() && now.After(next) {
		problems = append(problems, inSetting("crl", fmt.Errorf("a list was to be replaced by %s, "+
			"and lacks whatever was revoked since; fetch a new one, and send SIGHUP", next.Format(time.DateOnly))))
	}
	return errors.Join(problems...)
}

// chainOf parses what package keystore has parsed before, which cannot fail.
func chainOf(identity tls.Certificate) []*x509.Certificate {
	chain, _ := x509.ParseCertificates(slices.Concat(identity.Certificate...))
	return chain
}

func reviewChain(chain []*x509.Certificate, u tlsRole, now time.Time) error {
	var problems []error
	for i, c := range chain {
		problems = append(problems, reviewDates(c, now), reviewKey(c))
		// Nobody checks the signature of a certificate that is trusted as it is.
		if !isSelfIssued(c) && slices.Contains(weakSignatures, c.SignatureAlgorithm) {
			problems = append(problems, certificateError(c, "is signed with %v, which amqd and Go clients refuse; "+
				"issue it again with SHA-256", c.SignatureAlgorithm))
		}
		if i > 0 && c.Version > 2 && !c.IsCA {
			problems = append(problems, certificateError(c, "signs another but is not marked as an authority, which amqd refuses; "+
				"issue it with -ext bc:c"))
		}
	}
	leaf := chain[0]
	if u != onBridge && !allowsUsage(leaf, x509.ExtKeyUsageServerAuth) {
		problems = append(problems, certificateError(leaf, "is not valid for a server; "+
			"issue it with the extended key usage serverAuth"))
	}
	if u != onListener && !allowsUsage(leaf, x509.ExtKeyUsageClientAuth) {
		problems = append(problems, certificateError(leaf, "is not valid for a client, so an amqd that asks for one refuses it; "+
			"issue it with the extended key usage clientAuth"))
	}
	if u == onListener && len(leaf.DNSNames)+len(leaf.IPAddresses) == 0 {
		problems = append(problems, certificateError(leaf, "names its host only as its common name, which amqd's commands and Go clients refuse; "+
			"issue it with -ext san=dns:HOST"))
	}
	return errors.Join(problems...)
}

func reviewAnchor(c *x509.Certificate, now time.Time) error {
	problems := []error{reviewDates(c, now), reviewKey(c)}
	if maySign := c.IsCA || c.Version < 3; maySign && slices.Contains(weakSignatures, c.SignatureAlgorithm) {
		problems = append(problems, certificateError(c, "is signed with %v; "+
			"amqd refuses the certificates that it has signed that way, so issue those again with SHA-256", c.SignatureAlgorithm))
	}
	return errors.Join(problems...)
}

func reviewDates(c *x509.Certificate, now time.Time) error {
	switch {
	case now.After(c.NotAfter):
		return certificateError(c, "expired on %s; renew it", c.NotAfter.Format(time.DateOnly))
	case now.Before(c.NotBefore):
		return certificateError(c, "is not valid until %s; check this machine's clock, or issue it again", c.NotBefore.Format(time.RFC3339))
	}
	return nil
}

func reviewKey(c *x509.Certificate) error {
	const remedy = "which amqd refuses; issue it with an RSA key of 2048 bits, or an EC key"
	if key, ok := c.PublicKey.(*rsa.PublicKey); ok && (key.N.BitLen() < fewestRSABits || key.N.BitLen() > mostRSABits) {
		return certificateError(c, "has an RSA key of %d bits, %s", key.N.BitLen(), remedy)
	}
	switch c.PublicKeyAlgorithm {
	case x509.DSA:
		return certificateError(c, "has a DSA key, %s", remedy)
	case x509.UnknownPublicKeyAlgorithm:
		return certificateError(c, "has a key such as RSASSA-PSS or Ed448, %s", remedy)
	default:
		return nil
	}
}

func certificateError(c *x509.Certificate, format string, args ...any) error {
	return fmt.Errorf("certificate %q %s", c.Subject, fmt.Sprintf(format, args...))
}

func isSelfIssued(c *x509.Certificate) bool { return bytes.Equal(c.RawIssuer, c.RawSubject) }

func allowsUsage(c *x509.Certificate, usage x509.ExtKeyUsage) bool {
	unrestricted := len(c.ExtKeyUsage)+len(c.UnknownExtKeyUsage) == 0
	return unrestricted || slices.Contains(c.ExtKeyUsage, x509.ExtKeyUsageAny) || slices.Contains(c.ExtKeyUsage, usage)
}

// sharedAuthority refuses the nodes' trust in an authority that also signs for clients, any of
// whom could then act as a node. The node's own certificate is no such authority.
func (r *tlsRules) sharedAuthority(ofClients []*x509.Certificate) error {
	for _, c := range r.trust.anchors {
		own := slices.ContainsFunc(r.base.Certificates, func(id tls.Certificate) bool { return bytes.Equal(id.Certificate[0], c.Raw) })
		if c.IsCA && !own && slices.ContainsFunc(ofClients, c.Equal) {
			return certificateError(c, "also vouches for clients, any of whom could act as a node, and read or change every message; "+
				"list the nodes' own certificates here, or give them an authority that signs nothing else")
		}
	}
	return nil
}
