package jaas

import (
	"cmp"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// keywords are Java's names for the attributes of a subject.
var keywords = map[string]string{
	"2.5.4.3": "CN", "2.5.4.4": "SURNAME", "2.5.4.5": "SERIALNUMBER", "2.5.4.6": "C", "2.5.4.7": "L",
	"2.5.4.8": "ST", "2.5.4.9": "STREET", "2.5.4.10": "O", "2.5.4.11": "OU", "2.5.4.12": "T",
	"2.5.4.42": "GIVENNAME", "2.5.4.43": "INITIALS", "2.5.4.44": "GENERATION", "2.5.4.46": "DNQ",
	"1.2.840.113549.1.9.1": "EMAILADDRESS", "0.9.2342.19200300.100.1.1": "UID", "0.9.2342.19200300.100.1.25": "DC",
}

// subjectOf prints a certificate's subject as keytool does, which is the text that
// users' files and patterns were written against. It gives "" for none.
func subjectOf(c *x509.Certificate) string {
	var name pkix.RDNSequence
	if c == nil {
		return ""
	}
	if _, err := asn1.Unmarshal(c.RawSubject, &name); err != nil {
		return ""
	}
	var parts []string
	for _, set := range slices.Backward(name) {
		var attributes []string
		for _, a := range set {
			id := a.Type.String()
			attributes = append(attributes, formatAttribute(cmp.Or(keywords[id], "OID."+id), fmt.Sprint(a.Value)))
		}
		parts = append(parts, strings.Join(attributes, " + "))
	}
	return strings.Join(parts, ", ")
}

var (
	needsQuotes  = regexp.MustCompile(`[,+=\n<>#;\\"]|^ | $|  `)
	quoteEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)
)

// formatAttribute quotes a value that could otherwise pass for several attributes.
func formatAttribute(keyword, value string) string {
	if needsQuotes.MatchString(value) {
		value = `"` + quoteEscaper.Replace(value) + `"`
	}
	return keyword + "=" + value
}

// attribute matches a keyword, a quoted or a bare value, and the separator after them.
var attribute = regexp.MustCompile(`(?s)^\s*([\w.]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|((?:[^,+"\\]|\\.)*?))\s*(,|\+|$)`)

// normalizeName rewrites a subject as subjectOf would print it, so that spacing,
// the case of keywords and the way of quoting do not matter.
func normalizeName(text string) (string, error) {
	separators := map[string]string{",": ", ", "+": " + "}
	var name strings.Builder
	for {
		match := attribute.FindStringSubmatch(text)
		if match == nil {
			return "", errors.New(`it is neither a name such as "CN=ann, O=Example" nor a /regular expression/`)
		}
		name.WriteString(formatAttribute(strings.ToUpper(match[1]), escape.ReplaceAllString(match[2]+match[3], "$1")))
		if match[4] == "" {
			return name.String(), nil
		}
		name.WriteString(separators[match[4]])
		text = text[len(match[0]):]
	}
}
