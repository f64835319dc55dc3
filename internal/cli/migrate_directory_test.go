package cli

import (
	"archive/zip"
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestMigrateDirectory runs the scripts in testdata/directory, beside a folder "classic" that a real Classic wrote.
func TestMigrateDirectory(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/directory",
		Setup: func(env *testscript.Env) error {
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			archive, err := zip.OpenReader("../kahadb/testdata/classic-5.18.zip")
			if err != nil {
				return err
			}
			defer archive.Close()
			return os.CopyFS(filepath.Join(env.WorkDir, "classic"), archive)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"broker": startBroker},
	})
}
