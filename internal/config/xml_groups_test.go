package config

import (
	"math"
	"testing"
)

func TestGroupMapFactories(t *testing.T) {
	factory := func(inner string) string {
		return `><messageGroupMapFactory>` + inner + `</messageGroupMapFactory></policyEntry>`
	}
	for rest, want := range map[string][2]int{
		`/>`: {0, 0},
		factory(`<cachedMessageGroupMapFactory cacheSize="7"/>`):                           {7, 0},
		factory(`<simpleMessageGroupMapFactory/>`):                                         {math.MaxInt32, 0},
		factory(`<messageGroupHashBucketFactory bucketCount="3" cacheSize="9"/>`):          {math.MaxInt32, 3},
		`messageGroupMapFactoryType="cached?cacheSize=2048"/>`:                             {2048, 0},
		`messageGroupMapFactoryType="bucket"/>`:                                            {math.MaxInt32, 1024},
		`messageGroupMapFactoryType="bucket"` + factory(`<cachedMessageGroupMapFactory/>`): {1024, 0},
	} {
		d := loadText(t, inBroker(policies(`<policyEntry queue="q" `+rest))).Destinations[0]
		equal(t, rest, [2]int{d.MaxGroups, d.GroupBuckets}, want)
	}
	_, report := reportOn(t, Inputs{}, inBroker(policies(`<policyEntry queue="q" messageGroupMapFactoryType="hashed"/>`)))
	wantFindings(t, report.At(Error), "want cached, simple or bucket")
}
