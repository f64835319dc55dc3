package store

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/amqd/amqd/internal/store/engine"
	"github.com/amqd/amqd/internal/store/fileutil"
)

// What a data directory holds.
const (
	formatFile  = "FORMAT"
	formatDraft = formatFile + fileutil.DraftSuffix
	ballastFile = "BALLAST"
	storeFolder = "store"
	spillFolder = "spill"
)

const formatPrefix = "amqd data format "

// The reasons for which a data directory is refused, untouched.
var (
	ErrForeignDirectory = errors.New("it is not an amqd data directory")
	ErrNewerFormat      = errors.New("it was written by a newer amqd")
)

// inspectDirectory refuses a directory that amqd must not write to, and reports
// whether it is amqd's already. It changes nothing.
func inspectDirectory(opts Options) (claimed bool, err error) {
	if opts.Dir == "" {
		return false, errors.New("no directory is named")
	}
	names, err := opts.FS.List(opts.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if slices.Contains(names, formatFile) {
		err = checkFormat(opts)
	}
	hasLostFormat := !slices.Contains(names, formatFile) || errors.Is(err, ErrForeignDirectory)
	if hasLostFormat && slices.Contains(names, confirmedFile) && slices.Contains(names, storeFolder) {
		return false, fmt.Errorf("its %s file is missing or damaged; if this version of amqd used it last, write the line %q into that file",
			formatFile, strings.TrimSpace(LatestFormat.line()))
	}
	if slices.Contains(names, formatFile) {
		return true, err
	}
	names = slices.DeleteFunc(names, isHarmless)
	if len(names) > 0 {
		return false, fmt.Errorf("%w: it holds %q and no %s file; choose an empty directory",
			ErrForeignDirectory, slices.Min(names), formatFile)
	}
	return false, nil
}

// isHarmless reports whether a name may be found in a directory that counts as
// empty: what file systems and desktops leave, and what an interrupted start does.
func isHarmless(name string) bool {
	return name == engine.LockFile || name == formatDraft || name == confirmedFile || isForeign(name)
}

// isForeign reports whether a file system or a desktop made a file.
func isForeign(name string) bool {
	switch name {
	case "lost+found", "Thumbs.db", "desktop.ini", "System Volume Information", "$RECYCLE.BIN":
		return true
	}
	return strings.HasPrefix(name, ".")
}

func checkFormat(opts Options) error {
	text, err := fileutil.ReadSmall(opts.FS, opts.FS.PathJoin(opts.Dir, formatFile))
	if err != nil {
		return err
	}
	line, _, _ := strings.Cut(strings.TrimPrefix(text, "\ufeff"), "\n")
	number, ours := strings.CutPrefix(strings.TrimSpace(line), formatPrefix)
	version, err := strconv.Atoi(number)
	switch {
	case !ours || err != nil || version < 1:
		return fmt.Errorf("%w: its %s file reads %q; choose an empty directory", ErrForeignDirectory, formatFile, line)
	case Format(version) > LatestFormat:
		return fmt.Errorf("%w: it has format %d and this one reads format %d; upgrade amqd", ErrNewerFormat, version, LatestFormat)
	}
	return nil
}

// Exists reports whether a store has been created in opts.Dir.
func Exists(opts Options) (bool, error) { return opts.withDefaults().has(storeFolder) }

// Claim marks opts.Dir as amqd's, so that other files may be kept beside the store.
func Claim(opts Options) error { return claimDirectory(opts.withDefaults()) }

func (o Options) has(name string) (bool, error) {
	_, err := o.FS.Stat(o.FS.PathJoin(o.Dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// claimDirectory marks a directory as amqd's, durably, before anything else goes in.
func claimDirectory(opts Options) error {
	disk := opts.FS
	if claimed, err := inspectDirectory(opts); claimed || err != nil {
		return err
	}
	if err := fileutil.MakeDirectory(disk, opts.Dir); err != nil {
		return err
	}
	// This comes first, so that a directory which has neither it nor a store has lost them.
	_, known, err := readConfirmation(opts)
	if err == nil && !known {
		err = writeConfirmation(opts, confirmation{})
	}
	if err != nil {
		return err
	}
	return fileutil.Replace(disk, disk.PathJoin(opts.Dir, formatFile), strings.NewReader(FormatFirst.line()))
}
