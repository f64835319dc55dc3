package replica

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/raft"
)

// A member is a server of Raft's configuration. While a node that lost its disk
// is being replaced, two members have its id.
type member struct {
	ID      string `json:"id"`
	Disk    string `json:"disk"`
	Address string `json:"address"`
	Voter   bool   `json:"voter"`
}

func (m member) serverID() raft.ServerID { return raft.ServerID(m.ID + "/" + m.Disk) }

// serverAddress includes the server's id, since Raft dials by address alone and
// the call must reach that very disk.
func (m member) serverAddress() raft.ServerAddress {
	return raft.ServerAddress(string(m.serverID()) + "@" + m.Address)
}

func parseServerAddress(address raft.ServerAddress) (m member) {
	id, rest, _ := strings.Cut(string(address), "/")
	m.Disk, m.Address, _ = strings.Cut(rest, "@")
	m.ID = id
	return m
}

type members []member

func membersOf(c raft.Configuration) members {
	var all members
	for _, server := range c.Servers {
		m := parseServerAddress(server.Address)
		m.Voter = server.Suffrage == raft.Voter
		all = append(all, m)
	}
	return all
}

func (ms members) configuration() (c raft.Configuration) {
	for _, m := range ms {
		c.Servers = append(c.Servers, raft.Server{Suffrage: raft.Voter, ID: m.serverID(), Address: m.serverAddress()})
	}
	return c
}

// find returns the member with m's id and disk.
func (ms members) find(m member) (member, bool) {
	for _, found := range ms {
		if found.ID == m.ID && found.Disk == m.Disk {
			return found, true
		}
	}
	return member{}, false
}

func (ms members) has(m member) bool {
	_, found := ms.find(m)
	return found
}

// peers returns the members in the shape of the setting.
func (ms members) peers() map[string]string {
	peers := make(map[string]string, len(ms))
	for _, m := range ms {
		peers[m.ID] = m.Address
	}
	return peers
}

func sortedIDs[V any](byID map[string]V) []string { return slices.Sorted(maps.Keys(byID)) }

// describePeers writes peers as the settings file does.
func describePeers(peers map[string]string) string {
	var parts []string
	for _, id := range sortedIDs(peers) {
		parts = append(parts, id+": "+peers[id])
	}
	return "{" + strings.Join(parts, ", ") + "}"
}
