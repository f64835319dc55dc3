package auth

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/amqd/amqd/internal/config"
)

// sound returns a certificate in which a review finds nothing, for a test to spoil.
func sound(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}, Version: 3, PublicKeyAlgorithm: x509.ECDSA,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), RawSubject: []byte(name), RawIssuer: []byte("authority"),
	}
}

func TestReviewNamesWhatWillBeRefused(t *testing.T) {
	for name, c := range map[string]struct {
		spoil            func(*x509.Certificate)
		asOwn, asTrusted string
	}{
		"sound":   {func(*x509.Certificate) {}, "", ""},
		"expired": {func(c *x509.Certificate) { c.NotAfter = time.Unix(0, 0).UTC() }, `"CN=mq" expired on 1970-01-01`, "expired"},
		"early":   {func(c *x509.Certificate) { c.NotBefore = c.NotAfter }, "not valid until", "not valid until"},
		"SHA-1":   {func(c *x509.Certificate) { c.SignatureAlgorithm = x509.SHA1WithRSA }, "SHA1-RSA", ""},
		"an authority with SHA-1": {
			func(c *x509.Certificate) {
				c.SignatureAlgorithm, c.IsCA, c.RawIssuer = x509.SHA1WithRSA, true, c.RawSubject
			}, "", "SHA1-RSA",
		},
		"DSA":          {func(c *x509.Certificate) { c.PublicKeyAlgorithm = x509.DSA }, "DSA key", "DSA key"},
		"a short key":  {func(c *x509.Certificate) { c.PublicKey = &rsa.PublicKey{N: big.NewInt(255)} }, "8 bits", "8 bits"},
		"a client's":   {func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth} }, "serverAuth", ""},
		"no host name": {func(c *x509.Certificate) { c.DNSNames = nil }, "san=dns", ""},
	} {
		t.Run(name, func(t *testing.T) {
			certificate := sound("mq")
			c.spoil(certificate)
			wantError(t, reviewChain([]*x509.Certificate{certificate}, onListener, time.Now()), c.asOwn)
			wantError(t, reviewAnchor(certificate, time.Now()), c.asTrusted)
		})
	}
	wantError(t, reviewChain([]*x509.Certificate{sound("mq"), sound("authority")}, onListener, time.Now()), `"CN=authority" signs another`)
}

// selfSigned writes a certificate and its key, and returns the file's path.
func selfSigned(t *testing.T, template *x509.Certificate) string {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template.RawSubject = nil
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})...)
	path := filepath.Join(t.TempDir(), "keys.pem")
	wantError(t, os.WriteFile(path, text, 0o600), "")
	return path
}

func TestCheckWarnsOfExpiredCertificates(t *testing.T) {
	old := sound("old")
	old.NotAfter = time.Now().Add(-time.Minute)
	path := selfSigned(t, old)
	for demand, want := range map[config.ClientAuth][]string{config.ClientAuthNone: {"key_store"}, config.ClientAuthNeed: {"key_store", "trust_store"}} {
		report := Check(config.Config{Listeners: []config.Listener{{TLS: &config.TLS{KeyStore: path, TrustStore: path, ClientAuth: demand}}}})
		if len(report) != len(want) {
			t.Fatalf("client_auth %s: got %v", demand, report)
		}
		for i, setting := range want {
			if got := report[i].String(); !strings.Contains(got, "warning: listeners[0].tls."+setting+`: certificate "CN=old" expired`) {
				t.Errorf("client_auth %s: got %s", demand, got)
			}
		}
	}
}

func TestOverdueRevocationListIsNamed(t *testing.T) {
	rules := must(loadTLS(config.TLS{CRL: "testdata/revoked.pem"}, true))
	wantError(t, rules.review(onBridge, time.Now()), "")
	wantError(t, rules.review(onBridge, time.Now().AddDate(200, 0, 0)), "was to be replaced")
}

func TestClientsAuthorityCannotVouchForNodes(t *testing.T) {
	node := selfSigned(t, sound("node"))
	for trusted, want := range map[string]string{"testdata/ca.pem": `"CN=Authority" also vouches for clients`, node: ""} {
		wantError(t, Check(config.Config{
			Listeners:   []config.Listener{{TLS: &brokerTLS}},
			Replication: &config.Replication{TLS: &config.TLS{KeyStore: node, TrustStore: trusted}},
		}).Err(), want)
	}
}

func TestUnreadableCertificateHasARemedy(t *testing.T) {
	template := sound("mq")
	template.SerialNumber = big.NewInt(0x7e7e7e7e)
	path := selfSigned(t, template)
	block, _ := pem.Decode(must(os.ReadFile(path)))
	block.Bytes = bytes.Replace(block.Bytes, []byte("~~~~"), []byte("\xfe~~~"), 1) // which makes the serial number negative
	wantError(t, os.WriteFile(path, pem.EncodeToMemory(block), 0o600), "")
	_, err := loadTLS(config.TLS{TrustStore: path}, true)
	wantError(t, err, "negative serial number; a JVM may accept this")
}
