package session

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"
)

// A Token is the secret that a browser holds: NODE.RUN.RANDOM, with the node's id in hex. Any text may be offered as one.
type Token string

func newToken(node, run string) Token {
	return Token(hex.EncodeToString([]byte(node)) + "." + run + "." + rand.Text())
}

// Node returns the id of the node that holds the session. It is empty outside a group.
func (t Token) Node() string {
	encoded, _, _ := strings.Cut(string(t), ".")
	node, _ := hex.DecodeString(encoded) // a bad token names a node that does not know it
	return string(node)
}

// An ID names a session, and does not give away its token.
type ID struct {
	Run    string `json:"run"` // of the process that holds it
	Digest string `json:"digest"`
}

// ID returns the name of the token's session.
func (t Token) ID() ID {
	_, rest, _ := strings.Cut(string(t), ".")
	run, _, _ := strings.Cut(rest, ".")
	digest := sha256.Sum256([]byte("id " + t))
	return ID{Run: strings.Clone(run[:min(len(run), runLength)]), Digest: hex.EncodeToString(digest[:])}
}

// A Login is what was given at the sign-in, and whom it turned out to be.
type Login struct {
	User, Password string
	OverTLS        bool
	Name           string
}

// Neither of the constructors fails on a key of 32 bytes.
func (t Token) cipher() cipher.AEAD {
	key := sha256.Sum256([]byte("key " + t))
	block, _ := aes.NewCipher(key[:])
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

func (t Token) encrypt(login Login) []byte {
	plain, _ := json.Marshal(login) // cannot fail on these types
	return t.cipher().Seal(nil, nil, plain, nil)
}

// Decrypt reads what [Table.Use] has returned for the token's ID.
func (t Token) Decrypt(encrypted []byte) (login Login, _ error) {
	plain, err := t.cipher().Open(nil, nil, encrypted, nil)
	if err != nil {
		return login, ErrUnknown
	}
	err = json.Unmarshal(plain, &login)
	return login, err
}
