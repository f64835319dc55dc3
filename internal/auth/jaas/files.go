package jaas

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/amqd/amqd/internal/textfile"
)

// moduleFiles reads the files that one module's options name.
type moduleFiles struct {
	entry
	configDir string
	paths     []string // those read so far
}

type property struct{ key, value string }

func (f *moduleFiles) read(option string) (list []property, path string, err error) {
	if path, err = f.locate(option); err != nil {
		return nil, "", err
	}
	f.paths = append(f.paths, path)
	text, err := textfile.Read(path)
	if err != nil {
		return nil, "", err
	}
	parsed, err := textfile.ParseProperties(text)
	if err != nil {
		return nil, "", fmt.Errorf("%s: %w", path, err)
	}
	for _, key := range parsed.Keys() {
		value, _ := parsed.Get(key)
		list = append(list, property{key, value})
	}
	return list, path, nil
}

// readGroups turns lines of `group=user,user` into each user's groups.
func (f *moduleFiles) readGroups(option string) (map[string][]string, error) {
	list, _, err := f.read(option)
	groups := map[string][]string{}
	for _, group := range list {
		for user := range strings.SplitSeq(group.value, ",") {
			user = strings.TrimSpace(user)
			groups[user] = append(groups[user], group.key)
		}
	}
	return groups, err
}

// locate resolves a file name against the option baseDir, or else login.config's folder.
func (f *moduleFiles) locate(option string) (string, error) {
	if f.options[option] == "" {
		return "", fmt.Errorf("the option %s is missing", option)
	}
	path := f.configDir
	for _, part := range []string{f.options["baseDir"], f.options[option]} {
		part, err := f.expand(part)
		if err != nil {
			return "", err
		}
		if filepath.IsAbs(part) {
			path = ""
		}
		path = filepath.Join(path, part)
	}
	return path, nil
}

var placeholder = regexp.MustCompile(`\$\{[^}]*\}`)

// expand fills in what Java takes from system properties.
func (f *moduleFiles) expand(text string) (string, error) {
	conf, err := filepath.Abs(f.configDir)
	home := filepath.Dir(conf)
	known := map[string]string{"activemq.conf": conf, "activemq.base": home, "activemq.home": home, "/": string(filepath.Separator)}
	text = placeholder.ReplaceAllStringFunc(text, func(reference string) string {
		name := reference[len("${") : len(reference)-len("}")]
		value, ok := known[name]
		if !ok {
			value, ok = os.LookupEnv(name)
			if !ok {
				err = errors.Join(err, fmt.Errorf("%s has no value; set it in the environment", reference))
			}
		}
		return value
	})
	return text, err
}

// readText reads a login.config, whose parser expects each line to end in "\n".
func readText(path string) (string, error) {
	data, err := textfile.Read(path)
	return textfile.UnixLines(data), err
}
