package queue

import (
	"slices"

	"github.com/cairnmq/cairnmq/store"
)

// A FIFO queue lets one message of a key out at a time, with one exception: a single Receive may take a
// run of them. Any of those can then come back while the others are still out. So such a queue
// has a finer rule than a count, and remembers where each message that is out stands in its key:
//
//	A message may go if no earlier one of its key is out, other than in the run that it joins.

// outMessage is one of a key's that is taken and not ready.
type outMessage struct {
	place store.Place
	rank  rank
}

// outMessageBytes is what one takes, with a share of its key's place in the map.
const outMessageBytes = 96

func (s *schedule) noteOut(k *key, ref Ref) {
	if k.name != "" {
		s.out.Put(k, append(s.out.Get(k), outMessage{ref.Place(), rankOf(ref)}))
		s.outCount++
	}
}

func (s *schedule) noteBack(k *key, ref Ref) {
	out := s.out.Get(k)
	i := slices.IndexFunc(out, func(m outMessage) bool { return m.place == ref.Place() })
	switch {
	case i < 0:
		return
	case len(out) == 1:
		s.out.Delete(k)
	default:
		s.out.Put(k, slices.Delete(out, i, i+1))
	}
	s.outCount--
}

// outBefore counts a key's messages that are out and come before a rank.
func (s *schedule) outBefore(k *key, at rank) (count int) {
	for _, m := range s.out.Get(k) {
		if m.rank.before(at) {
			count++
		}
	}
	return count
}

// leadsItsRun reports whether a message has come back ahead of all of its key that are still out.
func (s *schedule) leadsItsRun(k *key, next candidate) bool {
	return s.settings.inRuns && next.hasBeenOut() && s.outBefore(k, next.rank) == 0
}

// run is the messages of one key that a Receive has just been given. The zero run takes no more.
type run struct {
	key    *key
	length int
}

// startRun follows the delivery of a message that next has found.
func (q *Queue) startRun(ref Ref) run {
	// Retries may fall due in any order, so a queue with a back-off has no runs.
	if !q.settings.inRuns || q.settings.backoff.Min > 0 {
		return run{}
	}
	k := q.keys.owners.Get(ref.Place())
	if ln := lineOf(ref.Lane()); ln != nil {
		k = ln.key
	}
	if k.name == "" {
		return run{}
	}
	return run{k, 1}
}

// nextOfRun is next for the key of a run. A message that cannot go at once ends the run.
func (q *Queue) nextOfRun(current run, now int64, delivery *Delivery) bool {
	k := current.key
	if k == nil {
		return false
	}
	q.sort(now, true)
	next := k.next()
	if !next.exists() || q.keys.outBefore(k, next.rank) != current.length || q.hasUnsortedBefore(next.rank) ||
		q.inRetry(k.name) > 0 || k.bucket.readyAt(q.settings.keyRate, now) > now {
		return false
	}
	m, ref, resident := q.peek(next)
	if !resident || q.fate(ref, now) != "" {
		return false
	}
	q.mayDeliver(next, ref) // This raises the delivery mark, in the commit that the call waits for.
	q.fill(delivery, m, ref, next.staged != nil && !next.staged.fresh)
	return true
}

// takeOfRun takes the message that nextOfRun has just returned.
func (q *Queue) takeOfRun(current *run, delivery *Delivery, now int64) {
	current.length++
	q.takeOfKey(current.key, delivery)
	q.countDelivery(delivery, now)
}
