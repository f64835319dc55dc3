package jaas

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/amqd/amqd/internal/config/jasypt"
)

// prefix begins the name of every class and of most options.
const prefix = "org.apache.activemq.jaas."

const encryptableLDAPModule = prefix + "EncryptableLDAPLoginModule"

type verdict uint8

const (
	refused verdict = iota
	admitted
	abstained
)

type module interface {
	// login gives an error, together with refused, if it could not find out.
	login(context.Context, Credentials) (Identity, verdict, error)
}

func newModule(files *moduleFiles, open OpenDirectory) (module, error) {
	switch files.class {
	case prefix + "PropertiesLoginModule":
		return newPasswordModule(files)
	case prefix + "TextFileCertificateLoginModule":
		return newCertificateModule(files)
	case prefix + "GuestLoginModule":
		return newGuestModule(files.entry), nil
	case prefix + "LDAPLoginModule", encryptableLDAPModule:
		return newLDAPModule(files, open)
	default:
		return nil, fmt.Errorf("the login module %s is not supported; "+
			"use PropertiesLoginModule, LDAPLoginModule, TextFileCertificateLoginModule or GuestLoginModule", files.class)
	}
}

type passwordModule struct {
	file      string
	passwords map[string]string
	groups    map[string][]string // by user
}

func newPasswordModule(files *moduleFiles) (module, error) {
	users, path, usersErr := files.read(prefix + "properties.user")
	groups, groupsErr := files.readGroups(prefix + "properties.group")
	problems := []error{usersErr, groupsErr}
	m := &passwordModule{file: path, passwords: map[string]string{}, groups: groups}
	for _, user := range users {
		password := user.value
		if files.enabled("decrypt") && jasypt.IsEncrypted(password) {
			var err error
			password, err = decrypt(password, files.options["algorithm"])
			if err != nil {
				problems = append(problems, fmt.Errorf("%s: the password of %q: %w", path, user.key, err))
			}
		}
		m.passwords[user.key] = password
	}
	return m, errors.Join(problems...)
}

func decrypt(value, algorithm string) (string, error) {
	key := os.Getenv(jasypt.PasswordVariable)
	if key == "" {
		return "", errors.New("it is encrypted, and " + jasypt.PasswordVariable + " is not set")
	}
	return jasypt.Decrypt(value, key, algorithm)
}

func (m *passwordModule) login(_ context.Context, credentials Credentials) (Identity, verdict, error) {
	user := credentials.User()
	password, listed := m.passwords[user]
	if !listed || user == "" {
		return Identity{}, refused, nil
	}
	if err := credentials.CheckPassword(m.file, password); err != nil {
		return Identity{}, refused, nil
	}
	return Identity{user, m.groups[user]}, admitted, nil
}

type guestModule struct {
	guest               Identity
	onlyWithoutPassword bool
}

func newGuestModule(e entry) *guestModule {
	user := cmp.Or(e.options[prefix+"guest.user"], "guest")
	group := cmp.Or(e.options[prefix+"guest.group"], "guests")
	return &guestModule{
		guest:               Identity{user, []string{group}},
		onlyWithoutPassword: e.enabled("credentialsInvalidate"),
	}
}

func (m *guestModule) login(_ context.Context, credentials Credentials) (Identity, verdict, error) {
	if m.onlyWithoutPassword && credentials.HasPassword() {
		return Identity{}, abstained, nil
	}
	return m.guest, admitted, nil
}

type certificateModule struct {
	users    map[string]string // by subject, as subjectOf prints it
	patterns []subjectPattern  // in the file's order
	groups   map[string][]string
}

type subjectPattern struct {
	user    string
	pattern *regexp.Regexp
}

func newCertificateModule(files *moduleFiles) (module, error) {
	users, path, usersErr := files.read(prefix + "textfiledn.user")
	groups, groupsErr := files.readGroups(prefix + "textfiledn.group")
	problems := []error{usersErr, groupsErr}
	m := &certificateModule{users: map[string]string{}, groups: groups}
	for _, user := range users {
		if err := m.add(user.key, strings.TrimSpace(user.value)); err != nil {
			problems = append(problems, fmt.Errorf("%s: the subject of %q: %w", path, user.key, err))
		}
	}
	return m, errors.Join(problems...)
}

// add takes a subject, or a regular expression for subjects between slashes.
func (m *certificateModule) add(user, subject string) error {
	if len(subject) < 2 || subject[0] != '/' || subject[len(subject)-1] != '/' {
		name, err := normalizeName(subject)
		m.users[name] = user
		return err
	}
	pattern, err := regexp.Compile(`^(?:` + subject[1:len(subject)-1] + `)$`)
	m.patterns = append(m.patterns, subjectPattern{user, pattern})
	return err
}

func (m *certificateModule) login(_ context.Context, credentials Credentials) (Identity, verdict, error) {
	subject := subjectOf(credentials.Certificate())
	if subject == "" {
		return Identity{}, refused, nil
	}
	if user, listed := m.users[subject]; listed {
		return Identity{user, m.groups[user]}, admitted, nil
	}
	for _, p := range m.patterns {
		if p.pattern.MatchString(subject) {
			return Identity{p.user, m.groups[p.user]}, admitted, nil
		}
	}
	return Identity{}, refused, nil
}
