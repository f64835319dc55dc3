package auth

import (
	"fmt"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

// A Visitor has the permissions that one realm gives to a user who has logged in to another,
// as on the HTTP port. The two realms must take that user from the same source.
type Visitor struct {
	Realm *Realm
	User  *Principal
}

// Allow returns nil if the realm's permissions grant the right. A realm without any grants nothing.
func (v Visitor) Allow(right policy.Right, d openwire.Destination) error {
	rules, own := v.Realm.current.Load(), v.User.current()
	identity := v.User.identity
	identity.Groups = own.groups
	known := own.admitted && rules.permissions != nil && !rules.directory.isUnread()
	if known && !d.IsComposite() && allows(rules.permissions.of(identity), right, d) {
		return nil
	}
	return fmt.Errorf("user %.100s is %w to %s: %s", identity.Name, ErrNotAuthorized, verbs[right], d)
}
