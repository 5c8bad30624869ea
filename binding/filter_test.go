package binding

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

func TestFiltersMatchAsMQTTSays(t *testing.T) {
	for _, c := range []struct {
		filter, key string
		want        bool
	}{
		{"a.#", "a", true}, {"a.+", "a", false}, {"a.+", "a.", true}, {"+.+", ".a", true}, {"+", ".a", false},
		{"a.*", "a.b", false}, {"a.*", "a.*", true}, {"a.+", "a.*", true},
		{"#", "$SYS.a", false}, {"+.a", "$SYS.a", false}, {"$SYS.#", "$SYS.a", true}, {"a.#", "a.$b", true},
	} {
		if got := FilterMatches(c.filter, c.key); got != c.want {
			t.Errorf("%q against %q: %t", c.filter, c.key, got)
		}
	}
}

func TestTheFilterMatcherAgreesWithFilterMatches(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	join := func(words ...string) string {
		picked := make([]string, 1+random.IntN(3))
		for i := range picked {
			picked[i] = words[random.IntN(len(words))]
		}
		return strings.Join(picked, ".")
	}
	matcher := NewFilters[string]()
	var added []string
	for range 3000 {
		if filter := join("a", "*", "$a", "", "+") + []string{"", ".#"}[random.IntN(2)]; slices.Contains(added, filter) {
			matcher.Remove(Binding[string]{Key: filter, Destination: filter})
			added = slices.DeleteFunc(added, func(other string) bool { return other == filter })
		} else if filter != "" && matcher.Add(Binding[string]{Key: filter, Destination: filter}) == nil {
			added = append(added, filter)
		}
		var found Matches[string]
		key := join("a", "a", "*", "$a", "", "+", "\xff")
		matcher.Match(message.Message{}, []string{key, "a"}, &found)
		want := slices.DeleteFunc(slices.Clone(added), func(filter string) bool { return !IsTopic(key) || !FilterMatches(filter, key) })
		slices.Sort(want)
		if !slices.Equal(slices.Sorted(slices.Values(found.All())), want) {
			t.Fatalf("%q matches %q, want %q", key, found.All(), want)
		}
	}
}
