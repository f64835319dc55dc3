package e2e

import (
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
)

const chartPath = "../../packaging/helm/amqd"

// runHelm gives the real helm the chart and some values, and no cluster.
func runHelm(t *testing.T, values string, args ...string) (string, error) {
	t.Helper()
	const helm = "../../.tools/bin/helm"
	if _, err := os.Stat(helm); err != nil && os.Getenv("CI") == "" {
		t.Skip("left out: helm is not installed; run: make .tools/bin/helm")
	}
	file := filepath.Join(t.TempDir(), "values.yaml")
	saveFile(t, file, values)
	command := exec.Command(helm, append(args, chartPath, "--namespace=mq", "--set=image.repository=amqd,image.tag=test", "--values="+file)...)
	command.Env = append(os.Environ(), "KUBECONFIG="+filepath.Join(t.TempDir(), "absent"))
	output, err := command.CombinedOutput()
	return string(output), err
}

func saveFile(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

// A manifest is an object of Kubernetes, or a part of one.
type manifest struct{ value any }

// at follows keys and indexes that stand between spaces.
func (m manifest) at(path string) manifest {
	for key := range strings.FieldsSeq(path) {
		fields, _ := m.value.(map[string]any)
		items, _ := m.value.([]any)
		m.value = fields[key]
		if i, err := strconv.Atoi(key); err == nil && i < len(items) {
			m.value = items[i]
		}
	}
	return m
}

func (m manifest) String() string {
	if m.value == nil {
		return ""
	}
	return fmt.Sprint(m.value)
}

func (m manifest) items() (all []manifest) {
	items, _ := m.value.([]any)
	for _, item := range items {
		all = append(all, manifest{item})
	}
	return all
}

func (m manifest) named(name string) manifest {
	for _, item := range m.items() {
		if item.at("name").String() == name {
			return item
		}
	}
	return manifest{}
}

func (m manifest) strings() map[string]string {
	fields, _ := m.value.(map[string]any)
	texts := map[string]string{}
	for key, value := range fields {
		texts[key] = fmt.Sprint(value)
	}
	return texts
}

// A release holds what the chart renders for the name "amqd", by kind and name, as in "Service/amqd".
type release map[string]manifest

func renderChart(t *testing.T, values string) release {
	t.Helper()
	if output, err := runHelm(t, values, "lint", "--strict"); err != nil {
		t.Fatalf("helm lint: %v\n%s", err, output)
	}
	output, err := runHelm(t, values, "template", "amqd")
	if err != nil {
		t.Fatalf("helm template: %v\n%s", err, output)
	}
	objects := release{}
	for document := range strings.SplitSeq(output, "\n---\n") {
		var m manifest
		if err := yaml.Unmarshal([]byte(document), &m.value); err != nil {
			t.Fatalf("%v in:\n%s", err, document)
		}
		objects[m.at("kind").String()+"/"+m.at("metadata name").String()] = m
	}
	return objects
}

func (r release) secret(t *testing.T, name string) map[string]string {
	t.Helper()
	data := r["Secret/"+name].at("data").strings()
	if len(data) == 0 {
		t.Fatalf("there is no Secret %q", name)
	}
	for key, encoded := range data {
		text, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil {
			t.Fatal(err)
		}
		data[key] = string(text)
	}
	return data
}

func (r release) pod() manifest { return r["StatefulSet/amqd"].at("spec template spec") }

func (r release) container() manifest { return r.pod().at("containers").named("amqd") }

// prepare does for the broker's container what a kubelet would: it sets its variables, and puts its volumes
// under a directory. It returns the path of the settings, in which paths lead into that directory.
func (r release) prepare(t *testing.T, pod string) (settings string) {
	t.Helper()
	for name, value := range r.secret(t, r.container().at("envFrom 0 secretRef name").String()) {
		t.Setenv(name, value)
	}
	for _, variable := range r.container().at("env").items() {
		value := variable.at("value").String()
		if variable.at("valueFrom fieldRef fieldPath").String() == "metadata.name" {
			value = pod
		} else if from := variable.at("valueFrom secretKeyRef"); from.value != nil {
			value = r.secret(t, from.at("name").String())[from.at("key").String()]
		}
		t.Setenv(variable.at("name").String(), value)
	}
	root := t.TempDir()
	for _, mount := range r.container().at("volumeMounts").items() {
		volume := r.pod().at("volumes").named(mount.at("name").String())
		files := r["ConfigMap/"+volume.at("configMap name").String()].at("data").strings()
		if secret := volume.at("secret secretName").String(); secret != "" {
			files = r.secret(t, secret)
		}
		for name, text := range files {
			saveFile(t, filepath.Join(root, mount.at("mountPath").String(), name), strings.ReplaceAll(text, " /run/", " "+root+"/run/"))
		}
	}
	return filepath.Join(root, "etc", "amqd", "amqd.yaml")
}
