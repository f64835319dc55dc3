package xbean

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	javaproperties "github.com/magiconair/properties"

	"github.com/amqd/amqd/internal/config/internal/tree"
	"github.com/amqd/amqd/internal/config/jasypt"
	"github.com/amqd/amqd/internal/textfile"
)

// scope holds what placeholders are filled from.
type scope struct {
	env    map[string]string
	system map[string]string // what Classic's start script would pass as -Dname=value
	files  map[string]string // from property files

	unfilled []string // the names that expand has found no value for

	filesLast           bool // the environment wins over property files
	password, algorithm string
}

var systemProperty = regexp.MustCompile(`(?:^|\s)-D([^\s=]+)=(?:"([^"]*)"|'([^']*)'|(\S*))`)

func newScope(file string, env map[string]string) scope {
	conf := filepath.Dir(absolute(file))
	base := conf
	if filepath.Base(conf) == "conf" {
		base = filepath.Dir(conf)
	}
	home := cmp.Or(env["ACTIVEMQ_HOME"], env["ACTIVEMQ_BASE"], base)
	base = cmp.Or(env["ACTIVEMQ_BASE"], home)
	s := scope{env: env, files: map[string]string{}, system: map[string]string{
		"activemq.home": home,
		"activemq.base": base,
		"activemq.conf": cmp.Or(env["ACTIVEMQ_CONF"], conf),
		"activemq.data": cmp.Or(env["ACTIVEMQ_DATA"], filepath.Join(base, "data")),
	}}
	s.password, s.algorithm = env[jasypt.PasswordVariable], env[jasypt.AlgorithmVariable]
	for _, m := range systemProperty.FindAllStringSubmatch(env["ACTIVEMQ_OPTS"]+" "+env["ACTIVEMQ_SSL_OPTS"], -1) {
		s.system[m[1]] = m[2] + m[3] + m[4]
	}
	return s
}

func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}

// inConf returns the path of a file in Classic's conf directory.
func (s *scope) inConf(name string) string { return filepath.Join(s.system["activemq.conf"], name) }

func (s *scope) lookup(name string) (string, bool) {
	sources := []map[string]string{s.files, s.system, s.env}
	if s.filesLast {
		sources = []map[string]string{s.system, s.env, s.files}
	}
	for _, source := range sources {
		if value, ok := source[name]; ok {
			return value, true
		}
		// As in Spring, BROKER_NAME stands for broker.name.
		if value, ok := source[strings.ToUpper(toVariable.Replace(name))]; ok && s.filesLast {
			return value, true
		}
	}
	if name == "HOSTNAME" { // shells set it without exporting it
		host, err := os.Hostname()
		return host, err == nil
	}
	return "", false
}

var (
	toVariable = strings.NewReplacer(".", "_", "-", "_")
	// simpleExpression is the one use of Spring's #{...} that needs no Java.
	simpleExpression = regexp.MustCompile(`#\{\s*(?:systemProperties|systemEnvironment|environment)\['([^']+)'\]\s*(?:\?:\s*'([^']*)'\s*)?\}`)
	anyExpression    = regexp.MustCompile(`#\{.*\}`)
)

// expand fills a value's placeholders, and decrypts it.
func (s *scope) expand(text string) (string, error) {
	text = simpleExpression.ReplaceAllString(text, "$${$1:$2}")
	if anyExpression.MatchString(text) {
		return "", errors.New("amqd cannot evaluate a #{...} expression; write its value, or use ${name}")
	}
	var decryptErr error
	decrypt := func(value string) string {
		if jasypt.IsEncrypted(value) && decryptErr == nil {
			value, decryptErr = jasypt.Decrypt(value, s.password, s.algorithm)
		}
		return value
	}
	text, err := tree.Expand(text, func(name string) (string, bool) {
		value, ok := s.lookup(name)
		if !ok {
			s.unfilled = append(s.unfilled, name)
		}
		return decrypt(value), ok
	}, true)
	text = decrypt(text)
	return text, cmp.Or(err, decryptErr)
}

// value returns what an attribute stands for, or reports why it cannot.
func (r *reader) value(e *element, a attribute) (string, bool) {
	r.scope.unfilled = nil
	text, err := r.scope.expand(a.value)
	if err != nil {
		r.report.Add(tree.Error, e.sourceOf(a), "%v", err)
		return "", false
	}
	if len(r.scope.unfilled) > 0 && r.missingProperties != "" {
		// The default may be a well-known password, or switch a check off.
		r.report.Add(tree.Error, e.sourceOf(a), "${%s} would take its default, since %s cannot be read; "+
			"put that file in place, or set ignoreResourceNotFound where it is named", r.scope.unfilled[0], r.missingProperties)
	}
	return text, true
}

var remote = regexp.MustCompile(`^(?i:jar|[a-z][a-z0-9+]+://)`)

// path turns a Spring resource into a file's path. A relative one that does not
// exist is sought in the conf directory, which is on Classic's class path.
func (s *scope) path(resource string) (string, error) {
	resource = strings.TrimSpace(resource)
	if name, ok := strings.CutPrefix(resource, "classpath:"); ok {
		return s.inConf(name), nil
	}
	if path, ok := strings.CutPrefix(resource, "file:"); ok {
		return filepath.Clean(path), nil
	}
	if strings.Contains(resource, ":") && remote.MatchString(resource) {
		return "", errors.New("amqd never fetches a remote resource; copy it to a local file")
	}
	if _, err := os.Stat(resource); err != nil && resource != "" && !filepath.IsAbs(resource) {
		return s.inConf(resource), nil
	}
	return resource, nil
}

// importPath is path, except that a bare name lies beside the importing file.
func (s *scope) importPath(e *element, resource string) (string, error) {
	if !strings.Contains(resource, ":") && !filepath.IsAbs(resource) {
		resource = "file:" + filepath.Join(filepath.Dir(e.at.File), resource)
	}
	path, err := s.path(resource)
	return absolute(path), err
}

// placeholders takes in the beans that fill placeholders, and returns the other definitions.
func (r *reader) placeholders(definitions []*element) []*element {
	others := slices.DeleteFunc(slices.Clone(definitions), func(e *element) bool { return isConfigurer(e) || isJasypt(e) })
	for _, e := range definitions {
		for _, bean := range e.find(isJasypt) {
			r.encryptor(bean)
		}
	}
	for _, e := range definitions {
		if isConfigurer(e) {
			r.configurer(e)
		}
	}
	return others
}

func isConfigurer(e *element) bool {
	return e.name == "property-placeholder" || strings.HasSuffix(simpleClass(e), "PlaceholderConfigurer")
}

func isJasypt(e *element) bool {
	return strings.HasPrefix(e.raw("class"), "org.jasypt.") && !isConfigurer(e)
}

func (r *reader) encryptor(bean *element) {
	s := &r.scope
	s.algorithm = cmp.Or(r.beanProperty(bean, "algorithm"), s.env[r.beanProperty(bean, "algorithmEnvName")], s.algorithm)
	s.password = cmp.Or(r.beanProperty(bean, "password"), s.env[r.beanProperty(bean, "passwordEnvName")],
		s.system[r.beanProperty(bean, "passwordSysPropertyName")], s.password)
	r.report.Add(tree.Applied, subject(bean), "opens ENC(...) values")
}

func (r *reader) configurer(e *element) {
	r.report.Add(tree.Applied, subject(e), "fills ${...} placeholders")
	r.scope.filesLast = r.scope.filesLast || e.name != "bean" || strings.Contains(simpleClass(e), "PropertySources") ||
		strings.HasSuffix(r.beanProperty(e, "systemPropertiesModeName"), "OVERRIDE")
	for _, prop := range e.find(func(e *element) bool { return e.name == "prop" }) {
		r.scope.files[prop.raw("key")] = prop.text
	}
	optional := strings.EqualFold(cmp.Or(r.beanProperty(e, "ignoreResourceNotFound"), e.raw("ignore-resource-not-found")), "true")
	for _, a := range slices.Concat(properties(e, "locations"), properties(e, "location")) {
		locations, _ := r.value(e, a)
		for location := range strings.SplitSeq(locations, ",") {
			if strings.TrimSpace(location) == "" {
				continue
			}
			if found := r.propertyFile(e.sourceOf(a), location); !found && !optional {
				r.missingProperties = "the property file at " + e.sourceOf(a).String()
			}
		}
	}
}

// propertyFile only warns of a missing file: a placeholder that needed it fails by itself.
func (r *reader) propertyFile(at tree.Source, location string) (found bool) {
	path, err := r.scope.path(location)
	if err != nil {
		r.report.Add(tree.Warning, at, "%v", err)
		return false
	}
	file, err := r.readProperties(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		r.report.Add(tree.Warning, at, "%s does not exist, so it fills no placeholder", path)
		return false
	case err != nil:
		r.report.Add(tree.Error, at, "%s: %v", path, err)
	default:
		for name, value := range file.Map() {
			r.scope.files[name] = value
		}
	}
	return true
}

func (r *reader) readProperties(path string) (*javaproperties.Properties, error) {
	data, err := r.readRegular(path)
	if err != nil {
		return nil, err
	}
	return textfile.ParseProperties(data)
}
