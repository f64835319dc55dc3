package admin

import (
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"
)

// REST messaging needs two things of a relay that no other answer does.
//
// A message is consumed only once the caller's socket has taken it, and that socket is the follower's. So the follower gives
// a receive an empty body, and ends it when it has written the message. If the stream is reset instead, the leader keeps the message.
//
// A property's name keeps its case, which HTTP/2 drops. So the answer's headers travel within a single one.
const packedHeader = "Amqd-Headers"

// A restAnswer is the leader's side.
type restAnswer struct {
	http.ResponseWriter
	requestBody io.Reader
	begun       bool
}

func (a *restAnswer) Unwrap() http.ResponseWriter { return a.ResponseWriter }

func (a *restAnswer) WriteHeader(status int) {
	a.begun = true
	if header := a.Header(); status == http.StatusOK {
		packed := url.Values(header).Encode()
		maps.DeleteFunc(header, func(name string, _ []string) bool { return name != "Content-Length" && name != "Content-Type" })
		header.Set(packedHeader, packed)
	}
	a.ResponseWriter.WriteHeader(status)
}

func (a *restAnswer) Write(p []byte) (int, error) {
	if !a.begun {
		a.WriteHeader(http.StatusOK)
	}
	return a.ResponseWriter.Write(p)
}

// FlushError returns nil once the follower has written the answer. A write deadline resets the stream, and so ends this wait too.
func (a *restAnswer) FlushError() error {
	control := http.NewResponseController(a.ResponseWriter)
	_ = control.SetWriteDeadline(time.Now().Add(writeTimeout)) // the flush will fail too
	if err := control.Flush(); err != nil {
		return err
	}
	_, err := io.Copy(io.Discard, a.requestBody)
	return err
}

// relayREST is the follower's side. It takes the place of proxy.ServeHTTP.
func relayREST(proxy httputil.ReverseProxy, w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
	defer cancel()
	requestBody, confirmation := io.Pipe()
	defer confirmation.CloseWithError(io.ErrUnexpectedEOF)
	message := &relayedMessage{caller: w, confirmation: confirmation, ignoreHangUp: context.AfterFunc(r.Context(), cancel)}
	defer message.ignoreHangUp()

	receives := r.Method == http.MethodGet || r.Method == http.MethodDelete
	proxy.FlushInterval = 0 // confirm flushes, and the proxy's own timer would do so at the same time
	rewrite, check := proxy.Rewrite, proxy.ModifyResponse
	proxy.Rewrite = func(p *httputil.ProxyRequest) {
		rewrite(p)
		if receives {
			p.Out.Body, p.Out.ContentLength = requestBody, -1
		}
	}
	proxy.ModifyResponse = func(response *http.Response) error {
		if response.StatusCode != http.StatusOK {
			return check(response)
		}
		header, err := url.ParseQuery(response.Header.Get(packedHeader))
		if err != nil {
			return err
		}
		if receives {
			message.ReadCloser, message.left = response.Body, response.ContentLength
			response.Body = message
			if err := message.advance(0); err != nil {
				return err
			}
		}
		if len(header) > 0 { // an unsubscribe writes nothing, and so packs nothing
			clear(response.Header)
			maps.Copy(w.Header(), http.Header(header)) // the proxy's own copying would change the case
		}
		return nil
	}
	proxy.ServeHTTP(w, r.WithContext(ctx))
}

// A relayedMessage is the body of the answer to a receive, which the proxy copies to the caller.
type relayedMessage struct {
	io.ReadCloser
	left         int64 // bytes
	caller       http.ResponseWriter
	confirmation io.Closer
	ignoreHangUp func() (inTime bool)
}

func (m *relayedMessage) Read(p []byte) (int, error) {
	if m.left == 0 {
		return 0, m.confirm()
	}
	n, err := m.ReadCloser.Read(p)
	if gone := m.advance(n); gone != nil {
		return 0, gone
	}
	return n, err
}

// advance counts bytes that are about to be written. A caller may hang up as soon as it has the last, which must not reset the stream.
func (m *relayedMessage) advance(n int) error {
	m.left -= int64(n)
	if m.left > 0 {
		return nil
	}
	if inTime := m.ignoreHangUp(); !inTime {
		return context.Canceled
	}
	return nil
}

// confirm returns io.EOF once the leader has settled the message.
func (m *relayedMessage) confirm() error {
	if err := http.NewResponseController(m.caller).Flush(); err != nil {
		return err
	}
	_ = m.confirmation.Close()               // a pipe's never fails
	_, _ = io.Copy(io.Discard, m.ReadCloser) // if the leader is lost now, the message is delivered again
	return io.EOF
}
