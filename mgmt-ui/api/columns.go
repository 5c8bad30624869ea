package api

import (
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/cairnmq/cairnmq/internal/front/tablejson"
)

// columns is the members that a client asked for, in order of name. Nil asks for a value whole.
type columns []column

type column struct {
	name  string
	inner columns
}

func (c *call) columns() (wanted columns) {
	for path := range strings.SplitSeq(c.query.Get("columns"), ",") {
		if path != "" {
			wanted = wanted.with(strings.Split(path, "."))
		}
	}
	return wanted
}

// with adds a path. A member that is wanted whole stays so, whatever parts of it are named too.
func (c columns) with(path []string) columns {
	if len(path) == 0 {
		return nil
	}
	i, named := slices.BinarySearchFunc(c, path[0], func(one column, name string) int { return strings.Compare(one.name, name) })
	if !named {
		c = slices.Insert(c, i, column{name: path[0]})
	}
	if !named || c[i].inner != nil {
		c[i].inner = c[i].inner.with(path[1:])
	}
	return c
}

func indirect(value reflect.Value) reflect.Value {
	for value.Kind() == reflect.Pointer || value.Kind() == reflect.Interface {
		value = value.Elem()
	}
	return value
}

// memberOf returns what a value's JSON has under a name, or the zero Value.
func memberOf(value reflect.Value, name string) reflect.Value {
	value = indirect(value)
	switch {
	case value.Kind() == reflect.Map:
		return value.MapIndex(reflect.ValueOf(name))
	case value.Kind() != reflect.Struct:
	case value.Type() == reflect.TypeFor[table]():
		return memberOf(reflect.ValueOf(tablejson.Members(value.Interface().(table).Table)), name)
	default:
		if field, found := jsonFields(value.Type()).byName[name]; found {
			return field.in(value)
		}
	}
	return reflect.Value{}
}

// jsonField is a field of a struct, or of a struct that it embeds, as its JSON has it.
type jsonField struct {
	name  string
	index []int
	// option is omitempty, omitzero or nothing.
	option string
}

// in returns the field of a struct, or the zero Value if the JSON leaves it out.
func (f jsonField) in(value reflect.Value) reflect.Value {
	member := value.FieldByIndex(f.index)
	isEmpty := f.option == "omitempty" && member.Kind() == reflect.Slice && member.Len() == 0
	if isEmpty || f.option != "" && member.IsZero() {
		return reflect.Value{}
	}
	return member
}

type jsonFieldSet struct {
	inOrder []jsonField
	byName  map[string]jsonField
}

var jsonFieldsByType sync.Map

func jsonFields(of reflect.Type) *jsonFieldSet {
	if known, ok := jsonFieldsByType.Load(of); ok {
		return known.(*jsonFieldSet)
	}
	fields := &jsonFieldSet{byName: map[string]jsonField{}}
	for _, field := range reflect.VisibleFields(of) {
		if name, option, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			fields.byName[name] = jsonField{name, field.Index, option}
			fields.inOrder = append(fields.inOrder, fields.byName[name])
		}
	}
	jsonFieldsByType.Store(of, fields)
	return fields
}
