package queue

import "github.com/cairnmq/cairnmq/internal/base/message"

// Most messages of a busy queue meet no other of their key. Such a message goes from the
// head of its lane straight to a consumer, and is spared the heaps that staging goes through.

// freeHead returns the message that is next in any case, if that is an unsorted one whose key has nothing to wait for.
func (q *Queue) freeHead(now int64) (_ *lane, m message.Message, ref Ref) {
	k := q.keys
	if q.settings.keyFair {
		return nil, m, ref
	}
	l := q.firstUnsorted()
	if l == nil || l.Number()&dueRetryBit != 0 || k.runnable.Len() > 0 && !l.headRank().before(k.runnable.First().rank) {
		return nil, m, ref
	}
	if q.stillLacksRoom(l) {
		return nil, m, ref
	}
	m, ref, resident := l.Head()
	if !resident || q.fate(ref, now) != "" {
		return nil, m, ref
	}
	name := q.settings.keyName(m)
	if known := k.byName.Get(name); known != nil && (name != "" || known.next().exists()) ||
		name != "" && q.inRetry(name) > 0 || !q.hasRoomToSort(name) {
		return nil, m, ref
	}
	k.starved = false
	return l, m, ref
}

// takeFreeHead takes the message that freeHead has just returned, for its delivery.
func (q *Queue) takeFreeHead(l *lane) {
	m, ref, _ := l.Head()
	k := q.keys.key(q.settings.keyName(m))
	q.keys.served(k)
	l.NoteDelivered(ref)
	q.takeHead(l, m, ref)
	q.own(k, ref)
}

// firstUnsorted returns the first lane that has messages to sort, or nil.
func (q *Queue) firstUnsorted() *lane {
	for _, l := range q.lanes {
		if l.Count() > 0 {
			return l
		}
	}
	return nil
}
