package cli

import "runtime/debug"

// release may be set with -ldflags "-X github.com/amqd/amqd/internal/cli.release=v1.2.3".
var release string

// version returns the release, or else what Go recorded of the module or its commit.
func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
