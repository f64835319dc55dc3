package config

import (
	"reflect"
	"slices"
	"testing"

	"github.com/amqd/amqd/broker/policy"
)

func TestRoutingXMLSaysTheSameAsYAML(t *testing.T) {
	xml := inBroker(policies(`
		<policyEntry topic="a"><dispatchPolicy><strictOrderDispatchPolicy/></dispatchPolicy></policyEntry>
		<policyEntry queue="a"><dispatchPolicy><strictOrderDispatchPolicy/></dispatchPolicy></policyEntry>
		<policyEntry topic="b"><dispatchPolicy><clientIdFilterDispatchPolicy ptpClientId="to" ptpSuffix=""/></dispatchPolicy></policyEntry>`) + `
		<destinationInterceptors><virtualDestinationInterceptor><virtualDestinations>
		  <virtualTopic name="v.>" local="true" dropOnResourceLimit="true" setOriginalDestination="false"/>
		</virtualDestinations></virtualDestinationInterceptor></destinationInterceptors>
		<plugins>
		  <virtualSelectorCacheBrokerPlugin singleSelectorPerDestination="true"/>
		  <destinationPathSeparatorPlugin pathSeparator=":"/>
		</plugins>`)
	got := Policies(loadText(t, xml))
	want := Policies(loadText(t, `
destinations:
  - {topic: a, strict_order: true}
  - {queue: a}
  - {topic: b, client_id_filter: {property: to, suffix: ""}}
virtual_topics: [{topic: "v.>", local: true, skip_full: true, keep_destination: true}]
selector_cache: {single: true}
path_separator: ":"
`))
	for _, pair := range [][2]any{
		{got.VirtualTopics, want.VirtualTopics}, {got.SelectorCache, want.SelectorCache}, {got.PathSeparator, want.PathSeparator},
	} {
		if !reflect.DeepEqual(pair[0], pair[1]) {
			t.Errorf("got %+v, want %+v", pair[0], pair[1])
		}
	}
	for _, rule := range want.Rules {
		i := slices.IndexFunc(got.Rules, func(other policy.Rule) bool { return other.Pattern == rule.Pattern })
		if p := got.Rules[i].Policy; p.StrictOrder != rule.Policy.StrictOrder || !reflect.DeepEqual(p.ClientIDFilter, rule.Policy.ClientIDFilter) {
			t.Errorf("%s has %+v, want %+v", rule.Pattern, p, rule.Policy)
		}
	}
}

func TestRoutingThatWouldMissMessagesStopsTheStart(t *testing.T) {
	const query = "queryBasedSubscriptionRecoveryPolicy"
	recovery := policies("<policyEntry topic='a'><subscriptionRecoveryPolicy><" + query + "/></subscriptionRecoveryPolicy></policyEntry>")
	for want, content := range map[string]string{
		"--waive " + query:       recovery,
		"a second mirror":        "<destinationInterceptors><mirroredQueue/><mirroredQueue prefix='b.'/></destinationInterceptors>",
		"cannot hold a wildcard": "<plugins><destinationPathSeparatorPlugin pathSeparator='>'/></plugins>",
	} {
		write(t, "f", inBroker(content))
		_, report := Load(Inputs{Files: []string{"f"}})
		wantFindings(t, report.At(Error), want)
	}
	write(t, "f", inBroker(recovery), "waiver", "waive: ["+query+"]")
	mustLoad(t, Inputs{Files: []string{"f", "waiver"}})
}
