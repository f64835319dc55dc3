package auth

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/amqd/amqd/internal/audit"
	"github.com/amqd/amqd/internal/auth/directory"
	"github.com/amqd/amqd/internal/config"
)

// A fakeDirectory has one user, dora.
type fakeDirectory struct {
	down, hangs bool
	asked       int
	rules       string
	servers     string

	removed  atomic.Bool // since she logged in
	rechecks atomic.Int32
}

func (d *fakeDirectory) Rules() string { return d.rules }

func (d *fakeDirectory) Servers() string { return d.servers }

func (d *fakeDirectory) Recheck(_ context.Context, _ string, was directory.User) (directory.User, error) {
	d.rechecks.Add(1)
	if d.removed.Load() {
		return directory.User{}, directory.ErrRefused
	}
	return was, nil
}

func (d *fakeDirectory) Login(ctx context.Context, name, password string) (directory.User, error) {
	d.asked++
	switch {
	case d.hangs:
		<-ctx.Done()
		return directory.User{}, ctx.Err()
	case d.down:
		return directory.User{}, errors.New("the directory refuses connections")
	case name == "dora" && password == "dora's":
		return directory.User{Name: "dora", Groups: []string{"staff"}}, nil
	}
	return directory.User{}, directory.ErrRefused
}

// reloadWith is Reload, with more sources after those of the settings.
func reloadWith(r *Realm, settings config.Security, more ...Source) {
	rules := must(newRuleSet(settings))
	rules.logins.byPassword = append(rules.logins.byPassword, more...)
	r.current.Store(rules)
}

func timeLogin(t *testing.T, r *Realm, user, password string, wantErr error, wantWait time.Duration) error {
	t.Helper()
	start := time.Now()
	_, err := r.Login(t.Context(), user, password, nil, "192.0.2.1:1")
	if !errors.Is(err, wantErr) || fmt.Sprint(err) != fmt.Sprint(wantErr) || time.Since(start) != wantWait {
		t.Errorf("%s: %v after %v, want %v after %v", user, err, time.Since(start), wantErr, wantWait)
	}
	return err
}

func TestASourceThatIsDownIsNoWrongPassword(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		settings := config.Security{Users: inlineUsers(), FailedLogins: config.FailedLogins{Delay: time.Second}}
		logger, logged := logtest.NewNullLogger()
		r, server := must(NewRealm(settings, logger)), &fakeDirectory{down: true}
		reloadWith(r, settings, ldapSource{server})

		var err error
		for range 3 {
			err = timeLogin(t, r, "dora", "dora's", ErrUnavailable, 0)
		}
		if errors.Is(err, ErrLogin) || server.asked != 3 || len(logged.Entries) != 1 {
			t.Errorf("got %v; the source was asked %d times, and %d lines were logged", err, server.asked, len(logged.Entries))
		}
		event := LoginEvent(audit.Actor{}, "", nil, err)
		wantError(t, event.Err, "refuses connections")
		if event.Outcome != audit.Failed {
			t.Errorf("the audit trail has the outcome %q", event.Outcome)
		}
		_ = timeLogin(t, r, "ann", "ann's", nil, 0)

		server.down = false
		_ = timeLogin(t, r, "dora", "dora's", nil, 0)
		_ = timeLogin(t, r, "dora", "a guess", ErrLogin, time.Second) // as for a first failure

		server.down = true
		_ = timeLogin(t, r, "dora", "dora's", ErrUnavailable, 0)
		_ = timeLogin(t, r, "ann", "a guess", ErrUnavailable, 2*time.Second) // the settings know that it is wrong
	})
}

func TestNobodyPassesASourceThatIsDown(t *testing.T) {
	settings := config.Security{RequireLogin: true}
	r := newRealm(settings)
	reloadWith(r, settings, ldapSource{&fakeDirectory{down: true}}, openSource{})
	if p := login(r, "dora", "a guess"); p != nil {
		t.Errorf("a later source admitted %s", p.Name())
	}
}

// A check that waited would leave every goroutine blocked, which synctest reports.
func TestPermissionChecksNeverWaitForASource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		settings := config.Security{Users: inlineUsers(), Permissions: readableBy("admins")}
		r, server := newRealm(settings), new(fakeDirectory)
		reloadWith(r, settings, ldapSource{server})
		ann, dora := login(r, "ann", "ann's"), login(r, "dora", "dora's")
		if !reads(ann) || reads(dora) || dora.IsGuest() {
			t.Fatal("only ann should read at first, and dora is no guest")
		}

		server.hangs = true
		go func() { _, _ = r.Login(t.Context(), "dora", "dora's", nil, "") }()
		synctest.Wait()
		settings.Users = settings.Users[1:]
		settings.Permissions = readableBy("staff")
		reloadWith(r, settings, ldapSource{server})
		if ann.Admitted() == nil || !reads(dora) {
			t.Error("ann is gone, and dora's group may read now")
		}
		reloadWith(r, settings, ldapSource{&fakeDirectory{rules: "others"}})
		if dora.Admitted() == nil {
			t.Error("dora outlives her source")
		}
	})
}

func TestSourcesWorkWithoutARealm(t *testing.T) {
	settings, _ := jaasFolder(t)
	l := must(newRuleSet(config.Security{Anonymous: &config.Anonymous{}, Users: inlineUsers(), JAAS: settings})).logins
	for credentials, want := range map[Credentials]string{
		{}:                                 "anonymous - guest",
		{User: "ann", Password: "ann's"}:   "- ann ann",
		{User: "bob", Password: "bob's"}:   "- bob guest",
		{User: "bob", Password: "a guess"}: "- - guest",
	} {
		var names []string
		for _, source := range l.byPassword {
			identity, err := source.Authenticate(t.Context(), credentials)
			if errors.Is(err, ErrLogin) {
				identity.Name = "-"
			}
			names = append(names, identity.Name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("%+v: got %q, want %q", credentials, got, want)
		}
	}
}
