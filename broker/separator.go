package broker

import (
	"slices"
	"strings"

	"github.com/amqd/amqd/openwire"
)

// dotted returns a client's name for a destination with dots in place of Options.PathSeparator.
func (b *Broker) dotted(name openwire.Destination) openwire.Destination {
	separator := b.opts.PathSeparator
	if separator == "" || name.IsTemporary() || !strings.Contains(name.Name, separator) {
		return name
	}
	if !name.IsComposite() {
		name.Name = joinByDots(name.Name, separator)
		return name
	}
	var names []string
	for _, member := range name.Members() {
		if member = b.dotted(member); member.Kind == name.Kind {
			names = append(names, member.Name)
		} else {
			names = append(names, member.String())
		}
	}
	name.Name = strings.Join(names, ",")
	return name
}

// joinByDots cuts at each character of separator, as Classic does, and leaves out empty segments.
func joinByDots(name, separator string) string {
	segments := strings.FieldsFunc(name, func(r rune) bool { return strings.ContainsRune(separator, r) })
	for i, segment := range segments {
		segments[i] = strings.TrimSpace(segment)
	}
	return strings.Join(slices.DeleteFunc(segments, func(segment string) bool { return segment == "" }), ".")
}
