package config

import "testing"

const onePort = "listen: {openwire: '127.0.0.1:1'}"

func TestPatternsWithThePathSeparatorAreWarnedOf(t *testing.T) {
	_, report := reportOn(t, Inputs{}, `path_separator: /
destinations: [{queue: a/>}, {queue: "b.c,topic://d"}]
composites: [{queue: e/f, forward_to: [{destination: g}]}]
virtual_topics: [{topic: V/>}]
security: {require_login: true, permissions: {destinations: [{queue: "a.c,a/b", read: x}]}}`)
	wantFindings(t, report.At(Warning), `as "a.>"`, `as "e.f"`, `as "V.>"`, `as "a.b"`)
	_, report = reportOn(t, Inputs{}, "destinations: [{queue: a/b}]")
	wantFindings(t, report.At(Warning))
}

func TestMaxInflatedDataSizeIsWarnedOf(t *testing.T) {
	_, report := reportOn(t, Inputs{}, "<broker maxInflatedDataSize='1024'/>", onePort)
	wantFindings(t, report.At(Warning), "fixed at 64 MiB")
	_, report = reportOn(t, Inputs{}, "<broker maxInflatedDataSize='67108864'/>", onePort)
	wantFindings(t, report.At(Warning))
}

func TestUserIDsFromUntrustedBridgesAreWarnedOf(t *testing.T) {
	const xml = `<broker populateJMSXUserID="true"><plugins><simpleAuthenticationPlugin><users>
		<authenticationUser username="bridge" password="p" groups="brokers"/></users></simpleAuthenticationPlugin></plugins></broker>`
	_, report := reportOn(t, Inputs{}, xml, onePort)
	wantFindings(t, report.At(Warning), "security: {trusted_bridges: [GROUP]}")
	for _, files := range [][]string{
		{xml, "security: {trusted_bridges: [brokers]}"},
		{xml, "security: {permissions: {destinations: [{queue: a, read: b}]}}"}, // no bridge may dial in
		{`<broker populateJMSXUserID="true"/>`},
	} {
		_, report = reportOn(t, Inputs{}, append(files, onePort)...)
		wantFindings(t, append(report.At(Warning), report.At(Error)...))
	}
}
