package auth

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/amqd/amqd/internal/auth/keystore"
)

// trust judges a peer's certificates. It stands in for crypto/tls's own check,
// which knows neither revocation lists nor the host names that keytool writes.
type trust struct {
	roots   *x509.CertPool      // nil for the system's
	anchors []*x509.Certificate // those in roots
	revocations
	verifyHost bool
}

// revocations is what some revocation lists say.
type revocations struct {
	revoked    map[serial]bool
	nextUpdate time.Time // the earliest that any list states
}

// A serial identifies a certificate as revocation lists do.
type serial struct{ issuer, number string }

func (t *trust) verify(certificates []*x509.Certificate, usage x509.ExtKeyUsage, host string) error {
	if len(certificates) == 0 {
		return errors.New("the peer sent no certificate")
	}
	leaf := certificates[0]
	chains, err := leaf.Verify(x509.VerifyOptions{
		Roots: t.roots, Intermediates: newPool(certificates[1:]), KeyUsages: []x509.ExtKeyUsage{usage},
	})
	if err != nil {
		return fmt.Errorf("certificate %q: %w", leaf.Subject, err)
	}
	for _, chain := range chains {
		for _, c := range chain {
			if t.isRevoked(c) {
				return fmt.Errorf("certificate %q is revoked", c.Subject)
			}
		}
	}
	if t.verifyHost {
		return verifyHost(leaf, host)
	}
	return nil
}

func (t *trust) isRevoked(c *x509.Certificate) bool {
	if len(t.revoked) == 0 {
		return false
	}
	var issuer pkix.RDNSequence
	_, err := asn1.Unmarshal(c.RawIssuer, &issuer)
	return err != nil || t.revoked[serial{issuer.String(), c.SerialNumber.String()}]
}

// verifyHost falls back on the common name if a certificate lists no DNS names,
// as Java does: keytool writes none unless asked.
func verifyHost(leaf *x509.Certificate, host string) error {
	named := *leaf
	if len(named.DNSNames) == 0 {
		named.DNSNames = []string{leaf.Subject.CommonName}
	}
	if named.VerifyHostname(host) != nil {
		return fmt.Errorf("certificate %q is for %q and %v, not %q; reissue it or set verify_host_name to false",
			leaf.Subject, named.DNSNames, leaf.IPAddresses, host)
	}
	return nil
}

func newPool(certificates []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, c := range certificates {
		pool.AddCert(c)
	}
	return pool
}

// readRevocations takes the lists on the operator's word, without checking their
// signatures or dates: they can only ever refuse a peer.
func readRevocations(data []byte) (revocations, error) {
	var lists [][]byte
	for _, block := range keystore.Blocks(data) {
		if block.Type == "X509 CRL" {
			lists = append(lists, block.Bytes)
		}
	}
	if lists == nil {
		lists = [][]byte{data}
	}
	all := revocations{revoked: map[serial]bool{}}
	for _, der := range lists {
		list, err := x509.ParseDERCRL(der) //nolint:staticcheck // its successor refuses the version 1 lists that openssl writes
		if err != nil {
			return all, errors.New("it is not a revocation list in PEM or DER")
		}
		issuer := list.TBSCertList.Issuer.String()
		for _, entry := range list.TBSCertList.RevokedCertificates {
			all.revoked[serial{issuer, entry.SerialNumber.String()}] = true
		}
		if next := list.TBSCertList.NextUpdate; !next.IsZero() && (all.nextUpdate.IsZero() || next.Before(all.nextUpdate)) {
			all.nextUpdate = next
		}
	}
	return all, nil
}

// hostOf drops the port, if any, from an address.
func hostOf(address string) string {
	if host, _, err := net.SplitHostPort(address); err == nil {
		return host
	}
	return address
}
