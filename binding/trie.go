package binding

// topicNode is a node of a trie of patterns, with a level for each word.
// Invariant: every node but the root has a destination or a child.
type topicNode[D comparable] struct {
	star, hash *topicNode[D]
	// Most nodes have at most one literal child, so one is kept out of the
	// map: that saves the map's memory, and a hash on each lookup.
	inline     *topicNode[D]
	inlineWord string
	literals   map[string]*topicNode[D]

	destinations bag[D] // of the patterns that end here
}

func (n *topicNode[D]) insert(pattern words, destination D) {
	if pattern.done {
		n.destinations.add(destination)
		return
	}
	word, rest := pattern.cut()
	child := n.child(word)
	if child == nil {
		child = new(topicNode[D])
		n.attach(word, child)
	}
	child.insert(rest, destination)
}

func (n *topicNode[D]) remove(pattern words, destination D) {
	if pattern.done {
		n.destinations.remove(destination)
		return
	}
	word, rest := pattern.cut()
	child := n.child(word)
	child.remove(rest, destination)
	if child.leaf() && child.destinations.empty() {
		n.detach(word)
	}
}

func (n *topicNode[D]) leaf() bool {
	return n.star == nil && n.hash == nil && n.inline == nil && n.literals == nil
}

// literal returns the child for a word of a key, where * and # are plain text.
func (n *topicNode[D]) literal(word string) *topicNode[D] {
	if n.inline != nil && n.inlineWord == word {
		return n.inline
	}
	if n.literals == nil {
		return nil
	}
	return n.literals[word]
}

// child returns the child for a word of a pattern.
func (n *topicNode[D]) child(word string) *topicNode[D] {
	switch word {
	case "*":
		return n.star
	case "#":
		return n.hash
	default:
		return n.literal(word)
	}
}

func (n *topicNode[D]) attach(word string, child *topicNode[D]) {
	switch {
	case word == "*":
		n.star = child
	case word == "#":
		n.hash = child
	case n.inline == nil:
		n.inline, n.inlineWord = child, word
	case n.literals == nil:
		n.literals = map[string]*topicNode[D]{word: child}
	default:
		n.literals[word] = child
	}
}

func (n *topicNode[D]) detach(word string) {
	switch {
	case word == "*":
		n.star = nil
	case word == "#":
		n.hash = nil
	case n.inline != nil && n.inlineWord == word:
		n.inline, n.inlineWord = nil, ""
	case len(n.literals) == 1:
		n.literals = nil
	default:
		delete(n.literals, word)
	}
}
