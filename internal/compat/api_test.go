package compat_test

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/amqd/amqd/internal/compat"
)

const module = "github.com/amqd/amqd"

func TestSurfaceOfGoPackages(t *testing.T) {
	compat.Keep(t, "testdata/surface/go.txt", describeAPI(documentedPackages(t)))
}

// documented are the packages that the manual shows. All others are free to change.
var documented = []string{module, module + "/loadtest", module + "/openwire", module + "/openwire/client", module + "/selector"}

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
		if exports[fields[0]] = fields[1]; strings.HasPrefix(fields[0], module) {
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

func describeAPI(packages []*types.Package) []string {
	a := api{aliases: map[*types.TypeName]string{}, reached: map[*types.TypeName]bool{}}
	var exported []types.Object
	for _, p := range packages {
		for _, name := range slices.DeleteFunc(p.Scope().Names(), func(name string) bool { return !token.IsExported(name) }) {
			o := p.Scope().Lookup(name)
			exported = append(exported, o)
			if named, ok := types.Unalias(o.Type()).(*types.Named); ok && isAlias(o) && isInternal(named.Obj().Pkg().Path()) {
				a.aliases[named.Obj()] = qualified(o)
			}
		}
	}
	for _, o := range exported {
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
	return a.lines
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
		if a.fields(name, t, underlying); types.Comparable(t) && t.Obj().Exported() {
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
			case !m.Obj().Exported():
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
