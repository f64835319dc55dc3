package node

import (
	"errors"
	"fmt"

	"github.com/amqd/amqd/internal/auth"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/textfile"
)

// keys are one reading of all the key stores, trust stores and revocation lists. A reload replaces them as a whole.
type keys struct {
	listeners map[string]*auth.ServerTLS // by name
	bridges   map[string]*auth.ClientTLS // by name
	nodes     nodeKeys                   // zero without replication.tls
	files     textfile.Versions
}

func loadKeys(c config.Config) (*keys, error) {
	k := &keys{listeners: map[string]*auth.ServerTLS{}, bridges: map[string]*auth.ClientTLS{}, files: config.KeyFiles(c)}
	var errs []error
	var err error
	for _, e := range config.Endpoints(c) {
		if e.TLS == nil {
			continue
		}
		if k.listeners[e.Name], err = auth.NewServerTLS(*e.TLS); err != nil {
			errs = append(errs, listenerError(e, err))
		}
	}
	for _, b := range config.Bridges(c) {
		if b.TLS == nil {
			continue
		}
		if k.bridges[b.Name], err = auth.NewClientTLS(*b.TLS); err != nil {
			errs = append(errs, fmt.Errorf("bridge %s: %w", b.Name, err))
		}
	}
	if r := c.Replication; r != nil && r.TLS != nil {
		if k.nodes, err = loadNodeKeys(r); err != nil {
			errs = append(errs, fmt.Errorf("replication.tls: %w", err))
		}
	}
	return k, errors.Join(errs...)
}

// changedSince returns the files that were in use before too, and held something else.
func (k *keys) changedSince(old *keys) (files []string) {
	for path, version := range k.files {
		if was, used := old.files[path]; used && was != version {
			files = append(files, path)
		}
	}
	return files
}
