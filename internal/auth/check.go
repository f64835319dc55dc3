package auth

import (
	"errors"
	"slices"

	"github.com/amqd/amqd/internal/config"
)

// Check reads the logins, permissions and keys as a start would, and
// reports each problem at the setting that causes it.
func Check(c config.Config) config.Report {
	k := checker{config: c}
	_, err := newPolicy(c.Security)
	k.add(err, "security")
	for _, e := range config.Endpoints(c) {
		if e.Protocol == config.ProtocolHTTP {
			// The broker's own logins are HTTP's too, and have been read above.
			_, err := newLogins(config.Security{Users: c.HTTP.Users, JAAS: c.HTTP.JAAS})
			k.add(err, "http")
		}
		if e.TLS != nil {
			_, err := loadTLS(*e.TLS, false)
			k.add(err, e.Path+".tls", "tls")
		}
	}
	for _, b := range config.Bridges(c) {
		if b.TLS != nil {
			_, err := loadTLS(*b.TLS, true)
			k.add(err, b.Path+".tls", "tls")
		}
	}
	if r := c.Replication; r != nil && r.TLS != nil {
		_, err := loadTLS(*r.TLS, true)
		k.add(err, "replication.tls")
	}
	return k.report
}

type checker struct {
	config config.Config
	report config.Report
}

// add reports each of the joined problems in err, under the first of the groups that has its setting.
func (k *checker) add(err error, groups ...string) {
	for _, problem := range split(err) {
		paths := slices.Clone(groups)
		if p, ok := errors.AsType[*settingError](problem); ok {
			for i := range paths {
				paths[i] += "." + p.setting
			}
		}
		finding := config.Finding{Source: config.SourceOf(k.config, paths...), Level: config.Error, Message: problem.Error()}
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

// blame ascribes each of the joined problems in err, if any, to a setting.
func blame(setting string, err error) error {
	problems := split(err)
	for i, problem := range problems {
		problems[i] = &settingError{setting, problem}
	}
	return errors.Join(problems...)
}

// split undoes errors.Join.
func split(err error) (problems []error) {
	switch joined := err.(type) { //nolint:errorlint // a join that is wrapped is one problem
	case nil:
	case interface{ Unwrap() []error }:
		for _, part := range joined.Unwrap() {
			problems = append(problems, split(part)...)
		}
	default:
		problems = append(problems, err)
	}
	return problems
}
