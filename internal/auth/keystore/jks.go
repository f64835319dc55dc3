package keystore

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/sha1"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"unicode/utf16"

	"golang.org/x/crypto/cryptobyte"
)

// A JKS file is, in big-endian order:
//
//	magic:4 version:4 count:4 entry... SHA-1(password, digestSalt, all before)
//	entry:       tag:4 alias:2+n date:8, then key:4+n count:4 certificate... or one certificate
//	certificate: type:2+n DER:4+n
const (
	jksMagic   = "\xfe\xed\xfe\xed"
	jceksMagic = "\xce\xce\xce\xce"
	jksVersion = 2
	digestSalt = "Mighty Aphrodite"

	keyTag         = 1
	certificateTag = 2
)

var errDamagedJKS = errors.New("the JKS store is damaged")

type jksEntry struct {
	alias string
	key   []byte // still protected; nil in a trusted certificate's entry
	chain []*x509.Certificate
}

func isJavaStore(data []byte) bool {
	return bytes.HasPrefix(data, []byte(jksMagic)) || bytes.HasPrefix(data, []byte(jceksMagic))
}

func jksIdentities(data []byte, password, keyPassword string) ([]tls.Certificate, error) {
	entries, err := readJKS(data, password)
	if err != nil {
		return nil, err
	}
	var identities []tls.Certificate
	for _, entry := range entries {
		if entry.key == nil {
			continue
		}
		key, err := openKey(entry.key, cmp.Or(keyPassword, password))
		if err != nil {
			return nil, fmt.Errorf("key %q: %w", entry.alias, err)
		}
		identities = append(identities, identity(key, entry.chain))
	}
	return identities, nil
}

func jksTrusted(data []byte, password string) ([]*x509.Certificate, error) {
	entries, err := readJKS(data, password)
	var certificates []*x509.Certificate
	for _, entry := range entries {
		certificates = append(certificates, entry.chain[0])
	}
	return certificates, err
}

// readJKS, like Java, leaves the digest unchecked if there is no password.
func readJKS(data []byte, password string) ([]jksEntry, error) {
	if bytes.HasPrefix(data, []byte(jceksMagic)) {
		return nil, errors.New("JCEKS is not supported; convert it with `keytool -importkeystore -deststoretype PKCS12`")
	}
	if len(data) < sha1.Size {
		return nil, errDamagedJKS
	}
	body := data[:len(data)-sha1.Size]
	digest := data[len(data)-sha1.Size:]
	if password != "" && !bytes.Equal(digest, passwordDigest(password, []byte(digestSalt), body)) {
		return nil, ErrPassword
	}
	s := cryptobyte.String(body)
	var version, count uint32
	if !s.Skip(len(jksMagic)) || !s.ReadUint32(&version) || !s.ReadUint32(&count) || version != jksVersion {
		return nil, errDamagedJKS
	}
	var entries []jksEntry
	for range count {
		entry, err := readEntry(&s)
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

func readEntry(s *cryptobyte.String) (jksEntry, error) {
	const dateSize = 8
	var tag uint32
	var alias cryptobyte.String
	if !s.ReadUint32(&tag) || !s.ReadUint16LengthPrefixed(&alias) || !s.Skip(dateSize) {
		return jksEntry{}, errDamagedJKS
	}
	entry := jksEntry{alias: string(alias)}
	count := uint32(1)
	switch tag {
	case certificateTag:
	case keyTag:
		complete := readBlob(s, &entry.key) && s.ReadUint32(&count)
		if !complete || count == 0 {
			return jksEntry{}, errDamagedJKS
		}
	default:
		return jksEntry{}, errDamagedJKS
	}
	for range count {
		var certificateType cryptobyte.String
		var der []byte
		if !s.ReadUint16LengthPrefixed(&certificateType) || !readBlob(s, &der) {
			return jksEntry{}, errDamagedJKS
		}
		c, err := x509.ParseCertificate(der)
		if err != nil {
			return jksEntry{}, fmt.Errorf("certificate %q: %w", entry.alias, err)
		}
		entry.chain = append(entry.chain, c)
	}
	return entry, nil
}

func readBlob(s *cryptobyte.String, blob *[]byte) bool {
	var length uint32
	return s.ReadUint32(&length) && s.ReadBytes(blob, int(length))
}

// openKey undoes JKS's key protection: a salt, the key XORed with a chain of
// digests that starts from the salt, and a digest of the key.
func openKey(protected []byte, password string) (crypto.PrivateKey, error) {
	var info struct {
		Algorithm pkix.AlgorithmIdentifier
		Data      []byte
	}
	if _, err := asn1.Unmarshal(protected, &info); err != nil || len(info.Data) < 2*sha1.Size {
		return nil, errDamagedJKS
	}
	end := len(info.Data) - sha1.Size
	pad := info.Data[:sha1.Size]
	key := slices.Clone(info.Data[sha1.Size:end])
	for block := range slices.Chunk(key, sha1.Size) {
		pad = passwordDigest(password, pad)
		subtle.XORBytes(block, block, pad)
	}
	if !bytes.Equal(info.Data[end:], passwordDigest(password, key)) {
		return nil, ErrPassword
	}
	return x509.ParsePKCS8PrivateKey(key)
}

func passwordDigest(password string, parts ...[]byte) []byte {
	var input []byte
	for _, unit := range utf16.Encode([]rune(password)) {
		input = binary.BigEndian.AppendUint16(input, unit)
	}
	digest := sha1.Sum(append(input, slices.Concat(parts...)...))
	return digest[:]
}
