package config

import (
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/openwire"
)

func TestPercentLimit(t *testing.T) {
	c := loadText(t, inBroker(`<systemUsage><storeUsage percentLimit="10" limit="5"/><tempUsage percentLimit="50" total="2000"/></systemUsage>`))
	disk, err := vfs.Default.GetDiskUsage(".")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []Config{c, loadText(t, printed(t, c))} {
		limits := Policies(c).Limits
		equal(t, "store", limits.Store, int64(disk.TotalBytes/100*10))
		equal(t, "spill", limits.Spill, 1000)
	}
}

func TestMaxDestinationsCountsWhatItsOwnEntryNames(t *testing.T) {
	write(t, "xml", inBroker(`<destinationPolicy><policyMap><defaultEntry><policyEntry maxDestinations="9"/></defaultEntry>
		<policyEntries><policyEntry queue="a.>,b.>" maxDestinations="0"/></policyEntries></policyMap></destinationPolicy>`),
		"yaml", "destinations: [{queue: '*.x', paused: true}, {topic: t.>, max_destinations: {count: 3}}]")
	c := mustLoad(t, Inputs{Files: []string{"xml", "yaml"}})
	for _, c := range []Config{c, loadText(t, printed(t, c))} {
		for name, want := range map[openwire.Destination]policy.MaxDestinations{
			openwire.Queue("b.x"): {Count: 0, Among: openwire.Queue("a.>,b.>")},
			openwire.Queue("c.x"): {Count: 9, Among: openwire.Queue(">")},
			openwire.Topic("t.x"): {Count: 3, Among: openwire.Topic("t.>")},
		} {
			equal(t, name.String(), *policyOf(Policies(c).Rules, name).MaxDestinations, want)
		}
	}
}

func TestChainOfHeaderInterceptors(t *testing.T) {
	c := loadText(t, inBroker(policies(`<policyEntry queue="a"><messageInterceptorStrategy><chainMessageInterceptorStrategy><messageStrategies>
		<headerMessageInterceptorStrategy forceExpiration="true" expirationCeiling="1000" persistent="false"/>
		<headerMessageInterceptorStrategy forceDeliveryMode="true" zeroExpirationOverride="5"/>
	</messageStrategies></chainMessageInterceptorStrategy></messageInterceptorStrategy></policyEntry>`)))
	equal(t, "headers", Policies(c).Rules[0].Policy.Headers, &policy.Headers{Persistent: new(true), Restamp: true, MaxTTL: time.Second})
}

func TestLaterPluginSeesADeadLetterFirst(t *testing.T) {
	const retry = "<redeliveryPlugin><redeliveryPolicyMap><defaultEntry><redeliveryPolicy/></defaultEntry></redeliveryPolicyMap></redeliveryPlugin>"
	for plugins, retried := range map[string]bool{"<discardingDLQBrokerPlugin/>" + retry: true, retry + "<discardingDLQBrokerPlugin/>": false} {
		p := policyOf(Policies(loadText(t, inBroker("<plugins>"+plugins+"</plugins>"))).Rules, openwire.Queue("a"))
		equal(t, plugins, p.Redelivery != nil, retried)
	}
}

func TestBadValuesOfLessUsualSettings(t *testing.T) {
	for text, want := range map[string]string{
		"limits: {store_percent: 101}":                                                                                        "at most 100",
		"destinations: [{topic: a, index: {properties: [id]}}]":                                                               "is only for a queue",
		"destinations: [{queue: a, index: {properties: [order-id]}}]":                                                         `"order-id" cannot be indexed`,
		"destinations: [{queue: a, index: {properties: [JMSRedelivered]}}]":                                                   `"JMSRedelivered" cannot be indexed`,
		"destinations: [{queue: a, index: {properties: [a, b, c, d, e, f, g, h, i]}}]":                                        "want at most 8",
		"destinations: [{queue: a, max_destinations: true}]":                                                                  "needs a count",
		"destinations: [{queue: a, dead_letter: {discard_names: '(?=a)'}}]":                                                   "error parsing regexp",
		"destinations: [{queue: a, abort_slow_consumer: {include_idle: true}}]":                                               "needs max_time_since_ack",
		"delete_on_start: true\nreplication: {id: a, peers: {a: '127.0.0.1:7001', b: '127.0.0.1:7002', c: '127.0.0.1:7003'}}": "the whole group",
		inBroker("<persistenceAdapter><kahaDB purgeRecoveredXATransactionStrategy='x'/></persistenceAdapter>"):                "NEVER, COMMIT or ROLLBACK",
	} {
		write(t, "f", text)
		_, report := Load(Inputs{Files: []string{"f"}})
		wantFindings(t, report.At(Error), want)
	}
}
