package directory

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-ldap/ldap/v3"
)

func TestFiltersEscapeWhatTheyAreGiven(t *testing.T) {
	for _, c := range []struct{ template, user, dn, want string }{
		{"uid={user}", "a*)(uid=*", "", `(uid=a\2a\29\28uid=\2a)`},
		{"(|(uid={user})(member={dn}))", "{dn}", `cn=a\,b`, `(|(uid={dn})(member=cn=a\5c,b))`},
		{"(&(a=b)(uid={user}))", "a,b", "", `(&(a=b)(uid=a,b))`},
		{"(member=uid={user},dc=x)", "a,ou=b", "", `(member=uid=a\5c,ou=b,dc=x)`},
		{"(member:1.2.840.113556.1.4.1941:={dn})", "", "cn=(é)", `(member:1.2.840.113556.1.4.1941:=cn=\28\c3\a9\29)`},
	} {
		f, err := parseFilter("it", c.template, userField, dnField)
		if got := f.fill(c.user, c.dn); err != nil || got != c.want {
			t.Errorf("%s: got %s (%v), want %s", c.template, got, err, c.want)
		}
	}
}

func FuzzANameStaysOneValue(f *testing.F) {
	for _, name := range []string{"ann", "*", `a\`, ")(cn=*", "a,ou=b", " #a ", "a+cn=b", `"a"`, "{dn}", "é"} {
		f.Add(name)
	}
	valueOf := func(t *testing.T, template filter, name string) string {
		compiled, err := ldap.CompileFilter(template.fill(name, ""))
		if err != nil || compiled.Tag != ldap.FilterEqualityMatch {
			t.Fatalf("%q makes %s no comparison: %v", name, template, err)
		}
		return compiled.Children[1].Data.String()
	}
	f.Fuzz(func(t *testing.T, name string) {
		if !isSendable(name) || strings.ToValidUTF8(name, "") != name {
			return
		}
		if got := valueOf(t, "(uid={user})", name); got != name {
			t.Errorf("%q is searched for as %q", name, got)
		}
		dn, err := ldap.ParseDN(valueOf(t, "(member=uid={user},dc=x)", name))
		if err != nil || len(dn.RDNs) != 2 || len(dn.RDNs[0].Attributes) != 1 || dn.RDNs[0].Attributes[0].Value != name {
			t.Errorf("%q becomes the DN %v: %v", name, dn, err)
		}
	})
}

func TestNameAttribute(t *testing.T) {
	for template, want := range map[string]string{
		"uid={user}": "uid",
		"(&(objectClass=user)(sAMAccountName={user}))": "sAMAccountName",
		"(|(uid={user})(mail={user}))":                 "uid",
		"cn={user},ou=people":                          "cn",
		"(userPrincipalName={user}@example.com)":       "",
	} {
		if got := NameAttribute(template); got != want {
			t.Errorf("%s: got %q, want %q", template, got, want)
		}
	}
}

func TestCacheForgets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCache(time.Minute, 10)
		has := func(name, password string) bool {
			_, found := c.get(name, password)
			return found
		}
		c.put("ann", "old", User{})
		c.put("ann", "new", User{})
		time.Sleep(time.Minute - time.Nanosecond)
		if !has("ann", "new") || has("ann", "old") || has("bob", "new") {
			t.Error("only ann's latest password should pass")
		}
		time.Sleep(time.Nanosecond)
		if has("ann", "new") {
			t.Error("a login outlives its time, or is renewed by use")
		}
		for size := 1; size <= 11; size++ {
			c = newCache(time.Minute, size)
			for i := range 50 {
				c.put(fmt.Sprint(i), "p", User{})
				kept := 0
				for j := range i + 1 {
					if has(fmt.Sprint(j), "p") {
						kept++
					}
				}
				if kept > size || !has(fmt.Sprint(i), "p") {
					t.Fatalf("a cache of %d holds %d logins, or lacks the last", size, kept)
				}
			}
		}
	})
}
