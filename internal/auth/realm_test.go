package auth

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"
	"golang.org/x/crypto/bcrypt"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/openwire"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// wantError wants none if text is empty.
func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if (err == nil) != (text == "") || err != nil && !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want %q", err, text)
	}
}

func newRealm(settings config.Security) *Realm { return must(NewRealm(settings, logrus.New())) }

// login does not sit out the wait after a failure, which gives nil.
func login(r *Realm, user, password string) *Principal {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	p, _ := r.Login(ctx, user, password, nil, "192.0.2.1:1")
	return p
}

func inlineUsers() []config.User {
	hash := must(bcrypt.GenerateFromPassword([]byte("bob's"), bcrypt.MinCost))
	return []config.User{
		{Name: "ann", Password: "ann's", Groups: []string{" admins", "users"}},
		{Name: "bob", PasswordHash: strings.Replace(string(hash), "$2a$", "$2y$", 1), Groups: []string{"users"}}, // as htpasswd marks it
	}
}

func TestInlineLogins(t *testing.T) {
	r := newRealm(config.Security{Users: inlineUsers(), Anonymous: &config.Anonymous{}})
	for _, c := range []struct{ user, password, group string }{
		{"ann", "ann's", "admins"}, {"bob", "bob's", "users"}, {"bob", "bob's", "users"}, {"", "", "anonymous"},
		{"ann", "bob's", ""}, {"ann", "", ""}, {"bob", "ann's", ""}, {"bob", "", ""}, {"Ann", "ann's", ""}, {"", "ann's", ""}, {"eve", "bob's", ""},
	} {
		if p := login(r, c.user, c.password); (p != nil) != (c.group != "") || p != nil && !p.InGroup(c.group) {
			t.Errorf("%q with %q: got %+v, want group %q", c.user, c.password, p, c.group)
		}
	}
	if r.Open() || !newRealm(config.Security{}).Open() || login(newRealm(config.Security{RequireLogin: true}), "", "") != nil {
		t.Error("a realm is open exactly if it has no way to log in and requires none")
	}
}

func TestFailedLoginsAreSlowedAndAlike(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRealm(config.Security{Users: inlineUsers(), FailedLogins: config.FailedLogins{Delay: time.Second}})
		try := func(user, password, remote string, wantErr error, wait time.Duration) {
			t.Helper()
			start := time.Now()
			_, err := r.Login(t.Context(), user, password, nil, remote)
			if !errors.Is(err, wantErr) || fmt.Sprint(err) != fmt.Sprint(wantErr) || time.Since(start) != wait {
				t.Errorf("%s from %s: %v after %v, want %v after %v", user, remote, err, time.Since(start), wantErr, wait)
			}
		}
		try("ann", "no", "[2001:db8::1]:1", ErrLogin, time.Second)
		try("eve", "no", "[2001:db8::2]:2", ErrLogin, 2*time.Second)
		try("ann", "ann's", "[2001:db8::1]:3", nil, 0)
		try("bob", "no", "[2001:db8::1]:4", ErrLogin, 4*time.Second)
		try("bob", "no", "[2001:db8::1]:5", ErrLogin, defaultMaxDelay)
		time.Sleep(forgetAfter + time.Second)
		try("bob", "no", "[2001:db8::1]:6", ErrLogin, time.Second)
	})
}

func TestEveryProblemIsReported(t *testing.T) {
	_, err := NewRealm(config.Security{
		Users:        []config.User{{Name: "a"}, {Name: "b", PasswordHash: "hunter2"}, {Name: "c", Password: "x"}, {Name: "c", Password: "y"}},
		JAAS:         &config.JAAS{File: "absent.config"},
		Permissions:  &config.Permissions{Destinations: []config.Permission{{}}},
		FailedLogins: config.FailedLogins{Delay: -1},
	}, logrus.New())
	for _, want := range []string{`"a": needs a password`, `"b": password_hash is not`, `"c": listed twice`, "absent.config", "permission 1", "negative"} {
		wantError(t, err, want)
	}
	_, err = NewRealm(config.Security{Permissions: &config.Permissions{}}, logrus.New())
	wantError(t, err, "nobody can log in")
}

func readableBy(group string) *config.Permissions {
	return &config.Permissions{Destinations: []config.Permission{{Queue: "q", Grant: config.Grant{Read: []string{group}}}}}
}

func reads(p *Principal) bool { return p.Allow(policy.Read, openwire.Queue("q")) == nil }

func TestReloadReachesConnectedClients(t *testing.T) {
	r := newRealm(config.Security{})
	stranger := login(r, "ann", "a guess")
	settings := config.Security{Users: inlineUsers(), Permissions: readableBy("admins")}
	reload := func(wantErr string) { t.Helper(); wantError(t, r.Reload(settings), wantErr) }
	reload("")
	ann, bob := login(r, "ann", "ann's"), login(r, "bob", "bob's")
	if reads(stranger) || !reads(ann) || reads(bob) {
		t.Fatal("only ann should read at first")
	}
	settings.Users = []config.User{{Name: "bob", Password: "new", Groups: []string{"admins"}}, {}}
	if reload("name is empty"); !reads(ann) || reads(bob) {
		t.Error("a bad reload changed the rights")
	}
	settings.Users = settings.Users[:1]
	if reload(""); reads(ann) || !reads(bob) || login(r, "bob", "bob's") != nil {
		t.Error("ann is gone, and bob has a new group and a new password")
	}
	settings.Permissions = nil
	if reload(""); reads(ann) {
		t.Error("a removed user has rights where there are no permissions")
	}
}

func jaasFolder(t *testing.T) (settings *config.JAAS, write func(name, text string)) {
	dir := t.TempDir()
	write = func(name, text string) { wantError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600), "") }
	write("login.config", strings.ReplaceAll(`
		activemq-domain {
			~PropertiesLoginModule sufficient reload=true ~properties.user="users" ~properties.group="groups";
			~GuestLoginModule sufficient;
		};
		certificates { ~TextFileCertificateLoginModule required ~textfiledn.user="subjects" ~textfiledn.group="groups"; };`,
		"~", "org.apache.activemq.jaas."))
	write("users", "ann=ann's")
	write("groups", "admins=ann")
	return &config.JAAS{File: filepath.Join(dir, "login.config")}, write
}

func TestWatchedFilesAndGuests(t *testing.T) {
	settings, write := jaasFolder(t)
	logger, logged := logtest.NewNullLogger()
	r := must(NewRealm(config.Security{JAAS: settings, Permissions: readableBy("admins")}, logger))
	guest := login(r, "ann", "a guess")

	write("users", "ann=ann's\nbob=bob's")
	if login(r, "bob", "bob's").Name() != "bob" {
		t.Error("a user added to a watched file cannot log in")
	}
	if guest.Name() != "guest" || reads(guest) {
		t.Error("a guest who gave ann's name became ann")
	}
	write("users", `ann=\u12`)
	first, second := login(r, "ann", "ann's"), login(r, "ann", "ann's")
	if !reads(first) || !reads(second) || len(logged.Entries) != 1 {
		t.Errorf("a damaged file should keep the old users and warn once; logged %d", len(logged.Entries))
	}
}

func TestCertificateLogin(t *testing.T) {
	settings, write := jaasFolder(t)
	settings.CertificateRealm = "certificates"
	secure := withCertificate(t)
	for subject, admitted := range map[string]bool{
		`EMAILADDRESS=ann@example.com, CN=ann, O="Example, Inc.", C=DE`:    true, // as keytool prints it
		`emailAddress=ann@example.com,CN = ann,O=Example\\, Inc.,c=DE `:    true,
		`/EMAILADDRESS=\\w+@example.com, CN=ann, O="Example, Inc.", C=DE/`: true,
		`/CN=ann/`: false,
		`CN=ann`:   false,
	} {
		write("subjects", "ann="+subject)
		r := newRealm(config.Security{JAAS: settings, FailedLogins: config.FailedLogins{Delay: 1}})
		p, err := r.Login(t.Context(), "eve", "", secure, "")
		if (err == nil) != admitted || admitted && (p.Name() != "ann" || !p.InGroup("admins")) {
			t.Errorf("%s: got %+v, %v", subject, p, err)
		}
		if login(r, "ann", "ann's") != nil {
			t.Error("a password opened a realm of certificates")
		}
	}
}

func TestTLSClientWithoutCertificate(t *testing.T) {
	for _, needed := range []bool{false, true} {
		settings, write := jaasFolder(t)
		write("subjects", "")
		settings.Realm, settings.CertificateRealm, settings.TLSNeedsCertificate = defaultRealm, "certificates", needed
		r := newRealm(config.Security{
			JAAS: settings, Users: inlineUsers(), Anonymous: &config.Anonymous{}, FailedLogins: config.FailedLogins{Delay: 1},
		})
		for user, password := range map[string]string{"bob": "bob's", "": ""} {
			if _, err := r.Login(t.Context(), user, password, new(tls.ConnectionState), ""); (err != nil) != needed {
				t.Errorf("certificate needed %v, user %q: %v", needed, user, err)
			}
			if login(r, user, password) == nil {
				t.Errorf("certificate needed %v: user %q is refused without TLS", needed, user)
			}
		}
	}
}

func TestUserIDCannotBeForged(t *testing.T) {
	m := &openwire.Message{UserID: openwire.NewString("ann")}
	wantError(t, m.SetProperties(map[string]any{"JMSXUserID": "ann", "kept": true}), "")
	wantError(t, login(newRealm(config.Security{Users: inlineUsers(), PopulateUserID: true}), "bob", "bob's").Stamp(m), "")
	if properties := must(m.Properties()); m.UserID != openwire.NewString("bob") || len(properties) != 1 || properties["kept"] != true {
		t.Errorf("user id %v, properties %v", m.UserID, properties)
	}
}
