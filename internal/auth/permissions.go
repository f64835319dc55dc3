package auth

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/auth/directory"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/wildcard"
	"github.com/amqd/amqd/openwire"
)

// permissions holds the grants of each group and user.
type permissions map[grantee]*grants

// A grantee is a group or a user. One of each may have the same name.
type grantee struct {
	name   string
	isUser bool
}

// grants is what one grantee may do, by right.
type grants [policy.Admin + 1]struct {
	queues, topics wildcard.Trie[string] // of patterns; each is its own value
	temporary      bool
	longest        int // the most segments in a pattern
}

func (g *grants) patterns(right policy.Right, d openwire.Destination) *wildcard.Trie[string] {
	if d.IsQueue() {
		return &g[right].queues
	}
	return &g[right].topics
}

// newPermissions adds up the settings and a directory's grants, and reports the problems of the settings.
func newPermissions(settings *config.Permissions, more directory.Grants) (permissions, error) {
	if settings == nil {
		return nil, nil
	}
	p := permissions{}
	var problems []error
	for i, entry := range settings.Destinations {
		if err := p.add(entry); err != nil {
			setting := fmt.Sprintf("permissions.destinations[%d]", i)
			problems = append(problems, inSetting(setting, fmt.Errorf("permission %d: %w", i+1, err)))
		}
	}
	for _, entry := range more.Destinations {
		_ = p.add(entry) // Realm.logGrants tells of one that is wrong
	}
	temporary := slices.Clip(more.Temporary)
	if settings.Temporary != nil {
		temporary = append(temporary, *settings.Temporary)
	}
	if len(temporary) == 0 {
		all := []string{config.Everyone}
		temporary = []config.Grant{{Read: all, Write: all, Admin: all}}
	}
	for _, grant := range temporary {
		p.each(grant, func(g *grants, right policy.Right) { g[right].temporary = true })
	}
	return p, errors.Join(problems...)
}

func (p permissions) add(entry config.Permission) error {
	destinations, err := destinationsOf(entry)
	for _, d := range destinations {
		p.each(entry.Grant, func(g *grants, right policy.Right) {
			g.patterns(right, d).Add(d.Name, d.Name)
			g[right].longest = max(g[right].longest, segments(d.Name))
		})
	}
	return err
}

func destinationsOf(entry config.Permission) ([]openwire.Destination, error) {
	if (entry.Queue == "") == (entry.Topic == "") {
		return nil, errors.New("needs a queue or a topic, and not both")
	}
	kind := openwire.KindQueue
	if entry.Topic != "" {
		kind = openwire.KindTopic
	}
	listed, err := openwire.ParseDestination(entry.Queue+entry.Topic, kind)
	if err != nil {
		return nil, err
	}
	members := listed.Members()
	if i := slices.IndexFunc(members, openwire.Destination.IsTemporary); i >= 0 {
		return nil, fmt.Errorf("%s is temporary; those have one grant of their own", members[i])
	}
	return members, nil
}

// each visits every pair of a grantee and a right that grant names.
func (p permissions) each(grant config.Grant, visit func(*grants, policy.Right)) {
	namesByRight := map[policy.Right][]string{policy.Read: grant.Read, policy.Write: grant.Write, policy.Admin: grant.Admin}
	for right, names := range namesByRight {
		for _, name := range trimmed(names) {
			to := grantee{name: name, isUser: grant.ByUser && name != config.Everyone}
			if p[to] == nil {
				p[to] = new(grants)
			}
			visit(p[to], right)
		}
	}
}

// of returns the grants that a user has, by its name and by its groups.
func (p permissions) of(user Identity) []*grants {
	grantees := []grantee{{user.Name, true}, {config.Everyone, false}}
	for _, group := range user.Groups {
		grantees = append(grantees, grantee{group, false})
	}
	var granted []*grants
	for _, to := range grantees {
		if g := p[to]; g != nil {
			granted = append(granted, g)
		}
	}
	return granted
}

func allows(granted []*grants, right policy.Right, d openwire.Destination) bool {
	switch {
	case d.IsTemporary():
		return slices.ContainsFunc(granted, func(g *grants) bool { return g[right].temporary })
	case d.IsWildcard():
		return covers(granted, right, d)
	default:
		return slices.ContainsFunc(granted, func(g *grants) bool { return g.patterns(right, d).Count(d.Name) > 0 })
	}
}

// covers reports whether the grants together match every name that a wildcard does.
func covers(granted []*grants, right policy.Right, d openwire.Destination) bool {
	var covered bool
	var longest int
	for _, g := range granted {
		longest = max(longest, g[right].longest)
		g.patterns(right, d).Match(d.Name, func(pattern string) { covered = covered || wildcard.Covers(pattern, d.Name) })
	}
	if covered || segments(d.Name) >= longest {
		return covered
	}
	// "a.>" matches the same as "a" and "a.*.>" together, which different entries may grant.
	if d.Name == ">" {
		return covers(granted, right, openwire.Destination{Kind: d.Kind, Name: "*.>"})
	}
	stem, open := strings.CutSuffix(d.Name, ".>")
	if !open || strings.Contains(stem, ">") {
		return false
	}
	return covers(granted, right, openwire.Destination{Kind: d.Kind, Name: stem}) &&
		covers(granted, right, openwire.Destination{Kind: d.Kind, Name: stem + ".*.>"})
}

func segments(name string) int { return strings.Count(name, ".") + 1 }
