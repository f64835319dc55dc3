package cli

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/amqd/amqd/broker"
	"github.com/amqd/amqd/internal/admin/api"
	"github.com/amqd/amqd/internal/textfile"
	"github.com/amqd/amqd/internal/uri"
)

const (
	dialTimeout = 10 * time.Second
	callTimeout = time.Minute // for all but bulk operations and backups
)

// loginFlags are the flags of every subcommand that talks to a running broker.
type loginFlags struct {
	User     string `env:"AMQD_USER" placeholder:"NAME" help:"Log in as NAME."`
	Password string `env:"AMQD_PASSWORD" help:"Log in with this password."`
	CA       string `env:"AMQD_CA" name:"ca" placeholder:"FILE" help:"Use TLS, and trust the certificates in this PEM file."`
}

// tlsConfig returns nil without --ca.
func (f *loginFlags) tlsConfig() (*tls.Config, error) {
	if f.CA == "" {
		return nil, nil
	}
	pem, err := textfile.Read(f.CA)
	if err != nil {
		return nil, fmt.Errorf("--ca: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("--ca: %s holds no PEM certificate", f.CA)
	}
	return &tls.Config{RootCAs: roots}, nil
}

// reachable turns an address that a broker listens on, such as 0.0.0.0:8161, into one to dial.
func reachable(address string) string {
	if host, port, err := net.SplitHostPort(address); err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
		return net.JoinHostPort("127.0.0.1", port)
	}
	return address
}

// httpFlags are the flags of the subcommands that use the management API.
type httpFlags struct {
	HTTP string `env:"AMQD_HTTP" name:"http" default:"127.0.0.1:8161" placeholder:"HOST:PORT" help:"The broker's HTTP port or its URL, or a list of a group's (default 127.0.0.1:8161)."`
	loginFlags

	chosen        string // the address in HTTP that this command uses, once it has made a call
	errorHasLines bool   // a refusal lists several problems, one to a line
}

// pathSegment escapes a name for a path. A bare "." or ".." would be resolved away.
func pathSegment(name string) string {
	if strings.Trim(name, ".") == "" {
		return strings.ReplaceAll(name, ".", "%2E")
	}
	return url.PathEscape(name)
}

// A rawBody is sent as it is. Any other body is encoded as JSON.
type rawBody []byte

// call makes a request to a path under /api/v1, and decodes the answer into result unless that is nil.
func (f *httpFlags) call(ctx context.Context, method, path string, body, result any) error {
	ctx, cancel := context.WithTimeoutCause(ctx, callTimeout, fmt.Errorf("no answer in %v", callTimeout))
	defer cancel()
	return f.callLong(ctx, method, path, body, result)
}

// callLong is call with no limit of time.
func (f *httpFlags) callLong(ctx context.Context, method, path string, body, result any) error {
	answer, err := f.stream(ctx, method, path, body, "application/json")
	if err != nil {
		return err
	}
	defer answer.Close()
	if result == nil {
		return nil
	}
	if err := json.NewDecoder(answer).Decode(result); err != nil {
		return fmt.Errorf("read the answer from %s: %w", uri.Redact(f.chosen), err)
	}
	return nil
}

// stream is call for an answer that takes long, which the caller must close.
func (f *httpFlags) stream(ctx context.Context, method, path string, body any, accept string) (io.ReadCloser, error) {
	if route, _, _ := strings.Cut(path, "?"); strings.Contains(route+"/", "//") { // as an unset shell variable makes
		return nil, errors.New("the name is empty")
	}
	content, isRaw := body.(rawBody)
	var err error
	if body != nil && !isRaw {
		if content, err = json.Marshal(body); err != nil {
			return nil, err
		}
	}
	if f.chosen == "" {
		if f.chosen, err = f.chooseNode(ctx); err != nil {
			return nil, err
		}
	}
	request, err := f.newRequest(ctx, method, f.chosen, api.Prefix+path, content)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", accept)
	if f.User != "" || f.Password != "" {
		request.SetBasicAuth(f.User, f.Password)
	}
	transport, err := f.transport()
	if err != nil {
		return nil, err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, unreachable(f.chosen, err)
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		defer response.Body.Close()
		return nil, f.refusal(response)
	}
	return response.Body, nil
}

func (f *httpFlags) newRequest(ctx context.Context, method, address, path string, content []byte) (*http.Request, error) {
	base := strings.TrimSuffix(address, "/")
	switch {
	case strings.Contains(base, "://"):
	case f.CA != "":
		base = "https://" + reachable(base)
	default:
		base = "http://" + reachable(base)
	}
	request, err := http.NewRequestWithContext(ctx, method, base+path, bytes.NewReader(content))
	if err != nil {
		return nil, fmt.Errorf("--http %q is no HOST:PORT or URL", uri.Redact(address))
	}
	if scheme := request.URL.Scheme; scheme != "http" && scheme != "https" {
		return nil, fmt.Errorf("--http %q is not an HTTP port; name that of each node, as in a:8161,b:8161", uri.Redact(address))
	}
	return request, nil
}

func (f *httpFlags) transport() (*http.Transport, error) {
	secure, err := f.tlsConfig()
	return &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSClientConfig: secure, TLSHandshakeTimeout: dialTimeout, DisableKeepAlives: true,
	}, err
}

func unreachable(address string, cause error) error {
	return fmt.Errorf("cannot reach the broker at %s: %w; is it running, and is that its --http?", uri.Redact(address), cause)
}

func (f *httpFlags) refusal(response *http.Response) error {
	var problem api.Problem
	if json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&problem) != nil || problem.Error == "" {
		return fmt.Errorf("%s answered %d %s; is that the HTTP port of an amqd, and does it need TLS?",
			uri.Redact(f.chosen), response.StatusCode, http.StatusText(response.StatusCode))
	}
	if response.StatusCode == http.StatusUnauthorized {
		problem.Error += "; give --user and --password, or set AMQD_USER and AMQD_PASSWORD"
	}
	if f.errorHasLines {
		return errors.New(escapeControls(problem.Error, "\n"))
	}
	if response.StatusCode == http.StatusNotFound {
		return broker.Refusef(broker.ErrNotFound, "%s", printable(problem.Error))
	}
	return errors.New(printable(problem.Error))
}

// fetchAll reads every page of a list.
func fetchAll[T any](ctx context.Context, f *httpFlags, path string, query url.Values) ([]T, error) {
	query.Set("limit", fmt.Sprint(api.MaxLimit))
	for all := []T{}; ; {
		var page api.Page[T]
		query.Set("offset", fmt.Sprint(len(all)))
		if err := f.call(ctx, http.MethodGet, path+"?"+query.Encode(), nil, &page); err != nil {
			return nil, err
		}
		all = append(all, page.Items...)
		if len(all) >= page.Total || len(page.Items) == 0 {
			return all, nil
		}
	}
}
