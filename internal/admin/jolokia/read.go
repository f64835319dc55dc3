package jolokia

import (
	"fmt"
	"maps"
	"slices"
)

// readOne answers a read of an MBean that was named in full.
func readOne(r *request, b bean) (any, error) {
	wanted, single, err := r.attributes()
	if err != nil {
		return nil, err
	}
	all := b.attributes()
	if single {
		return all.get(wanted[0])
	}
	if len(wanted) == 0 { // one that fails must not hide the rest
		return all.values(slices.Collect(maps.Keys(all)), true)
	}
	return all.values(wanted, r.options.ignoreErrors)
}

// readMatching answers a read by a pattern. Each MBean gives those of the attributes that it has.
func readMatching(r *request, beans []bean) (any, error) {
	wanted, _, err := r.attributes()
	if err != nil {
		return nil, err
	}
	found := map[string]any{}
	for _, b := range beans {
		all := b.attributes()
		names := slices.DeleteFunc(slices.Clone(wanted), func(name string) bool { return all[name] == nil })
		if len(wanted) == 0 {
			names = slices.Collect(maps.Keys(all))
		}
		if len(names) == 0 {
			continue
		}
		if found[b.name.format(r.options.canonical)], err = all.values(names, r.options.ignoreErrors || len(wanted) == 0); err != nil {
			return nil, err
		}
	}
	if len(found) == 0 {
		return nil, notFound("Attribute", fmt.Sprintf("No matching attributes %v found on MBeans %s", wanted, r.MBean))
	}
	return found, nil
}

// values returns some attributes. With ignoreErrors, the text of a failure stands in place of its value.
func (a attributes) values(names []string, ignoreErrors bool) (map[string]any, error) {
	values := make(map[string]any, len(names))
	for _, name := range names {
		value, err := a.get(name)
		if err != nil && !ignoreErrors {
			return nil, err
		}
		if err != nil {
			f := asFailure(err)
			value = fmt.Sprintf("ERROR: %s (class %s)", f.text, f.class)
		}
		values[name] = value
	}
	return values, nil
}
