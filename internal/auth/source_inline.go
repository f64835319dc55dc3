package auth

import (
	"context"
	"errors"
	"fmt"

	"github.com/amqd/amqd/internal/config"
)

// inlineOwner names the settings as the owner of a password. A JAAS file goes by its path.
const inlineOwner = ""

// An inlineSource holds the users that the settings list, by name.
type inlineSource map[string]inlineUser

type inlineUser struct {
	password string
	hash     *passwordHash // if not nil, it stands for password
	groups   []string
}

// newInlineSource reports every user that is wrong, and holds the others.
func newInlineSource(users []config.User) (inlineSource, error) {
	s := inlineSource{}
	var problems []error
	for i, u := range users {
		if err := s.add(u); err != nil {
			problems = append(problems, inSetting(fmt.Sprintf("users[%d]", i), fmt.Errorf("user %q: %w", u.Name, err)))
		}
	}
	return s, errors.Join(problems...)
}

func (s inlineSource) add(u config.User) error {
	user := inlineUser{password: u.Password, groups: trimmed(u.Groups)}
	_, repeated := s[u.Name]
	switch {
	case u.Name == "":
		return errors.New("the name is empty")
	case repeated:
		return errors.New("listed twice")
	case (u.Password == "") == (u.PasswordHash == ""):
		return errors.New("needs a password or a password_hash, and not both")
	case u.PasswordHash != "":
		hash, err := newPasswordHash(u.PasswordHash)
		if err != nil {
			return err
		}
		user.hash = hash
	}
	s[u.Name] = user
	return nil
}

func (s inlineSource) Authenticate(_ context.Context, c Credentials) (Identity, error) {
	user, listed := s[c.User]
	if !listed {
		return Identity{}, ErrLogin
	}
	var err error
	if user.hash != nil {
		err = c.checkHash(inlineOwner, user.hash)
	} else {
		err = c.checkPassword(inlineOwner, user.password)
	}
	if err != nil {
		return Identity{}, err
	}
	return Identity{Name: c.User, Groups: user.groups}, nil
}

func (s inlineSource) hasUser(name string) bool {
	_, listed := s[name]
	return listed
}

// costliestHash returns nil if no user has a hash.
func (s inlineSource) costliestHash() (costliest *passwordHash) {
	for _, user := range s {
		if user.hash != nil && (costliest == nil || user.hash.cost > costliest.cost) {
			costliest = user.hash
		}
	}
	return costliest
}
