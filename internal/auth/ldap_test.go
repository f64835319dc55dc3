package auth

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/amqd/amqd/internal/audit"
	"github.com/amqd/amqd/internal/auth/directory/slapdtest"
	"github.com/amqd/amqd/internal/config"
)

const oddName = "O'Neil, (jr)*"

// ldapSettings finds the users and the nested groups of the tests' directory, over StartTLS and without a cache.
func ldapSettings(server *slapdtest.Server, change func(*config.LDAP)) config.Security {
	settings := &config.LDAP{
		LDAPConnection: config.LDAPConnection{Servers: []string{server.URL()}, BindDN: slapdtest.BindDN, BindPassword: slapdtest.BindPassword},
		TLS:            &config.TLS{TrustStore: server.Certificate()},
		Timeout:        slapdtest.Patience,
		CacheTime:      new(time.Duration(0)),
		Users:          &config.LDAPUsers{Base: slapdtest.People, Filter: "(uid={user})"},
		Groups:         &config.LDAPGroups{Base: slapdtest.Groups, NestedFilter: "(member={dn})"},
	}
	if change != nil {
		change(settings)
	}
	return config.Security{LDAP: settings, FailedLogins: config.FailedLogins{Delay: 1, MaxDelay: 1}}
}

// wantLogin compares with the user and its groups, or with a part of "refused: CAUSE" or "unavailable: CAUSE".
func wantLogin(t *testing.T, r *Realm, user, password, want string) *Principal {
	t.Helper()
	p, err := r.Login(t.Context(), user, password, nil, "192.0.2.1:1")
	kind, cause, _ := strings.Cut(want, ": ")
	got := fmt.Sprint(LoginEvent(audit.Actor{}, "", p, err).Err)
	ok := strings.Contains(got, cause) && !strings.Contains(got, "-secret")
	switch {
	case err == nil:
		got = fmt.Sprint(p.Name(), p.current().groups)
		ok = got == want
	case errors.Is(err, ErrLogin):
		ok = ok && kind == "refused"
	default:
		ok = ok && kind == "unavailable" && errors.Is(err, ErrUnavailable)
	}
	if !ok {
		t.Errorf("%.40q with %.40q: got %s (%v), want %s", user, password, got, err, want)
	}
	return p
}

func TestLDAPLogins(t *testing.T) {
	t.Parallel()
	server := slapdtest.Start(t, "")
	const bob = "bob[everybody senders staff]" // through a cycle
	direct := &config.LDAPUsers{DN: "uid={user}," + slapdtest.People}
	for name, c := range map[string]struct {
		change func(*config.LDAP)
		logins [][3]string
	}{
		"search": {nil, [][3]string{
			{"ann", "ann-secret", "ann[admins]"}, {"bob", "bob-secret", bob}, {"cy", "cy-secret", "cy[]"},
			{" ANN ", "ann-secret", "ann[admins]"}, {oddName, "oneil-secret", oddName + "[everybody senders staff]"},
			{"ann", "bob-secret", "refused"}, {"eve", "ann-secret", "refused"},
			{"an*", "ann-secret", "refused"}, {"ann)(uid=*", "ann-secret", "refused"}, {`\61nn`, "ann-secret", "refused"},
		}},
		"direct bind": {func(s *config.LDAP) { s.Users, s.BindDN, s.BindPassword = direct, "", "" }, [][3]string{
			{"BOB", "bob-secret", bob}, {oddName, "oneil-secret", oddName + "[everybody senders staff]"},
			{"bob", "ann-secret", "refused"}, {"dee,ou=contractors", "dee-secret", "refused"}, {`"`, "x", "refused"},
		}},
		"a name within a DN within a filter": {func(s *config.LDAP) {
			s.Groups = &config.LDAPGroups{Base: slapdtest.Groups, Filter: "(member=uid={user}," + slapdtest.People + ")"}
		}, [][3]string{{"bob", "bob-secret", "bob[senders]"}, {"dee,ou=contractors", "mimic-secret", "dee,ou=contractors[]"}}},
		"one level": {func(s *config.LDAP) { s.Users.OneLevel = true }, [][3]string{{"bob", "bob-secret", bob}, {"dee", "dee-secret", "refused"}}},
		"groups in an attribute": {func(s *config.LDAP) { s.Users.GroupAttribute, s.Groups = "EMPLOYEETYPE", nil }, [][3]string{
			{"bob", "bob-secret", "bob[auditors]"},
		}},
		"two entries": {func(s *config.LDAP) { s.Users.Filter = "(mail={user})" }, [][3]string{
			{"shared@example.com", "ann-secret", "refused: more than one entry"},
		}},
		"a suffix in the URL": {func(s *config.LDAP) {
			s.Servers[0] += "/" + slapdtest.Suffix
			s.Users.Base, s.Groups.Base = "", "ou=groups"
		}, [][3]string{{"bob", "bob-secret", bob}}},
		"a wrong account": {func(s *config.LDAP) { s.BindPassword = "old-secret" }, [][3]string{{"bob", "bob-secret", "unavailable: bind as cn=broker"}}},
		"a wrong base":    {func(s *config.LDAP) { s.Groups.Base = "ou=x," + slapdtest.Suffix }, [][3]string{{"bob", "bob-secret", "unavailable: No Such Object"}}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRealm(ldapSettings(server, c.change))
			for _, l := range c.logins {
				wantLogin(t, r, l[0], l[1], l[2])
			}
		})
	}

	r := newRealm(ldapSettings(server, nil))
	for user, want := range map[string]string{"ann": "ann", "ann-secret": ""} {
		_, err := r.Login(t.Context(), user, "wrong", nil, "")
		if got := LoginEvent(audit.Actor{}, "", nil, err).User; got != want {
			t.Errorf("the audit trail names %q, want %q", got, want)
		}
	}
}

// The server would take the empty password for an anonymous bind, and hang up on the long ones.
func TestHopelessLoginsNeverReachTheDirectory(t *testing.T) {
	t.Parallel()
	server := slapdtest.Start(t, "")
	relay := server.Relay()
	r := newRealm(ldapSettings(server, func(s *config.LDAP) { s.Servers[0] = relay.URL }))
	long := strings.Repeat("a", 300_000)
	for _, l := range [][2]string{{"ann", ""}, {"", "x"}, {"", ""}, {"ann", "\x00"}, {"ann\x00", "ann-secret"}, {"\xff", "x"}, {long, "x"}, {"ann", long}} {
		wantLogin(t, r, l[0], l[1], "refused")
	}
	wantLogin(t, r, "ann", "ann-secret", "ann[admins]")
	if n := relay.Accepted(); n != 1 {
		t.Errorf("the directory was asked %d times, want once", n)
	}
}

func TestLDAPOverTLS(t *testing.T) {
	t.Parallel()
	server := slapdtest.Start(t, "")
	for _, url := range []string{server.URL(), server.TLSURL()} {
		byAddress := strings.Replace(url, "localhost", "127.0.0.1", 1)
		for _, c := range []struct {
			url  string
			tls  *config.TLS
			want string
		}{
			{url, nil, "unavailable: unknown authority"},
			{url, &config.TLS{TrustStore: "testdata/ca.pem"}, "unavailable: unknown authority"},
			{byAddress, &config.TLS{TrustStore: server.Certificate()}, `unavailable: not "127.0.0.1"`},
			{byAddress, &config.TLS{TrustStore: server.Certificate(), VerifyHostName: new(false)}, "ann[admins]"},
			{url, &config.TLS{TrustStore: server.Certificate()}, "ann[admins]"},
		} {
			wantLogin(t, newRealm(ldapSettings(server, func(s *config.LDAP) { s.Servers[0], s.TLS = c.url, c.tls })), "ann", "ann-secret", c.want)
		}
	}
	const inClear = "bind_ssf=0 ssf=0"
	if strings.Contains(server.Log(), inClear) {
		t.Error("a password went in clear")
	}
	wantLogin(t, newRealm(ldapSettings(server, func(s *config.LDAP) { s.StartTLS, s.TLS = new(false), nil })), "ann", "ann-secret", "ann[admins]")
	if !strings.Contains(server.Log(), inClear) {
		t.Errorf("the server's log does not show a bind without TLS:\n%s", server.Log())
	}
}

func TestADirectorysTrustStoreIsFollowed(t *testing.T) {
	t.Parallel()
	server := slapdtest.Start(t, "")
	store := filepath.Join(t.TempDir(), "trust.pem")
	trusted := must(os.ReadFile("testdata/ca.pem"))
	wantError(t, os.WriteFile(store, trusted, 0o600), "")
	r := newRealm(ldapSettings(server, func(s *config.LDAP) { s.TLS.TrustStore = store }))
	wantLogin(t, r, "ann", "ann-secret", "unavailable: unknown authority")
	wantError(t, os.WriteFile(store, append(trusted, must(os.ReadFile(server.Certificate()))...), 0o600), "")
	wantLogin(t, r, "ann", "ann-secret", "ann[admins]")
}

func TestTheNextServerAnswers(t *testing.T) {
	t.Parallel()
	server := slapdtest.Start(t, "")
	first, second := server.Relay(), server.Relay()
	r := newRealm(ldapSettings(server, func(s *config.LDAP) { s.Servers = []string{first.URL, second.URL} }))
	wantLogin(t, r, "ann", "wrong", "refused")
	first.Set(slapdtest.Down)
	wantLogin(t, r, "ann", "ann-secret", "ann[admins]")
	wantLogin(t, r, "ann", "ann-secret", "ann[admins]")
	if a, b := first.Accepted(), second.Accepted(); a != 2 || b != 2 {
		t.Errorf("the servers were asked %d and %d times; a refusal is final, and the one that answered is asked first", a, b)
	}
	second.Set(slapdtest.Down)
	wantLogin(t, r, "ann", "ann-secret", "unavailable: ; "+first.URL)
	first.Set(slapdtest.Up)
	wantLogin(t, r, "ann", "ann-secret", "ann[admins]")
}

func TestASilentServerTimesOut(t *testing.T) {
	t.Parallel()
	server := slapdtest.Start(t, "")
	relay := server.Relay()
	relay.Set(slapdtest.Silent)
	for url, startTLS := range map[string]bool{relay.URL: true, relay.URL + "/": false, strings.Replace(relay.URL, "ldap", "ldaps", 1): false} {
		r := newRealm(ldapSettings(server, func(s *config.LDAP) { s.Servers[0], s.StartTLS, s.Timeout = url, &startTLS, 50*time.Millisecond }))
		wantLogin(t, r, "ann", "ann-secret", "unavailable: "+strings.TrimSuffix(url, "/"))
	}
}

func eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(slapdtest.Patience); !happened(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until " + what)
		}
	}
}

func TestASilentServerHoldsUpOnlyItsOwnLogins(t *testing.T) {
	t.Parallel()
	server := slapdtest.Start(t, "")
	relay := server.Relay()
	settings := ldapSettings(server, func(s *config.LDAP) { s.Servers[0], s.Timeout = relay.URL, time.Hour })
	settings.Users = []config.User{{Name: "local", Password: "local's"}}
	r := newRealm(settings)
	ann := wantLogin(t, r, "ann", "ann-secret", "ann[admins]")

	relay.Set(slapdtest.Silent)
	ctx, hangUp := context.WithCancel(t.Context())
	var waiting sync.WaitGroup
	for range 100 {
		waiting.Go(func() { _, _ = r.Login(ctx, "bob", "bob-secret", nil, "") })
	}
	const most = 8
	eventually(t, "the logins wait", func() bool { return relay.Unanswered() >= most })
	settings.Permissions = readableBy("admins")
	wantError(t, r.Reload(settings), "")
	wantLogin(t, r, "local", "local's", "local[]")
	if !reads(ann) || relay.Unanswered() != most {
		t.Errorf("ann has lost her right, or there are more connections (%d) than %d", relay.Unanswered(), most)
	}
	hangUp()
	waiting.Wait()
}

func TestLDAPCacheAndReload(t *testing.T) {
	t.Parallel()
	server := slapdtest.Start(t, "")
	relay := server.Relay()
	settings := ldapSettings(server, func(s *config.LDAP) { s.Servers[0], s.CacheTime = relay.URL, new(time.Hour) })
	r := newRealm(settings)
	ann := wantLogin(t, r, "ann", "ann-secret", "ann[admins]")
	server.Replace("uid=ann,"+slapdtest.People, "userPassword", "new-secret")
	wantLogin(t, r, "ann", "ann-secret", "ann[admins]")
	wantLogin(t, r, "ann", "wrong", "refused")
	if relay.Accepted() != 2 || ann.IsGuest() {
		t.Errorf("the directory was asked %d times, want 2; or ann is a guest", relay.Accepted())
	}

	wantError(t, r.Reload(ldapSettings(server, nil)), "") // another server, and no cache
	wantLogin(t, r, "ann", "ann-secret", "refused")
	wantLogin(t, r, "ann", "new-secret", "ann[admins]")
	if !ann.InGroup("admins") {
		t.Error("a change of server has cost ann her login")
	}
	wantError(t, r.Reload(ldapSettings(server, func(s *config.LDAP) { s.Users.Filter = "(&(uid={user})(employeeType=*))" })), "")
	wantError(t, ann.Admitted(), "no longer valid")
}

func TestManyGroups(t *testing.T) {
	t.Parallel()
	var ldif strings.Builder
	group := func(name, member string) {
		fmt.Fprintf(&ldif, "dn: cn=%s,%s\nobjectClass: groupOfNames\ncn: %[1]s\nmember: %[3]s\n\n", name, slapdtest.Groups, member)
	}
	for i := range 1000 { // more than the server gives without paging
		group(fmt.Sprint("wide", i), "uid=cy,"+slapdtest.People)
	}
	group("deep0", "cn=wide999,"+slapdtest.Groups)
	for i := range 99 {
		group(fmt.Sprint("deep", i+1), fmt.Sprintf("cn=deep%d,%s", i, slapdtest.Groups))
	}
	for i := range 5001 {
		group(fmt.Sprint("excess", i), "uid=ann,"+slapdtest.People)
	}
	r := newRealm(ldapSettings(slapdtest.Start(t, ldif.String()), nil))
	cy := must(r.Login(t.Context(), "cy", "cy-secret", nil, ""))
	if n := len(cy.current().groups); n != 1100 || !cy.InGroup("deep99") {
		t.Errorf("cy is in %d groups, want 1100", n)
	}
	wantLogin(t, r, "ann", "ann-secret", "unavailable: the limit is 5000")
}

// ldapRealm writes a login.config, in which LDAP stands for a module's class and options, and FILE for another's.
func ldapRealm(t *testing.T, url, modules string) config.Security {
	t.Helper()
	const prefix = "org.apache.activemq.jaas."
	text := strings.NewReplacer(
		"OPTIONS", `initialContextFactory=com.sun.jndi.ldap.LdapCtxFactory connectionURL="`+url+`" authentication=simple
			connectionUsername="`+slapdtest.BindDN+`" connectionPassword=broker-secret connectionProtocol=s
			userBase="`+slapdtest.People+`" userSearchMatching="(uid={0})"
			roleBase="`+slapdtest.Groups+`" roleName=cn roleSearchMatching="(member={0})"`,
		"ENCRYPTABLE", prefix+"EncryptableLDAPLoginModule", "LDAP", prefix+"LDAPLoginModule", "GUEST", prefix+"GuestLoginModule",
		"FILE", prefix+"PropertiesLoginModule", "PATHS", prefix+"properties.user=users "+prefix+"properties.group=groups",
	).Replace("activemq-domain {" + modules + "};")
	dir := t.TempDir()
	for name, text := range map[string]string{"login.config": text, "users": "local=local-secret", "groups": "locals=local"} {
		wantError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600), "")
	}
	return config.Security{
		JAAS:         &config.JAAS{File: filepath.Join(dir, "login.config")},
		LDAP:         &config.LDAP{Timeout: slapdtest.Patience, CacheTime: new(time.Duration(0))},
		FailedLogins: config.FailedLogins{Delay: 1, MaxDelay: 1},
	}
}

func TestLDAPLoginModule(t *testing.T) {
	t.Parallel()
	server := slapdtest.Start(t, "")
	for options, l := range map[string][3]string{
		"":                                   {"BOB", "bob-secret", "BOB[senders]"},
		"userSearchSubtree=false":            {"dee", "dee-secret", "refused"},
		"userSearchSubtree=true":             {"dee", "dee-secret", "dee[senders]"},
		"userRoleName=employeeType":          {"bob", "bob-secret", "bob[auditors senders]"},
		"startTLS=true":                      {"bob", "bob-secret", "bob[senders]"},
		"authentication=none":                {"bob", "bob-secret", "unavailable: search under"},
		`roleName=""`:                        {"bob", "bob-secret", "bob[]"},
		`userSearchMatching="uid=O''N*{0}*"`: {"jr", "oneil-secret", "jr[senders]"},

		`expandRoles=true expandRolesMatching="(member={0})"`:                                     {"bob", "bob-secret", "bob[everybody senders staff]"},
		`roleSearchMatching="(member=uid={1},` + slapdtest.People + `)"`:                          {"ann", "ann-secret", "ann[admins]"},
		fmt.Sprintf(`connectionURL="ldap://localhost:%d" connectionProtocol=ssl`, server.TLSPort): {"bob", "bob-secret", "bob[senders]"},
		fmt.Sprintf(`connectionURL="Ldap://localhost:%d" connectionProtocol=ssl`, server.TLSPort): {"bob", "bob-secret", "bob[senders]"},
	} {
		t.Run(options, func(t *testing.T) {
			settings := ldapRealm(t, server.URL(), "LDAP required OPTIONS "+options+";")
			settings.LDAP.TLS = &config.TLS{TrustStore: server.Certificate()}
			wantLogin(t, newRealm(settings), l[0], l[1], l[2])
		})
	}
}

func TestAnOutageAmongLoginModules(t *testing.T) {
	t.Parallel()
	relay := slapdtest.Start(t, "").Relay()
	settings := ldapRealm(t, relay.URL, "LDAP sufficient OPTIONS; FILE sufficient PATHS; GUEST sufficient;")
	r := newRealm(settings)
	ann := wantLogin(t, r, "ann", "ann-secret", "ann[admins]")
	guest := wantLogin(t, r, "ann", "wrong", "guest[guests]")

	relay.Set(slapdtest.Down)
	wantLogin(t, r, "ann", "ann-secret", "unavailable: "+relay.URL) // and not as a guest
	local := wantLogin(t, r, "local", "local-secret", "local[locals]")
	wantLogin(t, r, "", "", "guest[guests]")

	asked := relay.Accepted()
	wantError(t, r.Reload(settings), "")
	if !ann.InGroup("admins") || !local.InGroup("locals") || !guest.InGroup("guests") || guest.InGroup("admins") || relay.Accepted() != asked {
		t.Error("a reload should leave each user as it was, without asking the directory")
	}
}

func TestBadLDAPModules(t *testing.T) {
	t.Setenv("ACTIVEMQ_ENCRYPTION_PASSWORD", "")
	for module, want := range map[string]string{
		`LDAP required`:                                                             "line 1: the option connectionURL is missing",
		`LDAP required OPTIONS expandRoles=true`:                                    "expandRolesMatching is missing",
		`LDAP required OPTIONS authentication=GSSAPI`:                               "use simple",
		`LDAP required OPTIONS connectionPassword=""`:                               "both a DN and a password",
		`LDAP required OPTIONS connectionPassword="${a-secret}"`:                    "connectionPassword: a ${...}",
		`LDAP required OPTIONS userSearchMatching="(uid={1})"`:                      "cannot hold {1}",
		`LDAP required OPTIONS userSearchMatching="(uid=ann)"`:                      "the same for everybody",
		`LDAP required OPTIONS roleSearchMatching="(member={0}"`:                    "is not an LDAP filter",
		`LDAP required OPTIONS userBase=people`:                                     "the base of users is not a DN",
		`LDAP required OPTIONS connectionURL="ldap://a:b-secret@[::1]"`:             "server 1 is not a URL",
		`ENCRYPTABLE required OPTIONS connectionPassword="ENC(a)"`:                  "ACTIVEMQ_ENCRYPTION_PASSWORD is not set",
		`ENCRYPTABLE required OPTIONS roleBase="ENC(-secret)" encryptionPassword=k`: "roleBase: an ENC(...) value must hold base64",
	} {
		_, err := newRuleSet(ldapRealm(t, "ldap://localhost", module+";"))
		wantError(t, err, want)
		if strings.Contains(fmt.Sprint(err), "-secret") {
			t.Errorf("%v holds a secret", err)
		}
	}
}

func TestCheckJudgesDirectories(t *testing.T) {
	t.Chdir(t.TempDir())
	const users = `users: {base: "dc=x", filter: "(uid={user})"}`
	for text, want := range map[string]string{
		`ldap: {servers: "ldap://ldap.example.com", ` + users + `}`:                   "",
		`ldap: {servers: "ldap://localhost", start_tls: false, ` + users + `}`:        "",
		`ldap: {servers: "ldap://ldap.example.com", start_tls: false, ` + users + `}`: "f:2: warning: security.ldap: passwords go to ldap://ldap.example.com in clear",
		`ldap: {` + users + `}`: "f:2: error: security.ldap: no server is named",
		`ldap: {servers: "ldap://localhost", tls: {trust_store: absent}, ` + users + `}`:  "the keys for the directory: open absent",
		`ldap: {servers: "ldap://localhost", users: {filter: "(uid={user})"}}`:            "the search for users has no base",
		`ldap: {servers: "ldap://localhost", users: {dn: "uid={0},dc=x"}}`:                "cannot hold {0}",
		`ldap: {servers: "ldap://localhost", users: {dn: "mail={user}@a,dc=x"}}`:          "set users.name_attribute",
		`ldap: {servers: "ldap://localhost", users: true}`:                                "either by a base and a filter",
		`ldap: {servers: "ldap://localhost", ` + users + "}\n  permissions: {ldap: true}": "f:3: error: security.permissions.ldap: no base is named",
	} {
		wantError(t, os.WriteFile("f", []byte("security:\n  "+text), 0o600), "")
		settings, report := config.Load(config.Inputs{Files: []string{"f"}})
		wantError(t, report.Err(), "")
		if got := Check(settings); (len(got) == 0) != (want == "") || len(got) > 1 || !strings.Contains(fmt.Sprint(got), want) {
			t.Errorf("%s: got %v, want %q", text, got, want)
		}
	}
}
