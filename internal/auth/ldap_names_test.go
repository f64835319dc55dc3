package auth

import (
	"fmt"
	"testing"

	"github.com/amqd/amqd/internal/auth/directory/slapdtest"
	"github.com/amqd/amqd/internal/config"
)

func TestADirectoryCannotSupplyTheNameOfTheBrokersOwnUser(t *testing.T) {
	t.Parallel()
	server := slapdtest.Start(t, fmt.Sprintf(`dn: uid=local,%s
objectClass: inetOrgPerson
uid: local
cn: local
sn: other
userPassword: other-secret
`, slapdtest.People))
	const taken = "refused: has the name of one of the broker's own"
	inline := []config.User{{Name: "local", Password: "local-secret", Groups: []string{"locals"}}}

	besideUsers := ldapSettings(server, nil)
	besideUsers.Users = inline
	besideAFile := ldapSettings(server, nil)
	besideAFile.JAAS = ldapRealm(t, "", "FILE required PATHS;").JAAS
	for _, settings := range []config.Security{besideUsers, besideAFile} {
		r := newRealm(settings)
		wantLogin(t, r, "local", "other-secret", taken)
		wantLogin(t, r, "LOCAL ", "other-secret", taken)
		wantLogin(t, r, "local", "local-secret", "local[locals]")
		wantLogin(t, r, "ann", "ann-secret", "ann[admins]")
	}

	module := ldapRealm(t, server.URL(), "LDAP required OPTIONS;")
	module.Users = inline
	wantLogin(t, newRealm(module), "local", "other-secret", taken)
	// Within one realm, the flags decide, as in Classic.
	wantLogin(t, newRealm(ldapRealm(t, server.URL(), "FILE sufficient PATHS; LDAP sufficient OPTIONS;")), "local", "other-secret", "local[]")

	r := newRealm(ldapSettings(server, nil))
	connected := wantLogin(t, r, "local", "other-secret", "local[]")
	wantError(t, r.Reload(besideUsers), "")
	wantError(t, connected.Admitted(), "no longer valid")
}

func TestAnEntryWithoutANameCannotChooseOne(t *testing.T) {
	t.Parallel()
	server := slapdtest.Start(t, fmt.Sprintf(`dn: cn=eve,%s
objectClass: inetOrgPerson
cn: eve
sn: eve
mail: cy
userPassword: eve-secret
`, slapdtest.People))
	r := newRealm(ldapSettings(server, func(s *config.LDAP) { s.Users.Filter, s.Users.NameAttribute = "(mail={user})", "uid" }))
	wantLogin(t, r, "cy", "eve-secret", "refused: can read no uid in cn=eve")
}

func TestABaseInTheURLIsARuleForFindingUsers(t *testing.T) {
	t.Parallel()
	server := slapdtest.Start(t, "")
	under := func(bases ...string) config.Security {
		return ldapSettings(server, func(s *config.LDAP) {
			s.Servers, s.Users.Base, s.Groups = nil, "", nil
			for _, base := range bases {
				s.Servers = append(s.Servers, server.URL()+"/"+base)
			}
		})
	}
	r := newRealm(under(slapdtest.People))
	ann := wantLogin(t, r, "ann", "ann-secret", "ann[]")
	wantError(t, r.Reload(under(slapdtest.People, slapdtest.People)), "")
	wantError(t, ann.Admitted(), "")
	wantError(t, r.Reload(under("ou=contractors,"+slapdtest.People)), "")
	wantError(t, ann.Admitted(), "no longer valid")
}
