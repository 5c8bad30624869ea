package binding

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

func TestTopicPatterns(t *testing.T) {
	for _, c := range []struct {
		pattern      string
		hits, misses []string
	}{
		{"a.b", []string{"a.b"}, []string{"a", "a.B", "a.b.c", "a.b.", "a.*", "#"}},
		{"", []string{""}, []string{".", "a"}},
		{".", []string{"."}, []string{"", "..", "a."}},
		{"*", []string{"a", "*", "#"}, []string{"", ".", "a.b"}},
		{"*.*", []string{"a.b", "a.", ".", ".b"}, []string{"", "a", "a.b.c"}},
		{"#", []string{"", ".", "a", "a.b.c"}, nil},
		{"#.#", []string{"", "a", "a.b.c"}, nil},
		{"a.#", []string{"a", "a.", "a.b.c"}, []string{"", "b.a", "ab"}},
		{"#.a", []string{"a", ".a", "a.a", "b.c.a"}, []string{"", "a.b", "a."}},
		{"a.#.b", []string{"a.b", "a..b", "a.b.b", "a.x.y.b"}, []string{"a", "a.b.c"}},
		{"#.*", []string{"a", ".", "a.b"}, []string{""}},
		{"#.a.#.b.#", []string{"a.b", "b.a.x.b.a"}, []string{"b.a", "a.a"}},
		{"a*", []string{"a*"}, []string{"a", "ab"}},
		{"a.#b", []string{"a.#b"}, []string{"a.b", "a"}},
	} {
		matcher := NewTopic[int]()
		add(t, matcher, Binding[int]{Key: c.pattern})
		for _, key := range slices.Concat(c.hits, c.misses) {
			if got, want := len(match(t, matcher, noHeaders, key)) == 1, slices.Contains(c.hits, key); got != want {
				t.Errorf("pattern %q, key %q: matched is %v, want %v", c.pattern, key, got, want)
			}
		}
	}
}

// A search that tried each way of sharing these words out would never finish.
func TestTopicIsNotExponentialInHashes(t *testing.T) {
	for _, prefix := range []string{"#.", "#.*.", "#.a."} {
		matcher := NewTopic[int]()
		add(t, matcher, Binding[int]{Key: strings.Repeat(prefix, 50) + "b"})
		key := strings.Repeat("a.", 127)
		if got := match(t, matcher, noHeaders, key+"b"); len(got) != 1 {
			t.Errorf("pattern of %q missed its key", prefix)
		}
		if got := match(t, matcher, noHeaders, key+"c"); len(got) != 0 {
			t.Errorf("pattern of %q matched another key", prefix)
		}
	}
}

func TestTopicAgreesWithAScan(t *testing.T) {
	phrase := func(random *rand.Rand, vocabulary ...string) string {
		chosen := make([]string, random.IntN(7))
		for i := range chosen {
			chosen[i] = pick(random, vocabulary...)
		}
		return strings.Join(chosen, ".")
	}
	key := func(random *rand.Rand) string { return phrase(random, "a", "a", "a", "b", "b", "c", "", "*", "#") }
	model{
		newMatcher: NewTopic[int],
		newBinding: func(random *rand.Rand) Binding[int] {
			return Binding[int]{Key: phrase(random, "a", "a", "b", "c", "", "*", "#", "#")}
		},
		newMessage: func(random *rand.Rand) (message.Message, []string) {
			return noHeaders, []string{key(random), key(random)}[:1+random.IntN(2)]
		},
		fits: func(b Binding[int], _ message.Message, key string) bool {
			return patternFits(split(b.Key), split(key))
		},
		holdsNothing: func(m Matcher[int]) bool {
			root := &m.(*topic[int]).root
			return root.leaf() && root.destinations.empty()
		},
	}.check(t)
}

func split(key string) []string {
	if key == "" {
		return nil
	}
	return strings.Split(key, ".")
}

func patternFits(pattern, key []string) bool {
	switch {
	case len(pattern) == 0:
		return len(key) == 0
	case pattern[0] == "#":
		return patternFits(pattern[1:], key) || len(key) > 0 && patternFits(pattern, key[1:])
	default:
		return len(key) > 0 && (pattern[0] == "*" || pattern[0] == key[0]) && patternFits(pattern[1:], key[1:])
	}
}

// BenchmarkTopic visits 10,000 bindings in random order and with ever new keys,
// so it mostly measures cache misses.
func BenchmarkTopic(b *testing.B) {
	for _, c := range []struct {
		name, key string
		patterns  []string
	}{
		{"flat", "app.%d-%d.%d", []string{"app.%d-%d.*", "app.%d-%d.#"}},
		{"branching", "region%d.sensor.device%d.%d",
			[]string{"region%d.*.device%d.#", "region%d.*.device%d.*", "region%d.#.device%d.*"}},
	} {
		b.Run(c.name, func(b *testing.B) {
			const size = 10_000
			matcher := NewTopic[int]()
			for i := range size {
				pattern := fmt.Sprintf(c.patterns[i%len(c.patterns)], i/100, i%100)
				add(b, matcher, Binding[int]{Key: pattern, Destination: i % 10})
			}
			random, keys := rand.New(rand.NewPCG(1, 0)), make([]string, 100_000)
			for n := range keys {
				i := random.IntN(size)
				keys[n] = fmt.Sprintf(c.key, i/100, i%100, n)
			}
			benchmarkMatch(b, matcher, noHeaders, keys)
		})
	}
}
