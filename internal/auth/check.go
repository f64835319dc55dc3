package auth

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"slices"
	"time"

	"github.com/amqd/amqd/internal/config"
)

// Check reads the logins, permissions and keys as a start would, and
// reports each problem at the setting that causes it.
func Check(c config.Config) config.Report {
	k := checker{config: c}
	p, err := newRuleSet(c.Security)
	k.add(err, "security")
	k.addAt(config.Warning, errors.Join(p.warnings...), []string{"security"})
	var clientAuthorities []*x509.Certificate
	for _, e := range config.Endpoints(c) {
		if e.Protocol == config.ProtocolHTTP {
			// The broker's own logins are HTTP's too, and have been read above.
			directories := newDirectories(c.Security)
			_, err := newLogins(config.Security{Users: c.HTTP.Users, JAAS: c.HTTP.JAAS}, directories)
			k.add(err, "http")
			k.addAt(config.Warning, errors.Join(directories.warnings...), []string{"http"})
		}
		if c.Security.JAAS != nil && p.logins.admitsGuests(e.TLS != nil) {
			k.report = append(k.report, config.CheckGuests(c, e)...)
		}
		if e.TLS == nil {
			continue
		}
		rules := k.keys(*e.TLS, onListener, e.Path+".tls", "tls")
		if rules.base.ClientAuth != tls.NoClientCert {
			clientAuthorities = append(clientAuthorities, rules.trust.anchors...)
		}
	}
	for _, b := range config.Bridges(c) {
		if b.TLS != nil {
			k.keys(*b.TLS, onBridge, b.Path+".tls", "tls")
		}
	}
	if r := c.Replication; r != nil && r.TLS != nil {
		rules := k.keys(*r.TLS, onNode, "replication.tls")
		k.add(inSetting("trust_store", rules.sharedAuthority(clientAuthorities)), "replication.tls")
	}
	return k.report
}

type checker struct {
	config config.Config
	report config.Report
}

// keys reads one set of stores, and warns of the certificates in them that will be refused.
func (k *checker) keys(settings config.TLS, u tlsRole, groups ...string) *tlsRules {
	rules, err := loadTLS(settings, u != onListener)
	k.add(err, groups...)
	k.addAt(config.Warning, rules.review(u, time.Now()), groups)
	return rules
}

func (k *checker) add(err error, groups ...string) { k.addAt(config.Error, err, groups) }

// addAt reports each of the joined problems in err, under the first of the groups that has its setting.
func (k *checker) addAt(level config.Level, err error, groups []string) {
	for _, problem := range splitJoined(err) {
		paths := slices.Clone(groups)
		if p, ok := errors.AsType[*settingError](problem); ok {
			for i := range paths {
				paths[i] += "." + p.setting
			}
		}
		finding := config.Finding{Source: config.SourceOf(k.config, paths...), Level: level, Message: problem.Error()}
		if !slices.Contains(k.report, finding) { // listeners share their keys
			k.report = append(k.report, finding)
		}
	}
}

// A settingError is a problem with one setting, named within its group.
type settingError struct {
	setting string
	error
}

func (e *settingError) Unwrap() error { return e.error }

// inSetting names the setting that causes each of the joined problems in err, which may be nil.
func inSetting(setting string, err error) error {
	problems := splitJoined(err)
	for i, problem := range problems {
		problems[i] = &settingError{setting, problem}
	}
	return errors.Join(problems...)
}

// splitJoined undoes errors.Join.
func splitJoined(err error) (problems []error) {
	switch joined := err.(type) { //nolint:errorlint // a join that is wrapped is one problem
	case nil:
	case interface{ Unwrap() []error }:
		for _, part := range joined.Unwrap() {
			problems = append(problems, splitJoined(part)...)
		}
	default:
		problems = append(problems, err)
	}
	return problems
}
