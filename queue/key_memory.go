package queue

import (
	"strings"

	"github.com/cairnmq/cairnmq/store"
)

// A queue charges its keys to a share of their own. When that is full it stops sorting:
// it is starved. Messages still arrive in its lanes, and the keys that it has go on,
// which frees memory for the next.

// What the keys' records take, with their places in maps and heaps.
const (
	keyBytes    = 232
	stagedBytes = 96
	ownerBytes  = 56
	lineBytes   = store.LineBytes + 280
	// fairKeyBytes is what a queue may take although the share is full, so that one queue does not stop all others.
	fairKeyBytes = 32 << 10
)

func (q *Queue) keyMemory() (bytes int64) {
	if q.waiting != nil {
		_, bytes = q.waiting.Notes()
	}
	if k := q.keys; k != nil {
		bytes += int64(k.byName.Len()*keyBytes+k.staged*stagedBytes+k.owners.Len()*ownerBytes+k.outCount*outMessageBytes) +
			k.nameBytes + int64(k.byAge.Len())*lineBytes
	}
	return bytes
}

// chargeKeys brings the queue's part of the share for keys up to date.
func (q *Queue) chargeKeys() {
	if bytes := q.keyMemory(); bytes != q.chargedForKeys {
		q.store.Shares().Keys.Charge(bytes - q.chargedForKeys)
		q.chargedForKeys = bytes
	}
}

// keyShare returns what the share for keys holds, with what the queue has not charged yet, and its limit.
func (q *Queue) keyShare() (used, limit int64) {
	share := &q.store.Shares().Keys
	return share.Used() + q.keyMemory() - q.chargedForKeys, share.Limit
}

// hasRoomToSort reports whether a message of a key may take more memory.
func (q *Queue) hasRoomToSort(name string) bool {
	switch used, limit := q.keyShare(); {
	case limit == 0 || used < limit/4*3:
		return true
	case used < limit && q.keys.runnable.Len() < lookahead:
		// A fair queue sorts for as long as it can. So the last quarter is kept for queues that are short of runnable keys.
		return true
	case used < limit+limit/2 && q.keyMemory() < fairKeyBytes:
		return true
	default:
		return name == "" && q.keys.keylessStaged() < lookahead
	}
}

// unsortableHead lets a queue ask for room again without the message, which may have been paged
// out. Reading it back for each try would have the reader and the shedder undo each other for ever.
type unsortableHead struct {
	lane   *store.Lane
	cursor uint64
	key    string
}

func (q *Queue) noteNoRoom(l *lane, name string) {
	k := q.keys
	if k.unsortable == nil {
		k.unsortable = map[uint16]unsortableHead{}
	}
	k.starved, k.unsortable[l.Number()] = true, unsortableHead{l.Lane, l.Cursor(), strings.Clone(name)}
}

// stillLacksRoom reports whether a lane's head has found no memory before, and would find none now.
func (q *Queue) stillLacksRoom(l *lane) bool {
	if q.keys.unsortable == nil {
		return false
	}
	head := q.keys.unsortable[l.Number()]
	return head.lane == l.Lane && head.cursor == l.Cursor() && !q.hasRoomToSort(head.key)
}

// mustSort reports whether a lane's head is sorted even without room. Memory is freed
// only as keys go on, so a message that the next key has to wait for must get through.
func (q *Queue) mustSort(l *lane) bool {
	if used, limit := q.keyShare(); used >= limit+limit/2 && l.returnedCount() >= lookahead {
		return false
	}
	if q.keys.runnable.Len() == 0 {
		return l.Number()&dueRetryBit != 0
	}
	return q.mayHoldKeyOf(l, q.keys.runnable.First().next().rank)
}
