package binding

import (
	"errors"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

func TestHeadersRules(t *testing.T) {
	void, one := message.Void(), message.Int(1)
	for _, c := range []struct {
		name               string
		arguments, headers message.Table
		want               bool
	}{
		{"all is the default", table("a", 1, "b", 2), table("a", 1), false},
		{"all, with headers to spare", table("x-match", "all", "a", 1, "b", 2), table("c", 3, "b", 2, "a", 1), true},
		{"all, one differing", table("x-match", "all", "a", 1, "b", 2), table("a", 1, "b", 3), false},
		{"any, one agreeing", table("x-match", "any", "a", 1, "b", 2), table("a", 0, "b", 2), true},
		{"any, none agreeing", table("x-match", "any", "a", 1, "b", 2), table("a", 2, "b", 1), false},
		{"all of nothing", table(), table(), true},
		{"any of nothing", table("x-match", "any"), table("a", 1), false},
		{"all skips x-", table("x-a", 1), table(), true},
		{"any skips x-", table("x-match", "any", "x-a", 1), table("x-a", 1), false},
		{"all-with-x needs x-", table("x-match", "all-with-x", "x-a", 1), table(), false},
		{"all-with-x skips x-match", table("x-match", "all-with-x", "x-a", 1), table("x-a", 1), true},
		{"any-with-x", table("x-match", "any-with-x", "x-a", 1, "b", 2), table("x-a", 1), true},
		{"void and a header", table("a", void), table("a", "anything"), true},
		{"void and no header", table("a", void), table("b", 1), false},
		{"a value and a void header", table("a", 0), table("a", void), false},
		{"integer widths", table("a", -1), table("a", decoded(t, "b\xff")), true},
		{"signed and unsigned", table("a", -1), table("a", decoded(t, "B\xff")), false},
		{"float widths", table("a", message.Float(1.5)), table("a", decoded(t, "f\x3f\xc0\x00\x00")), true},
		{"string and bytes", table("a", "v"), table("a", decoded(t, "x\x00\x00\x00\x01v")), true},
		{"integer and float", table("a", 0), table("a", message.Float(0)), false},
		{"integer and string", table("a", 1), table("a", "1"), false},
		{"integer and bool", table("a", 1), table("a", message.Bool(true)), false},
		{"equal arrays", table("a", message.Array(one)), table("a", message.Array(one)), true},
		{"array and its item", table("a", one), table("a", message.Array(one)), false},
		{"equal tables", table("a", message.Nested(table("b", 1))), table("a", message.Nested(table("b", 1))), true},
		{"part of a table", table("a", message.Nested(table())), table("a", message.Nested(table("b", 1))), false},
	} {
		matcher := NewHeaders[int]()
		add(t, matcher, Binding[int]{Key: "ignored", Arguments: c.arguments})
		if got := len(match(t, matcher, withHeaders(c.headers), "")) == 1; got != c.want {
			t.Errorf("%s: matched is %v, want %v", c.name, got, c.want)
		}
	}
}

func TestHeadersRefusesAnUnknownMode(t *testing.T) {
	matcher := NewHeaders[int]()
	for _, mode := range []any{"", "ALL", "some", "-with-x", 1, message.Void(), decoded(t, "x\x00\x00\x00\x03all")} {
		if err := matcher.Add(Binding[int]{Arguments: table("x-match", mode)}); !errors.Is(err, fault.Precondition) {
			t.Errorf("x-match %v: got %v, want a failed precondition", mode, err)
		}
	}
	if !headersHoldNothing(matcher) {
		t.Error("a refused binding was kept")
	}
}

func headersHoldNothing(m Matcher[int]) bool {
	h := m.(*headers[int])
	return len(h.rules) == 0 && len(h.index) == 0
}

func TestHeadersAgreesWithAScan(t *testing.T) {
	values := []message.Value{
		message.Void(), message.Int(0), message.Int(1), decoded(t, "b\x01"), message.Timestamp(1),
		message.Float(0), message.Float(math.Copysign(0, -1)), decoded(t, "f\x00\x00\x00\x00"), message.Float(math.NaN()),
		message.String("v"), decoded(t, "x\x00\x00\x00\x01v"), message.Bool(true), decoded(t, "t\x02"), message.Array(),
	}
	fields := func(random *rand.Rand, most int) message.Table {
		chosen := make([]message.Field, random.IntN(most+1))
		for i := range chosen { // names may repeat
			chosen[i] = message.Field{Name: pick(random, "", "a", "b", "x-c"), Value: pick(random, values...)}
		}
		return message.NewTable(chosen...)
	}
	model{
		newMatcher: NewHeaders[int],
		newBinding: func(random *rand.Rand) Binding[int] {
			mode := message.String(pick(random, "all", "any", "all-with-x", "any-with-x"))
			return Binding[int]{Arguments: fields(random, 3).With(message.Field{Name: "x-match", Value: mode})}
		},
		newMessage: func(random *rand.Rand) (message.Message, []string) {
			return withHeaders(fields(random, 6)), []string{""}
		},
		fits:         headersFit,
		holdsNothing: headersHoldNothing,
	}.check(t)
}

func headersFit(b Binding[int], m message.Message, _ string) bool {
	mode, _ := b.Arguments.Get("x-match").Text()
	asked, met := 0, 0
	for name, want := range b.Arguments.All() {
		if name == "x-match" || strings.HasPrefix(name, "x-") && !strings.HasSuffix(mode, "-x") {
			continue
		}
		asked++
		if got := m.Headers().Get(name); got.Equal(want) || got.Present() && want == message.Void() {
			met++
		}
	}
	if strings.HasPrefix(mode, "any") {
		return met > 0
	}
	return met == asked
}

func crowdedHeaders(t testing.TB) Matcher[int] {
	matcher := NewHeaders[int]()
	for i := range 10_000 {
		add(t, matcher, Binding[int]{Arguments: table("kind", "order", "tenant", i), Destination: i})
	}
	return matcher
}

func TestHeadersDoesNotFileRulesUnderASharedHeader(t *testing.T) {
	for key, rules := range crowdedHeaders(t).(*headers[int]).index {
		if len(rules.items) > 1 {
			t.Errorf("header %q brings up %d rules", key.name, len(rules.items))
		}
	}
}

func BenchmarkHeaders(b *testing.B) {
	benchmarkMatch(b, crowdedHeaders(b), withHeaders(table("kind", "order", "tenant", 5000)), []string{""})
}
