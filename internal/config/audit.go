package config

// Audit says what the audit trail records, and where.
type Audit struct {
	// File, if set, takes the trail as JSON lines, in place of the log.
	File string `yaml:"file"`

	Refusals *bool `yaml:"refusals" default:"true"` // failed logins, and whatever is tried without the right
	Changes  *bool `yaml:"changes" default:"true"`  // creations, deletions, reloads and operators' changes
	Reads    *bool `yaml:"reads" default:"true"`    // operators' reads of messages
	Logins   bool  `yaml:"logins"`                  // those that succeed

	// Limit bounds the lines in ten seconds for one user, action and outcome.
	Limit Limit `yaml:"limit" default:"100"`
}
