package xbean

import (
	"cmp"
	"errors"
	"io/fs"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/amqd/amqd/internal/config/internal/tree"
	"github.com/amqd/amqd/internal/config/internal/uri"
)

// isWebServer reports whether an import starts Classic's web server. One that was
// left behind in a move is taken for it only under a name that Classic ships.
func isWebServer(path string) bool {
	name := filepath.Base(path)
	if !strings.HasPrefix(name, "jetty") {
		return false
	}
	data, err := readRegular(path)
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
	data, err := readRegular(path)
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
		return
	}
	r.webConnectors(e, document)
	r.webLogins(e, document)
	r.addressFilters(document)
}

// addressFilters judges Jetty's lists of admitted addresses, which guard nothing on loopback.
func (r *reader) addressFilters(document *element) {
	exposed := slices.ContainsFunc(r.root.Items("listeners"), func(listener *tree.Node) bool {
		host, _, _ := net.SplitHostPort(listener.Value("address"))
		return listener.Value("protocol") == "http" && !uri.IsLoopback(host)
	})
	for _, handler := range beansOf(document, "InetAccessHandler") {
		at := handler.at
		if at.Name = "InetAccessHandler"; exposed {
			r.refuse(at, at.Name, "amqd filters HTTP clients by login, not by address; listen on 127.0.0.1, or use a firewall")
		} else {
			r.report.Add(tree.NoEffect, at, "the HTTP port is on loopback")
		}
	}
}

// beansOf finds beans by how their class's name ends.
func beansOf(e *element, suffix string) []*element {
	return e.find(func(e *element) bool { return strings.HasSuffix(e.raw("class"), suffix) })
}

// webListener adds an HTTP port, with TLS if there are keys.
func (r *reader) webListener(at tree.Source, host, port string, keys map[string]string) {
	listener := r.root.Append("listeners", tree.Map, at)
	listener.Set("protocol", "http", at)
	listener.Set("address", net.JoinHostPort(strings.Trim(host, "[]"), port), at)
	r.report.Add(tree.Applied, at, "as an HTTP listener on %s", listener.Value("address"))
	for _, setting := range webKeySettings {
		if value := keys[setting.name]; value != "" {
			listener.Set(setting.path, deobfuscate(value), at)
		}
	}
	if strings.EqualFold(keys["needClientAuth"], "true") {
		listener.Set("tls.client_auth", "need", at)
	}
}

var webKeySettings = []struct{ name, path string }{
	{"keyStorePath", "tls.key_store"}, {"keyStorePassword", "tls.key_store_password"}, {"keyManagerPassword", "tls.key_password"},
	{"trustStorePath", "tls.trust_store"}, {"trustStorePassword", "tls.trust_store_password"},
}

// webKeys gathers the settings of Jetty's SslContextFactory.
func (r *reader) webKeys(get func(name string) string) map[string]string {
	keys := map[string]string{"needClientAuth": get("needClientAuth")}
	for _, setting := range webKeySettings {
		value := get(setting.name)
		if value != "" && strings.HasSuffix(setting.name, "Path") {
			if value = strings.TrimPrefix(value, "file:"); !filepath.IsAbs(value) {
				value = filepath.Join(r.scope.system["activemq.base"], value)
			}
		}
		keys[setting.name] = value
	}
	return keys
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
		var keys map[string]string
		secure := connector.find(func(e *element) bool { return strings.Contains(e.raw("class"), "Ssl") })
		if len(secure) > 0 {
			factories := document.find(func(e *element) bool { return len(properties(e, "keyStorePath")) > 0 })
			if len(factories) == 0 {
				r.report.Add(tree.Warning, subject(connector), "is not opened, since its key store has no keyStorePath")
				continue
			}
			keys = r.webKeys(func(name string) string { return r.beanProperty(factories[0], name) })
		}
		r.webListener(subject(connector), cmp.Or(r.beanProperty(connector, "host"), "0.0.0.0"), cmp.Or(r.beanProperty(connector, "port"), port), keys)
	}
}

var constraintSettings = map[string]string{"adminSecurityConstraint": "http.admin_groups", "securityConstraint": "http.viewer_groups"}

func (r *reader) webLogins(imported, document *element) {
	constraints, required := beansOf(document, ".Constraint"), false
	for _, constraint := range constraints {
		required = required || r.beanProperty(constraint, "authenticate") != "false"
	}
	if len(constraints) > 0 && !required {
		return
	}
	services := beansOf(document, "LoginService")
	if len(services) == 0 {
		r.realm(imported.at, r.scope.inConf("jetty-realm.properties"), false)
	}
	for _, service := range services {
		switch at := subject(service); simpleClass(service) {
		case "JAASLoginService":
			r.webJAAS(at, r.beanProperty(service, "loginModuleName"))
		case "HashLoginService":
			path, _ := r.scope.path(cmp.Or(r.beanProperty(service, "config"), "jetty-realm.properties"))
			r.realm(at, path, true)
		default:
			r.refuse(at, waiverOf(service), "amqd takes web logins only from a properties file or from JAAS")
		}
	}
	for _, constraint := range constraints {
		if roles, path := r.beanProperty(constraint, "roles"), constraintSettings[constraint.raw("id")]; path != "" && roles != "" {
			r.root.Set(path, roles, subject(constraint))
		}
	}
}

func (r *reader) webJAAS(at tree.Source, realm string) {
	if r.waived(at, "JAASLoginService") {
		return
	}
	r.root.Set("http.jaas.file", r.loginConfig(), at)
	r.root.Set("http.jaas.realm", cmp.Or(realm, "activemq"), at)
	r.report.Add(tree.Applied, at, "as http.jaas")
}

// realm reads lines of the form "user: password, role, role".
func (r *reader) realm(at tree.Source, path string, named bool) {
	file, err := readProperties(path)
	if errors.Is(err, fs.ErrNotExist) {
		if named {
			r.report.Add(tree.Warning, at, "%s does not exist, so it adds no login", path)
		}
		return
	}
	if err != nil {
		r.report.Add(tree.Error, at, "%s: %v", path, err)
		return
	}
	r.report.Add(tree.Applied, at, "the logins in %s, as http.users", path)
	r.root.Set("http.admin_groups", "admin,admins", at)
	for _, name := range file.Keys() {
		line, _ := file.Get(name)
		password, roles, _ := strings.Cut(line, ",")
		source := tree.Source{File: path, Name: "user " + name}
		if strings.HasPrefix(password, "MD5:") || strings.HasPrefix(password, "CRYPT:") {
			r.refuse(source, "user:"+name, "amqd does not accept MD5 or CRYPT hashes; give this user a bcrypt password_hash in YAML")
			continue
		}
		user := r.root.Append("http.users", tree.Map, source)
		user.Set("name", name, source)
		user.Set("password", deobfuscate(strings.TrimSpace(password)), source)
		user.Set("groups", roles, source)
	}
}

// jettyProperties reads the layout of Classic 6.3, whose ports are in jetty-spring.properties.
func (r *reader) jettyProperties(server *element) {
	at := subject(server)
	path := filepath.Join(cmp.Or(r.beanProperty(server, "jettyConfDirectory"), r.scope.inConf("")), "jetty-spring.properties")
	values := map[string]string{}
	if file, err := readProperties(path); err == nil {
		values = file.Map()
	} else if !errors.Is(err, fs.ErrNotExist) {
		r.report.Add(tree.Error, at, "%s: %v", path, err)
	}
	get := func(name, fallback string) string {
		return strings.TrimSpace(cmp.Or(r.scope.system[name], values[name], fallback))
	}
	// Without a host, Classic listens everywhere but admits only loopback.
	if get("httpEnabled", "true") == "true" {
		r.webListener(at, get("jetty.http.host", "127.0.0.1"), get("jetty.http.port", "8161"), nil)
	}
	if get("httpsEnabled", "false") == "true" {
		keys := r.webKeys(func(name string) string { return get("jetty.sslContext."+name, "") })
		r.webListener(at, get("jetty.ssl.host", "127.0.0.1"), get("jetty.ssl.port", "8443"), keys)
	}
	path = filepath.Join(cmp.Or(r.beanProperty(server, "jettyXmlDirectory"), r.scope.inConf("jetty")), "jetty-security.xml")
	if data, err := readRegular(path); err == nil {
		if security := parse(path, data, r.report); security != nil {
			for _, set := range security.find(func(e *element) bool { return e.raw("name") == "loginModuleName" }) {
				r.webJAAS(set.at, set.text)
			}
			r.addressFilters(security)
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		r.report.Add(tree.Error, at, "%s: %v", path, err)
	}
}

// deobfuscate undoes Jetty's OBF: spelling of a password, and returns any other as it is.
func deobfuscate(password string) string {
	rest, obfuscated := strings.CutPrefix(password, "OBF:")
	if !obfuscated {
		return password
	}
	var plain []byte
	for rest != "" {
		digits, wide := strings.CutPrefix(rest, "U")
		n, err := strconv.ParseUint(digits[:min(4, len(digits))], 36, 32)
		if err != nil || len(digits) < 4 {
			return password
		}
		if rest = digits[4:]; wide {
			plain = append(plain, byte(n>>8))
		} else {
			plain = append(plain, byte((n>>8+n&0xff-254)/2))
		}
	}
	return string(plain)
}
