package store

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"github.com/amqd/amqd/internal/store/engine"
)

// A storedKind is a value of one family of constants: a prefix or suffix of a key,
// a queue's kind, an operation, or the name of one of a log's values.
type storedKind struct {
	family string
	value  any // an int64 or a string
}

// storedKindNames has, for each package that decides what is stored, the names of such constants. The group is the family.
var storedKindNames = map[string]*regexp.Regexp{
	".":          regexp.MustCompile(`^(prefix|suffix|Kind|op)[A-Z]|(KeyRange)$`),
	"../replica": regexp.MustCompile(`^(prefixLog)[A-Z]|(Value|PieceBytes)$`),
}

// Package compat proves that the fixtures open whole. This proves that they leave nothing out.
func TestFixturesHoldEveryKindOfRecord(t *testing.T) {
	held := map[storedKind]bool{{"op", int64(opSetApplied)}: true} // which each node adds to an entry, and none stores
	archives, _ := filepath.Glob("../compat/testdata/stored/*/*.zip")
	for _, path := range archives {
		archive, err := zip.OpenReader(path)
		check(t, err)
		defer archive.Close()
		dir := t.TempDir()
		check(t, os.CopyFS(dir, archive))
		if _, err := os.Stat(filepath.Join(dir, formatFile)); err == nil {
			noteStore(t, dir, held)
		} else { // a group
			noteStore(t, filepath.Join(dir, "a"), held)
			noteLog(t, filepath.Join(dir, "a"), held)
		}
	}
	declared := map[storedKind]string{}
	for folder, pattern := range storedKindNames {
		maps.Copy(declared, declaredKinds(t, folder, pattern))
	}
	for kind, name := range declared {
		if !held[kind] {
			t.Errorf("no fixture holds a record of %s; add one to package compat's workload, and run \"make fixture\"", name)
		}
	}
	for kind := range held {
		if name, _ := kind.value.(string); declared[kind] == "" && !strings.HasPrefix(name, "raft/") { // the library names those
			t.Errorf("a fixture holds the %s %v, which no constant names any more", kind.family, kind.value)
		}
	}
}

// declaredKinds reads the source, since a list kept by hand would lack the very constant that was forgotten.
func declaredKinds(t *testing.T, folder string, pattern *regexp.Regexp) map[storedKind]string {
	positions := token.NewFileSet()
	var files []*ast.File
	names, _ := filepath.Glob(filepath.Join(folder, "*.go"))
	for _, name := range names {
		if !strings.HasSuffix(name, "_test.go") {
			file, err := parser.ParseFile(positions, name, nil, parser.SkipObjectResolution)
			check(t, err)
			files = append(files, file)
		}
	}
	// These constants need none of the imports, whose absence is all that the errors are about.
	pkg, _ := (&types.Config{IgnoreFuncBodies: true, Error: func(error) {}}).Check(folder, positions, files, nil)
	kinds := map[storedKind]string{}
	for _, name := range pkg.Scope().Names() {
		c, isConstant := pkg.Scope().Lookup(name).(*types.Const)
		if match := pattern.FindStringSubmatch(name); match != nil && isConstant {
			kinds[storedKind{strings.Join(match[1:], ""), constant.Val(c.Val())}] = name
		}
	}
	return kinds
}

func eachStoredKey(t *testing.T, dir, folder string, visit func(key, value []byte)) {
	db := engine.New(Options{Dir: dir}.Engine(folder))
	defer db.Close()
	check(t, db.OpenReadOnly(engine.View{}))
	it, err := db.Pebble().NewIter(nil)
	check(t, err)
	for ok := it.First(); ok; ok = it.Next() {
		visit(it.Key(), it.Value())
	}
	check(t, it.Close())
}

func noteStore(t *testing.T, dir string, held map[storedKind]bool) {
	eachStoredKey(t, dir, storeFolder, func(key, value []byte) {
		held[storedKind{"prefix", int64(key[0])}] = true
		switch d := (decoder{rest: value}); {
		case key[0] == prefixQueue:
			d.uint() // its key prefix
			held[storedKind{"Kind", int64(d.queue().Kind)}] = true
		case key[0] == prefixMessages && key[keyRangeStartLen-1] >= priorities:
			held[storedKind{"KeyRange", int64(key[keyRangeStartLen-1])}] = true
		case key[0] == prefixMessages:
			held[storedKind{"suffix", int64(key[len(key)-1])}] = true
		}
	})
}

// noteLog applies the entries to an empty store, as only that finds where an operation ends.
func noteLog(t *testing.T, dir string, held map[storedKind]bool) {
	const valuePrefix, entryKeyLen = 'V', 9 // in package replica's keys
	var entries [][]byte
	eachStoredKey(t, dir, "log", func(key, value []byte) {
		held[storedKind{"prefixLog", int64(key[0])}] = true
		switch last := len(entries) - 1; {
		case key[0] == valuePrefix:
			held[storedKind{"Value", string(key[1:])}] = true
		case len(key) == entryKeyLen:
			entries = append(entries, bytes.Clone(value))
		case binary.BigEndian.Uint32(key[entryKeyLen:]) == 1:
			held[storedKind{"PieceBytes", int64(len(entries[last]))}] = true
			fallthrough
		default:
			entries[last] = append(entries[last], value...)
		}
	})

	s, err := OpenReplica(Options{Dir: t.TempDir()})
	check(t, err)
	defer s.Close()
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	for _, entry := range entries {
		const typeAt, extensionsLengthAt, command = 8, 9, 0 // in package replica's framing
		if entry[typeAt] != command {
			continue
		}
		d := decoder{rest: entry[extensionsLengthAt+1+int(entry[extensionsLengthAt]):]}
		for d.uint(); len(d.rest) > 0; { // after the version
			held[storedKind{"op", int64(d.rest[0])}] = true
			check(t, s.applier.applyOperation(&d))
		}
		s.applier.freeUnreferencedBodies()
		check(t, s.write(pebble.NoSync))
	}
}
