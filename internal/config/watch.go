package config

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/amqd/amqd/internal/config/internal/tree"
	"github.com/amqd/amqd/internal/textfile"
)

// Watch reloads the settings when their files change.
type Watch struct {
	// Period is how often the files are looked at.
	Period time.Duration `yaml:"period" default:"1s"`
}

// Files returns the files that Load read c from, or looked for, as they were then. Do not change the result.
func Files(c Config) textfile.Versions { return c.LoadInfo.files }

// KeyFiles returns the key stores, trust stores and revocation lists that c uses, as they are now.
func KeyFiles(c Config) textfile.Versions {
	var all []*TLS
	for _, e := range Endpoints(c) {
		all = append(all, e.TLS)
	}
	for _, b := range Bridges(c) {
		all = append(all, b.TLS)
	}
	if c.Replication != nil {
		all = append(all, c.Replication.TLS)
	}
	files := textfile.Versions{}
	for _, t := range all {
		if t == nil {
			continue
		}
		for _, path := range []string{t.KeyStore, t.KeyFile, t.TrustStore, t.CRL} {
			if path != "" {
				files.Add(path)
			}
		}
	}
	return files
}

// endMarker is YAML's own. In a properties file it is a key that nothing reads.
const endMarker = "..."

// CheckWatched refuses a change that nobody has asked to apply, if it bears on access and comes from a file that may
// be half written. No wait can tell that, since a writer may stall for any time or die, and no comparison of
// settings either: the missing part may hold a new listener's TLS, or the rest of a password.
func CheckWatched(c, next Config) (report Report) {
	changes := Changes(c, Reloaded(c, WithDefaults(next)))
	i := slices.IndexFunc(changes, c.bearsOnAccess)
	if i < 0 {
		return nil
	}
	for _, file := range slices.Sorted(maps.Keys(Files(next))) {
		if Files(next)[file] == Files(c)[file] {
			continue
		}
		if data, err := tree.ReadFile(file); err != nil || !showsItsEnd(data) {
			report.Add(Error, Source{File: file}, "may be half written, so the change to %s is not applied; "+
				"end the file with the line %q, or run amqd reload", changes[i], endMarker)
		}
	}
	return report
}

// bearsOnAccess lists the settings that do not, so that a new one is guarded.
func (c Config) bearsOnAccess(path string) bool {
	if end := strings.IndexAny(path, ".["); end >= 0 {
		path = path[:end]
	}
	switch path {
	case "limits", "slow_consumer", "create", "log_level", "watch":
		return false
	case "destinations": // which say where dead letters go, and who may take another's replies
		return !IsOpen(c.Security)
	}
	return true
}

// showsItsEnd reports whether a file that parses is whole. XML does not parse without its last tag.
func showsItsEnd(data []byte) bool {
	return isXML(data) || strings.HasSuffix(strings.TrimSpace(textfile.UnixLines(data)), "\n"+endMarker)
}

func isXML(data []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(data), []byte("<")) }
