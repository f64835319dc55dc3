package textfile

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func readProperties(t *testing.T, content string) (map[string]string, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "f")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	data, err := Read(path)
	if err != nil {
		t.Fatal(err)
	}
	parsed, err := ParseProperties(data)
	if err != nil {
		return nil, err
	}
	return parsed.Map(), nil
}

func utf16(t *testing.T, order unicode.Endianness, mark unicode.BOMPolicy, text string) string {
	t.Helper()
	wide, err := unicode.UTF16(order, mark).NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return wide
}

func TestPropertiesAsPeopleSaveThem(t *testing.T) {
	const clean = "ann = é${x}\\u0041\nadmins = ann,\\\n  bob\n"
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	want := map[string]string{"ann": "é${x}A", "admins": "ann,bob"}
	for name, content := range map[string]string{
		"clean":                clean,
		"byte order mark":      "\uFEFF" + clean,
		"CRLF":                 windows,
		"CR":                   strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16LE":             utf16(t, unicode.LittleEndian, unicode.UseBOM, windows),
		"UTF-16BE":             utf16(t, unicode.BigEndian, unicode.UseBOM, clean),
		"a last backslash":     strings.TrimSpace(clean) + `\`,
		"a comment in Latin-1": " # by J\xfcrgen\n" + clean,
	} {
		if got, err := readProperties(t, content); err != nil || !maps.Equal(got, want) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestNoEncodingIsGuessed(t *testing.T) {
	for content, want := range map[string]string{
		"ann=a\nbob=s\xe9cret\n": "line 2 is not UTF-8",
		utf16(t, unicode.LittleEndian, unicode.IgnoreBOM, "ann=secret\n"): "line 1 is not UTF-8",
	} {
		_, err := readProperties(t, content)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "cret") {
			t.Errorf("%q: got %v, want %q and no password", content, err, want)
		}
	}
}
