package config

import "testing"

const (
	byUser  = ` groupClass="org.apache.activemq.jaas.UserPrincipal"`
	byGroup = ` groupClass="org.apache.activemq.jaas.GroupPrincipal"`
)

func withPermissions(loginPlugin, mapAttributes, content string) string {
	return "<plugins><" + loginPlugin + "/><authorizationPlugin><map><authorizationMap" + mapAttributes + ">" +
		content + "</authorizationMap></map></authorizationPlugin></plugins>"
}

// reportOn loads texts as files, each over those before it.
func reportOn(t *testing.T, in Inputs, texts ...string) (Config, Report) {
	t.Helper()
	var files []string
	for i, text := range texts {
		name := string(rune('a' + i))
		files, in.Files = append(files, name, text), append(in.Files, name)
	}
	write(t, files...)
	return Load(in)
}

func TestGroupClassSaysWhomAGrantNames(t *testing.T) {
	const entries = `<authorizationEntries>
		<authorizationEntry queue="inherits"/><authorizationEntry queue="users"` + byUser + `/><authorizationEntry queue="groups"` + byGroup + `/>
	</authorizationEntries><defaultEntry><authorizationEntry read="a"/></defaultEntry>
	<tempDestinationAuthorizationEntry><tempDestinationAuthorizationEntry read="a"/></tempDestinationAuthorizationEntry>`
	for ofMap, inherited := range map[string]bool{"": false, byGroup: false, byUser: true} {
		permissions := loadText(t, inBroker(withPermissions("jaasAuthenticationPlugin", ofMap, entries))).Security.Permissions
		got := map[string]bool{"temporary": permissions.Temporary.ByUser}
		for _, p := range permissions.Destinations {
			got[p.Queue+p.Topic] = p.ByUser
		}
		equal(t, "by user", got, map[string]bool{"inherits": inherited, "temporary": inherited, "users": true, "groups": false, ">": false})
	}
}

func TestDualPluginNeedsACertificateOverTLS(t *testing.T) {
	c := loadText(t, inBroker("<plugins><jaasDualAuthenticationPlugin/></plugins>"))
	equal(t, "for clients", c.Security.JAAS.TLSNeedsCertificate, true)
	equal(t, "for HTTPS", HTTPSecurity(c).JAAS.TLSNeedsCertificate, false)
}

func TestPluginsThatWouldAdmitMoreAreRefused(t *testing.T) {
	const entry = `<authorizationEntries><authorizationEntry queue="q" read="a"/></authorizationEntries>`
	for content, want := range map[string][]string{
		withPermissions("jaasAuthenticationPlugin", ` groupClass="com.example.Role"`, entry):               {"--waive groupClass"},
		withPermissions("simpleAuthenticationPlugin", byUser, entry):                                       {"knows only by their groups"},
		"<plugins><simpleAuthenticationPlugin/></plugins><plugins><jaasAuthenticationPlugin/></plugins>":   {"is a second plugin"},
		`<plugins><runtimeConfigurationPlugin checkPeriod="1000"/><simpleAuthenticationPlugin/></plugins>`: {"--waive runtimeConfigurationPlugin"},
		`<plugins><runtimeConfigurationPlugin/><simpleAuthenticationPlugin/></plugins>`:                    nil,
		`<plugins><runtimeConfigurationPlugin checkPeriod="1000"/></plugins>`:                              nil,
	} {
		_, report := reportOn(t, Inputs{}, inBroker(content))
		wantFindings(t, report.At(Error), want...)
	}
}
