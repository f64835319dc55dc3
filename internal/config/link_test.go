package config

import (
	"math"
	"testing"
	"time"
)

func bridgeTo(to string) Config { return Config{Network: []Bridge{{To: to}}} }

func TestAListPassesOptionsToItsPeers(t *testing.T) {
	const options = "useInactivityMonitor=false"
	for _, to := range []string{
		"static:(tcp://a:1?" + options + ")",
		"simple:(tcp://a:1)?discovered." + options,
		"failover:(tcp://a:1)?nested." + options,
		"static:(failover:(tcp://a:1))?discovered.nested." + options,
		"masterslave:(tcp://a:1,tcp://b:1)?discovered.nested." + options,
	} {
		wantFindings(t, Check(bridgeTo(to)))
		equal(t, to, Bridges(bridgeTo(to))[0].Links[0].Peers[0].MaxInactivity, 0)
	}
}

func TestPeerOptions(t *testing.T) {
	link := Bridges(bridgeTo("static:(tcp://a:1?wireFormat.maxInactivityDurationInitalDelay=60000&wireFormat.maxFrameSizeEnabled=false)?minConnectTime=100"))[0].Links[0]
	equal(t, "initial delay", link.Peers[0].InitialDelay, time.Minute)
	equal(t, "frame size", link.Peers[0].MaxFrameSize, math.MaxInt64)
	equal(t, "minConnectTime", link.Redial.MinConnectTime, 100*time.Millisecond)
}

func TestUnappliedBridgeOptionsAreExplained(t *testing.T) {
	for to, want := range map[string]string{
		"static:(tcp://a:1?keepAlive=true,tcp://b:1?keepAlive=true)":      `no effect: network[0].to: option "keepAlive" is one that amqd does not need`,
		"static:(tcp://a:1)?wireFormat.maxInactivityDuration=0":           "a peer's option belongs on the peer",
		"tcp://a:1?soWriteTimout=1":                                       "soWriteTimeout",
		"failover:(tcp://a:1)?updateURIsURL=file:peers":                   "add the others to its list",
		"failover:(tcp://a:1)?priorityBackup=true&priorityURIs=tcp://b:1": "error: network[0].to: option priorityURIs: want members of the list",
		"tcp://a:1?wireFormat.maxFrameSize=big":                           "want a number of bytes",
	} {
		wantFindings(t, Check(bridgeTo(to)), want)
	}
}

func TestNetworkTTLOverridesTheOtherTwo(t *testing.T) {
	write(t, "f", inBroker("<networkConnectors><networkConnector uri='static:(tcp://a:1)' networkTTL='3' messageTTL='-1' consumerTTL='3'/></networkConnectors>"))
	c, report := Load(Inputs{Files: []string{"f"}})
	wantFindings(t, report.At(Warning), "no port is opened", "messageTTL: is overridden by networkTTL")
	equal(t, "message_ttl", c.Network[0].MessageTTL, 3)
}

func TestABridgeListsTemporaryDestinations(t *testing.T) {
	c := loadText(t, inBroker(`<networkConnectors><networkConnector uri="static:(tcp://a:1)" staticBridge="true">
		<staticallyIncludedDestinations><queue physicalName="q"/><tempQueue physicalName="&gt;"/></staticallyIncludedDestinations>
		<dynamicallyIncludedDestinations><tempTopic physicalName="&gt;"/></dynamicallyIncludedDestinations>
		</networkConnector></networkConnectors>`))
	equal(t, "static", c.Network[0].Static, []string{"queue://q", "temp-queue://>"})
	equal(t, "include", c.Network[0].Include, []string{"temp-topic://>"})
}
