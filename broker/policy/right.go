package policy

// A Right is something that a user may do to a destination.
type Right uint8

// The rights, as in ActiveMQ's authorization entries.
const (
	Read  Right = iota // consume and browse
	Write              // send
	Admin              // create and delete
)

func (r Right) String() string { return [...]string{"read", "write", "admin"}[r] }
