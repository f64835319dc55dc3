package xbean

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/amqd/amqd/internal/config/internal/tree"
)

// restMessaging turns REST messaging on if a Jetty file deploys the web application
// /api, and that has Classic's MessageServlet. Newer releases ship it as a comment.
func (r *reader) restMessaging(webApps *element) {
	for _, app := range beansOf(webApps, "WebAppContext") {
		if r.webAppSetting(app, "contextPath") != "/api" {
			continue
		}
		base := cmp.Or(r.beanProperty(app, "resourceBase"), r.beanProperty(app, "baseResourceAsString"),
			filepath.Join(r.scope.system["activemq.home"], "webapps", "api"))
		if web := r.optionalXML(subject(app), filepath.Join(base, "WEB-INF", "web.xml")); web != nil {
			r.messageServlet(web)
		}
	}
}

// webAppSetting reads Spring's form of a setting, or else Jetty's own.
func (r *reader) webAppSetting(app *element, name string) string {
	sets := app.find(func(e *element) bool { return e.name == "Set" && e.raw("name") == name })
	return cmp.Or(r.beanProperty(app, name), textsBelow(sets))
}

func (r *reader) messageServlet(web *element) {
	for _, servlet := range web.children {
		isMapping := func(e *element) bool {
			return e.name == "servlet-mapping" && childText(e, "servlet-name") == childText(servlet, "servlet-name") &&
				childText(e, "url-pattern") == "/message/*"
		}
		if !strings.HasSuffix(childText(servlet, "servlet-class"), ".MessageServlet") || !slices.ContainsFunc(web.children, isMapping) {
			continue
		}
		at := servlet.at
		at.Name = "MessageServlet"
		if guards := web.find(func(e *element) bool { return e.name == "security-constraint" }); len(guards) > 0 {
			r.report.Add(tree.Warning, at, "is not served, since amqd does not read this file's security-constraint; "+restRemedy)
		} else if r.servletParameters(at, servlet) {
			r.root.Set("http.rest_messaging", "true", at)
			r.report.Add(tree.Applied, at, "as http.rest_messaging")
		}
	}
}

const restRemedy = "to serve it all the same, set http.rest_messaging in YAML"

// servletParameters reports whether messages would go where they do in Classic.
func (r *reader) servletParameters(at tree.Source, servlet *element) (sameRouting bool) {
	sameRouting = true
	for _, parameter := range servlet.find(func(e *element) bool { return e.name == "init-param" }) {
		switch name, value := childText(parameter, "param-name"), childText(parameter, "param-value"); {
		case name == "maxMessageSize" && value == "-1":
			r.root.Set("http.rest_max_body_size", "unlimited", at)
		case name == "maxMessageSize":
			r.root.Set("http.rest_max_body_size", value, at)
		case name == "destinationOptions" && strings.HasPrefix(value, "consumer.prefetchSize=") && !strings.Contains(value, "&"):
			r.report.Add(tree.NoEffect, at, "a REST consumer of amqd has no prefetch")
		case name == "destination", name == "topic" && !strings.EqualFold(value, "true"):
			r.report.Add(tree.Warning, at, "is not served, since amqd has no default like its parameter %s; "+restRemedy, name)
			sameRouting = false
		case name != "topic":
			r.report.Add(tree.Warning, at, "its parameter %.40q is ignored", name)
		}
	}
	return sameRouting
}

func childText(e *element, name string) string {
	if i := slices.IndexFunc(e.children, func(child *element) bool { return child.name == name }); i >= 0 {
		return strings.TrimSpace(e.children[i].text)
	}
	return ""
}

// restRoles takes the roles that Jetty asks for at /api/message.
func (r *reader) restRoles(at tree.Source, roles string) {
	if roles != "" {
		r.root.Set("http.rest_groups", roles, at)
	}
}
