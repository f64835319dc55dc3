package auth

import (
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/crypto/bcrypt"
)

// passwordChecks records what the password of one login was compared with.
//
// A principal keeps this record and not the password. After a reload its credentials are put to the
// new users, and pass wherever they passed at the login, and nowhere else.
type passwordChecks struct {
	hadPassword bool
	userExists  bool     // a source has a password for the name that was given
	matched     []string // the owners, such as files, whose password for that name was given
	secrets     []secret // what those owners had for the password then
	hashCost    int      // of the hash that was computed, if any

	answers map[string]*directoryAnswer // of the directories that admitted the user, by their rules
	cause   error                       // why a directory refused, if the operator should know

	// final is set when the login is over. The fields above then answer for the password, and never change.
	final bool
	// sameSecret is set in a copy of a final record, which then answers only for an owner that has kept its password.
	sameSecret bool
}

// A secret is the digest of a password or of a hash, as its owner holds it.
type secret [sha256.Size]byte

// isFromDirectory reports whether a directory has accepted the password.
func (p *passwordChecks) isFromDirectory() bool { return len(p.answers) > 0 }

func (c Credentials) hasPassword() bool {
	return c.Password != "" || c.checks != nil && c.checks.hadPassword
}

// withoutPassword ends the login, and returns the credentials to keep.
func (c Credentials) withoutPassword() Credentials {
	c.checks.final = true
	c.Password = ""
	return c
}

// checkPassword returns ErrLogin unless the client gave the password that owner has for its name.
// It compares digests, so that its time tells nothing even of the length.
func (c Credentials) checkPassword(owner, password string) error {
	wanted := sha256.Sum256([]byte(password))
	return c.check(owner, wanted, 0, func() bool {
		given := sha256.Sum256([]byte(c.Password))
		return hmac.Equal(given[:], wanted[:])
	})
}

// checkHash is checkPassword for an owner that has only a hash.
func (c Credentials) checkHash(owner string, hash *passwordHash) error {
	return c.check(owner, sha256.Sum256(hash.encoded), hash.cost, func() bool { return hash.verify(c.Password) })
}

func (c Credentials) check(owner string, held secret, hashCost int, compare func() bool) error {
	record := c.checks
	if record == nil {
		record = new(passwordChecks)
	}
	if record.final {
		isCurrent := !record.sameSecret || slices.Contains(record.secrets, held)
		if isCurrent && slices.Contains(record.matched, owner) {
			return nil
		}
		return ErrLogin
	}
	record.userExists = true
	record.hashCost = max(record.hashCost, hashCost)
	if !compare() {
		return ErrLogin
	}
	record.matched = append(record.matched, owner)
	record.secrets = append(record.secrets, held)
	return nil
}

// A passwordHash is a bcrypt hash. It remembers a digest of the password that last
// matched, since pools, probes and HTTP clients log in over and over.
type passwordHash struct {
	encoded   []byte
	cost      int
	lastMatch atomic.Pointer[[]byte]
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

// verify skips bcrypt for the password that it last accepted.
func (h *passwordHash) verify(password string) bool {
	mac := hmac.New(sha256.New, h.encoded)
	mac.Write([]byte(password))
	digest := mac.Sum(nil)
	if known := h.lastMatch.Load(); known != nil && hmac.Equal(*known, digest) {
		return true
	}
	if !h.compute(password) {
		return false
	}
	h.lastMatch.Store(&digest)
	return true
}

func (h *passwordHash) compute(password string) bool {
	return bcrypt.CompareHashAndPassword(h.encoded, []byte(password)) == nil
}
