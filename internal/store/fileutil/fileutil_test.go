package fileutil

import (
	"errors"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestRenameSurvivesAPowerCut(t *testing.T) {
	disk := vfs.NewCrashableMem()
	draft, err := disk.Create("/draft", vfs.WriteCategoryUnspecified)
	if err == nil {
		err = errors.Join(draft.Sync(), draft.Close(), Rename(disk, "/draft", "/backup"))
	}
	if err != nil {
		t.Fatal(err)
	}
	if _, err := disk.CrashClone(vfs.CrashCloneCfg{}).Stat("/backup"); err != nil {
		t.Error(err)
	}
}
