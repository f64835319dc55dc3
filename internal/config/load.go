package config

import (
	"bytes"
	"cmp"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/amqd/amqd/internal/config/internal/tree"
	"github.com/amqd/amqd/internal/config/internal/xbean"
	"github.com/amqd/amqd/internal/loopback"
	"github.com/amqd/amqd/internal/textfile"
)

// The report of Load and Check.
type (
	// Report lists what became of each setting.
	Report = tree.Report
	// Finding is one line of a Report.
	Finding = tree.Finding
	// Source is the place where a setting was given.
	Source = tree.Source
	// Level says how much a Finding matters.
	Level = tree.Level
)

// The levels of a Finding.
const (
	Applied  = tree.Applied
	NoEffect = tree.NoEffect
	Warning  = tree.Warning
	Error    = tree.Error
)

// Inputs are the sources of settings. Flags win over Env, Env over Files, and a
// later file over an earlier one.
type Inputs struct {
	Files []string // YAML or activemq.xml, told apart by content
	Env   []string // as os.Environ returns it
	Flags []Flag
	Waive []string // beside what the files waive
	// Checks look at what the settings refer to, such as key stores. They run even
	// after an error, so that one report has every problem.
	Checks []func(Config) Report
}

// Flag is one setting from the command line.
type Flag struct {
	Origin string // such as "--data" or "AMQD_DATA"
	Path   string // such as "data" or "listen.openwire"
	Value  string
}

// Load reads, merges and checks settings. The Config is fit to start from only
// if the report's Err is nil.
func Load(in Inputs) (Config, Report) {
	l := loader{root: &tree.Node{Kind: tree.Map}, env: map[string]string{}, files: textfile.Versions{}}
	for _, pair := range in.Env {
		name, value, _ := strings.Cut(pair, "=")
		l.env[name] = value
	}
	layers, xml := l.read(in.Files, in.Waive)
	for i, layer := range layers {
		if layer != nil {
			l.merge(layer, xml[i] != nil)
		}
	}
	l.overlayPolicies()
	l.imageVariables()
	l.flags(in.Flags)

	c := decode(l.root, &l.report)
	c.LoadInfo.xmlGuard, c.LoadInfo.files = l.xmlGuard, l.files
	if c.HTTP.BrokerLogins == nil && c.confinesAdmins() {
		c.HTTP.BrokerLogins = new(false)
	}
	l.requireElection(c)
	l.checkAddressFilters(c)
	l.checkEnds(c)
	report := append(l.report, Check(c)...)
	for _, check := range in.Checks {
		report = append(report, check(c)...)
	}
	sortReport(report, in.Files)
	return c, withoutRepeats(report)
}

type loader struct {
	root   *tree.Node // what has been merged so far
	env    map[string]string
	files  textfile.Versions
	report Report

	// policies are the destinations up to the last activemq.xml. Those in root are to be laid over them.
	policies []*tree.Node

	addressFilters []addressFilter
	waivedLocks    []Source
	openEnded      []string // the YAML files that lack the endMarker
	xmlGuard       xmlGuard // as in LoadInfo
}

// requireElection keeps a waiver from making both brokers of a pair active. One host
// cannot see whether its data directory is shared, so the operator must say so.
func (l *loader) requireElection(c Config) {
	if c.Replication != nil || c.SharedData {
		return
	}
	for _, at := range l.waivedLocks {
		l.report.Add(Error, at, "is waived, and without its lock both brokers of a pair would be active; set replication, "+
			"or give every broker of this file the same data directory and say so with --shared-data, as a lone broker may too")
	}
}

// checkEnds tells of CheckWatched before a user's removal depends on it.
func (l *loader) checkEnds(c Config) {
	if c.Watch == nil {
		return
	}
	for _, file := range l.openEnded {
		l.report.Add(Warning, Source{File: file}, "is watched, but a change to its users, listeners or routes "+
			"will wait for amqd reload; end the file with the line %q, which shows that it is whole", endMarker)
	}
}

// An addressFilter is a list, in Jetty's files, of the addresses that may use the HTTP port.
type addressFilter struct {
	at      Source
	exposed bool // those files open the port beyond loopback
}

// checkAddressFilters refuses a list of addresses, except on loopback, where it guards nothing.
func (l *loader) checkAddressFilters(c Config) {
	exposed := slices.ContainsFunc(Endpoints(c), func(e Endpoint) bool {
		host, _, _ := net.SplitHostPort(e.Address)
		return e.Protocol == ProtocolHTTP && !loopback.IsHost(host)
	})
	const problem = "amqd filters HTTP clients by login, not by address"
	for _, filter := range l.addressFilters {
		switch {
		case !exposed:
			l.report.Add(NoEffect, filter.at, "the HTTP port is on loopback")
		case filter.exposed:
			l.report.Add(Error, filter.at,
				problem+"; listen on 127.0.0.1, or use a firewall (to start without it: --waive %s)", filter.at.Name)
		default:
			l.report.Add(Warning, filter.at, problem+", and a later setting opens the port to other machines")
		}
	}
}

// read returns each file's tree, or nil for one that is unreadable, and the text
// of those that are XML. YAML is read first, since it may waive a part of the XML.
func (l *loader) read(files, waive []string) (layers []*tree.Node, xml [][]byte) {
	layers, xml = make([]*tree.Node, len(files)), make([][]byte, len(files))
	for i, file := range files {
		l.files.Add(file)
		switch data, err := tree.ReadFile(file); {
		case err != nil:
			l.report.Add(Error, tree.Source{File: file}, "%v", err)
		case isXML(data):
			xml[i] = data
		case len(bytes.TrimSpace(data)) == 0 && strings.EqualFold(filepath.Ext(file), ".xml"):
			l.report.Add(Error, tree.Source{File: file}, "is empty")
		default:
			layers[i] = readYAML(file, data, l.env, &l.report)
			waive = slices.Concat(waive, listAt(layers[i], "waive"))
			if !showsItsEnd(data) {
				l.openEnded = append(l.openEnded, file)
			}
		}
	}
	options := xbean.Options{Env: l.env, Waivers: map[string]bool{}, MaxHeap: ContainerMemory() / 2, Files: l.files}
	options.OnLockWaived = func(at Source) { l.waivedLocks = append(l.waivedLocks, at) }
	options.OnAddressFilter = func(at Source, exposed bool) {
		l.addressFilters = append(l.addressFilters, addressFilter{at, exposed})
	}
	for _, name := range waive {
		options.Waivers[name] = false
	}
	for i, data := range xml {
		if data != nil {
			layers[i] = xbean.Read(files[i], data, options, &l.report)
			l.xmlGuard = max(l.xmlGuard, guardOf(layers[i], options.Waivers))
		}
	}
	for _, name := range waive {
		if !options.Waivers[name] {
			l.report.Add(Warning, tree.Source{Name: "waive"}, "%.200q names no part of an activemq.xml", name)
		}
	}
	return layers, xml
}

var policyIndex = regexp.MustCompile(`^destinations\[\d+]`)

// withoutRepeats keeps one of each finding, since one line of a file may be behind several settings.
func withoutRepeats(report Report) Report {
	seen := map[Finding]bool{}
	var kept Report
	for _, f := range report {
		key := f
		key.Source.Name = policyIndex.ReplaceAllString(f.Source.Name, "")
		if !seen[key] {
			kept = append(kept, f)
		}
		seen[key] = true
	}
	return kept
}

// sortReport orders findings by file as given, and then by line.
func sortReport(report Report, files []string) {
	rank := map[string]int{}
	for _, file := range files {
		rank[file] = len(rank) + 1
	}
	for _, f := range report {
		if rank[f.Source.File] == 0 {
			rank[f.Source.File] = len(rank) + 1
		}
	}
	slices.SortStableFunc(report, func(a, b Finding) int {
		return cmp.Or(rank[a.Source.File]-rank[b.Source.File], a.Source.Line-b.Source.Line)
	})
}
