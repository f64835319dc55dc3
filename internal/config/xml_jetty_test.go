package config

import (
	"fmt"
	"testing"
)

const jettyServer = `<beans><bean class="a.JettyServerBean"/></beans>`

// withJetty loads a broker that has the login "shop" and imports jetty.xml, among the given files.
func withJetty(t *testing.T, files ...string) (Config, Report) {
	t.Helper()
	write(t, append(files, "f", `<beans><broker><plugins><simpleAuthenticationPlugin>
		<users><authenticationUser username="shop" password="p" groups="admins"/></users>
	</simpleAuthenticationPlugin></plugins></broker><import resource="jetty.xml"/></beans>`)...)
	return Load(Inputs{Files: []string{"f"}})
}

func jettyBeans(beans string) string {
	return `<beans><bean class="a.WebConsolePort"/>` + beans + "</beans>"
}

func TestJettysRealmAppliesAlone(t *testing.T) {
	const realm = "jetty-realm.properties"
	for name, c := range map[string]struct {
		files, users []string
		jaas         bool
	}{
		"no realm":           {users: []string{"shop"}},
		"the stock file":     {files: []string{realm, "ops: p, admin"}, users: []string{"ops"}},
		"an empty file":      {files: []string{realm, ""}},
		"a missing file":     {files: []string{"jetty.xml", jettyBeans(`<bean class="a.HashLoginService"/>`)}},
		"a constraint alone": {files: []string{"jetty.xml", jettyBeans(`<bean id="securityConstraint" class="a.Constraint"/>`)}},
		"JAAS":               {files: []string{"jetty.xml", jettyBeans(`<bean class="a.JAASLoginService"/>`)}, jaas: true},
		"a file, as 6.3 does": {
			files: []string{"jetty.xml", jettyServer, "own", "ops: p", "jetty/jetty-security.xml",
				`<Configure><New class="a.HashLoginService"><Set name="config">own</Set></New></Configure>`},
			users: []string{"ops"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			settings, report := withJetty(t, c.files...)
			wantFindings(t, report.At(Error))
			logins := HTTPSecurity(settings)
			var users []string
			for _, u := range logins.Users {
				users = append(users, u.Name)
			}
			equal(t, "users", users, c.users)
			equal(t, "JAAS", logins.JAAS != nil, c.jaas)
			equal(t, "open", IsOpen(logins), false)
		})
	}
}

func TestConfinedAdminsDoNotAdministerOverHTTP(t *testing.T) {
	const entries = `<authorizationEntries><authorizationEntry queue="%s" read="admins" write="admins" admin="admins"/>
		<authorizationEntry topic=">" read="*" write="admins" admin="admins"/></authorizationEntries>`
	for _, c := range []struct {
		queue, yaml string
		want        bool
	}{
		{">", "", true}, {"shop.>", "", false}, {"shop.>", "http:", false},
		{"shop.>", "http: {admin_groups: ops}", true}, {"shop.>", "http: {broker_logins: true}", true},
	} {
		settings, report := reportOn(t, Inputs{}, inBroker(withPermissions("jaasAuthenticationPlugin", "", fmt.Sprintf(entries, c.queue))), c.yaml)
		wantFindings(t, report.At(Error))
		equal(t, fmt.Sprint("the broker's logins apply with ", c), HTTPSecurity(settings).JAAS != nil, c.want)
	}
}

func TestRolesInJettysOwnFormat(t *testing.T) {
	put := func(path, roles string) string {
		return `<Call name="put"><Arg>` + path + `</Arg><Arg><Call name="from"><Arg><Array>` + roles + `</Array></Arg></Call></Arg></Call>`
	}
	c, _ := withJetty(t, "jetty.xml", jettyServer, "jetty/jetty-security.xml",
		"<Configure>"+put("/admin/*", "<Item>ops</Item>")+put("/*", "<Item>ops</Item><Item>staff</Item>")+"</Configure>")
	equal(t, "admins", c.HTTP.AdminGroups, []string{"ops"})
	equal(t, "viewers", c.HTTP.ViewerGroups, []string{"ops", "staff"})
}

func TestJettysTLS(t *testing.T) {
	c, report := withJetty(t, "jetty.xml", jettyServer, "jetty-spring.properties", `
httpsEnabled=true
jettyHttpsXmlFiles=jetty-https.xml,jetty-secure-redirect.xml
jetty.http.host=0.0.0.0
jetty.sslContext.keyStorePath=/k
jetty.sslContext.needClientAuth=true
jetty.sslContext.excludeProtocols=TLSv1.1,TLSv1.2`)
	wantFindings(t, report.At(Warning), "only redirects")
	equal(t, "ports", addresses(c), []string{"http 127.0.0.1:8443"})
	equal(t, "TLS", c.Listeners[0].TLS, &TLS{KeyStore: "/k", TrustStore: "/k", ClientAuth: ClientAuthNeed, Protocols: []string{"TLSv1.3"}})
}

func TestJettysGuardsAreNeverIgnored(t *testing.T) {
	for waiver, files := range map[string][]string{
		"IPAccessHandler":    {"jetty.xml", jettyBeans(`<bean class="a.IPAccessHandler"/>`)},
		"jolokia-access.xml": {"jetty.xml", jettyBeans(""), "jolokia-access.xml", "<restrict><remote><host>127.0.0.1</host></remote></restrict>"},
		"constraint:own":     {"jetty.xml", jettyBeans(`<bean id="own" class="a.Constraint"/>`)},
		"roleClassNames":     {"jetty.xml", jettyBeans(`<bean class="a.JAASLoginService"><property name="roleClassNames" value="a.Role"/></bean>`)},
		"a.LdapLoginService": {"jetty.xml", jettyServer, "jetty/jetty-security.xml", `<Configure><New class="a.LdapLoginService"/></Configure>`},
	} {
		_, report := withJetty(t, files...)
		wantFindings(t, report.At(Error), "--waive "+waiver)
	}
}

func TestFilterThatAdmitsOnlyLoopbackKeepsThePortThere(t *testing.T) {
	load := func(admitted string, in Inputs) (Config, Report) {
		write(t, "f", `<beans><broker/><import resource="jetty.xml"/></beans>`, "jetty.xml", `<beans><bean class="a.WebConsolePort"/>
			<bean id="filter" class="a.InetAccessHandler"/>
			<bean class="a.MethodInvokingFactoryBean"><property name="targetObject" ref="filter"/><property name="targetMethod" value="include"/>
				<property name="arguments"><list><value>::1</value><value>`+admitted+`</value></list></property></bean></beans>`)
		in.Files, in.Env = []string{"f"}, []string{"ACTIVEMQ_OPTS=-Djetty.host=0.0.0.0"}
		return Load(in)
	}
	c, report := load("127.0.0.1", Inputs{})
	wantFindings(t, report.At(Error))
	equal(t, "ports", addresses(c), []string{"http 127.0.0.1:8161"})

	c, _ = load("127.0.0.1", Inputs{Waive: []string{"InetAccessHandler"}})
	equal(t, "ports, if waived", addresses(c), []string{"http 0.0.0.0:8161"})

	_, report = load("192.0.2.0/24", Inputs{})
	wantFindings(t, report.At(Error), "listen on 127.0.0.1")
	_, report = load("192.0.2.0/24", Inputs{Flags: []Flag{{"--http", "listen.http", "127.0.0.1:8161"}}})
	wantFindings(t, report.At(Error))
}

func TestRESTMessagingIsOnWhereJettyDeploysIt(t *testing.T) {
	const springForm = `<bean class="a.WebAppContext"><property name="contextPath" value="/api"/>
		<property name="resourceBase" value="${activemq.home}/webapps/api"/></bean>`
	const ownForm = `<Configure><New class="a.WebAppContext"><Set name="contextPath">/api</Set></New></Configure>`
	servlet := func(name, value string) string {
		return `<servlet><servlet-name>M</servlet-name><servlet-class>org.apache.activemq.web.MessageServlet</servlet-class>
			<init-param><param-name>` + name + `</param-name><param-value>` + value + `</param-value></init-param></servlet>
			<servlet-mapping><servlet-name>M</servlet-name><url-pattern>/message/*</url-pattern></servlet-mapping>`
	}
	plain := servlet("maxMessageSize", "5000")
	for name, c := range map[string]struct {
		jetty, web string
		want       bool
	}{
		"Spring's form":      {jettyBeans(springForm), plain, true},
		"Jetty's form":       {jettyServer, plain, true},
		"not deployed":       {jettyBeans(""), plain, false},
		"a comment":          {jettyServer, "<!--" + plain + "-->", false},
		"another default":    {jettyServer, servlet("topic", "false"), false},
		"a guard of its own": {jettyServer, plain + "<security-constraint/>", false},
	} {
		t.Run(name, func(t *testing.T) {
			got, _ := withJetty(t, "jetty.xml", c.jetty, "jetty/jetty-webapps.xml", ownForm, "webapps/api/WEB-INF/web.xml", "<web-app>"+c.web+"</web-app>")
			equal(t, "on", got.HTTP.RESTMessaging, c.want)
			if c.want {
				equal(t, "the limit", got.HTTP.RESTMaxBodySize, 5000)
			}
		})
	}
}
