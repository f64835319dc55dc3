package replica

// AddressOf returns the address of a member, or "" if the group has none of that id.
func (n *Node) AddressOf(id string) string {
	c := n.core.Load()
	if c == nil {
		return ""
	}
	return c.members().peers()[id]
}
