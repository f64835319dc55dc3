package directory

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/amqd/amqd/internal/config"
)

const (
	// maxGroups bounds one user's groups. Active Directory itself allows about 1,000.
	maxGroups = 5000
	// groupsPerSearch is how many groups' parents one search asks for.
	groupsPerSearch = 50
)

// A groupSearch finds the groups that a user belongs to.
type groupSearch struct {
	settings       config.LDAPGroups
	direct, nested filter // nested is empty if groups are not followed
}

func newGroupSearch(client *Client, settings config.LDAPGroups) (*groupSearch, error) {
	g := &groupSearch{settings: settings}
	var directErr, nestedErr error
	g.direct, directErr = parseFilter("the filter for groups", settings.Filter, dnField, userField)
	if settings.NestedFilter != "" {
		g.nested, nestedErr = parseFilter("the filter for nested groups", settings.NestedFilter, dnField)
	}
	return g, errors.Join(client.checkBase("groups", settings.Base), directErr, nestedErr)
}

// of returns the names of a user's groups. It asks about each group once, so a cycle ends.
func (g *groupSearch) of(s *session, user, dn string) (names []string, _ error) {
	seen := map[string]bool{}
	for pending := []string{g.direct.fill(user, dn)}; len(pending) > 0; {
		batch := pending[:min(len(pending), groupsPerSearch)]
		pending = pending[len(batch):]
		groups, err := s.search(query{
			base: s.absolute(g.settings.Base), scope: scopeOf(g.settings.OneLevel),
			filter: "(|" + strings.Join(batch, "") + ")", attributes: []string{g.settings.NameAttribute}, limit: maxGroups,
		})
		if err != nil {
			return nil, err
		}
		for _, group := range groups {
			if seen[group.DN] {
				continue
			}
			seen[group.DN] = true
			names = append(names, group.GetEqualFoldAttributeValues(g.settings.NameAttribute)...)
			if g.nested != "" {
				pending = append(pending, g.nested.fill("", group.DN))
			}
		}
		if len(seen) > maxGroups {
			return nil, fmt.Errorf("%s is in more than %d groups; narrow the base or the filter for groups", dn, maxGroups)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}
