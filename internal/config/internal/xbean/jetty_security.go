package xbean

import (
	"cmp"
	"errors"
	"io/fs"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/amqd/amqd/internal/config/internal/tree"
	"github.com/amqd/amqd/internal/loopback"
)

// addressFilters judges Jetty's lists of admitted addresses.
func (r *reader) addressFilters(document *element) {
	for _, class := range []string{"InetAccessHandler", "IPAccessHandler"} {
		for _, handler := range beansOf(document, class) {
			r.addressFilter(handler.at, class, r.admittedAddresses(document, handler))
		}
	}
}

// admittedAddresses returns what is included in a handler, by Spring's calls or by Jetty's own.
func (r *reader) admittedAddresses(document, handler *element) (addresses []string) {
	for _, call := range beansOf(document, "MethodInvokingFactoryBean") {
		aimed := slices.ContainsFunc(call.children, func(p *element) bool {
			return p.raw("name") == "targetObject" && p.raw("ref") != "" && p.raw("ref") == handler.raw("id")
		})
		if aimed && r.beanProperty(call, "targetMethod") == "include" {
			addresses = append(addresses, strings.Split(r.beanList(call, "arguments"), ",")...)
		}
	}
	for _, call := range handler.find(func(e *element) bool { return e.name == "Call" && e.raw("name") == "include" }) {
		addresses = append(addresses, strings.Split(textsBelow([]*element{call}), ",")...)
	}
	return addresses
}

// jolokiaAddresses judges the list of admitted addresses in Jolokia's own policy.
func (r *reader) jolokiaAddresses(at tree.Source) {
	if policy := r.optionalXML(at, r.scope.inConf("jolokia-access.xml")); policy != nil {
		for _, remote := range policy.find(func(e *element) bool { return e.name == "remote" }) {
			r.addressFilter(remote.at, "jolokia-access.xml", nil) // it guards only a part of the port
		}
	}
}

// addressFilter keeps the guard of a filter that admits only loopback, by listening nowhere else.
func (r *reader) addressFilter(at tree.Source, name string, admitted []string) {
	at.Name = name
	if r.applyWaiver(at, name) {
		return
	}
	loopbackOnly := len(admitted) > 0 && !slices.ContainsFunc(admitted, func(address string) bool {
		return !loopback.IsHost(address)
	})
	exposed := false
	for _, listener := range r.root.Items("listeners") {
		host, port, _ := net.SplitHostPort(listener.Value("address"))
		switch {
		case listener.Value("protocol") != "http" || loopback.IsHost(host):
		case loopbackOnly:
			listener.Set("address", net.JoinHostPort("127.0.0.1", port), listener.Source)
			r.report.Add(tree.Warning, at, "admits only loopback, so the HTTP port opens on %s and not on %s (to open it there: --waive %s)",
				listener.Value("address"), host, name)
		default:
			exposed = true
		}
	}
	r.OnAddressFilter(at, exposed)
}

// webLogins reads the logins and roles in a jetty.xml of Spring beans.
func (r *reader) webLogins(imported, document *element) {
	all := beansOf(document, ".Constraint")
	constraints := slices.DeleteFunc(slices.Clone(all), func(e *element) bool {
		return r.beanProperty(e, "authenticate") == "false"
	})
	if len(all) > 0 && len(constraints) == 0 {
		return
	}
	services := beansOf(document, "LoginService")
	if len(services) == 0 {
		r.realm(imported.at, r.scope.inConf("jetty-realm.properties"), len(constraints) > 0)
	}
	for _, service := range services {
		r.loginService(service, func(name string) string { return r.beanList(service, name) })
	}
	roles := map[string]string{}
	for _, constraint := range constraints {
		switch id := constraint.raw("id"); id {
		case "adminSecurityConstraint", "securityConstraint":
			roles[id] = r.beanList(constraint, "roles")
		default:
			r.refuse(subject(constraint), "constraint:"+id, "amqd cannot tell what this guards; "+
				"name who may look in securityConstraint, and who may change things in adminSecurityConstraint")
		}
	}
	r.webRoles(imported.at, roles["securityConstraint"], roles["adminSecurityConstraint"])
	r.restRoles(imported.at, roles["securityConstraint"])
}

// configuredLogins reads the logins and roles in a file of Jetty's own format, as Classic 6.3 has.
func (r *reader) configuredLogins(document *element) {
	for _, service := range beansOf(document, "LoginService") {
		r.loginService(service, func(name string) string {
			sets := service.find(func(e *element) bool { return e.name == "Set" && e.raw("name") == name })
			return textsBelow(sets)
		})
	}
	roles := map[string]string{} // by path
	for _, put := range document.find(func(e *element) bool { return e.raw("name") == "put" && len(e.children) == 2 }) {
		roles[put.children[0].text] = textsBelow(put.children[1:])
	}
	r.webRoles(document.at, cmp.Or(roles["/api/jolokia/*"], roles["/*"]), cmp.Or(roles["/admin/*"], roles["/*"]))
	r.restRoles(document.at, cmp.Or(roles["/api/message/*"], roles["/api/*"], roles["/*"]))
}

// textsBelow joins, with commas, the texts in some elements and in those below them.
func textsBelow(elements []*element) string {
	var texts []string
	for _, e := range elements {
		for _, holder := range e.find(func(e *element) bool { return e.text != "" }) {
			texts = append(texts, holder.text)
		}
	}
	return strings.Join(texts, ",")
}

// webRoles takes the roles that Jetty asks for. With none for admins, whoever gets in is one.
func (r *reader) webRoles(at tree.Source, viewers, admins string) {
	if viewers != "" {
		r.root.Set("http.viewer_groups", viewers, at)
	}
	admins = cmp.Or(admins, viewers)
	if admins != "" {
		r.root.Set("http.admin_groups", admins, at)
	}
}

func (r *reader) loginService(service *element, property func(name string) string) {
	switch at := subject(service); simpleClass(service) {
	case "JAASLoginService":
		r.webJAAS(at, property("loginModuleName"), property("roleClassNames"))
	case "HashLoginService":
		path, _ := r.scope.path(cmp.Or(property("config"), "jetty-realm.properties"))
		r.realm(at, path, true)
	default:
		r.useRealmAlone(at)
		r.refuse(at, cmp.Or(service.raw("class"), service.name), "amqd takes web logins only from a properties file or from JAAS")
	}
}

// useRealmAlone keeps the logins of clients, which Jetty does not know, from the HTTP port.
func (r *reader) useRealmAlone(at tree.Source) { r.root.Set("http.broker_logins", "false", at) }

func (r *reader) webJAAS(at tree.Source, realm, roleClasses string) {
	r.useRealmAlone(at)
	if r.applyWaiver(at, "JAASLoginService") {
		return
	}
	if roleClasses != "" && !strings.Contains(roleClasses, groupPrincipal) {
		r.refuse(at, "roleClassNames", "amqd takes a login's roles only from its groups; add "+groupPrincipal+" to roleClassNames")
	}
	r.root.Set("http.jaas.file", r.loginConfig(), at)
	r.root.Set("http.jaas.realm", cmp.Or(realm, "activemq"), at)
	r.report.Add(tree.Applied, at, "as http.jaas")
}

// realm reads lines of the form "user: password, role, role". If Jetty's files
// require the realm, it applies although its file is missing, and admits nobody.
func (r *reader) realm(at tree.Source, path string, required bool) {
	file, err := r.readProperties(path)
	if errors.Is(err, fs.ErrNotExist) {
		if required {
			r.useRealmAlone(at)
			r.report.Add(tree.Warning, at, "%s does not exist, so it adds no login", path)
		}
		return
	}
	if err != nil {
		r.report.Add(tree.Error, at, "%s: %v", path, err)
		return
	}
	r.useRealmAlone(at)
	r.report.Add(tree.Applied, at, "the logins in %s, as http.users", path)
	r.root.Set("http.admin_groups", "admin,admins", at)
	for _, name := range file.Keys() {
		line, _ := file.Get(name)
		password, roles, _ := strings.Cut(line, ",")
		source := tree.Source{File: path, Name: "user " + name}
		if strings.HasPrefix(password, "MD5:") || strings.HasPrefix(password, "CRYPT:") {
			r.refuse(source, "user:"+name,
				"amqd does not accept MD5 or CRYPT hashes; give this user a bcrypt password_hash in YAML")
			continue
		}
		user := r.root.Append("http.users", tree.Map, source)
		user.Set("name", name, source)
		user.Set("password", deobfuscate(strings.TrimSpace(password)), source)
		user.Set("groups", roles, source)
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
		rest = digits[4:]
		if wide {
			plain = append(plain, byte(n>>8))
		} else {
			plain = append(plain, byte((n>>8+n&0xff-254)/2))
		}
	}
	return string(plain)
}
