package auth

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/amqd/amqd/internal/auth/keystore"
	"github.com/amqd/amqd/internal/config"
	"github.com/amqd/amqd/internal/textfile"
)

// ServerTLS holds a listener's keys and rules.
type ServerTLS struct{ current atomic.Pointer[tlsRules] }

// NewServerTLS reads the files that settings name, and reports every problem.
func NewServerTLS(settings config.TLS) (*ServerTLS, error) {
	t := new(ServerTLS)
	if err := t.Reload(settings); err != nil {
		return nil, err
	}
	return t, nil
}

// Reload reads the files again for later handshakes. After an error nothing has changed.
func (t *ServerTLS) Reload(settings config.TLS) error {
	rules, err := loadTLS(settings, false)
	if settings.KeyStore == "" {
		err = errors.Join(errors.New("a TLS listener needs a key store (key_store, or keyStore in sslContext)"), err)
	}
	if err == nil {
		t.current.Store(rules)
	}
	return err
}

// Config returns a configuration that follows every later Reload. The peer
// certificates of a connection made with it have been verified.
func (t *ServerTLS) Config() *tls.Config {
	return &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		return t.current.Load().config(x509.ExtKeyUsageClientAuth, hostOf(hello.Conn.RemoteAddr().String())), nil
	}}
}

// ClientTLS holds a bridge's keys and rules.
type ClientTLS struct{ current atomic.Pointer[tlsRules] }

// NewClientTLS reads the files that settings name, and reports every problem.
func NewClientTLS(settings config.TLS) (*ClientTLS, error) {
	t := new(ClientTLS)
	if err := t.Reload(settings); err != nil {
		return nil, err
	}
	return t, nil
}

// Reload reads the files again for later connections. After an error nothing has changed.
func (t *ClientTLS) Reload(settings config.TLS) error {
	rules, err := loadTLS(settings, true)
	if err == nil {
		t.current.Store(rules)
	}
	return err
}

// Config returns the configuration for one connection to an address, with or
// without its port. Call it for each dial, so that reloads take effect.
func (t *ClientTLS) Config(address string) *tls.Config {
	host := hostOf(address)
	c := t.current.Load().config(x509.ExtKeyUsageServerAuth, host)
	c.ServerName = host
	c.InsecureSkipVerify = true // VerifyConnection does it instead
	return c
}

// PeerConfig is Config for a peer whose URI may say whether to verify its host name.
func (t *ClientTLS) PeerConfig(peer config.Peer) *tls.Config {
	rules := *t.current.Load()
	if peer.VerifyHostName != nil {
		rules.trust.verifyHost = *peer.VerifyHostName
	}
	var fixed ClientTLS
	fixed.current.Store(&rules)
	return fixed.Config(peer.Address)
}

// tlsRules is one immutable reading of a config.TLS.
type tlsRules struct {
	base  *tls.Config
	trust trust
}

func (r *tlsRules) config(peerUsage x509.ExtKeyUsage, peerHost string) *tls.Config {
	c := r.base.Clone()
	// This runs on resumed sessions too, so a reload's revocations reach them.
	c.VerifyConnection = func(state tls.ConnectionState) error {
		certificateIsOptional := peerUsage == x509.ExtKeyUsageClientAuth && c.ClientAuth != tls.RequireAnyClientCert
		if certificateIsOptional && len(state.PeerCertificates) == 0 {
			return nil
		}
		return r.trust.verify(state.PeerCertificates, peerUsage, peerHost)
	}
	return c
}

var clientAuthTypes = map[config.ClientAuth]tls.ClientAuthType{
	"":                    tls.NoClientCert,
	config.ClientAuthNone: tls.NoClientCert,
	config.ClientAuthWant: tls.RequestClientCert,
	config.ClientAuthNeed: tls.RequireAnyClientCert,
}

func loadTLS(settings config.TLS, verifyHostByDefault bool) (*tlsRules, error) {
	r := &tlsRules{base: new(tls.Config), trust: trust{verifyHost: verifyHostByDefault}}
	if settings.VerifyHostName != nil {
		r.trust.verifyHost = *settings.VerifyHostName
	}
	problems := []error{
		readInto(&r.base.Certificates, "key_store", settings.KeyStore, func(data []byte) ([]tls.Certificate, error) {
			return readIdentities(data, settings)
		}),
		readInto(&r.trust.anchors, "trust_store", settings.TrustStore, func(data []byte) ([]*x509.Certificate, error) {
			return keystore.Trusted(data, settings.TrustStorePassword)
		}),
		readInto(&r.trust.revocations, "crl", settings.CRL, readRevocations),
		inSetting("protocols", setProtocols(r.base, settings.Protocols)),
		inSetting("cipher_suites", setCipherSuites(r.base, settings.CipherSuites)),
	}
	var known bool
	r.base.ClientAuth, known = clientAuthTypes[settings.ClientAuth]
	if !known {
		problems = append(problems, fmt.Errorf("client_auth is %q; write none, want or need", settings.ClientAuth))
	}
	if settings.TrustStore != "" {
		r.trust.roots = newPool(r.trust.anchors)
	}
	r.base.ClientCAs = r.trust.roots // tells a client which of its certificates to offer
	return r, errors.Join(problems...)
}

// readInto parses the file at path, if there is a path.
func readInto[T any](result *T, setting, path string, parse func([]byte) (T, error)) error {
	if path == "" {
		return nil
	}
	data, err := textfile.Read(path)
	if err != nil {
		return inSetting(setting, err)
	}
	*result, err = parse(data)
	if err != nil {
		return inSetting(setting, fmt.Errorf("%s: %w", path, err))
	}
	return nil
}

func readIdentities(data []byte, settings config.TLS) ([]tls.Certificate, error) {
	if settings.KeyFile != "" {
		key, err := textfile.Read(settings.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("its key file: %w", err)
		}
		data = slices.Concat(data, []byte("\n"), key)
	}
	return keystore.Identities(data, settings.KeyStorePassword, settings.KeyPassword)
}

// setProtocols accepts the names of obsolete protocols and leaves them off, as Java does.
func setProtocols(c *tls.Config, names []string) error {
	var versions []uint16
	for _, name := range names {
		switch strings.ToLower(strings.TrimSpace(name)) {
		case "tlsv1.2":
			versions = append(versions, tls.VersionTLS12)
		case "tlsv1.3":
			versions = append(versions, tls.VersionTLS13)
		case "sslv2hello", "sslv3", "tlsv1", "tlsv1.1":
		default:
			return fmt.Errorf("unknown TLS protocol %q; write TLSv1.2 or TLSv1.3", name)
		}
	}
	if len(names) == 0 {
		versions = []uint16{tls.VersionTLS12, tls.VersionTLS13}
	}
	if len(versions) == 0 {
		return fmt.Errorf("the TLS protocols %q are all obsolete; add TLSv1.2 or TLSv1.3", names)
	}
	c.MinVersion = slices.Min(versions)
	c.MaxVersion = slices.Max(versions)
	return nil
}

// setCipherSuites keeps the named suites that Go has and holds to be secure. Lists
// written for Java name others too, so only an empty result is an error.
func setCipherSuites(c *tls.Config, names []string) error {
	if len(names) == 0 {
		return nil
	}
	usable := false
	c.CipherSuites = []uint16{} // nil would mean the defaults
	for _, suite := range tls.CipherSuites() {
		named := slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(strings.TrimSpace(name), suite.Name) })
		if named {
			c.CipherSuites = append(c.CipherSuites, suite.ID)
			versions := suite.SupportedVersions
			usable = usable || slices.Contains(versions, c.MinVersion) || slices.Contains(versions, c.MaxVersion)
		}
	}
	if !usable {
		return fmt.Errorf("none of the cipher suites %q is available; add one such as TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", names)
	}
	return nil
}
