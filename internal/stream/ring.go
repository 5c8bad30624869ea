package stream

// link puts an item in at most one ring at a time. It can leave without knowing which.
type link[T any] struct {
	prev, next *link[T]
	item       *T
}

func (l *link[T]) listed() bool { return l.next != nil }

func (l *link[T]) leave() {
	if l.listed() {
		l.prev.next, l.next.prev = l.next, l.prev
		l.prev, l.next = nil, nil
	}
}

func (l *link[T]) follow(before *link[T]) {
	l.prev, l.next = before, before.next
	l.prev.next, l.next.prev = l, l
}

// ring is a first-in, first-out list that allocates nothing. The zero ring is empty, and must not be copied once used.
type ring[T any] struct{ root link[T] }

func (r *ring[T]) start() *link[T] {
	if !r.root.listed() {
		r.root.prev, r.root.next = &r.root, &r.root
	}
	return &r.root
}

func (r *ring[T]) empty() bool { return r.first() == nil }

// first returns nil if the ring is empty.
func (r *ring[T]) first() *T { return r.start().next.item }

func (r *ring[T]) last() *T { return r.start().prev.item }

func (r *ring[T]) toBack(l *link[T]) {
	l.leave()
	l.follow(r.start().prev)
}

func (r *ring[T]) toFront(l *link[T]) {
	l.leave()
	l.follow(r.start())
}

// takeAll moves all the items of another ring to the back of this one, in constant time.
func (r *ring[T]) takeAll(other *ring[T]) {
	if other.empty() {
		return
	}
	head, tail, last := other.root.next, other.root.prev, r.start().prev
	last.next, head.prev = head, last
	tail.next, r.root.prev = &r.root, tail
	other.root.prev, other.root.next = nil, nil
}

// all yields the items in order. The ring must not change meanwhile.
func (r *ring[T]) all(yield func(*T) bool) {
	for l := r.start().next; l != &r.root; l = l.next {
		if !yield(l.item) {
			return
		}
	}
}
