package binding

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

var noHeaders = withHeaders(message.Table{})

func withHeaders(headers message.Table) message.Message {
	return message.New("", "", message.Properties{}.WithHeaders(headers), "")
}

// table builds a table from alternating names and values.
func table(pairs ...any) message.Table {
	var fields []message.Field
	for pair := range slices.Chunk(pairs, 2) {
		field := message.Field{Name: pair[0].(string)}
		switch value := pair[1].(type) {
		case string:
			field.Value = message.String(value)
		case int:
			field.Value = message.Int(int64(value))
		default:
			field.Value = value.(message.Value)
		}
		fields = append(fields, field)
	}
	return message.NewTable(fields...)
}

// decoded returns a value from its wire form, for types that have no constructor.
func decoded(t testing.TB, encoded string) message.Value {
	t.Helper()
	parsed, err := message.ParseTable([]byte("\x00" + encoded))
	if err != nil {
		t.Fatal(err)
	}
	return parsed.Get("")
}

func add(t testing.TB, matcher Matcher[int], b Binding[int]) {
	t.Helper()
	if err := matcher.Add(b); err != nil {
		t.Fatal(err)
	}
}

// match returns a message's destinations in ascending order.
func match(t testing.TB, matcher Matcher[int], m message.Message, keys ...string) []int {
	t.Helper()
	var found Matches[int]
	if matched := matcher.Match(m, keys, &found); matched != (len(found.All()) > 0) {
		t.Fatalf("Match returned %v and found %v", matched, found.All())
	}
	return slices.Sorted(slices.Values(found.All()))
}

// model holds a matcher against a plain scan of its bindings, while they come and go.
type model struct {
	newMatcher func() Matcher[int]
	newBinding func(*rand.Rand) Binding[int]
	newMessage func(*rand.Rand) (message.Message, []string)
	fits       func(b Binding[int], m message.Message, key string) bool
	// holdsNothing tells whether a matcher has let go of all that it was given.
	holdsNothing func(Matcher[int]) bool
}

func (mo model) check(t *testing.T) {
	var found Matches[int] // reused, so that anything left over would show
	for seed := range uint64(60) {
		random, matcher := rand.New(rand.NewPCG(seed, 0)), mo.newMatcher()
		var bindings []Binding[int]
		for step := 0; step < 200 || len(bindings) > 0; step++ {
			if step < 200 && (len(bindings) == 0 || random.IntN(3) > 0) {
				b := mo.newBinding(random)
				b.Destination = random.IntN(40)
				add(t, matcher, b)
				bindings = append(bindings, b)
			} else {
				i := random.IntN(len(bindings))
				matcher.Remove(bindings[i])
				bindings = slices.Delete(bindings, i, i+1)
			}

			m, keys := mo.newMessage(random)
			found.Reset()
			matched := matcher.Match(m, keys, &found)
			got, want := slices.Sorted(slices.Values(found.All())), mo.scan(bindings, m, keys)
			if !slices.Equal(got, want) || matched != (len(want) > 0) {
				t.Fatalf("seed %d, step %d: keys %q and headers %q gave %v (%v), want %v",
					seed, step, keys, m.Headers().Encoded(), got, matched, want)
			}
		}
		if !mo.holdsNothing(matcher) {
			t.Fatalf("seed %d: memory is still held after the last binding went", seed)
		}
	}
}

func (mo model) scan(bindings []Binding[int], m message.Message, keys []string) (destinations []int) {
	for _, b := range bindings {
		if slices.ContainsFunc(keys, func(key string) bool { return mo.fits(b, m, key) }) {
			destinations = append(destinations, b.Destination)
		}
	}
	slices.Sort(destinations)
	return slices.Compact(destinations)
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func TestDirectAgreesWithAScan(t *testing.T) {
	key := func(random *rand.Rand) string { return pick(random, "", "a", "A", "a.b", "*", "#") }
	model{
		newMatcher: NewDirect[int],
		newBinding: func(random *rand.Rand) Binding[int] { return Binding[int]{Key: key(random)} },
		newMessage: func(random *rand.Rand) (message.Message, []string) {
			return noHeaders, []string{key(random), key(random)}[:1+random.IntN(2)]
		},
		fits:         func(b Binding[int], _ message.Message, key string) bool { return b.Key == key },
		holdsNothing: func(m Matcher[int]) bool { return len(m.(*direct[int]).byKey) == 0 },
	}.check(t)
}

func TestFanoutAgreesWithAScan(t *testing.T) {
	model{
		newMatcher:   NewFanout[int],
		newBinding:   func(random *rand.Rand) Binding[int] { return Binding[int]{Key: pick(random, "", "a")} },
		newMessage:   func(*rand.Rand) (message.Message, []string) { return noHeaders, []string{"b"} },
		fits:         func(Binding[int], message.Message, string) bool { return true },
		holdsNothing: func(m Matcher[int]) bool { return cap(m.(*fanout[int]).destinations.items) == 0 },
	}.check(t)
}

func TestMatchCountsADestinationThatWasAlreadyFound(t *testing.T) {
	for _, matcher := range []Matcher[int]{
		NewDirect[int](), NewFanout[int](), NewTopic[int](), NewHeaders[int](), NewConsistentHash[int](""),
	} {
		add(t, matcher, Binding[int]{Key: "1", Destination: 7})
		var found Matches[int]
		found.Add(7)
		if matched := matcher.Match(noHeaders, []string{"1"}, &found); !matched || len(found.All()) != 1 {
			t.Errorf("%T returned %v and found %v", matcher, matched, found.All())
		}
	}
}

func TestSetAgreesWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var s set[int]
	for range 300 {
		universe := 1 << random.IntN(10)
		want := random.Perm(universe)[:random.IntN(universe)]
		s.reset()
		s.addDistinct(want)
		held := map[int]bool{}
		for _, member := range want {
			held[member] = true
		}
		for range universe {
			member := random.IntN(universe)
			if added := s.add(member); added == held[member] {
				t.Fatalf("add(%d) = %v on %v", member, added, want)
			}
			if !held[member] {
				held[member], want = true, append(want, member)
			}
		}
		if !slices.Equal(s.members, want) {
			t.Fatalf("members are %v, want %v", s.members, want)
		}
	}
}

// BenchmarkChange should show the same time for a small table and a large one.
func BenchmarkChange(b *testing.B) {
	for _, size := range []int{100, 100_000} {
		for _, kind := range []struct {
			name    string
			matcher Matcher[int]
		}{
			{"direct", NewDirect[int]()}, {"fanout", NewFanout[int]()}, {"topic", NewTopic[int]()},
			{"headers", NewHeaders[int]()}, {"hash", NewConsistentHash[int]("")},
		} {
			b.Run(fmt.Sprintf("%s/%d", kind.name, size), func(b *testing.B) {
				bindings := make([]Binding[int], size)
				for i := range bindings {
					bindings[i] = Binding[int]{Key: "1", Destination: i, Name: strconv.Itoa(i)}
					add(b, kind.matcher, bindings[i])
				}
				for i := 0; b.Loop(); i++ {
					kind.matcher.Remove(bindings[i%size])
					_ = kind.matcher.Add(bindings[i%size])
				}
			})
		}
	}
}

func benchmarkMatch(b *testing.B, matcher Matcher[int], m message.Message, keys []string) {
	var found Matches[int]
	b.ReportAllocs()
	for i := 0; b.Loop(); i = (i + 1) % len(keys) {
		found.Reset()
		if !matcher.Match(m, keys[i:i+1], &found) {
			b.Fatalf("nothing matches %q", keys[i])
		}
	}
}
