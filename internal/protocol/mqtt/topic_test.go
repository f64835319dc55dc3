package mqtt

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/amqd/amqd/internal/wildcard"
	"github.com/amqd/amqd/openwire"
)

func TestNamesMapAsInClassic(t *testing.T) {
	for topic, name := range map[string]string{
		"a/b": "a.b", "v1.2/x": "v1/2.x", "a*/>": "a+.#", "/a//": ".a..", "50%2C": "50%2C", "a b": "a b",
		"a,b": "a*2Cb", "why?": "why*3F", " a /b\t": "*20a*20.b*09",
	} {
		if got := jmsName(topic); got != name || topicName(name) != topic {
			t.Errorf("%q becomes %q, and %q becomes %q", topic, got, name, topicName(name))
		}
	}
	if got := topicName("a*b.>.*00"); got != "a*b/>/*00" {
		t.Errorf("a JMS name with wildcards in it becomes %q", got)
	}
}

// matches is the specification's rule, but for "$".
func matches(filter, topic []string) bool {
	switch {
	case len(filter) > 0 && filter[0] == "#":
		return true
	case len(filter) == 0 || len(topic) == 0:
		return len(filter) == len(topic)
	}
	return (filter[0] == "+" || filter[0] == topic[0]) && matches(filter[1:], topic[1:])
}

func TestEveryNameIsOnePlainTopicThatMatchesAsMQTTSays(t *testing.T) {
	levels := []string{"", "a", ",", "*", ">", "?", ".", " ", "a ", "*2C", "a,b", "queue:..", "é"}
	rapid.Check(t, func(t *rapid.T) {
		topic := rapid.SliceOfN(rapid.SampledFrom(levels), 2, 4).Draw(t, "topic")
		filter := rapid.SliceOfN(rapid.SampledFrom(append([]string{"+", "+", "+", topic[0], topic[1]}, levels[:3]...)), 1, 3).Draw(t, "filter")
		if rapid.Bool().Draw(t, "rest") {
			filter = append(filter, "#")
		}
		d := destinationOf(strings.Join(topic, "/"))
		if d.Validate() != nil || d.IsComposite() || d.IsWildcard() || d.Kind != openwire.KindTopic || topicOf(d) != strings.Join(topic, "/") {
			t.Fatalf("it becomes %v, and comes back as %q", d, topicOf(d))
		}
		if got := wildcard.Match(jmsName(strings.Join(filter, "/")), d.Name); got != matches(filter, topic) {
			t.Fatalf("the match is %v", got)
		}
	})
}

func TestCorrelationDataSurvivesAsAnID(t *testing.T) {
	for _, data := range []string{"", "c-1", "\xff\x00", "base64:/w==", "base64:"} {
		if got := correlationData(correlationID([]byte(data))); string(got) != data || got == nil {
			t.Errorf("%q comes back as %q", data, got)
		}
	}
}
