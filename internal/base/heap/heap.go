// Package heap is a typed face on container/heap, for items that know their
// position and so can be moved or removed without a search.
package heap

import "container/heap"

// Position is kept by each item, once for each heap that it can be in. Its zero
// value means that the item is not in the heap.
type Position struct{ indexPlusOne int }

// Listed reports whether the item is in the heap.
func (p Position) Listed() bool { return p.indexPlusOne != 0 }

// Heap keeps its least item first.
type Heap[T any] struct{ items items[T] }

// New returns an empty heap.
func New[T any](less func(a, b T) bool, position func(T) *Position) Heap[T] {
	return Heap[T]{items[T]{less: less, position: position}}
}

// Len returns the number of items.
func (h *Heap[T]) Len() int { return len(h.items.all) }

// First returns the least item of a heap that is not empty.
func (h *Heap[T]) First() T { return h.items.all[0] }

// Unordered returns the items, which the caller must not change.
func (h *Heap[T]) Unordered() []T { return h.items.all }

// Put adds an item, or moves one whose order has changed.
func (h *Heap[T]) Put(item T) {
	if at := h.items.position(item); at.Listed() {
		heap.Fix(&h.items, at.indexPlusOne-1)
	} else {
		heap.Push(&h.items, item)
	}
}

// Remove takes an item out, if it is in.
func (h *Heap[T]) Remove(item T) {
	if at := h.items.position(item); at.Listed() {
		heap.Remove(&h.items, at.indexPlusOne-1)
	}
}

type items[T any] struct {
	all      []T
	less     func(a, b T) bool
	position func(T) *Position
}

func (s *items[T]) Len() int           { return len(s.all) }
func (s *items[T]) Less(i, j int) bool { return s.less(s.all[i], s.all[j]) }

func (s *items[T]) Swap(i, j int) {
	s.all[i], s.all[j] = s.all[j], s.all[i]
	s.position(s.all[i]).indexPlusOne = i + 1
	s.position(s.all[j]).indexPlusOne = j + 1
}

func (s *items[T]) Push(item any) {
	s.all = append(s.all, item.(T))
	s.position(item.(T)).indexPlusOne = len(s.all)
}

func (s *items[T]) Pop() any {
	const maxIdleCapacity = 64
	last := len(s.all) - 1
	item := s.all[last]
	clear(s.all[last:])
	s.all = s.all[:last]
	// A heap that was once large gives its memory back as it empties.
	if cap(s.all) > maxIdleCapacity && last < cap(s.all)/8 {
		s.all = append(make([]T, 0, 2*last), s.all...)
	}
	*s.position(item) = Position{}
	return item
}
