package binding

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"testing"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

func weighted(destination, weight int) Binding[int] {
	return Binding[int]{Key: strconv.Itoa(weight), Destination: destination, Name: fmt.Sprint("q", destination)}
}

func hashOver(t testing.TB, header string, bindings ...Binding[int]) Matcher[int] {
	matcher := NewConsistentHash[int](header)
	for _, b := range bindings {
		add(t, matcher, b)
	}
	return matcher
}

// placement returns the one destination of each of 10,000 keys.
func placement(t *testing.T, matcher Matcher[int]) []int {
	destinations := make([]int, 10_000)
	for i := range destinations {
		found := match(t, matcher, noHeaders, fmt.Sprint("key", i), "an ignored CC key")
		if len(found) != 1 {
			t.Fatalf("key %d went to %v", i, found)
		}
		destinations[i] = found[0]
	}
	return destinations
}

func TestHashSharesKeysByWeight(t *testing.T) {
	var counts [4]float64
	for _, destination := range placement(t, hashOver(t, "", weighted(0, 1), weighted(1, 2), weighted(2, 3), weighted(3, 4))) {
		counts[destination]++
	}
	for destination, count := range counts {
		if want := 1000 * float64(destination+1); math.Abs(count-want) > 150 {
			t.Errorf("destination %d got %v keys, want about %v", destination, count, want)
		}
	}
}

func TestHashIgnoresTheOrderOfBindings(t *testing.T) {
	bindings := []Binding[int]{weighted(0, 1), weighted(1, 5), weighted(2, 1), weighted(0, 3)}
	want := placement(t, hashOver(t, "", bindings[1:]...))
	for range 2 {
		slices.Reverse(bindings)
		if !slices.Equal(placement(t, hashOver(t, "", bindings...)), want) {
			t.Errorf("keys moved with the bindings in the order %v", bindings)
		}
	}
}

func TestHashMovesOnlyTheKeysOfAChangedBinding(t *testing.T) {
	matcher := hashOver(t, "", weighted(0, 1), weighted(1, 2), weighted(2, 1))
	before := placement(t, matcher)
	add(t, matcher, weighted(3, 2))
	for key, now := range placement(t, matcher) {
		if now != before[key] && now != 3 {
			t.Fatalf("key %d moved from %d to %d", key, before[key], now)
		}
	}
	matcher.Remove(weighted(3, 2))
	if !slices.Equal(placement(t, matcher), before) {
		t.Error("keys did not return when the binding went")
	}
}

// If this fails, an upgrade would move keys between the queues of a running system.
func TestHashPlacementIsFixed(t *testing.T) {
	got := placement(t, hashOver(t, "", weighted(0, 1), weighted(1, 1), weighted(2, 2), weighted(3, 3)))[:20]
	if want := []int{1, 2, 2, 3, 2, 3, 0, 2, 0, 0, 3, 2, 2, 1, 0, 0, 3, 0, 0, 3}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestHashOnAHeader(t *testing.T) {
	matcher := hashOver(t, "h")
	for i := range 50 {
		add(t, matcher, weighted(i, 1))
	}
	place := func(value message.Value, key string) int {
		return match(t, matcher, withHeaders(table("h", value)), key)[0]
	}
	for _, alike := range [][2]message.Value{
		{message.String("v"), decoded(t, "x\x00\x00\x00\x01v")},
		{message.Int(-2), decoded(t, "b\xfe")},
		{message.Float(1.5), decoded(t, "f\x3f\xc0\x00\x00")},
		{message.Bool(true), decoded(t, "t\x02")},
		{{}, {}}, // no such header
	} {
		if a, b := place(alike[0], "one key"), place(alike[1], "another"); a != b {
			t.Errorf("header %v went to both %d and %d", alike[0], a, b)
		}
	}
	for kind, value := range map[string]func(n int64) message.Value{
		"integer":   message.Int,
		"timestamp": message.Timestamp,
		"float":     func(n int64) message.Value { return message.Float(float64(n)) },
		"string":    func(n int64) message.Value { return message.String(fmt.Sprint(n)) },
		"array":     func(n int64) message.Value { return message.Array(message.Int(n), message.Int(n)) },
		"table":     func(n int64) message.Value { return message.Nested(table("n", message.Int(n))) },
	} {
		used := map[int]bool{}
		for n := range int64(1000) {
			used[place(value(n), "")] = true
		}
		if len(used) != 50 {
			t.Errorf("%s headers went to %d destinations of 50", kind, len(used))
		}
	}
}

func TestHashRefusesAWeightThatIsNotAPositiveInteger(t *testing.T) {
	matcher := hashOver(t, "")
	for _, key := range []string{"", "a", "1.5", " 1", "0", "-1", "99999999999999999999"} {
		if err := matcher.Add(Binding[int]{Key: key}); !errors.Is(err, fault.Precondition) {
			t.Errorf("key %q: got %v, want a failed precondition", key, err)
		}
	}
	if found := match(t, matcher, noHeaders, "key"); len(found) > 0 {
		t.Error("a refused binding was kept")
	}
}

func BenchmarkConsistentHash(b *testing.B) {
	matcher, keys := hashOver(b, ""), make([]string, 1000)
	for i := range 32 {
		add(b, matcher, weighted(i, 1))
	}
	for i := range keys {
		keys[i] = fmt.Sprint("key", i)
	}
	benchmarkMatch(b, matcher, noHeaders, keys)
}
