package auth

import (
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"testing"

	"github.com/amqd/amqd/internal/config"
)

// The stores come from testdata/generate.sh.
var (
	brokerTLS = config.TLS{
		KeyStore: "testdata/broker.jks", KeyStorePassword: "storepass", KeyPassword: "keypass",
		TrustStore: "testdata/trust.jks", TrustStorePassword: "storepass", ClientAuth: config.ClientAuthNeed,
	}
	clientTLS = config.TLS{
		KeyStore: "testdata/client.p12", KeyStorePassword: "storepass",
		TrustStore: "testdata/trust.p12", TrustStorePassword: "storepass",
	}
)

// handshake connects over loopback, and returns the server's view and both ends' errors.
func handshake(t *testing.T, server, client *tls.Config) (tls.ConnectionState, error) {
	t.Helper()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	clientErr := make(chan error)
	go func() {
		conn, err := tls.Dial("tcp", listener.Addr().String(), client)
		if err == nil {
			_, err = conn.Read(make([]byte, 1)) // also takes in the session ticket
			conn.Close()
		}
		clientErr <- err
	}()
	conn := tls.Server(must(listener.Accept()), server)
	defer conn.Close()
	_, err := conn.Write([]byte{1})
	return conn.ConnectionState(), errors.Join(err, <-clientErr)
}

func TestHandshakes(t *testing.T) {
	yes, no := true, false
	type sides struct {
		server, client config.TLS
		address        string
	}
	for name, c := range map[string]struct {
		change func(*sides)
		want   string
	}{
		"JKS and PKCS12": {func(*sides) {}, ""},
		"PEM": {func(s *sides) {
			s.client = config.TLS{KeyStore: "testdata/client.pem", KeyFile: "testdata/client-key.pem", TrustStore: "testdata/broker.pem"}
		}, ""},
		"one store for key and trust":  {func(s *sides) { s.client.TrustStore = s.client.KeyStore }, ""},
		"JKS trust without a password": {func(s *sides) { s.server.TrustStorePassword = "" }, ""},
		"certificate needed":           {func(s *sides) { s.client.KeyStore = "" }, "didn't provide a certificate"},
		"certificate wanted":           {func(s *sides) { s.client.KeyStore, s.server.ClientAuth = "", config.ClientAuthWant }, ""},
		"unknown server":               {func(s *sides) { s.client.TrustStore = "testdata/ca.pem" }, "unknown authority"},
		"revoked client":               {func(s *sides) { s.server.CRL = "testdata/revoked.pem" }, "is revoked"},
		"wrong host":                   {func(s *sides) { s.address = "elsewhere:1" }, `not "elsewhere"`},
		"wrong host, unchecked":        {func(s *sides) { s.address, s.client.VerifyHostName = "elsewhere:1", &no }, ""},
		"client's host checked":        {func(s *sides) { s.server.VerifyHostName = &yes }, `not "127.0.0.1"`},
		"no common protocol": {func(s *sides) {
			s.server.Protocols, s.client.Protocols = []string{"TLSv1.3"}, []string{"TLSv1", " tlsv1.2"}
		}, "unsupported versions"},
		"no common suite": {func(s *sides) {
			s.server.Protocols = []string{"TLSv1.2"}
			s.server.CipherSuites = []string{"TLS_DHE_RSA_WITH_AES_128_GCM_SHA256", "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"}
			s.client.CipherSuites = []string{"TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384"}
		}, "no cipher suite"},
	} {
		t.Run(name, func(t *testing.T) {
			s := sides{brokerTLS, clientTLS, "localhost:61617"}
			c.change(&s)
			_, err := handshake(t, must(NewServerTLS(s.server)).Config(), must(NewClientTLS(s.client)).Config(s.address))
			wantError(t, err, c.want)
		})
	}
}

func TestUnknownClientIsRefused(t *testing.T) {
	for _, demand := range []config.ClientAuth{config.ClientAuthWant, config.ClientAuthNeed} {
		settings := brokerTLS
		settings.TrustStore, settings.ClientAuth = "testdata/broker.pem", demand
		client := must(NewClientTLS(clientTLS)).Config("localhost")
		// Left alone, the client would hold back a certificate that the server does not ask for.
		client.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &client.Certificates[0], nil }
		_, err := handshake(t, must(NewServerTLS(settings)).Config(), client)
		wantError(t, err, "unknown authority")
	}
}

func TestTLSReload(t *testing.T) {
	server := must(NewServerTLS(brokerTLS))
	listening, client := server.Config(), must(NewClientTLS(clientTLS)).Config("localhost")
	client.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	must(handshake(t, listening, client))

	changed := brokerTLS
	changed.CRL, changed.KeyPassword = "testdata/revoked.pem", "wrong"
	wantError(t, server.Reload(changed), "password is wrong")
	if state, err := handshake(t, listening, client); err != nil || !state.DidResume {
		t.Fatalf("after a bad reload: resumed %v, %v", state.DidResume, err)
	}

	changed.KeyPassword = brokerTLS.KeyPassword
	wantError(t, server.Reload(changed), "")
	_, err := handshake(t, listening, client)
	wantError(t, err, "is revoked")
}

func TestEveryTLSProblemIsReported(t *testing.T) {
	_, err := NewServerTLS(config.TLS{
		KeyStore: "testdata/client.p12", KeyStorePassword: "hunter2", TrustStore: "testdata/trust.jceks", CRL: "testdata/ca.pem",
		ClientAuth: "yes", Protocols: []string{"TLSv1"}, CipherSuites: []string{"TLS_RSA_WITH_RC4_128_SHA"},
	})
	for _, want := range []string{"client.p12: the password is wrong", "JCEKS", "not a revocation list", "client_auth", "obsolete", "cipher suites"} {
		wantError(t, err, want)
	}
	if strings.Contains(err.Error(), "hunter2") {
		t.Errorf("the error holds the password: %v", err)
	}
	_, err = NewServerTLS(config.TLS{})
	wantError(t, err, "needs a key store")
}

func withCertificate(t *testing.T) *tls.ConnectionState {
	return new(must(handshake(t, must(NewServerTLS(brokerTLS)).Config(), must(NewClientTLS(clientTLS)).Config("localhost"))))
}
