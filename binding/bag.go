package binding

import "slices"

// bag is a multiset that changes in constant time and lists each item once, so
// that a destination bound many times over is matched once. The zero bag is empty.
type bag[T comparable] struct {
	items  []T
	counts []int // parallel to items
	// positions indexes items once there have been more than scanLimit. Most
	// bags hold one item, and a map would be most of their size.
	positions map[T]int
}

func (b *bag[T]) empty() bool { return len(b.items) == 0 }

func (b *bag[T]) add(item T) {
	if i, ok := b.find(item); ok {
		b.counts[i]++
		return
	}
	b.items, b.counts = append(b.items, item), append(b.counts, 1)
	if b.positions == nil && len(b.items) > scanLimit {
		b.positions = make(map[T]int)
	}
	if b.positions != nil {
		for i := len(b.positions); i < len(b.items); i++ {
			b.positions[b.items[i]] = i
		}
	}
}

// remove takes away one count of an item that the bag holds.
func (b *bag[T]) remove(item T) {
	i, _ := b.find(item)
	b.counts[i]--
	if b.counts[i] > 0 {
		return
	}
	last := len(b.items) - 1
	if last == 0 {
		*b = bag[T]{}
		return
	}
	b.items[i], b.counts[i] = b.items[last], b.counts[last]
	if b.positions != nil {
		b.positions[b.items[i]] = i
		delete(b.positions, item)
	}
	clear(b.items[last:])
	b.items, b.counts = b.items[:last], b.counts[:last]
}

func (b *bag[T]) find(item T) (int, bool) {
	if b.positions != nil {
		i, ok := b.positions[item]
		return i, ok
	}
	i := slices.Index(b.items, item)
	return i, i >= 0
}

// bags files items under keys. Invariant: it holds no empty bag.
type bags[K, T comparable] map[K]*bag[T]

func (bs bags[K, T]) add(key K, item T) {
	b := bs[key]
	if b == nil {
		b = new(bag[T])
		bs[key] = b
	}
	b.add(item)
}

func (bs bags[K, T]) remove(key K, item T) {
	b := bs[key]
	b.remove(item)
	if b.empty() {
		delete(bs, key)
	}
}

func (bs bags[K, T]) under(key K) []T {
	if b := bs[key]; b != nil {
		return b.items
	}
	return nil
}
