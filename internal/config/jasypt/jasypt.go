// Package jasypt opens the ENC(...) values that `activemq encrypt` writes.
//
// The schemes are weak and unauthenticated. They are read so that existing
// files keep working, and amqd never writes them.
package jasypt

import (
	"bytes"
	"cmp"
	"crypto/aes"
	"crypto/cipher"
	"crypto/des"
	"crypto/md5"
	"crypto/pbkdf2"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// The environment variables that hold the key and, optionally, the algorithm.
const (
	PasswordVariable  = "ACTIVEMQ_ENCRYPTION_PASSWORD"
	AlgorithmVariable = "ACTIVEMQ_ENCRYPTION_ALGORITHM"
)

const iterations = 1000 // Jasypt's default

var errWrongKey = errors.New("cannot decrypt an ENC(...) value: the encryption password or algorithm is wrong")

// IsEncrypted reports whether value has the form ENC(...).
func IsEncrypted(value string) bool {
	value = strings.TrimSpace(value)
	return strings.HasPrefix(value, "ENC(") && strings.HasSuffix(value, ")")
}

// Decrypt returns the text in an ENC(...) value. An empty algorithm means PBEWithMD5AndDES.
func Decrypt(value, password, algorithm string) (string, error) {
	if password == "" {
		return "", errors.New("cannot decrypt an ENC(...) value: set " + PasswordVariable)
	}
	encoded := strings.TrimSuffix(strings.TrimPrefix(strings.TrimSpace(value), "ENC("), ")")
	data, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
	if err != nil {
		return "", errors.New("an ENC(...) value must hold base64")
	}
	var mode cipher.BlockMode
	name := strings.ToUpper(cmp.Or(strings.TrimSpace(algorithm), "PBEWithMD5AndDES"))
	switch aesName := aesAlgorithm.FindStringSubmatch(name); {
	case name == "PBEWITHMD5ANDDES":
		mode, data, err = md5AndDES(data, password)
	case name == "PBEWITHSHA1ANDDESEDE":
		mode, data, err = sha1AndTripleDES(data, password)
	case aesName != nil:
		mode, data, err = hmacAndAES(data, password, digests[aesName[1]], aesKeySizes[aesName[2]])
	default:
		err = fmt.Errorf("unknown encryption algorithm %.60q; amqd reads PBEWithMD5AndDES, "+
			"PBEWithSHA1AndDESede and PBEWithHmacSHA<n>AndAES_<n>", algorithm)
	}
	if err != nil {
		return "", err
	}
	return open(mode, data)
}

// open decrypts data and strips its padding, which is the only sign of a right key.
func open(mode cipher.BlockMode, data []byte) (string, error) {
	if len(data) == 0 || len(data)%mode.BlockSize() != 0 {
		return "", errWrongKey
	}
	mode.CryptBlocks(data, data)
	pad := data[len(data)-1]
	text, padded := bytes.CutSuffix(data, bytes.Repeat([]byte{pad}, int(pad)))
	if !padded || pad == 0 || int(pad) > mode.BlockSize() || !utf8.Valid(text) {
		return "", errWrongKey
	}
	return string(text), nil
}

// md5AndDES is PBES1 of RFC 8018. The data begins with the salt.
func md5AndDES(data []byte, password string) (cipher.BlockMode, []byte, error) {
	if len(data) < des.BlockSize {
		return nil, nil, errWrongKey
	}
	key := rehash(md5.New(), append([]byte(password), data[:des.BlockSize]...))
	block, err := des.NewCipher(key[:8])
	if err != nil {
		return nil, nil, err
	}
	return cipher.NewCBCDecrypter(block, key[8:]), data[des.BlockSize:], nil
}

// sha1AndTripleDES derives its key as RFC 7292 does. The data begins with the salt.
func sha1AndTripleDES(data []byte, password string) (cipher.BlockMode, []byte, error) {
	if len(data) < des.BlockSize {
		return nil, nil, errWrongKey
	}
	salt := data[:des.BlockSize]
	block, err := des.NewTripleDESCipher(pkcs12Derive(1, password, salt, 24))
	if err != nil {
		return nil, nil, err
	}
	return cipher.NewCBCDecrypter(block, pkcs12Derive(2, password, salt, des.BlockSize)), data[des.BlockSize:], nil
}

var (
	aesAlgorithm = regexp.MustCompile(`^PBEWITHHMACSHA(1|224|256|384|512)ANDAES_(128|256)$`)
	aesKeySizes  = map[string]int{"128": 16, "256": 32}
	digests      = map[string]func() hash.Hash{
		"1": sha1.New, "224": sha256.New224, "256": sha256.New, "384": sha512.New384, "512": sha512.New,
	}
)

// hmacAndAES is PBES2 of RFC 8018. The data begins with the salt and the IV.
func hmacAndAES(data []byte, password string, digest func() hash.Hash, keySize int) (cipher.BlockMode, []byte, error) {
	const n = aes.BlockSize
	if len(data) < 2*n {
		return nil, nil, errWrongKey
	}
	key, err := pbkdf2.Key(digest, password, data[:n], iterations, keySize)
	if err != nil {
		return nil, nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, nil, err
	}
	return cipher.NewCBCDecrypter(block, data[n:2*n]), data[2*n:], nil
}

// pkcs12Derive is appendix B.2 of RFC 7292, which no Go library exports. Jasypt takes only ASCII passwords.
func pkcs12Derive(purpose byte, password string, salt []byte, size int) []byte {
	const v = sha1.BlockSize
	fill := func(b []byte, n int) []byte { return bytes.Repeat(b, n/len(b)+1)[:n] }
	var wide []byte
	for _, c := range []byte(password + "\x00") {
		wide = append(wide, 0, c)
	}
	input := slices.Concat(fill(salt, v), fill(wide, (len(wide)+v-1)/v*v))
	var out []byte
	for len(out) < size {
		sum := rehash(sha1.New(), append(fill([]byte{purpose}, v), input...))
		out = append(out, sum...)
		addend := fill(sum, v)
		for block := range slices.Chunk(input, v) {
			for i, carry := v-1, 1; i >= 0; i-- {
				carry += int(block[i]) + int(addend[i])
				block[i], carry = byte(carry), carry>>8
			}
		}
	}
	return out[:size]
}

func rehash(h hash.Hash, data []byte) []byte {
	for range iterations {
		h.Reset()
		h.Write(data)
		data = h.Sum(nil)
	}
	return data
}
