package node

import (
	"errors"
	"fmt"
	"strings"

	"github.com/amqd/amqd/internal/audit"
	"github.com/amqd/amqd/internal/config"
)

// Reload applies those of the settings from read that need no restart. It calls
// read itself, so that the audit trail also records a failure to read them.
func (n *Node) Reload(read func() (config.Config, error)) error {
	next, err := read()
	if err == nil {
		err = n.reload(next)
	}
	n.trail.Record(audit.Reloaded("settings", err))
	n.trail.Flush()
	return err
}

func (n *Node) reload(next config.Config) error {
	// Reading every file first means that one bad file changes nothing at all.
	if err := check(next); err != nil {
		return err
	}
	next = config.WithDefaults(next)
	n.reloading.Lock()
	defer n.reloading.Unlock()
	current := n.config()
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
	if err := n.trail.Reload(merged.Audit); err != nil {
		return err
	}
	n.current.Store(&merged)
	var errs []error
	for _, reload := range n.reloaders {
		errs = append(errs, reload(merged))
	}
	n.reauthorize()
	if changed := config.NeedRestart(merged, next); len(changed) > 0 {
		n.log.WithField("settings", strings.Join(changed, ", ")).Warn("some changes take effect only at a restart")
	}
	return errors.Join(errs...)
}

// config returns the settings that are in force, with their defaults. Do not change them.
func (n *Node) config() *config.Config { return n.current.Load() }

// onReload has Reload call f. It is for the parts that Start builds before it returns.
func (n *Node) onReload(f func(config.Config) error) {
	n.reloading.Lock()
	defer n.reloading.Unlock()
	n.reloaders = append(n.reloaders, f)
}

// follow is onReload for a part that is built later, as a standby's are. It calls
// f at once too, since a reload may have come while the part was being built.
func (n *Node) follow(f func(config.Config) error) error {
	n.reloading.Lock()
	defer n.reloading.Unlock()
	n.reloaders = append(n.reloaders, f)
	return f(*n.config())
}

// loginFilesChanged follows a change that the realm has found by itself.
func (n *Node) loginFilesChanged(err error) {
	if err == nil {
		n.reauthorize()
	}
	n.trail.Record(audit.Reloaded("login files", err))
}

// reauthorize applies the present users and rights to what is open.
func (n *Node) reauthorize() {
	if inst := n.serving.Load(); inst != nil {
		inst.broker.Operator().Reauthorize()
		inst.bridges.Reauthorize()
	}
}
