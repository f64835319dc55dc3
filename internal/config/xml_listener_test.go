package config

import (
	"regexp"
	"testing"
	"time"
)

func listenerOf(t *testing.T, content string) Endpoint {
	t.Helper()
	return Endpoints(loadText(t, inBroker(content)))[0]
}

func TestWriteTimeoutCountsOnlyAsClassicReadsIt(t *testing.T) {
	equal(t, "with its prefix", listenerOf(t, connector("tcp://localhost:1?transport.soWriteTimeout=1500")).WriteTimeout, 1500*time.Millisecond)
	equal(t, "switched off", listenerOf(t, connector("tcp://localhost:1?transport.soWriteTimeout=-1")).WriteTimeout, 0)
	c, report := reportOn(t, Inputs{}, inBroker(connector("tcp://localhost:1?soWriteTimeout=1500")))
	equal(t, "without", Endpoints(c)[0].WriteTimeout, 0)
	wantFindings(t, report.At(Warning), "write transport.soWriteTimeout")
}

func TestMaxDataLengthBoundsTheBody(t *testing.T) {
	e := listenerOf(t, connector("stomp://localhost:1?wireFormat.maxDataLength=1024&wireFormat.maxFrameSize=4096"))
	equal(t, "body and frame", [2]Size{e.MaxBodySize, e.MaxFrameSize}, [2]Size{1024, 4096})
	e = listenerOf(t, connector("stomp://localhost:1?transport.maxDataLength=209715200"))
	equal(t, "a large body fits its frame", e.MaxFrameSize > e.MaxBodySize, true)
}

func TestProtocolDetectionTimeOutBoundsTheHandshake(t *testing.T) {
	equal(t, "timeout", listenerOf(t, connector("auto://localhost:1?protocolDetectionTimeOut=3000")).HandshakeTimeout, 3*time.Second)
}

func TestPublishedAddressTakesTheListenersOwnEntries(t *testing.T) {
	c, report := reportOn(t, Inputs{}, inBroker(`<transportConnectors><transportConnector uri="tcp://localhost:1">
		<publishedAddressPolicy><publishedAddressPolicy>
			<hostMapping><entry key="localhost" value="outside.example"/></hostMapping>
			<portMapping><map><entry key="1" value="11"/><entry key="2" value="22"/></map></portMapping>
		</publishedAddressPolicy></publishedAddressPolicy></transportConnector></transportConnectors>`))
	equal(t, "published", Endpoints(c)[0].Published, Published{Host: "outside.example", Port: 11, HostStrategy: "default"})
	wantFindings(t, report.At(Warning), "this listener's port is 1")
}

func TestEveryWaiverOfAConnectorLetsItStart(t *testing.T) {
	const keys = `<sslContext keyStore="k" trustStore="t"/>`
	inConnector := func(rest string) string {
		return `<transportConnectors><transportConnector uri="tcp://localhost:1" ` + rest + `</transportConnector></transportConnectors>`
	}
	for _, content := range []string{
		connector("auto://localhost:1?auto.protocol=default"),
		connector("auto://localhost:1?wireFormat.stomp.maxFrameSize=1024"),
		connector("auto://localhost:1?transport.maxFrameSize=1024"),
		connector("tcp://localhost:1?transport.needClientAuth=true"),
		connector("tcp://localhost:1?minmumWireFormatVersion=12"),
		connector("ws://localhost:1?jetty.config=guard.xml"),
		connector("ssl://localhost:1?NeedClientAuth=true") + keys,
		connector("wss://localhost:1?transport.keyStore=other") + keys,
		connector("wss://localhost:1?transport.sniRequired=true") + keys,
		inConnector(`maximumConsumersAllowedPerConnection="5">`),
		inConnector(`maximumProducersAllowedPerConnection="5">`),
		inConnector(`><messageAuthorizationPolicy><bean class="com.example.Guard"/></messageAuthorizationPolicy>`),
	} {
		_, report := reportOn(t, Inputs{}, inBroker(content))
		refusals := report.At(Error)
		if len(refusals) != 1 {
			t.Fatalf("%s: want one error, got %v", content, refusals)
		}
		waiver := regexp.MustCompile(`--waive (\S+)\)`).FindStringSubmatch(refusals[0].String())
		if waiver == nil {
			t.Fatalf("%v names no waiver", refusals[0])
		}
		c, report := reportOn(t, Inputs{Waive: waiver[1:]}, inBroker(content))
		wantFindings(t, report.At(Error))
		equal(t, content, len(Endpoints(c)), 1)
	}
}
