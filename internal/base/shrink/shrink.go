// Package shrink has a map that gives its memory back as it empties. Go's own
// stays as large as it has ever been, which no share of memory would account for.
package shrink

import (
	"iter"
	"maps"
)

// Map is a map. Its zero value is empty and ready.
type Map[K comparable, V any] struct {
	entries map[K]V
	peak    int
}

// Len returns the number of entries.
func (m *Map[K, V]) Len() int { return len(m.entries) }

// Get returns a key's value, or the zero V.
func (m *Map[K, V]) Get(key K) V { return m.entries[key] }

// All yields the entries, in no order. The map must not change meanwhile.
func (m *Map[K, V]) All() iter.Seq2[K, V] { return maps.All(m.entries) }

// Put adds an entry, or replaces one.
func (m *Map[K, V]) Put(key K, value V) {
	if m.entries == nil {
		m.entries = map[K]V{}
	}
	m.entries[key] = value
	m.peak = max(m.peak, len(m.entries))
}

// Delete removes an entry, if there is one.
func (m *Map[K, V]) Delete(key K) {
	// A map that fills and empties all the time is spared the copying while it is small.
	const small = 128
	delete(m.entries, key)
	if m.peak > small && len(m.entries) <= m.peak/8 {
		smaller := make(map[K]V, len(m.entries))
		maps.Copy(smaller, m.entries)
		m.entries, m.peak = smaller, len(smaller)
	}
}
