package jaas

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/amqd/amqd/internal/auth/directory"
	"github.com/amqd/amqd/internal/textfile"
)

type passwordCredentials struct{ user, password string }

func (c passwordCredentials) User() string                   { return c.user }
func (c passwordCredentials) HasPassword() bool              { return c.password != "" }
func (c passwordCredentials) Certificate() *x509.Certificate { return nil }

func (c passwordCredentials) CheckPassword(_, password string) error {
	if c.password != password {
		return errors.New("wrong password")
	}
	return nil
}

func (c passwordCredentials) AskDirectory(ctx context.Context, logins *directory.Logins) (directory.User, error) {
	return logins.Login(ctx, c.user, c.password)
}

var abbreviations = strings.NewReplacer(
	"USERS", prefix+"PropertiesLoginModule",
	"FILES", prefix+`properties.user="${activemq.conf}${/}users" `+prefix+"properties.group=groups",
	"GUEST", prefix+"GuestLoginModule",
)

// load reads the realm "r" from files that encode has saved.
func load(t *testing.T, config, users string, encode func(string) string) (*Realm, error) {
	dir := t.TempDir()
	for name, text := range map[string]string{"login.config": abbreviations.Replace(config), "users": users, "groups": "a=ann\nb = bob , \\\n  ann\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(encode(text)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return Load(filepath.Join(dir, "login.config"), "r", nil)
}

func plain(text string) string { return text }

func outcome(r *Realm, password string) string {
	if identity, err := r.Login(context.Background(), passwordCredentials{"ann", password}); err == nil {
		return fmt.Sprint(identity.Name, identity.Groups)
	}
	return "-"
}

func TestFlags(t *testing.T) {
	// The outcomes are for the right password, a wrong one and none.
	for modules, want := range map[string]string{
		"USERS required FILES;":                                               "ann[a b] - -",
		"USERS optional FILES;":                                               "ann[a b] - -",
		"USERS sufficient FILES; GUEST sufficient;":                           "ann[a b] guest[guests] guest[guests]",
		"USERS optional FILES; GUEST optional;":                               "ann[a b guests] guest[guests] guest[guests]",
		"USERS required FILES; GUEST sufficient;":                             "ann[a b guests] - -",
		"GUEST sufficient credentialsInvalidate=true; USERS requisite FILES;": "ann[a b] - guest[guests]",
		"GUEST required credentialsInvalidate=true; USERS optional FILES;":    "ann[a b] - guest[guests]",
	} {
		r, err := load(t, "r {"+modules+"};", "ann=right", plain)
		if err != nil {
			t.Fatal(err)
		}
		if got := outcome(r, "right") + " " + outcome(r, "wrong") + " " + outcome(r, ""); got != want {
			t.Errorf("%s\ngot  %s\nwant %s", modules, got, want)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const config = "/* a\n licence */\nunused { com.example.Other required; };\n\"r\" { // ours\n USERS REQUIRED\n FILES;\n};\n"
	encoder := func(encode func(string) (string, error)) func(string) string {
		return func(text string) string {
			encoded, _ := encode(text)
			return encoded
		}
	}
	for name, encode := range map[string]func(string) string{
		"plain":        plain,
		"BOM and CRLF": func(text string) string { return "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n") },
		"UTF-16":       encoder(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String),
	} {
		r, err := load(t, config, "ann : é${x}\\u0041\n# comment\n", encode)
		if err != nil || outcome(r, "é${x}A") != "ann[a b]" {
			t.Errorf("%s: ann cannot log in: %v", name, err)
		}
	}
}

func TestProblemsAreNamed(t *testing.T) {
	t.Setenv("ACTIVEMQ_ENCRYPTION_PASSWORD", "")
	for config, want := range map[string]string{
		"r {\ncom.example.Kerberos required password=hunter2; };": "line 2: the login module com.example.Kerberos is not supported",

		"activemq { GUEST required; };":                     `its realms are ["activemq"]`,
		"r { GUEST needed; };":                              "line 1: expected required, requisite",
		"r { GUEST required\n password \"hunter2\"; };":     `line 2: expected "="`,
		"r { GUEST required; }":                             `expected ";"`,
		"r { GUEST required; }; r { };":                     "defined twice",
		"r { USERS required; };":                            "properties.user is missing",
		"r { USERS required FILES baseDir=\"${unset}\"; };": "${unset} has no value",
		"r { USERS required FILES decrypt=true; };":         "ACTIVEMQ_ENCRYPTION_PASSWORD is not set",
	} {
		_, err := load(t, config, "ann=ENC(hunter2)", plain)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q and no secret", config, err, want)
		}
	}
}

func FuzzReaders(f *testing.F) {
	f.Add(abbreviations.Replace("/**/ r { USERS required FILES; }; //"))
	f.Add(`CN=a\,b + O="c, \"d\"", C=DE`)
	f.Add("a=b\\\n c\n\\u0041:d")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := parseConfig(text); err != nil && !strings.HasPrefix(err.Error(), "line ") {
			t.Errorf("the error has no line: %v", err)
		}
		_, _ = textfile.ParseProperties([]byte(text)) // must not panic
		if name, err := normalizeName(text); err == nil {
			if again, err := normalizeName(name); again != name {
				t.Errorf("%q became %q and then %q (%v)", text, name, again, err)
			}
		}
	})
}
