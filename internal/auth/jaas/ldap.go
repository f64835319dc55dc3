package jaas

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"

	"github.com/amqd/amqd/internal/auth/directory"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/config/jasypt"
)

// OpenDirectory prepares the logins of an LDAP module, adding the settings that login.config does not have.
type OpenDirectory func(config.LDAPConnection, *config.LDAPUsers, *config.LDAPGroups) (*directory.Logins, error)

type ldapModule struct{ logins *directory.Logins }

func newLDAPModule(files *moduleFiles, open OpenDirectory) (module, error) {
	e := files.entry
	var err error
	if e.options, err = ldapOptions(files); err != nil {
		return nil, err
	}
	o := e.options
	connection := config.LDAPConnection{StartTLS: new(e.enabled("startTLS"))}
	for url := range strings.FieldsSeq(o["connectionURL"]) {
		if scheme, rest, _ := strings.Cut(url, "://"); strings.EqualFold(scheme, "ldap") && o["connectionProtocol"] == "ssl" {
			url = "ldaps://" + rest
		}
		connection.Servers = append(connection.Servers, url)
	}
	switch method := strings.ToLower(o["authentication"]); method {
	case "", "simple":
		connection.BindDN, connection.BindPassword = o["connectionUsername"], o["connectionPassword"]
	case "none":
	default:
		return nil, fmt.Errorf("authentication=%.40s is not supported; use simple, over TLS", method)
	}
	users := &config.LDAPUsers{
		Base: o["userBase"], OneLevel: !e.enabled("userSearchSubtree"), GroupAttribute: o["userRoleName"],
		Filter: fromMessageFormat(o["userSearchMatching"], "{0}", "{user}"),
	}
	required := []string{"connectionURL", "userSearchMatching"}
	var groups *config.LDAPGroups
	if o["roleName"] != "" {
		required = append(required, "roleSearchMatching")
		groups = &config.LDAPGroups{
			Base: o["roleBase"], OneLevel: !e.enabled("roleSearchSubtree"), NameAttribute: o["roleName"],
			Filter: fromMessageFormat(o["roleSearchMatching"], "{0}", "{dn}", "{1}", "{user}"),
		}
		if e.enabled("expandRoles") {
			required = append(required, "expandRolesMatching")
			groups.NestedFilter = fromMessageFormat(o["expandRolesMatching"], "{0}", "{dn}")
		}
	}
	for _, option := range required {
		if strings.TrimSpace(o[option]) == "" {
			return nil, fmt.Errorf("the option %s is missing", option)
		}
	}
	logins, err := open(connection, users, groups)
	return ldapModule{logins}, err
}

// ldapOptions fills in the placeholders, and decrypts what an EncryptableLDAPLoginModule would.
func ldapOptions(files *moduleFiles) (map[string]string, error) {
	options := maps.Clone(files.options)
	for name, text := range options {
		var err error
		if options[name], err = files.expand(text); err != nil {
			if strings.HasSuffix(name, "Password") {
				err = errors.New("a ${...} in it has no value; set it in the environment")
			}
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	if files.class != encryptableLDAPModule {
		return options, nil
	}
	variable := cmp.Or(options["passwordEnvName"], jasypt.PasswordVariable)
	key := cmp.Or(options["encryptionPassword"], os.Getenv(variable))
	for name, text := range options {
		if !jasypt.IsEncrypted(text) {
			continue
		}
		if key == "" {
			return nil, fmt.Errorf("%s is encrypted, and %s is not set", name, variable)
		}
		var err error
		if options[name], err = jasypt.Decrypt(text, key, options["encryptionAlgorithm"]); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return options, nil
}

// fromMessageFormat renames the fields of a java.text.MessageFormat, in which an apostrophe is written twice.
func fromMessageFormat(format string, renamed ...string) string {
	return strings.NewReplacer(append(renamed, "''", "'", "'", "")...).Replace(format)
}

func (m ldapModule) login(ctx context.Context, credentials Credentials) (Identity, verdict, error) {
	if credentials.User() == "" {
		return Identity{}, abstained, nil
	}
	user, err := credentials.AskDirectory(ctx, m.logins)
	switch {
	case errors.Is(err, directory.ErrRefused):
		return Identity{}, refused, nil
	case err != nil:
		return Identity{}, refused, err
	}
	return Identity(user), admitted, nil
}
