package client_test

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/amqd/amqd/openwire"
	"github.com/amqd/amqd/openwire/client"
)

func TestDialTLS(t *testing.T) {
	web := httptest.NewTLSServer(nil) // only for its certificate, and a client that trusts it
	web.Close()
	listener := must(tls.Listen("tcp", "127.0.0.1:0", web.TLS))(t)
	defer listener.Close()
	go func() {
		for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
			refuseLogin(socket)
		}
	}()
	address := "ssl://" + listener.Addr().String()

	_, err := client.Dial(t.Context(), address, client.Options{})
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); !ok {
		t.Errorf("an unknown certificate gave %v", err)
	}
	trusting := web.Client().Transport.(*http.Transport).TLSClientConfig
	_, err = client.Dial(t.Context(), address, client.Options{TLS: trusting, User: "eve"})
	if refusal, ok := errors.AsType[*openwire.Throwable](err); !ok || refusal.Message != "eve" {
		t.Errorf("got %v, want the broker's refusal", err)
	}

	misnamed := trusting.Clone()
	misnamed.ServerName = "other.invalid"
	for _, c := range []struct {
		query   string
		config  *tls.Config
		reached bool
	}{{"", misnamed, false}, {"?verifyHostName=false", misnamed, true}, {"?verifyHostName=false", nil, false}} {
		_, err = client.Dial(t.Context(), address+c.query, client.Options{TLS: c.config})
		if _, reached := errors.AsType[*openwire.Throwable](err); reached != c.reached {
			t.Errorf("with %q and trust %t: %v", c.query, c.config != nil, err)
		}
	}
}

// refuseLogin answers the first command with an exception that names the user.
func refuseLogin(socket net.Conn) {
	defer socket.Close()
	f, reader := openwire.DefaultFormat(), openwire.NewReader(socket)
	if _, err := reader.Handshake(); err != nil {
		return
	}
	_, _ = socket.Write(openwire.AppendHandshake(nil, openwire.NewWireFormatInfo(f, openwire.Provider{})))
	reader.SetFormat(f)
	command, _ := reader.Read()
	if info, ok := command.(*openwire.ConnectionInfo); ok {
		refusal := &openwire.Throwable{Class: "java.lang.SecurityException", Message: info.UserName}
		frame, _ := openwire.NewEncoder(f).Append(nil, &openwire.ExceptionResponse{CorrelationID: info.CommandID, Exception: refusal})
		_, _ = socket.Write(frame)
	}
}
