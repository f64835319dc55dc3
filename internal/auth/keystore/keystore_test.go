package keystore

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
)

func read(t testing.TB, name string) []byte {
	data, err := os.ReadFile("../testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestTrusted(t *testing.T) {
	for name, want := range map[string][]string{
		"trust.jks": {"Authority"}, "broker.jks": {"localhost"}, "trust.p12": {"localhost"},
		"client.p12": {"localhost", "ann"}, // not the authority, which only signed the key
		"client.pem": {"ann", "Authority"},
	} {
		certificates, err := Trusted(read(t, name), "storepass")
		var got []string
		for _, c := range certificates {
			got = append(got, c.Subject.CommonName)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: trusts %q (%v), want %q", name, got, err, want)
		}
	}
}

func TestIdentityHasItsChainAndNoMore(t *testing.T) {
	bom := []byte("\uFEFF")
	jumbled := slices.Concat(bom, read(t, "ca.pem"), read(t, "broker.pem"), read(t, "client-key.pem"), bom, read(t, "client.pem"))
	jumbled = bytes.ReplaceAll(bytes.ReplaceAll(jumbled, []byte("\r"), nil), []byte("\n"), []byte("\r\n"))
	chain := Blocks(read(t, "client.pem"))
	for name, data := range map[string][]byte{"PKCS12": read(t, "client.p12"), "jumbled PEM": jumbled} {
		got, err := Identities(data, "storepass", "")
		if err != nil || len(got) != 1 || !slices.EqualFunc(got[0].Certificate, [][]byte{chain[0].Bytes, chain[1].Bytes}, bytes.Equal) {
			t.Errorf("%s: the chain is wrong: %v", name, err)
		}
	}
}

func TestProblemsAreNamed(t *testing.T) {
	for _, name := range []string{"trust.jks", "trust.p12", "client.p12"} {
		if _, err := Trusted(read(t, name), "wrong"); !errors.Is(err, ErrPassword) {
			t.Errorf("%s with a wrong password: %v", name, err)
		}
	}
	for want, data := range map[string][]byte{
		`key "broker": the password`: read(t, "broker.jks"),
		"holds no private key":       read(t, "trust.jks"),
		"no certificate belongs":     slices.Concat(read(t, "broker.pem"), read(t, "client-key.pem")),
		"key is encrypted":           bytes.ReplaceAll(read(t, "client-key.pem"), []byte("PRIVATE"), []byte("ENCRYPTED PRIVATE")),
		"not a JKS, PKCS12 or PEM":   nil,
	} {
		if _, err := Identities(data, "storepass", ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// With no store password the digest goes unchecked, so damage reaches the JKS reader.
func FuzzStores(f *testing.F) {
	for _, name := range []string{"broker.jks", "trust.jks", "client.pem", "client-key.pem"} {
		f.Add(read(f, name))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		identities, _ := Identities(data, "", "keypass")
		for _, id := range identities {
			if id.PrivateKey == nil || len(id.Certificate) == 0 {
				t.Errorf("an identity is incomplete: %+v", id)
			}
		}
		if certificates, err := Trusted(data, ""); err == nil && slices.Contains(certificates, nil) {
			t.Error("a nil certificate is trusted")
		}
	})
}
