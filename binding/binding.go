// Package binding decides which destinations of one exchange match a message.
// It owns a matcher for each way of routing, and leaves what a destination is,
// and what happens there, to its caller.
//
// It takes no locks: any number of Match calls may run together, each with its
// own Matches, but never beside a change. It is a part of the broker, not for
// import from outside this module.
package binding

import "github.com/cairnmq/cairnmq/internal/base/message"

// Binding asks that the messages which fit Key and Arguments go to Destination.
type Binding[D comparable] struct {
	Key         string
	Arguments   message.Table
	Destination D
	// Name stands for the destination where a choice must outlast the process.
	Name string
}

// Matcher holds the bindings of one exchange. The cost of a change does not
// depend on how many there are.
type Matcher[D comparable] interface {
	// Add takes a binding, or refuses it and stays as it was.
	Add(b Binding[D]) error

	// Remove undoes one successful Add of an equal binding.
	Remove(b Binding[D])

	// Match adds the message's destinations to found, and reports whether it
	// has any, counting those that found already held. There is at least one key.
	Match(m message.Message, keys []string, found *Matches[D]) bool
}

// Matches collects destinations, each once, and is the only memory that Match
// writes. The zero value is empty; one that is reused stops allocating.
type Matches[D comparable] struct {
	// Absent holds destinations that Match treats as if they had no bindings.
	Absent map[D]struct{}

	destinations set[D]
	// Work already done within one Match, which empties them again.
	expanded set[*topicNode[D]]
	tried    set[*headerRule[D]]
}

// Add includes a destination, unless it is there already.
func (m *Matches[D]) Add(destination D) { m.destinations.add(destination) }

// All returns the destinations in the order that they were found.
func (m *Matches[D]) All() []D { return m.destinations.members }

// Reset empties the collection and keeps its memory.
func (m *Matches[D]) Reset() {
	m.destinations.reset()
	m.Absent = nil
}

// Capacity returns the number of entries that the collection keeps memory for.
func (m *Matches[D]) Capacity() int {
	return cap(m.destinations.members) + cap(m.expanded.members) + cap(m.tried.members)
}

func (m *Matches[D]) isAbsent(destination D) bool {
	_, absent := m.Absent[destination]
	return absent
}

// include adds the items of a bag, and reports whether there are any.
func (m *Matches[D]) include(items []D) (included bool) {
	if len(m.Absent) == 0 {
		m.destinations.addDistinct(items)
		return len(items) > 0
	}
	for _, item := range items {
		if !m.isAbsent(item) {
			m.Add(item)
			included = true
		}
	}
	return included
}
