package queue

import (
	"github.com/cairnmq/cairnmq/store"
)

// readBytes is where one Read stops, though more lanes are waiting. After a
// restart every lane with a time to live wants its head, and there may be hundreds.
const readBytes = 1 << 20

// Read brings in from the disk what a queue or stream is waiting for. Each has
// one at a time, and each that was started must be finished.
type Read interface {
	// Run reads from the disk, and needs neither the gate nor the queue's lock.
	Run() error
	// Finish gives the queue what was read.
	Finish(now int64) error
}

type reading struct {
	// nextToRead is the index in stored whose turn it is, so that a busy lane starves no other.
	nextToRead int
	// clientWaits is set when a Get or an Iterator will come back for what the next Read brings.
	clientWaits bool
	// getCutShort is set if a Get waits because the queue's work came to its bound, and not for the disk.
	getCutShort bool
	// justRead is set from the end of any other Read until the Advance that makes use of it.
	justRead bool
	// retriesReadUpTo is the latest time for which due retries have been read, and retriesRemoved
	// counts those that Iterators have removed. browse_retries.go explains both.
	retriesReadUpTo int64
	retriesRemoved  uint64
}

type queueRead struct {
	queue   *Queue
	lanes   []*store.Read
	indexes []int   // in stored, of the first of those
	lines   []*line // whose reads are the rest
	ran     int     // how many of the first Run has come to
	retries *store.DueRead
	// mayExpire is how many more expired messages Run may read from the lanes and lines.
	mayExpire int
}

// StartRead returns the Read that the queue needs, or nil.
//
// The expired messages that it brings have left the store when it is finished, so none can be left for a later
// hold. It therefore brings one slice of them, and one of retries, which a mass expiry must not hold up.
func (q *Queue) StartRead(now int64) Read {
	r := queueRead{mayExpire: q.store.Slice()}
	expected := 0
	for i := 0; i < len(q.stored) && expected < readBytes; i++ {
		index := (q.nextToRead + i) % len(q.stored)
		if read := q.stored[index].StartRead(now); read != nil {
			r.lanes, r.indexes = append(r.lanes, read), append(r.indexes, index)
			expected += read.Expected()
		}
	}
	if k := q.keys; k != nil {
		started := 0
		// Lines have a bound of their own, so that a lane that is always being sorted cannot starve them.
		for expected = 0; started < min(len(k.toRead), linesPerRead) && expected < readBytes; started++ {
			ln := k.toRead[started]
			ln.awaitsRead = false
			if ln.key == nil {
				continue
			}
			if read := ln.StartRead(now); read != nil {
				r.lanes, r.lines = append(r.lanes, read), append(r.lines, ln)
				expected += read.Expected()
			}
			k.touch(ln)
		}
		k.toRead = withoutFirst(k.toRead, started)
	}
	if q.retriesNeedRead(now) {
		r.retries, q.retriesReadUpTo = q.waiting.StartRead(now), max(q.retriesReadUpTo, now)
		r.retries.Limit(q.store.Slice())
	}
	if len(r.lanes) == 0 && r.retries == nil {
		return nil
	}
	r.queue = q
	return new(r)
}

// Run leaves out the lanes that come after readBytes, since sizes were only guessed. They ask again.
func (r *queueRead) Run() error {
	var err error
	if r.ran, err = r.runSome(r.lanes[:len(r.indexes)]); err != nil {
		return err
	}
	if _, err := r.runSome(r.lanes[len(r.indexes):]); err != nil {
		return err
	}
	if r.retries != nil {
		return r.retries.Run()
	}
	return nil
}

func (r *queueRead) runSome(reads []*store.Read) (ran int, err error) {
	for size := 0; ran < len(reads) && size < readBytes; ran++ {
		reads[ran].LimitExpired(r.mayExpire)
		if err := reads[ran].Run(); err != nil {
			return ran, err
		}
		size += reads[ran].Size()
		r.mayExpire -= reads[ran].Expired()
	}
	return ran, nil
}

func (r *queueRead) Finish(now int64) error {
	q := r.queue
	for _, read := range r.lanes {
		expired, err := read.Install()
		if err != nil {
			return err
		}
		if q.deleted { // Its lanes may not have been dropped yet.
			continue
		}
		for _, entry := range expired {
			q.expireUnstored(entry.Message)
		}
	}
	for _, ln := range r.lines {
		q.lineChanged(ln)
	}
	if r.ran > 0 {
		q.nextToRead = r.indexes[r.ran-1] + 1
	}
	if r.retries != nil && !q.deleted {
		q.readmit(r.retries.Install(), now)
	}
	q.justRead, q.clientWaits = !q.clientWaits, false
	return nil
}

// shedUnusedRead gives up what a Read has just brought in and nobody could take,
// if the broker's shedder is falling behind. Many queues can read much faster than
// it frees: each slow consumer has its next message loaded, only to refuse it.
func (q *Queue) shedUnusedRead() {
	if !q.justRead {
		return
	}
	q.justRead = false
	if q.hasDeadLetters() || q.cutShort || q.departed >= q.store.Slice() || q.keys != nil && q.keys.work >= keySlice {
		return
	}
	for _, l := range q.stored {
		l.Tidy()
	}
	if budget := q.store.PagingBudget(); q.store.Resident() > budget+budget/4 {
		q.Shed()
	}
}
