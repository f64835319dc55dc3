package amqd

import (
	"errors"

	"github.com/amqd/amqd/internal/auth"
)

// Reload takes the users, permissions and certificates from config, without
// dropping a client. Other settings need a restart. After an error the old ones stay.
func (s *Server) Reload(config Config) error {
	if err := config.Validate(); err != nil {
		return err
	}
	config = config.WithDefaults()
	if err := rehearse(s, config); err != nil {
		return err
	}
	s.reloading.Lock()
	defer s.reloading.Unlock()
	var errs []error
	for _, reload := range s.reloaders {
		errs = append(errs, reload(config))
	}
	return errors.Join(errs...)
}

// rehearse reads every file that a reload will, so that one bad file changes nothing at all.
func rehearse(s *Server, config Config) error {
	_, err := auth.NewRealm(config.Security, s.log)
	errs := []error{err}
	_, err = auth.NewRealm(config.HTTPSecurity(), s.log)
	if errs[0] == nil {
		errs = append(errs, err)
	}
	_, err = newPorts(config, s.log)
	errs = append(errs, err)
	for _, bridge := range config.Bridges() {
		if bridge.TLS != nil {
			_, err = auth.NewClientTLS(*bridge.TLS)
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// onReload has Reload call f, with a Config that has its defaults.
func (s *Server) onReload(f func(Config) error) {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	s.reloaders = append(s.reloaders, f)
}
