package network

import (
	"reflect"
	"strings"
	"testing"

	"github.com/amqd/amqd/openwire"
)

func TestSettingsSurviveTheirProperties(t *testing.T) {
	s := defaultSettings()
	s.name, s.user, s.password = " zürich\\1\n", "ann", "p=w: ${x}"
	s.messageTTL, s.conduit = -1, false
	s.included = patterns{openwire.Queue("in.>"), openwire.Topic("d")}
	s.forcedDurable = s.included[1:]
	got, err := parseSettings(s.properties(s.user, s.password))
	if err != nil || !reflect.DeepEqual(got, s) {
		t.Fatalf("got %+v, %v\nwant %+v", got, err, s)
	}
}

func TestPropertiesAsJavaWritesThem(t *testing.T) {
	s, err := parseSettings("#\r\n#Fri Jan 02 03:04:05 UTC 2026\r\nduplex=true\r\nuri=static\\:(tcp\\://b\\:1)\r\n" +
		"excludedDestinations=[queue\\://in.>, topic\\://d]\r\ndestinationFilter=Queue.a,ActiveMQ.Advisory.Consumer.Topic.b\r\n")
	if err != nil {
		t.Fatal(err)
	}
	const topics = "ActiveMQ.Advisory.Consumer.Queue.a,ActiveMQ.Advisory.Consumer.Topic.b,ActiveMQ.Advisory.TempQueue,ActiveMQ.Advisory.TempTopic"
	if !s.duplex || s.name != "NC" || s.permits(openwire.Queue("in.x")) || !s.permits(openwire.Queue("d")) || s.advisories().Name != topics {
		t.Fatalf("got %+v", s)
	}
}

func TestBadPropertiesAreNamedAndNotQuoted(t *testing.T) {
	for text, mention := range map[string]string{
		"messageTTL=s3cret":               "messageTTL",
		"excludedDestinations=[?s3cret]":  "excludedDestinations",
		"prefetchSize=0\npassword=s3cret": "prefetch",
		"password=s3cret\\u12":            "format",
	} {
		if _, err := parseSettings(text); err == nil || !strings.Contains(err.Error(), mention) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q gives the error %v", text, err)
		}
	}
}
