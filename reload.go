package amqd

import (
	"errors"
	"fmt"
	"strings"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/backstage"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/manage"
)

// Reload takes the users, permissions, certificates and HTTP settings from next. It
// drops only the clients that consume what they may no longer read. Other settings
// need a restart, and the log names those that differ. After an error the old ones stay.
func (s *Server) Reload(next Config) error {
	// Reading every file first means that one bad file changes nothing at all.
	if err := append(config.Check(next), auth.Check(next)...).Err(); err != nil {
		return err
	}
	next = config.WithDefaults(next)
	s.reloading.Lock()
	defer s.reloading.Unlock()
	// A file that is half written, or emptied by a failed deployment, is valid and guards nothing.
	if guard := s.guardLostBy(next); guard != "" {
		return fmt.Errorf("the new settings ask for no %s; if that is meant, restart the broker", guard)
	}
	var errs []error
	for _, reload := range s.reloaders {
		errs = append(errs, reload(next))
	}
	if s.operator != nil {
		s.operator.Reauthorize()
	}
	if changed := config.NeedRestart(s.config, next); len(changed) > 0 {
		s.log.WithField("settings", strings.Join(changed, ", ")).Warn("some changes take effect only at a restart")
	}
	return errors.Join(errs...)
}

// guardLostBy names a check that the broker makes and next would switch off, if there is one.
func (s *Server) guardLostBy(next Config) string {
	switch {
	case config.IsOpen(next.Security) && !s.realm.Open(), config.IsOpen(config.HTTPSecurity(next)) && !config.IsOpen(config.HTTPSecurity(s.config)):
		return "login at all"
	case next.Security.Permissions == nil && s.realm.HasPermissions():
		return "permissions"
	}
	for _, old := range config.Endpoints(s.config) {
		for _, e := range config.Endpoints(next) {
			switch {
			case e.Name != old.Name || e.TLS == nil || old.TLS == nil:
			case old.TLS.ClientAuth == config.ClientAuthNeed && e.TLS.ClientAuth != config.ClientAuthNeed:
				return "client certificate on listener " + e.Name
			case old.TLS.TrustStore != "" && e.TLS.TrustStore == "":
				return "trust store on listener " + e.Name
			}
		}
	}
	return ""
}

// onReload has Reload call f, with a Config that has its defaults.
func (s *Server) onReload(f func(Config) error) {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	s.reloaders = append(s.reloaders, f)
}

// guardOnReload has Reload check the consumers of b, until undo is called.
func (s *Server) guardOnReload(b *broker.Broker) (undo func()) {
	set := func(operator manage.Operator) {
		s.reloading.Lock()
		defer s.reloading.Unlock()
		s.operator = operator
	}
	set(backstage.Operator(b))
	return func() { set(nil) }
}
