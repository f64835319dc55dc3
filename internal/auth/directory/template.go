package directory

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/go-ldap/ldap/v3"
)

// What stands for a user's name, and for the DN of a user or a group.
const userField, dnField = "{user}", "{dn}"

var field = regexp.MustCompile(`\{\w*\}`)

// A filter is a search filter that may have fields.
type filter string

// parseFilter adds the outer parentheses if they are missing, as Java does. It wants one of the fields, if any are given.
func parseFilter(what, text string, fields ...string) (filter, error) {
	text = strings.TrimSpace(text)
	if !strings.HasPrefix(text, "(") {
		text = "(" + text + ")"
	}
	if err := checkFields(what, text, fields); err != nil {
		return "", err
	}
	if _, err := ldap.CompileFilter(filter(text).fill("a", "a")); err != nil {
		return "", fmt.Errorf("%s, %.200q, is not an LDAP filter: %w", what, text, err)
	}
	return filter(text), nil
}

func checkFields(what, text string, fields []string) error {
	used := field.FindAllString(text, -1)
	for _, name := range used {
		if !slices.Contains(fields, name) {
			return fmt.Errorf("%s, %.200q, cannot hold %s", what, text, name)
		}
	}
	if len(used) == 0 && len(fields) > 0 {
		return fmt.Errorf("%s, %.200q, would be the same for everybody; put %s in it", what, text, strings.Join(fields, " or "))
	}
	return nil
}

// fill escapes the values, so that they match only themselves.
func (f filter) fill(user, dn string) string {
	var filled strings.Builder
	text, from := string(f), 0
	for _, at := range field.FindAllStringIndex(text, -1) {
		value := dn
		if text[at[0]:at[1]] == userField {
			value = user
			if endsWithinDN(text[:at[0]]) {
				value = ldap.EscapeDN(user)
			}
		}
		filled.WriteString(text[from:at[0]] + ldap.EscapeFilter(value))
		from = at[1]
	}
	return filled.String() + text[from:]
}

// endsWithinDN reports whether the start of a filter has reached a value that is a DN, as "(member=uid=" has.
func endsWithinDN(start string) bool {
	comparison := start[strings.LastIndex(start, "(")+1:]
	return strings.Count(comparison, "=") > 1
}

var comparedWithUser = regexp.MustCompile(`(?:^|[(,])\s*([\w-]+)=\{user\}(?:[),]|$)`)

// NameAttribute returns the first attribute that a filter or a DN compares with the whole of the user's name, or "".
func NameAttribute(template string) string {
	if match := comparedWithUser.FindStringSubmatch(strings.TrimSpace(template)); match != nil {
		return match[1]
	}
	return ""
}

func checkDN(what, text string) error {
	if _, err := ldap.ParseDN(text); err != nil {
		return fmt.Errorf("%s is not a DN such as ou=people,dc=example,dc=com: %.200q", what, text)
	}
	return nil
}
