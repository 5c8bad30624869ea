package message

import (
	"math"
	"reflect"
	"slices"
	"testing"
)

// decoded returns a value from its wire form.
func decoded(t testing.TB, encoded string) Value {
	t.Helper()
	table, err := ParseTable([]byte("\x00" + encoded))
	if err != nil {
		t.Fatalf("%q: %v", encoded, err)
	}
	return table.Get("")
}

// everyType has a value of each field type: its wire form, and what the one
// accessor that accepts it returns, if any does.
var everyType = []struct {
	encoded string
	meaning any
}{
	{"t\x02", true},
	{"b\xfe", int64(-2)},
	{"B\xfe", int64(254)},
	{"s\xff\xfe", int64(-2)},
	{"u\xff\xfe", int64(65534)},
	{"I\xff\xff\xff\xfe", int64(-2)},
	{"i\xff\xff\xff\xfe", int64(math.MaxUint32 - 1)},
	{"l\x80\x00\x00\x00\x00\x00\x00\x00", int64(math.MinInt64)},
	{"f\x3f\xc0\x00\x00", 1.5},
	{"d\xbf\xf8\x00\x00\x00\x00\x00\x00", -1.5},
	{"D\x02\x00\x00\x01\x00", nil},
	{"S\x00\x00\x00\x02hi", "hi"},
	{"x\x00\x00\x00\x02\x00\xff", "\x00\xff"},
	{"T\x00\x00\x00\x00\x00\x00\x01\x00", unixSeconds(256)},
	{"A\x00\x00\x00\x03Vt\x01", []Value{Void(), Bool(true)}},
	{"F\x00\x00\x00\x03\x01aV", NewTable(Field{"a", Void()})},
	{"V", nil},
}

type unixSeconds int64

// meanings returns the result of each accessor that accepts the value.
func meanings(v Value) (accepted []any) {
	keep := func(meaning any, ok bool) {
		if ok {
			accepted = append(accepted, meaning)
		}
	}
	keep(v.Bool())
	keep(v.Int())
	keep(v.Float())
	keep(v.Text())
	keep(v.Table())
	seconds, ok := v.Timestamp()
	keep(unixSeconds(seconds), ok)
	items := slices.Collect(v.Items())
	keep(items, len(items) > 0)
	return accepted
}

func TestEachTypeHasOneMeaningAndKeepsItsBytes(t *testing.T) {
	for _, c := range everyType {
		value := decoded(t, c.encoded)
		var want []any
		if c.meaning != nil {
			want = append(want, c.meaning)
		}
		if got := meanings(value); !reflect.DeepEqual(got, want) {
			t.Errorf("%q means %v, want %v", c.encoded, got, want)
		}
		if got := string(value.appendTo(nil)); got != c.encoded || value.Tag() != Tag(c.encoded[0]) {
			t.Errorf("%q came back as %q", c.encoded, got)
		}
	}
	if absent := (Value{}); absent.Present() || len(meanings(absent)) > 0 {
		t.Error("the zero Value is not absent")
	}
}

func TestConstructorsGiveTheWireForm(t *testing.T) {
	for encoded, value := range map[string]Value{
		"t\x00":                             Bool(false),
		"t\x01":                             Bool(true),
		"l\xff\xff\xff\xff\xff\xff\xff\xfe": Int(-2),
		"d\x3f\xf8\x00\x00\x00\x00\x00\x00": Float(1.5),
		"T\x00\x00\x00\x00\x00\x00\x01\x00": Timestamp(256),
		"S\x00\x00\x00\x02hi":               String("hi"),
		"A\x00\x00\x00\x00":                 Array(),
		"A\x00\x00\x00\x03Vt\x01":           Array(Void(), Bool(true)),
		"F\x00\x00\x00\x03\x01aV":           Nested(NewTable(Field{"a", Void()})),
		"V":                                 Void(),
	} {
		if value != decoded(t, encoded) {
			t.Errorf("got %q, want %q", value.appendTo(nil), encoded)
		}
	}
}

func TestEqualComparesByMeaning(t *testing.T) {
	// Each value equals those of its own row, and no others.
	rows := [][]Value{
		{Int(1), decoded(t, "b\x01"), decoded(t, "u\x00\x01"), decoded(t, "I\x00\x00\x00\x01")},
		{Int(-1), decoded(t, "b\xff")},
		{Int(255), decoded(t, "B\xff")},
		{Float(1), decoded(t, "f\x3f\x80\x00\x00")},
		{String("1"), decoded(t, "x\x00\x00\x00\x011")},
		{Bool(true), decoded(t, "t\x02")},
		{Bool(false)},
		{Timestamp(1)},
		{Array(Int(1))},
		{Array(decoded(t, "b\x01"))},
		{Array()},
		{Nested(Table{})},
		{String("")},
		{Void()},
		{{}},
	}
	for i, row := range rows {
		for j, other := range rows {
			for _, a := range row {
				for _, b := range other {
					if a.Equal(b) != (i == j) {
						t.Errorf("%q equals %q: got %v", a.appendTo(nil), b.appendTo(nil), a.Equal(b))
					}
				}
			}
		}
	}
}

func TestValuesInErrorTexts(t *testing.T) {
	for value, want := range map[Value]string{
		Int(-5):        "'-5'",
		Float(1.5):     "the float '1.5'",
		String("lazy"): "'lazy'",
		Bool(true):     "'true'",
		Array():        "a value of field type 'A'",
		{}:             "none",
	} {
		if got := value.String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
