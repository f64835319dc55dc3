// Package keystore reads keys and certificates from JKS, PKCS12 and PEM files.
//
// The format is told by content, since Classic ships both kinds of store as ".ks".
// No error holds a password. What to trust a certificate for is the caller's concern.
package keystore

import (
	"bytes"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	"software.sslmate.com/src/go-pkcs12"
)

// ErrPassword is returned for a store or key that the given password does not open.
var ErrPassword = errors.New("the password is wrong, or the file is damaged")

// Identities returns each private key in a store with its certificate chain.
// keyPassword opens the keys of a JKS store, and defaults to password.
func Identities(data []byte, password, keyPassword string) ([]tls.Certificate, error) {
	identities, err := readIdentities(data, password, keyPassword)
	if err == nil && len(identities) == 0 {
		err = errors.New("it holds no private key")
	}
	return identities, withRemedy(err)
}

// withRemedy adds to the errors of crypto/x509, which have no type, what to do about them.
func withRemedy(err error) error {
	if err == nil || !strings.Contains(err.Error(), "x509: ") {
		return err
	}
	return fmt.Errorf("%w; a JVM may accept this, but amqd needs it issued again, "+
		"with an RSA, EC or Ed25519 key and a positive serial number", err)
}

func readIdentities(data []byte, password, keyPassword string) ([]tls.Certificate, error) {
	switch {
	case isJavaStore(data):
		return jksIdentities(data, password, keyPassword)
	case isPEM(data):
		return pemIdentities(data)
	}
	key, leaf, others, err := pkcs12.DecodeChain(data, password)
	if err != nil {
		return nil, pkcs12Error(data, err)
	}
	chain, _, err := chainFor(key, append(others, leaf))
	return []tls.Certificate{identity(key, chain)}, err
}

// Trusted returns the certificates that a store vouches for. As in Java, those of a
// JKS or PKCS12 store are its trusted entries and the first certificate of each key.
func Trusted(data []byte, password string) ([]*x509.Certificate, error) {
	certificates, err := readTrusted(data, password)
	if err == nil && len(certificates) == 0 {
		err = errors.New("it holds no certificate")
	}
	return certificates, withRemedy(err)
}

func readTrusted(data []byte, password string) ([]*x509.Certificate, error) {
	switch {
	case isJavaStore(data):
		return jksTrusted(data, password)
	case isPEM(data):
		return pemCertificates(data)
	}
	if certificates, err := x509.ParseCertificates(data); err == nil {
		return certificates, nil
	}
	key, leaf, others, err := pkcs12.DecodeChain(data, password)
	if err != nil {
		certificates, trustErr := pkcs12.DecodeTrustStore(data, password)
		if trustErr != nil {
			return nil, pkcs12Error(data, trustErr)
		}
		return certificates, nil
	}
	chain, rest, err := chainFor(key, append(others, leaf))
	if err != nil {
		return nil, err
	}
	return append(rest, chain[0]), nil
}

func pkcs12Error(data []byte, err error) error {
	const derSequence = 0x30
	switch {
	case len(data) == 0 || data[0] != derSequence:
		return errors.New("it is not a JKS, PKCS12 or PEM file")
	case errors.Is(err, pkcs12.ErrIncorrectPassword), errors.Is(err, pkcs12.ErrDecryption):
		return ErrPassword
	default:
		return err
	}
}

// chainFor picks key's certificate and its issuers from a list in any order, and returns the rest.
func chainFor(key crypto.PrivateKey, unordered []*x509.Certificate) (chain, rest []*x509.Certificate, err error) {
	signer, ok := key.(crypto.Signer)
	if !ok {
		return nil, nil, fmt.Errorf("a %T cannot sign; use an RSA, EC or Ed25519 key", key)
	}
	rest = slices.Clone(unordered)
	wanted := func(c *x509.Certificate) bool {
		public, ok := c.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
		return ok && public.Equal(signer.Public())
	}
	for i := slices.IndexFunc(rest, wanted); i >= 0; i = slices.IndexFunc(rest, wanted) {
		last := rest[i]
		chain = append(chain, last)
		rest = slices.Delete(rest, i, i+1)
		if bytes.Equal(last.RawIssuer, last.RawSubject) {
			break
		}
		wanted = func(c *x509.Certificate) bool { return bytes.Equal(c.RawSubject, last.RawIssuer) }
	}
	if chain == nil {
		return nil, nil, errors.New("no certificate belongs to the private key")
	}
	return chain, rest, nil
}

func identity(key crypto.PrivateKey, chain []*x509.Certificate) tls.Certificate {
	id := tls.Certificate{PrivateKey: key}
	for _, c := range chain {
		id.Certificate = append(id.Certificate, c.Raw)
	}
	return id
}

func isPEM(data []byte) bool { return bytes.Contains(data, []byte("-----BEGIN ")) }

// Blocks returns the PEM blocks in data, passing over byte order marks and other text.
func Blocks(data []byte) []*pem.Block {
	var blocks []*pem.Block
	data = bytes.ReplaceAll(data, []byte("\uFEFF"), nil)
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block)
	}
	return blocks
}

func pemCertificates(data []byte) ([]*x509.Certificate, error) {
	var certificates []*x509.Certificate
	for _, block := range Blocks(data) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		c, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("certificate %d: %w", len(certificates)+1, err)
		}
		certificates = append(certificates, c)
	}
	return certificates, nil
}

func pemIdentities(data []byte) ([]tls.Certificate, error) {
	certificates, err := pemCertificates(data)
	if err != nil {
		return nil, err
	}
	var identities []tls.Certificate
	for _, block := range Blocks(data) {
		if !strings.HasSuffix(block.Type, "PRIVATE KEY") {
			continue
		}
		key, err := pemKey(block)
		if err != nil {
			return nil, err
		}
		chain, _, err := chainFor(key, certificates)
		if err != nil {
			return nil, err
		}
		identities = append(identities, identity(key, chain))
	}
	return identities, nil
}

func pemKey(block *pem.Block) (crypto.PrivateKey, error) {
	switch {
	case block.Type == "ENCRYPTED PRIVATE KEY", block.Headers["DEK-Info"] != "":
		return nil, errors.New("the PEM key is encrypted; decrypt it with `openssl pkey`, or use a PKCS12 store")
	case block.Type == "RSA PRIVATE KEY":
		return x509.ParsePKCS1PrivateKey(block.Bytes)
	case block.Type == "EC PRIVATE KEY":
		return x509.ParseECPrivateKey(block.Bytes)
	default:
		return x509.ParsePKCS8PrivateKey(block.Bytes)
	}
}
