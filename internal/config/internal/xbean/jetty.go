package xbean

import (
	"cmp"
	"errors"
	"io/fs"
	"net"
	"path/filepath"
	"slices"
	"strings"

	"github.com/amqd/amqd/internal/config/internal/tree"
	"github.com/amqd/amqd/internal/loopback"
)

// isWebServer reports whether an import starts Classic's web server. One that was
// left behind in a move is taken for it only under a name that Classic ships.
func (r *reader) isWebServer(path string) bool {
	name := filepath.Base(path)
	if !strings.HasPrefix(name, "jetty") {
		return false
	}
	data, err := r.readRegular(path)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist) && (name == "jetty.xml" || name == "jetty-spring.xml")
	}
	document := parse(path, data, new(tree.Report)) // whoever reads it next reports its faults
	return document != nil && slices.ContainsFunc([]string{"JettyServerBean", "WebConsolePort", "Connector", ".Server"},
		func(class string) bool { return len(beansOf(document, class)) > 0 })
}

// jetty reads an import of Classic's web server for its ports and its logins.
func (r *reader) jetty(e *element) {
	a, _ := e.attr("resource")
	resource, _ := r.value(e, a)
	path, _ := r.scope.importPath(e, resource) // importFile has checked both
	data, err := r.readRegular(path)
	if errors.Is(err, fs.ErrNotExist) {
		r.webListener(e.at, "127.0.0.1", "8161", nil)
		r.realm(e.at, r.scope.inConf("jetty-realm.properties"), false)
		return
	}
	if err != nil {
		r.report.Add(tree.Error, e.at, "%s: %v", path, err)
		return
	}
	document := parse(path, data, r.report)
	if document == nil {
		return
	}
	r.report.Add(tree.Applied, e.at, "the ports and logins in %s; its other beans have no effect", path)
	if servers := beansOf(document, "JettyServerBean"); len(servers) > 0 {
		r.jettyProperties(servers[0])
	} else {
		r.webConnectors(e, document)
		r.webLogins(e, document)
		r.addressFilters(document)
		r.restMessaging(document)
	}
	r.jolokiaAddresses(e.at)
}

// beansOf finds beans by how their class's name ends.
func beansOf(e *element, suffix string) []*element {
	return e.find(func(e *element) bool { return strings.HasSuffix(e.raw("class"), suffix) })
}

// webListener adds an HTTP port. ssl gives the properties of its SslContextFactory, and is nil without TLS.
func (r *reader) webListener(at tree.Source, host, port string, ssl func(name string) string) {
	listener := r.root.Append("listeners", tree.Map, at)
	listener.Set("protocol", "http", at)
	listener.Set("address", net.JoinHostPort(strings.Trim(host, "[]"), port), at)
	r.report.Add(tree.Applied, at, "as an HTTP listener on %s", listener.Value("address"))
	if ssl != nil {
		r.webTLS(listener.Make("tls", tree.Map, at), ssl)
	}
}

var webTLSSettings = []struct{ name, path string }{
	{"keyStorePath", "key_store"}, {"keyStorePassword", "key_store_password"}, {"keyManagerPassword", "key_password"},
	{"trustStorePath", "trust_store"}, {"trustStorePassword", "trust_store_password"}, {"crlPath", "crl"},
	{"includeProtocols", "protocols"},
}

func (r *reader) webTLS(tls *tree.Node, ssl func(name string) string) {
	at := tls.Source
	for _, setting := range webTLSSettings {
		value := ssl(setting.name)
		if value == "" {
			continue
		}
		if strings.HasSuffix(setting.name, "Path") {
			value = strings.TrimPrefix(value, "file:")
			if !filepath.IsAbs(value) {
				value = filepath.Join(r.scope.system["activemq.base"], value)
			}
		}
		tls.Set(setting.path, deobfuscate(value), at)
	}
	if strings.Contains(ssl("excludeProtocols"), "TLSv1.2") {
		tls.Set("protocols", "TLSv1.3", at)
	}
	if ssl("includeCipherSuites")+ssl("excludeCipherSuites") != "" {
		r.report.Add(tree.Warning, at,
			"Jetty's patterns for cipher suites are not read; amqd offers those that Go holds to be secure")
	}
	for _, check := range []string{"enableOCSP", "enableCRLDP"} {
		if strings.EqualFold(ssl(check), "true") {
			r.refuse(at, check, noOnlineRevocation)
		}
	}
	if strings.EqualFold(ssl("needClientAuth"), "true") {
		tls.Set("client_auth", "need", at)
		if tls.Get("trust_store") == nil { // Jetty then trusts its key store, and not the broker's trust store
			tls.Set("trust_store", tls.Value("key_store"), at)
			tls.Set("trust_store_password", tls.Value("key_store_password"), at)
		}
	}
}

func (r *reader) webConnectors(imported, document *element) {
	at, host, port := imported.at, "127.0.0.1", "8161"
	for _, bean := range beansOf(document, "WebConsolePort") {
		// It publishes its two properties for the connector to use, unless the JVM has them.
		at = subject(bean)
		host = cmp.Or(r.scope.system["jetty.host"], r.beanProperty(bean, "host"), "0.0.0.0")
		port = cmp.Or(r.scope.system["jetty.port"], r.beanProperty(bean, "port"), port)
		r.scope.system["jetty.host"], r.scope.system["jetty.port"] = host, port
	}
	connectors := beansOf(document, "Connector")
	if len(connectors) == 0 {
		r.webListener(at, host, port, nil)
	}
	for _, connector := range connectors {
		var ssl func(name string) string
		secure := connector.find(func(e *element) bool { return strings.Contains(e.raw("class"), "Ssl") })
		if len(secure) > 0 {
			factories := document.find(func(e *element) bool { return len(properties(e, "keyStorePath")) > 0 })
			if len(factories) == 0 {
				r.report.Add(tree.Warning, subject(connector), "is not opened, since its key store has no keyStorePath")
				continue
			}
			ssl = func(name string) string { return r.beanList(factories[0], name) }
		}
		r.webListener(subject(connector),
			cmp.Or(r.beanProperty(connector, "host"), "0.0.0.0"), cmp.Or(r.beanProperty(connector, "port"), port), ssl)
	}
}

// jettyProperties reads the layout of Classic 6.3, whose ports are in jetty-spring.properties.
func (r *reader) jettyProperties(server *element) {
	at := subject(server)
	path := filepath.Join(cmp.Or(r.beanProperty(server, "jettyConfDirectory"), r.scope.inConf("")), "jetty-spring.properties")
	values := map[string]string{}
	if file, err := r.readProperties(path); err == nil {
		values = file.Map()
	} else if !errors.Is(err, fs.ErrNotExist) {
		r.report.Add(tree.Error, at, "%s: %v", path, err)
	}
	get := func(name, fallback string) string {
		return strings.TrimSpace(cmp.Or(r.scope.system[name], values[name], fallback))
	}
	// Without a host, Classic listens everywhere but admits only loopback.
	host, secure := get("jetty.http.host", "127.0.0.1"), get("httpsEnabled", "false") == "true"
	redirects := secure && strings.Contains(get("jettyHttpsXmlFiles", ""), "jetty-secure-redirect.xml")
	switch {
	case get("httpEnabled", "true") != "true":
	case redirects && !loopback.IsHost(host):
		r.report.Add(tree.Warning, at, "the plain HTTP port is not opened, since Jetty only redirects from it to HTTPS")
	default:
		r.webListener(at, host, get("jetty.http.port", "8161"), nil)
	}
	if secure {
		r.webListener(at, get("jetty.ssl.host", "127.0.0.1"), get("jetty.ssl.port", "8443"),
			func(name string) string { return get("jetty.sslContext."+name, "") })
	}
	directory := cmp.Or(r.beanProperty(server, "jettyXmlDirectory"), r.scope.inConf("jetty"))
	if security := r.optionalXML(at, filepath.Join(directory, "jetty-security.xml")); security != nil {
		r.configuredLogins(security)
		r.addressFilters(security)
	}
	if webApps := r.optionalXML(at, filepath.Join(directory, "jetty-webapps.xml")); webApps != nil {
		r.restMessaging(webApps)
	}
}

// optionalXML returns a document, or nil if it is absent or has been reported.
func (r *reader) optionalXML(at tree.Source, path string) *element {
	data, err := r.readRegular(path)
	if err == nil {
		return parse(path, data, r.report)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		r.report.Add(tree.Error, at, "%s: %v", path, err)
	}
	return nil
}
