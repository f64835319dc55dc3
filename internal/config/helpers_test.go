package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

// write puts files, given as name and content in turn, in a fresh working directory.
func write(t *testing.T, files ...string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for i := 0; i < len(files); i += 2 {
		if err := os.MkdirAll(filepath.Dir(files[i]), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(files[i], []byte(files[i+1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func mustLoad(t *testing.T, in Inputs) Config {
	t.Helper()
	c, report := Load(in)
	if err := report.Err(); err != nil {
		t.Fatal(err)
	}
	return c
}

// loadText loads one file that must be free of errors.
func loadText(t *testing.T, text string, env ...string) Config {
	t.Helper()
	write(t, "f", text)
	return mustLoad(t, Inputs{Files: []string{"f"}, Env: env})
}

func fixture(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// sameSettings compares effective settings, wherever they were written.
func sameSettings(t *testing.T, got, want Config) {
	t.Helper()
	got, want = WithDefaults(got), WithDefaults(want)
	got.LoadInfo, want.LoadInfo = LoadInfo{}, LoadInfo{}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got:\n%s\nwant:\n%s", printed(t, got), printed(t, want))
	}
}

func printed(t *testing.T, c Config) string {
	t.Helper()
	text, err := YAML(c)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// wantFindings checks that there are just these findings, in order, each given by a part of its line.
func wantFindings(t *testing.T, got Report, want ...string) {
	t.Helper()
	ok := len(got) == len(want)
	var lines []string
	for i, f := range got {
		lines = append(lines, f.String())
		ok = ok && strings.Contains(f.String(), want[i])
	}
	if !ok {
		t.Errorf("got:\n\t%s\nwant:\n\t%s", strings.Join(lines, "\n\t"), strings.Join(want, "\n\t"))
	}
}

func addresses(c Config) (all []string) {
	for _, e := range Endpoints(c) {
		all = append(all, e.Name+" "+e.Address)
	}
	return all
}
