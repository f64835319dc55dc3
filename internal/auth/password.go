package auth

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/crypto/bcrypt"
)

// A claim is what a client offered at its login. Once settled it holds no password,
// only which sources accepted it, so that it can be put to reloaded users again
// without ever passing where it first failed.
type claim struct {
	user        string
	password    string
	hasPassword bool
	overTLS     bool
	certificate *x509.Certificate

	namesUser bool // a source has a password for user
	isSettled bool
	accepted  []string // the sources whose password the client knew
	hashCost  int      // of the hash that was computed, if any
}

func (c *claim) User() string                   { return c.user }
func (c *claim) HasPassword() bool              { return c.hasPassword }
func (c *claim) Certificate() *x509.Certificate { return c.certificate }

// PasswordMatches compares digests, so that its time tells nothing even of the length.
func (c *claim) PasswordMatches(source, password string) bool {
	return c.prove(source, func() bool {
		given, wanted := sha256.Sum256([]byte(c.password)), sha256.Sum256([]byte(password))
		return hmac.Equal(given[:], wanted[:])
	})
}

func (c *claim) knowsHashed(hash *passwordHash) bool {
	return c.prove(inlineSource, func() bool {
		c.hashCost = hash.cost
		return hash.matches(c.password)
	})
}

func (c *claim) prove(source string, matches func() bool) bool {
	if c.isSettled {
		return slices.Contains(c.accepted, source)
	}
	c.namesUser = true
	if !matches() {
		return false
	}
	c.accepted = append(c.accepted, source)
	return true
}

func (c *claim) settled() *claim {
	c.password, c.isSettled = "", true
	return c
}

// A passwordHash is a bcrypt hash. It remembers a digest of the password that last
// matched, since pools, probes and HTTP clients log in over and over.
type passwordHash struct {
	encoded []byte
	cost    int
	known   atomic.Pointer[[]byte]
}

func newPasswordHash(text string) (*passwordHash, error) {
	const length = 60
	encoded := []byte(strings.TrimSpace(text))
	cost, err := bcrypt.Cost(encoded)
	if err != nil || len(encoded) != length { // err would quote part of the secret
		return nil, errors.New("password_hash is not a bcrypt hash; make one with `htpasswd -nBC 10 NAME`")
	}
	return &passwordHash{encoded: encoded, cost: cost}, nil
}

func (h *passwordHash) matches(password string) bool {
	mac := hmac.New(sha256.New, h.encoded)
	mac.Write([]byte(password))
	digest := mac.Sum(nil)
	if known := h.known.Load(); known != nil && hmac.Equal(*known, digest) {
		return true
	}
	if !h.compute(password) {
		return false
	}
	h.known.Store(&digest)
	return true
}

func (h *passwordHash) compute(password string) bool {
	return bcrypt.CompareHashAndPassword(h.encoded, []byte(password)) == nil
}
