package directory

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-ldap/ldap/v3"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/config"
)

// Permissions reads the grants in a directory. It is safe for concurrent use.
type Permissions struct {
	client   *Client
	settings config.LDAPPermissions
	filters  [policy.Admin + 1]filter // by right
}

// Grants are one whole reading of a directory's permissions.
type Grants struct {
	Destinations []config.Permission
	Temporary    []config.Grant // empty if the directory says nothing of temporary destinations
	Skipped      []string       // what grants nothing, and why
}

// NewPermissions checks settings that have their defaults, and connects to nothing.
func NewPermissions(client *Client, settings config.LDAPPermissions) (*Permissions, error) {
	p := &Permissions{client: client, settings: settings}
	problems := []error{
		checkDN("the base of queues", settings.QueueBase),
		checkDN("the base of topics", settings.TopicBase),
		checkDN("the base of temporary destinations", settings.TempBase),
	}
	if settings.QueueBase+settings.TopicBase+settings.TempBase == "" {
		problems = append(problems, errors.New("no base is named; set queue_base, topic_base or temp_base"))
	}
	var readErr, writeErr, adminErr error
	p.filters[policy.Read], readErr = parseFilter("the filter for reading", settings.ReadFilter)
	p.filters[policy.Write], writeErr = parseFilter("the filter for writing", settings.WriteFilter)
	p.filters[policy.Admin], adminErr = parseFilter("the filter for administering", settings.AdminFilter)
	return p, errors.Join(append(problems, readErr, writeErr, adminErr)...)
}

// Read returns all the grants from one server, or an error.
func (p *Permissions) Read(ctx context.Context) (*Grants, error) {
	return ask(ctx, p.client, func(s *session) (*Grants, error) {
		if err := s.bindAsBroker(); err != nil {
			return nil, err
		}
		r := &reading{Permissions: p, session: s, members: map[string]member{}}
		return &r.grants, r.readAll()
	})
}

type reading struct {
	*Permissions
	session *session
	members map[string]member // by DN, since a few groups are named over and over
	grants  Grants
}

// A member is a group or a user. It has no name if it is neither.
type member struct {
	name   string
	isUser bool
}

func (r *reading) readAll() error {
	found := false
	for _, kind := range []struct {
		base  string
		depth int // of a right's entry below the base
		add   func(pattern string, grant config.Grant)
	}{
		{r.settings.QueueBase, 2, func(pattern string, grant config.Grant) {
			r.grants.Destinations = append(r.grants.Destinations, config.Permission{Queue: pattern, Grant: grant})
		}},
		{r.settings.TopicBase, 2, func(pattern string, grant config.Grant) {
			r.grants.Destinations = append(r.grants.Destinations, config.Permission{Topic: pattern, Grant: grant})
		}},
		{r.settings.TempBase, 1, func(_ string, grant config.Grant) { r.grants.Temporary = append(r.grants.Temporary, grant) }},
	} {
		if kind.base == "" {
			continue
		}
		base := r.session.absolute(kind.base)
		switch err := r.readBase(base, kind.depth, kind.add); {
		case ldap.IsErrorAnyOf(err, ldap.LDAPResultNoSuchObject): // Classic's defaults name three, whether they exist or not
			r.skip(base, "does not exist, or the broker's account may not see it")
		case err != nil:
			return err
		default:
			found = true
		}
	}
	if !found {
		return errors.New("none of the bases of permissions exists, or the broker's account may not see them")
	}
	return nil
}

func (r *reading) readBase(base string, depth int, add func(pattern string, grant config.Grant)) error {
	parsedBase, err := ldap.ParseDN(base)
	if err != nil {
		return err
	}
	for _, right := range []policy.Right{policy.Read, policy.Write, policy.Admin} {
		entries, err := r.session.search(query{
			base: base, scope: ldap.ScopeWholeSubtree, filter: string(r.filters[right]),
			attributes: []string{r.settings.MemberAttribute}, limit: maxEntries,
		})
		if err != nil {
			return err
		}
		// A server may answer in any order, and two readings are compared.
		slices.SortFunc(entries, func(a, b *ldap.Entry) int { return strings.Compare(a.DN, b.DN) })
		for _, entry := range entries {
			dn, err := ldap.ParseDN(entry.DN)
			if err != nil || len(dn.RDNs) != len(parsedBase.RDNs)+depth {
				r.skip(entry.DN, fmt.Sprintf("is not at depth %d below its base", depth))
				continue
			}
			groups, users, err := r.membersOf(entry)
			if err != nil {
				return err
			}
			// A DN cannot hold a bare ">", so Classic has "$" stand for it.
			pattern := strings.ReplaceAll(dn.RDNs[1].Attributes[0].Value, "$", ">")
			add(pattern, grantOf(right, groups, false))
			if len(users) > 0 {
				add(pattern, grantOf(right, users, true))
			}
		}
	}
	return nil
}

func grantOf(right policy.Right, names []string, byUser bool) config.Grant {
	switch right {
	case policy.Read:
		return config.Grant{Read: names, ByUser: byUser}
	case policy.Write:
		return config.Grant{Write: names, ByUser: byUser}
	default:
		return config.Grant{Admin: names, ByUser: byUser}
	}
}

func (r *reading) membersOf(entry *ldap.Entry) (groups, users []string, _ error) {
	dns := entry.GetEqualFoldAttributeValues(r.settings.MemberAttribute)
	if len(dns) == 0 {
		r.skip(entry.DN, "has no "+r.settings.MemberAttribute+" that the broker can read")
	}
	for _, dn := range slices.Sorted(slices.Values(dns)) {
		m, known := r.members[dn]
		if !known {
			var err error
			if m, err = r.lookUp(dn); err != nil {
				return nil, nil, err
			}
			r.members[dn] = m
		}
		if m.isUser {
			users = append(users, m.name)
		} else if m.name != "" {
			groups = append(groups, m.name)
		}
	}
	return groups, users, nil
}

var withoutCN = strings.NewReplacer("cn=", "", "CN=", "")

func (r *reading) lookUp(dn string) (member, error) {
	settings := r.settings
	if settings.LegacyGroups {
		return member{name: withoutCN.Replace(dn)}, nil
	}
	entry, err := r.session.read(dn, settings.GroupNameAttribute, settings.UserNameAttribute)
	if err != nil {
		return member{}, err
	}
	if entry == nil {
		r.skip(dn, "is a member that does not exist")
		return member{}, nil
	}
	isGroup, isUser := hasClass(entry, settings.GroupClass), hasClass(entry, settings.UserClass)
	m := member{name: entry.GetEqualFoldAttributeValue(settings.GroupNameAttribute)}
	if isUser {
		m = member{name: entry.GetEqualFoldAttributeValue(settings.UserNameAttribute), isUser: true}
	}
	switch {
	case isGroup == isUser:
		r.skip(dn, fmt.Sprintf("must be either a %s or a %s", settings.GroupClass, settings.UserClass))
	case m.name == "":
		r.skip(dn, "has no name")
	case isUser && strings.TrimSpace(m.name) == config.Everyone:
		r.skip(dn, "is a user whose name would stand for every login")
	default:
		return m, nil
	}
	return member{}, nil
}

func (r *reading) skip(dn, reason string) { r.grants.Skipped = append(r.grants.Skipped, dn+" "+reason) }
