package api

import (
	"reflect"
	"strings"
	"sync"

	"github.com/cairnmq/cairnmq/internal/front/tablejson"
)

// columns is the members that a client asked for, by name. Nil asks for a value whole.
type columns map[string]columns

func (c *call) columns() (wanted columns) {
	for path := range strings.SplitSeq(c.query.Get("columns"), ",") {
		if path != "" {
			wanted = wanted.with(strings.Split(path, "."))
		}
	}
	return wanted
}

func (c columns) with(path []string) columns {
	if len(path) == 0 {
		return nil
	}
	if c == nil {
		c = columns{}
	}
	if inner, named := c[path[0]]; !named || inner != nil {
		c[path[0]] = inner.with(path[1:])
	}
	return c
}

// of cuts a reply down before it is encoded, so that what is left out costs nothing.
func (c columns) of(value reflect.Value) any {
	if c == nil {
		return value.Interface()
	}
	if value = indirect(value); value.Kind() == reflect.Slice {
		items := make([]any, value.Len())
		for i := range items {
			items[i] = c.of(value.Index(i))
		}
		return items
	}
	members := map[string]any{}
	for name, inner := range c {
		if found := memberOf(value, name); found.IsValid() {
			members[name] = inner.of(found)
		}
	}
	return members
}

func indirect(value reflect.Value) reflect.Value {
	for value.Kind() == reflect.Pointer || value.Kind() == reflect.Interface {
		value = value.Elem()
	}
	return value
}

// memberOf returns what a value's JSON has under a name, or the zero Value.
func memberOf(value reflect.Value, name string) reflect.Value {
	switch value = indirect(value); {
	case value.Kind() == reflect.Map:
		return value.MapIndex(reflect.ValueOf(name))
	case value.Kind() != reflect.Struct:
	case value.Type() == reflect.TypeFor[table]():
		return memberOf(reflect.ValueOf(tablejson.Members(value.Interface().(table).Table)), name)
	default:
		if field, found := jsonFields(value.Type())[name]; found {
			if member := value.FieldByIndex(field.index); !field.optional || !member.IsZero() {
				return member
			}
		}
	}
	return reflect.Value{}
}

type jsonField struct {
	index    []int
	optional bool
}

var jsonFieldsByType sync.Map

func jsonFields(of reflect.Type) map[string]jsonField {
	if known, ok := jsonFieldsByType.Load(of); ok {
		return known.(map[string]jsonField)
	}
	fields := map[string]jsonField{}
	for _, field := range reflect.VisibleFields(of) {
		if name, _, optional := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			fields[name] = jsonField{field.Index, optional}
		}
	}
	jsonFieldsByType.Store(of, fields)
	return fields
}
