package jasypt

import (
	"strings"
	"testing"
)

// Jasypt 1.9.3 made these from "s3crét" with the password "open sesame".
var vectors = map[string]string{
	"PBEWithMD5AndDES":            "ENC(35j3pvh50RtWSlfUOmCa5Q==)",
	"PBEWITHSHA1ANDDESEDE":        "ENC(USZ8C26k8vkPWVi/78HzLg==)",
	"PBEWITHHMACSHA256ANDAES_256": "ENC(bLPUtPixT2ltcGPBsqAEmqRTGWv9ubCxR0MEoXB4lAUNTdEvKWU8z95jSRlOb879)",
	"PBEWithHmacSHA512AndAES_128": "ENC(mBYm6Oyg98r70KOTVuiWyFZ4ueALFUvM8T7vZ12042iaR9dJfHzsWBQp+jBY9qph)",
}

func TestDecryptsWhatJasyptWrote(t *testing.T) {
	for algorithm, value := range vectors {
		if got, err := Decrypt(value, "open sesame", algorithm); got != "s3crét" || err != nil {
			t.Errorf("%s: got %q, %v", algorithm, got, err)
		}
		if got, err := Decrypt(value, "open barley", algorithm); err == nil {
			t.Errorf("%s: a wrong password gave %q", algorithm, got)
		}
	}
}

func TestNamesTheCause(t *testing.T) {
	for _, c := range []struct{ value, password, algorithm, want string }{
		{vectors["PBEWithMD5AndDES"], "", "", PasswordVariable},
		{"ENC(!)", "p", "", "base64"},
		{"ENC(AAAA)", "p", "", "is wrong"},
		{"ENC(AAAA)", "p", "ROT13", "unknown encryption algorithm"},
	} {
		if _, err := Decrypt(c.value, c.password, c.algorithm); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("Decrypt(%q, %q, %q) = %v, want %q", c.value, c.password, c.algorithm, err, c.want)
		}
	}
}

func FuzzDecrypt(f *testing.F) {
	for algorithm, value := range vectors {
		f.Add(value, algorithm)
	}
	f.Fuzz(func(t *testing.T, value, algorithm string) {
		if text, err := Decrypt(value, "open sesame", algorithm); err != nil && text != "" {
			t.Errorf("got both %q and %v", text, err)
		}
	})
}
