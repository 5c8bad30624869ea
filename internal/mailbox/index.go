package mailbox

import (
	"iter"
	"slices"
	"strings"

	"github.com/cairnmq/cairnmq/binding"
	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

// Routing says only that a message is for this session, and the mailbox has to find out by which
// of its subscriptions. Most sessions have a few, and trying each is the cheapest way. But one may
// have thousands, and trying those for each message would hold the gate. So past a number they are
// also put in a trie.
const buildTrieAt, dropTrieAt = 32, 16

// filterIndex holds the subscriptions that a lookup of a message's key would not find.
type filterIndex struct {
	all  []*Subscription
	trie binding.Matcher[*Subscription] // nil while they are few
	// topology is charged for the trie.
	topology budget.Account
}

func trieBytes(s *Subscription) int64 {
	const perWord = 96
	return int64(perWord * (2 + strings.Count(s.Filter, ".")))
}

func (x *filterIndex) add(s *Subscription) {
	s.indexedAt = len(x.all)
	x.all = append(x.all, s)
	switch {
	case x.trie != nil:
		x.addToTrie(s)
	case len(x.all) == buildTrieAt:
		x.trie = binding.NewFilters[*Subscription]()
		for _, each := range x.all {
			x.addToTrie(each)
		}
	}
}

func (x *filterIndex) addToTrie(s *Subscription) {
	_ = x.trie.Add(binding.Binding[*Subscription]{Key: s.Filter, Destination: s}) // it refuses none
	x.topology.Add(trieBytes(s))
}

func (x *filterIndex) remove(s *Subscription) {
	last := len(x.all) - 1
	x.all[s.indexedAt], x.all[last].indexedAt = x.all[last], s.indexedAt
	x.all = slices.Delete(x.all, last, last+1)
	switch {
	case x.trie == nil:
	case len(x.all) == dropTrieAt:
		x.trie = nil
		x.topology.Set(0)
	default:
		x.trie.Remove(binding.Binding[*Subscription]{Key: s.Filter, Destination: s})
		x.topology.Add(-trieBytes(s))
	}
}

// matching yields those whose filter matches a key.
func (x *filterIndex) matching(key string) iter.Seq[*Subscription] {
	return func(yield func(*Subscription) bool) {
		for _, s := range x.candidates(key) {
			if binding.FilterMatches(s.Filter, key) && !yield(s) {
				return
			}
		}
	}
}

func (x *filterIndex) candidates(key string) []*Subscription {
	if x.trie == nil {
		return x.all
	}
	var found binding.Matches[*Subscription]
	x.trie.Match(message.Message{}, []string{key}, &found)
	return found.All()
}
