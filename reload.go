package amqd

import (
	"errors"
	"strings"

	"github.com/amqd/amqd/internal/auth"
)

// Reload takes the users, permissions and certificates from config, without
// dropping a client. Other settings need a restart, and the log names those that
// differ. After an error the old ones stay.
func (s *Server) Reload(config Config) error {
	// Reading every file first means that one bad file changes nothing at all.
	if err := append(config.Check(), auth.Check(config)...).Err(); err != nil {
		return err
	}
	config = config.WithDefaults()
	s.reloading.Lock()
	defer s.reloading.Unlock()
	// A file that is half written, or emptied by a failed deployment, is valid and guards nothing.
	if auth.IsOpen(config.Security) && !s.realm.Open() || auth.IsOpen(config.HTTPSecurity()) && !auth.IsOpen(s.config.HTTPSecurity()) {
		return errors.New("the new settings ask for no login at all; if that is meant, restart the broker")
	}
	var errs []error
	for _, reload := range s.reloaders {
		errs = append(errs, reload(config))
	}
	if changed := s.config.NeedRestart(config); len(changed) > 0 {
		s.log.WithField("settings", strings.Join(changed, ", ")).Warn("some changes take effect only at a restart")
	}
	return errors.Join(errs...)
}

// onReload has Reload call f, with a Config that has its defaults.
func (s *Server) onReload(f func(Config) error) {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	s.reloaders = append(s.reloaders, f)
}
