package amqd

import (
	"errors"
	"fmt"
	"strings"

	"github.com/amqd/amqd/internal/audit"
	"github.com/amqd/amqd/internal/config"
)

// Reload takes the users, permissions, certificates, and the HTTP and audit settings
// from next. It drops only the clients that may no longer be connected, or consume what
// they may no longer read. Other settings need a restart, and the log names those that
// differ. After an error the old ones stay.
func (s *Server) Reload(next Config) error {
	return s.ReloadFrom(func() (Config, error) { return next, nil })
}

// ReloadFrom is Reload for settings that have yet to be read, so that the audit
// trail also records a failure to read them.
func (s *Server) ReloadFrom(read func() (Config, error)) error {
	next, err := read()
	if err == nil {
		err = s.reload(next)
	}
	s.trail.Record(audit.Reloaded("settings", err))
	s.trail.Flush()
	return err
}

func (s *Server) reload(next Config) error {
	// Reading every file first means that one bad file changes nothing at all.
	if err := check(next); err != nil {
		return err
	}
	next = config.WithDefaults(next)
	s.reloading.Lock()
	defer s.reloading.Unlock()
	current := s.config()
	merged := config.Reloaded(*current, next)
	// A file that is half written, or emptied by a failed deployment, is valid and guards nothing.
	if guard := config.GuardLost(*current, merged); guard != "" {
		return fmt.Errorf("the new settings ask for no %s; if that is meant, restart the broker", guard)
	}
	// What next has dropped goes on until a restart, and must be as safe as at the start.
	if err := check(merged); err != nil {
		return fmt.Errorf("the new settings do not suit the ports and bridges that are open; "+
			"if they are meant, restart the broker: %w", err)
	}
	if err := s.trail.Reload(merged.Audit); err != nil {
		return err
	}
	s.current.Store(&merged)
	var errs []error
	for _, reload := range s.reloaders {
		errs = append(errs, reload(merged))
	}
	s.reauthorize()
	if changed := config.NeedRestart(merged, next); len(changed) > 0 {
		s.log.WithField("settings", strings.Join(changed, ", ")).Warn("some changes take effect only at a restart")
	}
	return errors.Join(errs...)
}

// config returns the settings that are in force, with their defaults. Do not change them.
func (s *Server) config() *Config { return s.current.Load() }

// onReload has Reload call f. It is for the parts that Start builds before it returns.
func (s *Server) onReload(f func(Config) error) {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	s.reloaders = append(s.reloaders, f)
}

// follow is onReload for a part that is built later, as a standby's are. It calls
// f at once too, since a reload may have come while the part was being built.
func (s *Server) follow(f func(Config) error) error {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	s.reloaders = append(s.reloaders, f)
	return f(*s.config())
}

// loginFilesChanged follows a change that the realm has found by itself.
func (s *Server) loginFilesChanged(err error) {
	if err == nil {
		s.reauthorize()
	}
	s.trail.Record(audit.Reloaded("login files", err))
}

// reauthorize applies the present users and rights to what is open.
func (s *Server) reauthorize() {
	if inst := s.serving.Load(); inst != nil {
		inst.broker.Operator().Reauthorize()
		inst.bridges.Reauthorize()
	}
}
