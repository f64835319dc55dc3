package replica

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/amqd/amqd/internal/store"
	"github.com/amqd/amqd/internal/store/fileutil"
)

const identityFile = "NODE"

// An identity says whose a data directory is. It is a plain file, so that a
// directory can be refused before anything in it is opened.
type identity struct {
	ID      string            `json:"id"`
	Disk    string            `json:"disk"`            // random; new whenever the directory is
	Group   string            `json:"group,omitempty"` // random; empty until the node is in a group
	Peers   map[string]string `json:"peers,omitempty"` // the setting that it last started with
	Members members           `json:"members,omitempty"`
	Damage  string            `json:"damage,omitempty"` // keeps a damaged node from serving again
}

func (id *identity) member() member { return member{ID: id.ID, Disk: id.Disk} }

func randomName() string { return strings.ToLower(rand.Text()[:12]) }

// A damageError is an ErrDamaged.
type damageError struct{ node, dir, what string }

func (e *damageError) Error() string {
	return fmt.Sprintf("node %q %v: %s; empty %s and start the node again, and the others will rebuild it",
		e.node, ErrDamaged, e.what, e.dir)
}

func (e *damageError) Unwrap() error { return ErrDamaged }

func (n *Node) damaged(what string) error { return &damageError{n.opts.ID, n.opts.Store.Dir, what} }

func (n *Node) refused(format string, args ...any) error {
	return fmt.Errorf("node %q %w: %s", n.opts.ID, ErrRefused, fmt.Sprintf(format, args...))
}

var errBadIdentity = errors.New("its " + identityFile + " file cannot be read")

// readIdentity returns nil if the directory has none.
func readIdentity(dir store.Options) (*identity, error) {
	f, err := dir.FS.Open(dir.FS.PathJoin(dir.Dir, identityFile))
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := dir.FS.Stat(dir.FS.PathJoin(dir.Dir, syncMarkFile)); err == nil {
			return nil, errBadIdentity
		}
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxFrameBytes))
	if err != nil {
		return nil, err
	}
	id := new(identity)
	if err := json.Unmarshal(text, id); err != nil || id.ID == "" || id.Disk == "" {
		return nil, errBadIdentity
	}
	return id, nil
}

func (n *Node) loadIdentity() error {
	dir := n.opts.Store
	id, err := readIdentity(dir)
	switch {
	case errors.Is(err, errBadIdentity):
		return n.damaged(err.Error())
	case err != nil:
		return err
	case id == nil || id.Group == "" && id.ID != n.opts.ID:
		id = &identity{ID: n.opts.ID, Disk: randomName()}
	case id.ID != n.opts.ID:
		return n.refused("%s belongs to node %q of group %s; give each node its own id and data directory", dir.Dir, id.ID, id.Group)
	case id.Damage != "":
		return n.damaged(id.Damage)
	}
	n.identity.Store(id)
	if id.Group != "" {
		return nil
	}
	if err := store.CheckSeed(n.ctx, dir); err != nil {
		return n.refused("%v", err)
	}
	n.hadStore, err = store.Exists(dir)
	return err
}

// changeIdentity makes a change durable before anyone sees it.
func (n *Node) changeIdentity(change func(*identity)) error {
	id := *n.identity.Load()
	change(&id)
	if err := writeIdentity(n.opts.Store, &id); err != nil {
		return err
	}
	n.identity.Store(&id)
	return nil
}

func writeIdentity(dir store.Options, id *identity) error {
	text, err := json.MarshalIndent(id, "", "  ")
	if err != nil {
		return err
	}
	if err := store.Claim(dir); err != nil {
		return err
	}
	return fileutil.Replace(dir.FS, dir.FS.PathJoin(dir.Dir, identityFile), bytes.NewReader(append(text, '\n')))
}

func removeFile(dir store.Options, name string) error {
	if err := dir.FS.Remove(dir.FS.PathJoin(dir.Dir, name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
