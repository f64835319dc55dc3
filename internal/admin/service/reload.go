package service

// Reloaded is the outcome of a reload that has succeeded. It names settings as a YAML
// file has them, and holds none of their values.
type Reloaded struct {
	// Changed lists the settings that have other values now, and the key files that hold something else.
	Changed []string `json:"changed"`
	// NeedRestart lists those that differ from the files until the next start.
	NeedRestart []string `json:"need_restart"`
}
