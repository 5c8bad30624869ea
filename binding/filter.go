package binding

import (
	"math"
	"strings"
	"unicode/utf8"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

// NewFilters returns a matcher whose binding keys are MQTT's filters, with dots
// between the levels. It differs from a topic matcher as MQTT does: + stands for
// one word and * for itself, a leading wildcard does not match a key that starts
// with $, only the first key counts, and one that is no topic matches nothing.
func NewFilters[D comparable]() Matcher[D] { return new(filters[D]) }

type filters[D comparable] struct{ wildAtFirst, others topic[D] }

// No topic has a +, so in the trie that can stand for a plain *.
var swapStarAndPlus = strings.NewReplacer("+", "*", "*", "+")

func startsWild(filter string) bool { return filter[0] == '+' || filter[0] == '#' }

func (f *filters[D]) place(b Binding[D]) (*topic[D], Binding[D]) {
	trie := &f.others
	if startsWild(b.Key) {
		trie = &f.wildAtFirst
	}
	b.Key = swapStarAndPlus.Replace(b.Key)
	return trie, b
}

func (f *filters[D]) Add(b Binding[D]) error {
	trie, b := f.place(b)
	return trie.Add(b)
}

func (f *filters[D]) Remove(b Binding[D]) {
	trie, b := f.place(b)
	trie.Remove(b)
}

func (f *filters[D]) Match(m message.Message, keys []string, found *Matches[D]) bool {
	if !IsTopic(keys[0]) {
		return false
	}
	first := []string{swapStarAndPlus.Replace(keys[0])}
	matched := f.others.Match(m, first, found)
	return keys[0][0] != '$' && f.wildAtFirst.Match(m, first, found) || matched
}

// IsTopic reports whether MQTT can carry a routing key as the name of a topic.
func IsTopic(key string) bool {
	return key != "" && len(key) <= math.MaxUint16 && !strings.ContainsAny(key, "+#\x00") && utf8.ValidString(key)
}

// FilterMatches is a matcher of NewFilters for one filter, and a key that IsTopic.
func FilterMatches(filter, key string) bool {
	if key[0] == '$' && startsWild(filter) {
		return false
	}
	wanted, given := wordsOf(filter), wordsOf(key)
	for !wanted.done {
		var pattern, word string
		pattern, wanted = wanted.cut()
		if pattern == "#" || given.done {
			return pattern == "#"
		}
		word, given = given.cut()
		if pattern != "+" && pattern != word {
			return false
		}
	}
	return given.done
}
