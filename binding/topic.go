package binding

import (
	"strings"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

// NewTopic returns a matcher whose binding keys are patterns of words joined by
// dots, where the word * stands for any one word and # for any number of them.
func NewTopic[D comparable]() Matcher[D] { return new(topic[D]) }

type topic[D comparable] struct {
	root topicNode[D]
}

func (t *topic[D]) Add(b Binding[D]) error {
	t.root.insert(wordsOf(b.Key), b.Destination)
	return nil
}

func (t *topic[D]) Remove(b Binding[D]) { t.root.remove(wordsOf(b.Key), b.Destination) }

func (t *topic[D]) Match(_ message.Message, keys []string, found *Matches[D]) bool {
	walk := topicWalk[D]{found: found}
	for _, key := range keys {
		walk.visit(&t.root, wordsOf(key), false)
		if len(found.expanded.members) > 0 {
			found.expanded.reset()
		}
	}
	return walk.matched
}

// topicWalk is a depth-first search of the trie. It meets a node at most once
// for each word of the key, whatever the patterns are.
type topicWalk[D comparable] struct {
	found   *Matches[D]
	matched bool
}

// visit matches the rest of a key against the patterns that go through node.
func (w *topicWalk[D]) visit(node *topicNode[D], key words, belowHash bool) {
	for node != nil {
		if node.hash != nil {
			w.expand(node.hash, key, belowHash)
		}
		if key.done {
			w.matched = w.found.include(node.destinations.items) || w.matched
			return
		}
		var word string
		word, key = key.cut()
		if node.star != nil {
			w.visit(node.star, key, belowHash)
		}
		node = node.literal(word)
	}
}

// expand lets a # take each possible number of words, fewest first.
//
// Only a # below another can be reached twice. Because of that order, its first
// arrival has the most words left and covers every later one, and skipping
// those is what keeps patterns such as #.#.#.a from going exponential.
func (w *topicWalk[D]) expand(hash *topicNode[D], key words, belowHash bool) {
	if belowHash && !w.found.expanded.add(hash) {
		return
	}
	if !hash.leaf() {
		for ; !key.done; _, key = key.cut() {
			w.visit(hash, key, true)
		}
	}
	w.visit(hash, words{done: true}, true)
}

// words is what remains of a routing key or a pattern. An empty rest that is
// not done is one empty word, as at the end of "a.".
type words struct {
	rest string
	done bool
}

// wordsOf splits a key lazily. The empty key has no words.
func wordsOf(key string) words { return words{key, key == ""} }

func (w words) cut() (first string, others words) {
	// Most words are too short to repay a call to strings.Cut. But one of an MQTT
	// topic may have 64 KiB, and is cut again for each pattern that reaches it.
	const shortWord = 32
	for i := range min(len(w.rest), shortWord) {
		if w.rest[i] == '.' {
			return w.rest[:i], words{rest: w.rest[i+1:]}
		}
	}
	if len(w.rest) <= shortWord {
		return w.rest, words{done: true}
	}
	first, rest, more := strings.Cut(w.rest, ".")
	return first, words{rest, !more}
}
