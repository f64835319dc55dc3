package compat_test

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/amqd/amqd/internal/compat"
)

const module = "github.com/amqd/amqd"

func TestSurfaceOfGoPackages(t *testing.T) {
	packages := documentedPackages(t)
	compat.Keep(t, "testdata/surface/go.txt", describeAPI(packages, documentedNames(t, packages)))
}

// documented are the packages that the manual shows. All others are free to change.
var documented = []string{module, module + "/loadtest", module + "/openwire", module + "/openwire/client", module + "/selector"}

// The manual refers to go doc for these, so it shows all of their names.
var documentedWhole = []string{module, module + "/openwire/client"}

// brokerOnly are methods of documented types that are exported only for the broker's own packages.
var brokerOnly = []string{
	"amqd/openwire.Encoder.Stream", "amqd/openwire.Reader.BeforeLargeFrame", "amqd/openwire.Reader.ReuseAcks",
	"amqd/selector.Selector.Conditions", "amqd/selector.Selector.HasWildcard",
}

// documentedNames finds the names that the manual and the example programs use.
func documentedNames(t *testing.T, packages []*types.Package) (names []types.Object) {
	var text []byte
	for _, pattern := range []string{"README.md", "docs/*.md", "examples/*/*.go", "example_test.go", "*/example_test.go", "*/*/example_test.go"} {
		for _, file := range must(filepath.Glob("../../" + pattern))(t) {
			if filepath.Base(file) != "architecture.md" { // it is for those who change amqd
				text = append(text, must(os.ReadFile(file))(t)...)
			}
		}
	}
	for _, p := range packages {
		if slices.Contains(documentedWhole, p.Path()) {
			names = append(names, exportedNames(p)...)
		}
		for _, use := range regexp.MustCompile(`[^\w.]`+p.Name()+`\.([A-Z]\w*)`).FindAllSubmatch(text, -1) {
			if o := p.Scope().Lookup(string(use[1])); o != nil {
				names = append(names, o)
			} else {
				t.Errorf("the manual names %s.%s, which does not exist", p.Name(), use[1])
			}
		}
	}
	return names
}

func exportedNames(p *types.Package) (exported []types.Object) {
	for _, name := range p.Scope().Names() {
		if token.IsExported(name) {
			exported = append(exported, p.Scope().Lookup(name))
		}
	}
	return exported
}

// documentedPackages reads what the compiler recorded of them.
func documentedPackages(t *testing.T) (public []*types.Package) {
	list := func(args ...string) []string {
		cmd := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
		cmd.Dir, cmd.Stderr = "../..", t.Output()
		return strings.FieldsFunc(string(must(cmd.Output())(t)), func(r rune) bool { return r == '\n' })
	}
	exports := map[string]string{}
	for _, line := range list(append([]string{"-export", "-deps", "-f", "{{.ImportPath}}\t{{.Export}}\t{{.Dir}}"}, documented...)...) {
		fields := strings.Split(line, "\t")
		exports[fields[0]] = fields[1]
		if strings.HasPrefix(fields[0], module) {
			must(os.ReadDir(fields[2]))(t) // so that go test does not reuse its result once a file there has changed
		}
	}
	packages := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	for _, path := range documented {
		public = append(public, must(packages.Import(path))(t))
	}
	return public
}

func isInternal(path string) bool { return strings.Contains(path+"/", "/internal/") }

// An api is one line for each thing that a program may rely on, so that whatever could break the program changes a line.
type api struct {
	lines   []string
	aliases map[*types.TypeName]string // the public names of internal types
	reached map[*types.TypeName]bool
}

// describeAPI describes the names in start, and everything that a program can reach from them.
func describeAPI(packages []*types.Package, start []types.Object) []string {
	a := api{aliases: map[*types.TypeName]string{}, reached: map[*types.TypeName]bool{}}
	var rest []types.Object
	for _, p := range packages {
		rest = append(rest, exportedNames(p)...)
	}
	for _, o := range rest {
		if named, ok := types.Unalias(o.Type()).(*types.Named); ok && isAlias(o) && isInternal(named.Obj().Pkg().Path()) {
			a.aliases[named.Obj()] = qualified(o)
		}
	}
	for found := start; len(found) > 0; {
		for _, o := range found {
			a.describeObject(o)
		}
		rest = slices.DeleteFunc(rest, func(o types.Object) bool { return slices.Contains(found, o) })
		found = slices.DeleteFunc(slices.Clone(rest), func(o types.Object) bool { return !a.isValueOfReachedType(o) })
	}
	return a.lines
}

// isValueOfReachedType reports whether a program may meet o where a signature only names its type:
// o is a constant of a type that has been reached, an error, or a type that implements a reached interface.
func (a *api) isValueOfReachedType(o types.Object) bool {
	errorType := types.Universe.Lookup("error").Type()
	switch o := o.(type) {
	case *types.Const:
		named, ok := o.Type().(*types.Named)
		return ok && a.reached[named.Obj()]
	case *types.Var:
		return types.Identical(o.Type(), errorType)
	case *types.TypeName:
		pointer := types.NewPointer(o.Type())
		for reached := range a.reached {
			if types.IsInterface(reached.Type()) && types.AssignableTo(pointer, reached.Type()) {
				return true
			}
		}
		return types.AssignableTo(pointer, errorType)
	}
	return false
}

func (a *api) describeObject(o types.Object) {
	switch o := o.(type) {
	case *types.Const:
		a.addf("%s const %s = %s", qualified(o), a.name(o.Type()), o.Val().ExactString())
	case *types.Var:
		a.addf("%s var %s", qualified(o), a.name(o.Type()))
	case *types.Func:
		a.addf("%s %s%s", qualified(o), a.typeParameters(o.Signature().TypeParams()), a.name(o.Type()))
	case *types.TypeName:
		if name := a.name(o.Type()); name != qualified(o) && o.IsAlias() {
			a.addf("%s = %s", qualified(o), name)
		}
	}
}

func isAlias(o types.Object) bool {
	name, ok := o.(*types.TypeName)
	return ok && name.IsAlias()
}

func qualified(o types.Object) string {
	if o.Pkg() == nil {
		return o.Name()
	}
	return strings.TrimPrefix(o.Pkg().Path(), "github.com/amqd/") + "." + o.Name()
}

func (a *api) addf(format string, args ...any) {
	a.lines = append(a.lines, fmt.Sprintf(format, args...))
}

// name writes a type without the names of parameters, and describes those of this module's types that it mentions.
// A program can use the fields and methods of an internal or unexported type, once it has been handed one.
func (a *api) name(t types.Type) string {
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		name, aliased := a.aliases[t.Obj()]
		if !aliased {
			name = qualified(t.Obj())
		}
		if o := t.Obj(); o.Pkg() != nil && strings.HasPrefix(o.Pkg().Path(), module) && !a.reached[o] {
			a.reached[o] = true
			a.describe(name, t.Origin())
		}
		if t.TypeArgs().Len() > 0 {
			name += "[" + a.names(slices.Collect(t.TypeArgs().Types())) + "]"
		}
		return name
	case *types.Pointer:
		return "*" + a.name(t.Elem())
	case *types.Slice:
		return "[]" + a.name(t.Elem())
	case *types.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), a.name(t.Elem()))
	case *types.Map:
		return fmt.Sprintf("map[%s]%s", a.name(t.Key()), a.name(t.Elem()))
	case *types.Chan:
		return [...]string{types.SendRecv: "chan ", types.SendOnly: "chan<- ", types.RecvOnly: "<-chan "}[t.Dir()] + a.name(t.Elem())
	case *types.Signature:
		parameters := a.tuple(t.Params())
		if t.Variadic() {
			parameters += "..."
		}
		return strings.TrimSuffix(fmt.Sprintf("func(%s) (%s)", parameters, a.tuple(t.Results())), " ()")
	case *types.Basic:
		return types.Typ[t.Kind()].Name() // byte is uint8
	default:
		return t.String()
	}
}

func (a *api) names(list []types.Type) string {
	names := make([]string, len(list))
	for i, t := range list {
		names[i] = a.name(t)
	}
	return strings.Join(names, ", ")
}

func (a *api) tuple(variables *types.Tuple) string {
	var list []types.Type
	for v := range variables.Variables() {
		list = append(list, v.Type())
	}
	return a.names(list)
}

func (a *api) typeParameters(parameters *types.TypeParamList) (text string) {
	for p := range parameters.TypeParams() {
		text += fmt.Sprintf("[%s %s] ", p, a.name(p.Constraint()))
	}
	return text
}

func (a *api) describe(name string, t *types.Named) {
	kind := "type " + a.typeParameters(t.TypeParams())
	switch underlying := t.Underlying().(type) {
	case *types.Struct:
		a.addf("%s %sstruct", name, kind)
		a.fields(name, t, underlying)
		if types.Comparable(t) && t.Obj().Exported() {
			a.addf("%s is comparable", name)
		}
	case *types.Interface:
		// A method more would break those who implement it, unless nobody else can.
		var methods []string
		for m := range underlying.Methods() {
			methods = append(methods, m.Name())
		}
		if slices.ContainsFunc(methods, func(name string) bool { return !token.IsExported(name) }) {
			methods = []string{"sealed"}
		}
		a.addf("%s %sinterface %v", name, kind, methods)
	default:
		a.addf("%s %s%s", name, kind, a.name(underlying))
	}
	ofValue := types.NewMethodSet(t)
	for _, set := range []*types.MethodSet{ofValue, types.NewMethodSet(types.NewPointer(t))} {
		for m := range set.Methods() {
			switch {
			case !m.Obj().Exported(), slices.Contains(brokerOnly, name+"."+m.Obj().Name()):
			case set == ofValue:
				a.addf("%s.%s method %s", name, m.Obj().Name(), a.name(m.Type()))
			case ofValue.Lookup(nil, m.Obj().Name()) == nil:
				a.addf("%s.%s pointer method %s", name, m.Obj().Name(), a.name(m.Type()))
			}
		}
	}
}

// fields includes those that an unexported embedded struct lends to the outer one.
func (a *api) fields(name string, outer types.Type, s *types.Struct) {
	for f := range s.Fields() {
		embedded := f.Type()
		if pointer, ok := embedded.(*types.Pointer); ok {
			embedded = pointer.Elem()
		}
		switch inner, isStruct := embedded.Underlying().(*types.Struct); {
		case f.Exported() && f.Embedded():
			a.addf("%s.%s embedded %s", name, f.Name(), a.name(f.Type()))
		case f.Exported():
			a.addf("%s.%s field %s", name, f.Name(), a.name(f.Type()))
		case f.Embedded() && isStruct && !types.Identical(embedded, outer):
			a.fields(name, outer, inner)
		}
	}
}
