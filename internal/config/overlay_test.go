package config

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/amqd/amqd/broker/policy"
	"github.com/amqd/amqd/internal/wildcard"
	"github.com/amqd/amqd/openwire"
)

// policyOf chooses as the broker does.
func policyOf(rules []policy.Rule, d openwire.Destination) policy.Policy {
	var best *policy.Rule
	for _, rule := range rules {
		matches := rule.Pattern.Kind == d.Kind && wildcard.Match(rule.Pattern.Name, d.Name)
		if matches && (best == nil || wildcard.Compare(rule.Pattern.Name, best.Pattern.Name) > 0) {
			best = &rule
		}
	}
	if best == nil {
		return policy.Default()
	}
	return best.Policy
}

// numbered gives each pattern an entry whose memory limit is its place, from 1.
func numbered(patterns ...string) string {
	var entries string
	for i, pattern := range patterns {
		entries += fmt.Sprintf("<policyEntry queue='%s' memoryLimit='%d'/>\n", pattern, i+1)
	}
	return inBroker(policies(entries))
}

func TestXMLChoosesTheEntryThatClassicDoes(t *testing.T) {
	for _, c := range []struct{ name, winner, loser string }{
		{"shop.payments.card", "*.payments.>", "shop.>"},
		{"a.b", "*.b", "a.*"},
		{"a.b.c", "*.b.c", "a.b.>"},
		{"a.b.c", "a.*.c", "a.b.*"},
		{"a.b.c", "a.b.c", "*.b.c"},
		{"a.b.c", "a.b.>", "a.>"},
		{"a.b.c", "a.b.*", "a.*.*"},
		{"$a.b", "$a.*", "*.b"},
		{"a.b", "a.>", "x.y,a.b"},
		{"a.b", "a.b,x.y", "a.>"},
		{"a.b", "x.y,a.b", ">"},
		{"a.b.c", "a.>,x", "a.b.>"},
		{"a.b", "a.b", "a.b,c"},
		{"a.x.b", "a.>", "a.>.b"},
	} {
		for _, order := range [][]string{{c.winner, c.loser}, {c.loser, c.winner}} {
			got := policyOf(Policies(loadText(t, numbered(order...))).Rules, openwire.Queue(c.name))
			equal(t, fmt.Sprint(c.name, " among ", order), order[got.MemoryLimit-1], c.winner)
		}
	}
}

func TestWhereClassicChoosesByChanceTheMoreSpecificEntryApplies(t *testing.T) {
	write(t, "f", numbered("a.>", "a.*", "a.*"))
	c, report := Load(Inputs{Files: []string{"f"}})
	equal(t, "entry", policyOf(Policies(c).Rules, openwire.Queue("a.b")).MemoryLimit, 2)
	wantFindings(t, report.At(Warning), "no port", "f:3 has already named")
}

func TestYAMLAddsToWhicheverEntryApplied(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	somePatterns := func() (patterns []string) {
		for range 4 {
			var segments []string
			for range 1 + random.IntN(3) {
				segments = append(segments, []string{"a", "b", "*"}[random.IntN(3)])
			}
			patterns = append(patterns, strings.Join(segments, ".")+[]string{"", ".>"}[random.IntN(2)])
		}
		return patterns
	}
	names := []string{"a", "b", "c"}
	for i := 0; len(names) < 120; i++ {
		names = append(names, names[i]+".a", names[i]+".b", names[i]+".c")
	}
	for range 100 {
		xml, yaml := numbered(somePatterns()...), "destinations:\n"
		for i, pattern := range somePatterns() {
			yaml += fmt.Sprintf("  - {queue: %q, store_limit: %d}\n", pattern, i+1)
		}
		write(t, "xml", xml, "yaml", yaml)
		rulesOf := func(files ...string) []policy.Rule { return Policies(mustLoad(t, Inputs{Files: files})).Rules }
		under, over, both := rulesOf("xml"), rulesOf("yaml"), rulesOf("xml", "yaml")
		reread := Policies(loadText(t, printed(t, mustLoad(t, Inputs{Files: []string{"xml", "yaml"}})))).Rules
		for _, name := range names {
			queue := openwire.Queue(name)
			want := policyOf(under, queue)
			want.StoreLimit = policyOf(over, queue).StoreLimit
			equal(t, name+" in "+xml+yaml, policyOf(both, queue), want)
			equal(t, name+", printed", policyOf(reread, queue), want)
		}
	}
}

func TestYAMLMayChangeAStrategyOfTheXML(t *testing.T) {
	write(t, "xml", inBroker(policies(`<policyEntry topic="a.>" prioritizedMessages="true">
		<deadLetterStrategy><individualDeadLetterStrategy processExpired="false"/></deadLetterStrategy>
		<pendingMessageLimitStrategy><prefetchRatePendingMessageLimitStrategy/></pendingMessageLimitStrategy></policyEntry>`)),
		"yaml", `destinations: [{topic: ">", dead_letter: {destination: dead}, pending_limit: {count: 3}}]`,
		"bad", `destinations: [{topic: ">", pasued: true}]`, "none", "destinations: []")
	got := policyOf(Policies(mustLoad(t, Inputs{Files: []string{"xml", "yaml"}})).Rules, openwire.Topic("a.b"))
	equal(t, "prioritized", got.Prioritized, true)
	equal(t, "dead letters", got.DeadLetter, policy.DeadLetter{Destination: openwire.Queue("dead")})
	equal(t, "limit", *got.PendingLimit, policy.PendingLimit{Count: 3})

	_, report := Load(Inputs{Files: []string{"xml", "bad"}})
	wantFindings(t, report.At(Error), "did you mean paused?")
	equal(t, "after an empty list", len(mustLoad(t, Inputs{Files: []string{"xml", "none"}}).Destinations), 0)
}

func TestPatternsThatOverlapInTooManyWaysAreRefused(t *testing.T) {
	var patterns []string
	for i := range 30 {
		patterns = append(patterns, strings.Repeat("*.", i)+"a.>")
	}
	write(t, "f", numbered(patterns...))
	_, report := Load(Inputs{Files: []string{"f"}})
	wantFindings(t, report.At(Error), "overlap in more than")
}
