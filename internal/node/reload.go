package node

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sirupsen/logrus"

	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/internal/audit"
	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/descriptors"
	"github.com/amqd/amqd/internal/textfile"
)

// Reload reads the settings again through Options.Read, and is ReloadFrom otherwise.
// Without that option it reads only the files that the settings in force name.
func (n *Node) Reload() (service.Reloaded, error) {
	if n.options.Read == nil {
		return n.ReloadFrom(func() (config.Config, error) { return *n.config(), nil })
	}
	return n.ReloadFrom(n.options.Read)
}

// ReloadFrom applies all of the settings from read that need no restart, or else none. It calls
// read itself, so that the log and the audit trail also record a failure to read them.
func (n *Node) ReloadFrom(read func() (config.Config, error)) (service.Reloaded, error) {
	n.reloading.Lock()
	defer n.reloading.Unlock()
	next, err := read()
	return n.reloadLocked(next, err)
}

// reloadLocked takes what a reading of the settings returned.
func (n *Node) reloadLocked(next config.Config, err error) (outcome service.Reloaded, _ error) {
	if n.stopped {
		return outcome, errors.New("the broker has stopped")
	}
	if files := config.Files(next); len(files) > 0 {
		n.lastRead = files
	}
	if err == nil {
		outcome, err = n.replaceSettings(next)
	}
	n.trail.Record(audit.Reloaded("settings", err))
	n.trail.Flush()
	if err != nil {
		n.lastRead = withKeyFiles(n.lastRead, next) // which may be what is wrong
		n.logFailure(err, "the reload failed, and has changed nothing")
		return outcome, err
	}
	n.log.WithField("changed", strings.Join(outcome.Changed, ", ")).Info("reloaded users, certificates and settings")
	if len(outcome.NeedRestart) > 0 {
		n.log.WithField("settings", strings.Join(outcome.NeedRestart, ", ")).Warn("some changes take effect only at a restart")
	}
	return outcome, nil
}

func withKeyFiles(files textfile.Versions, c config.Config) textfile.Versions {
	all := config.KeyFiles(c)
	maps.Copy(all, files)
	return all
}

func (n *Node) logFailure(err error, conclusion string) {
	for line := range strings.SplitSeq(err.Error(), "\n") {
		n.log.Error(line)
	}
	n.log.Error(conclusion)
}

// replaceSettings first does all that can fail, in a way that can be undone, and then the rest.
func (n *Node) replaceSettings(next config.Config) (outcome service.Reloaded, err error) {
	current := *n.config()
	merged, err := checkReload(current, next)
	if err != nil {
		return outcome, err
	}
	keys, err := loadKeys(merged)
	if err != nil {
		return outcome, err
	}
	shares, err := descriptors.Divide(descriptors.Limit(), merged)
	if err != nil {
		return outcome, err
	}
	// A standby may share its machine with the broker that has its ports.
	listeners, err := n.ports.prepare(config.Endpoints(merged), n.hasStorage)
	if err != nil {
		return outcome, err
	}
	if err := n.replaceAccess(current, merged); err != nil {
		return outcome, errors.Join(err, listeners.abandon())
	}

	outcome.Changed = append(config.Changes(current, merged), slices.Sorted(slices.Values(keys.changedSince(n.keys.Load())))...)
	outcome.NeedRestart = config.Changes(merged, next)
	n.current.Store(&merged)
	n.setLogLevel()
	if inst := n.serving.Load(); inst != nil {
		outcome.NeedRestart = append(outcome.NeedRestart, inst.broker.Reconfigure(n.policies())...)
	}
	limitsDiffer := merged.Limits.Connections != current.Limits.Connections || merged.Limits.HTTPConnections != current.Limits.HTTPConnections
	if limitsDiffer || shares != n.descriptors {
		n.descriptors.Clients, n.descriptors.HTTP = shares.Clients, shares.HTTP // the others follow no setting that reloads
		n.ports.setQuotas(merged, shares)
	}
	listeners.commit(keys)
	n.useKeys(keys)
	if n.options.OnReload != nil {
		n.options.OnReload(merged)
	}
	return outcome, nil
}

// checkReload returns the settings that would be in force after a reload, or why there can be none.
func checkReload(current, next config.Config) (config.Config, error) {
	if err := check(next); err != nil {
		return next, err
	}
	merged := config.Reloaded(current, config.WithDefaults(next))
	if err := config.CheckReload(current, merged).Err(); err != nil {
		return merged, err
	}
	if err := check(merged); err != nil {
		return merged, fmt.Errorf("the new settings do not suit those that only a restart changes; "+
			"if they are meant, restart the broker: %w", err)
	}
	return merged, nil
}

// replaceAccess gives the audit trail and the logins their next settings, or leaves all with the current ones.
// The login files have been checked, and so fail only if they have changed since. A directory of permissions may be down.
func (n *Node) replaceAccess(current, next config.Config) error {
	parts := []func(config.Config) error{
		func(c config.Config) error {
			if err := n.trail.Reload(c.Audit); err != nil {
				return withOrigin(config.SourceOf(c, "audit.file").String(), err)
			}
			return nil
		},
		func(c config.Config) error {
			if err := n.realm.Reload(c.Security); err != nil {
				return withOrigin(config.SourceOf(c, "security.permissions.ldap", "security").String(), err)
			}
			return nil
		},
	}
	if n.management != nil {
		parts = append(parts, n.management.reload)
	}
	for i, reload := range parts {
		if err := reload(next); err != nil {
			for _, undo := range parts[:i] {
				err = errors.Join(err, undo(current))
			}
			return err
		}
	}
	return nil
}

// reloadKeysLocked reads the key stores, trust stores and revocation lists again, and nothing else.
func (n *Node) reloadKeysLocked() (done bool) {
	settings := *n.config()
	settings.Security, settings.HTTP = config.Security{}, config.HTTP{} // a bad login file must not hold up a certificate
	keys, err := loadKeys(settings)
	if report := auth.Check(settings); report.Err() != nil {
		err = report.Err() // which names the lines too
	}
	n.trail.Record(audit.Reloaded("certificates", err))
	if err != nil {
		n.logFailure(err, "the certificates changed but cannot be used; the old ones stay")
		return false
	}
	changed := keys.changedSince(n.keys.Load())
	n.useKeys(keys)
	n.log.WithField("files", strings.Join(slices.Sorted(slices.Values(changed)), ", ")).Info("reloaded the certificates")
	return true
}

// useKeys has ports, nodes and bridges follow the settings in force with new keys, and closes what is no longer trusted.
func (n *Node) useKeys(keys *keys) {
	n.keys.Store(keys)
	n.ports.useKeys(keys, n.trail)
	if n.member != nil && keys.nodes.server != nil {
		n.member.CloseUntrusted(keys.nodes.verify)
	}
	if inst := n.serving.Load(); inst != nil {
		inst.bridges.Reconfigure(n.connectors())
	}
	n.reauthorize()
}

// config returns the settings that are in force, with their defaults. Do not change them.
func (n *Node) config() *config.Config { return n.current.Load() }

// withReloadsHeld runs f between reloads, for a part that comes or goes.
func (n *Node) withReloadsHeld(f func()) {
	n.reloading.Lock()
	defer n.reloading.Unlock()
	f()
}

// setLogLevel applies the setting, or without one the level that the logger came with.
func (n *Node) setLogLevel() {
	logger := n.log.WithFields(nil).Logger
	if level, err := logrus.ParseLevel(n.config().LogLevel); err == nil {
		if n.ownLogLevel == nil {
			n.ownLogLevel = new(logger.GetLevel())
		}
		logger.SetLevel(level)
	} else if n.ownLogLevel != nil {
		logger.SetLevel(*n.ownLogLevel)
		n.ownLogLevel = nil
	}
}

// loginFilesChanged follows a change that the realm has found by itself.
func (n *Node) loginFilesChanged(err error) {
	if err == nil {
		n.reauthorize()
	}
	n.trail.Record(audit.Reloaded("login files", err))
}

// directoryChanged follows new permissions or users that the realm has read from a directory.
func (n *Node) directoryChanged(what string) {
	n.reauthorize()
	n.trail.Record(audit.Reloaded(what, nil))
}

// reauthorize applies the present users and rights to what is open.
func (n *Node) reauthorize() {
	if inst := n.serving.Load(); inst != nil {
		inst.broker.Operator().Reauthorize()
		inst.bridges.Reauthorize()
	}
}
