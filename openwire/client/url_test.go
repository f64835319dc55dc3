package client

import (
	"crypto/tls"
	"strings"
	"testing"
	"time"

	"github.com/amqd/amqd/openwire"
)

func TestOptionsOfAJavaURL(t *testing.T) {
	s, err := parseURL("failover:(nio://a:1?wireFormat.maxInactivityDuration=5000&soTimeout=1,ssl://b:2?socket.enabledProtocols=TLSv1.3)"+
		"?randomize=false&timeout=3000&maxReconnectAttempts=-1&trackMessages=true&nested.wireFormat.maxFrameSize=9223372036854775807"+
		"&jms.prefetchPolicy.queuePrefetch=0&jms.prefetchPolicy.all=50&jms.useAsyncSend=true&jms.clientID=url&jms.userName=ann&jms.password=a%26b",
		Options{ClientID: "given"})
	if err != nil {
		t.Fatal(err)
	}
	a, b := s.brokers[0], s.brokers[1]
	for what, holds := range map[string]bool{
		"each broker's own options": a.format.MaxInactivity == 5*time.Second && b.format.MaxInactivity == 30*time.Second,
		"nested options":            a.format.MaxFrameSize > 1<<62 && b.format.MaxFrameSize > 1<<62,
		"TLS":                       a.tls == nil && b.tls.ServerName == "b" && b.tls.MinVersion == tls.VersionTLS13,
		"the list's options":        !s.redial.randomize && s.redial.timeout == 3*time.Second,
		"the login":                 s.ClientID == "given" && s.User == "ann" && s.Password == "a&b",
		"a queue's prefetch":        s.prefetch(openwire.Queue("q"), ConsumerOptions{}) == 0,
		"a Handler's prefetch":      s.prefetch(openwire.Queue("q"), ConsumerOptions{Handler: func(Delivery) {}}) == 1,
		"a topic's prefetch":        s.prefetch(openwire.Topic("t"), ConsumerOptions{}) == 50,
		"a given prefetch":          s.prefetch(openwire.Topic("t"), ConsumerOptions{Prefetch: 7}) == 7,
	} {
		if !holds {
			t.Errorf("%s: wrong in %+v", what, s)
		}
	}
}

func TestBadURLs(t *testing.T) {
	for url, want := range map[string]string{
		"tcp://127.0.0.1:0?jms.clientId=x":                      `option "jms.clientId" is unknown`,
		"failover:(tcp://127.0.0.1:0)?timeout=3s":               "option timeout: want a number of milliseconds",
		"tcp://127.0.0.1:0?jms.prefetchPolicy.all=-1":           "cannot be negative",
		"ssl://127.0.0.1:0?socket.enabledProtocols=SSLv3":       "want TLSv1.2",
		"ssl://127.0.0.1:0?socket.enabledCipherSuites=ROT13":    "none of them",
		"failover:(tcp://127.0.0.1:0)?maxReconnectAttempts=2":   "no broker has answered: dial tcp 127.0.0.1:0",
		"failover:(vm://localhost)?startupMaxReconnectAttempts": "is not for an OpenWire client",
	} {
		_, err := Dial(t.Context(), url+"&jms.password=secret", Options{})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s gives %v, want %q", url, err, want)
		}
	}
}
