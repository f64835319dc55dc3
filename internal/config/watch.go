package config

import (
	"time"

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
