package message

import (
	"errors"
	"slices"
	"testing"
)

func fieldsOf(table Table) (fields []Field) {
	for name, value := range table.All() {
		fields = append(fields, Field{name, value})
	}
	return fields
}

func expectFields(t *testing.T, table Table, want ...Field) {
	t.Helper()
	if got := fieldsOf(table); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestTableOperations(t *testing.T) {
	b1, a2, b3, c4 := Field{"b", Int(1)}, Field{"a", Int(2)}, Field{"b", Int(3)}, Field{"c", Int(4)}
	table := NewTable(b1, a2, Field{Name: "absent"}, b3)

	expectFields(t, table, b1, a2, b3)
	expectFields(t, table.Sorted(), a2, b1, b3)
	expectFields(t, table.With(c4), b1, a2, b3, c4)
	expectFields(t, table.With(b3), a2, b3)
	expectFields(t, table.With(Field{Name: "b"}), a2)
	if table.Get("b") != b1.Value || table.Get("absent").Present() {
		t.Error("Get did not return the first field of each name")
	}
	if table.Empty() || !NewTable().Empty() || NewTable() != (Table{}) {
		t.Error("only a table of no fields is empty")
	}
}

func TestParseTableCopiesItsInput(t *testing.T) {
	encoded := []byte("\x01at\x01")
	table, err := ParseTable(encoded)
	if err != nil {
		t.Fatal(err)
	}
	clear(encoded)
	expectFields(t, table, Field{"a", Bool(true)})
}

// withAlias has the tag L in a table, in an array and in a nested table,
// and the letter L in a name and a string.
const withAlias = "\x01LL\x00\x00\x00\x00\x00\x00\x00L" + "\x01sS\x00\x00\x00\x01L" +
	"\x01aA\x00\x00\x00\x09L\x00\x00\x00\x00\x00\x00\x00\x01" +
	"\x01tF\x00\x00\x00\x0a\x00L\x00\x00\x00\x00\x00\x00\x00\x02"

func TestParseTableRewritesTheInt64Alias(t *testing.T) {
	table, err := ParseTable([]byte(withAlias))
	if err != nil {
		t.Fatal(err)
	}
	expectFields(t, table, Field{"L", Int('L')}, Field{"s", String("L")},
		Field{"a", Array(Int(1))}, Field{"t", Nested(NewTable(Field{"", Int(2)}))})
}

var malformedTables = map[string]string{
	"a name past the end":        "\x05ab",
	"a name and no value":        "\x01a",
	"the tag U":                  "\x01aU\x00\x01",
	"the tag zero":               "\x01a\x00",
	"a length of 4 GiB":          "\x01aS\xff\xff\xff\xffabc",
	"an item past its array":     "\x01aA\x00\x00\x00\x02s\x00" + "\x00V",
	"a field past its table":     "\x01aF\x00\x00\x00\x02\x00t" + "\x00V",
	"an unknown tag in an array": "\x01aA\x00\x00\x00\x02V?",
}

func TestParseTableRefusesMalformedInput(t *testing.T) {
	for name, encoded := range malformedTables {
		if _, err := ParseTable([]byte(encoded)); err == nil {
			t.Errorf("accepted %s", name)
		}
	}
	for _, c := range everyType {
		for end := range len(c.encoded) {
			if _, err := ParseTable([]byte("\x01a" + c.encoded[:end])); !errors.Is(err, errTableOverrun) {
				t.Errorf("%q cut to %d bytes: got %v", c.encoded, end, err)
			}
		}
	}
}

func inArray(v Value) Value { return Array(v) }
func inTable(v Value) Value { return Nested(NewTable(Field{"", v})) }

// nested returns a table that has this many levels, itself included.
func nested(levels int, wrap func(Value) Value) Table {
	value := Void()
	for range levels - 1 {
		value = wrap(value)
	}
	return NewTable(Field{"", value})
}

func TestNestingLimit(t *testing.T) {
	for _, wrap := range []func(Value) Value{inArray, inTable} {
		for levels, want := range map[int]error{MaxNesting: nil, MaxNesting + 1: errTooDeep} {
			if _, err := ParseTable([]byte(nested(levels, wrap).Encoded())); !errors.Is(err, want) {
				t.Errorf("%d levels: got %v, want %v", levels, err, want)
			}
		}
	}
}

func TestReadingATableDoesNotAllocate(t *testing.T) {
	table := NewTable(Field{"a", String("v")}, Field{"b", Array(Int(1), Int(2))})
	allocations := testing.AllocsPerRun(100, func() {
		for item := range table.Get("b").Items() {
			item.Equal(table.Get("a"))
		}
	})
	if allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

// rebuilt reads every part of a table in every way, and encodes it afresh.
func rebuilt(t *testing.T, table Table) Table {
	inner, _ := rebuiltValue(t, Nested(table), 1).Table()
	return inner
}

func rebuiltValue(t *testing.T, value Value, level int) Value {
	if value.Tag() == tagInt64Alias || len(meanings(value)) > 1 || value.String() == "none" {
		t.Fatalf("accepted the value %q", value.appendTo(nil))
	}
	table, isTable := value.Table()
	if !isTable && value.Tag() != TagArray {
		return value
	}
	if level > MaxNesting {
		t.Fatalf("accepted %d levels", level)
	}
	if isTable {
		fields := fieldsOf(table)
		for i := range fields {
			fields[i].Value = rebuiltValue(t, fields[i].Value, level+1)
		}
		return Nested(NewTable(fields...))
	}
	var items []Value
	for item := range value.Items() {
		items = append(items, rebuiltValue(t, item, level+1))
	}
	return Array(items...)
}

// expectSameButForAlias checks that nothing changed, except perhaps L into l.
func expectSameButForAlias(t *testing.T, got string, sent []byte) {
	t.Helper()
	same := slices.EqualFunc([]byte(got), sent, func(g, s byte) bool { return g == s || g == 'l' && s == 'L' })
	if !same {
		t.Fatalf("sent %q, got %q", sent, got)
	}
}

func FuzzParseTable(f *testing.F) {
	for _, c := range everyType {
		f.Add([]byte("\x01b" + c.encoded + "\x01aV"))
	}
	for _, encoded := range malformedTables {
		f.Add([]byte(encoded))
	}
	f.Add([]byte(withAlias))
	f.Add([]byte(nested(MaxNesting, inArray).Encoded()))
	f.Add([]byte(nested(MaxNesting+1, inTable).Encoded()))

	f.Fuzz(func(t *testing.T, encoded []byte) {
		table, err := ParseTable(slices.Clone(encoded))
		if err != nil {
			return
		}
		expectSameButForAlias(t, table.Encoded(), encoded)
		if again := rebuilt(t, table); again != table {
			t.Fatalf("%q was rebuilt as %q", table.Encoded(), again.Encoded())
		}

		sorted := table.Sorted()
		if again, err := ParseTable([]byte(sorted.Encoded())); err != nil || again.Sorted() != sorted || len(sorted.Encoded()) != len(encoded) {
			t.Fatalf("%q was sorted into %q (%v)", table.Encoded(), sorted.Encoded(), err)
		}
		if first := fieldsOf(table); len(first) > 0 {
			name := first[0].Name
			if sorted.Get(name) != first[0].Value || table.With(Field{Name: name}).Get(name).Present() {
				t.Fatalf("field %q of %q was lost by Sorted or kept by With", name, table.Encoded())
			}
		}
	})
}
