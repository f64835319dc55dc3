// Package release says which amqd this is.
package release

import "runtime/debug"

const module = "github.com/amqd/amqd"

// version may be set with -ldflags "-X github.com/amqd/amqd/internal/release.version=v1.2.3".
var version string

// Version returns the release, or else what Go recorded of the module or its commit.
func Version() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == module && m.Version != "" {
				return m.Version
			}
		}
	}
	return "(devel)"
}
