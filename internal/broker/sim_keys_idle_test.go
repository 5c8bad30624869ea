package broker

import (
	"slices"
	"time"
)

// A limit is easy to keep by delivering nothing. So at each rest the simulation works out
// which ready message surely may go, and then no consumer may have room and no Get may be empty.

// buckets says when a rate has surely made up for all that went out, by the clock. The key "" is the whole queue.
type buckets struct {
	fullAt map[string]int64
	// emptiedAt is the last time at which the broker was free to start with no burst in hand.
	emptiedAt int64
	restarted bool
}

// between returns the time between two deliveries at a limit, rounded up.
func (l *simLimits) between(limit int) int64 { return int64((l.period-1)/time.Duration(limit) + 1) }

func (b *buckets) emptyBuckets(now int64) { b.emptiedAt = max(b.emptiedAt, now) }

func (b *buckets) whenFull(key string, limit int, limits *simLimits) int64 {
	return max(b.fullAt[key], b.emptiedAt+int64(limits.burst)*limits.between(limit))
}

func (b *buckets) spend(o *outing, keys []string) {
	if b.fullAt == nil {
		b.fullAt = map[string]int64{}
	}
	spend := func(key string, limit int) {
		if limit > 0 {
			b.fullAt[key] = max(b.whenFull(key, limit, o.limits), o.seenByClock) + o.limits.between(limit)
		}
	}
	spend("", o.limits.rate)
	for _, key := range keys {
		spend(key, o.limits.keyRate)
	}
}

func (b *buckets) allows(key string, limit int, limits *simLimits, now int64) bool {
	return limit == 0 || b.whenFull(key, limit, limits)-int64(limits.burst-1)*limits.between(limit) <= now
}

// auditKeys checks the queues that have limits, with the broker at rest.
func (s *simulation) auditKeys() {
	s.beginCall()
	s.closeEnds(true)
	s.restedAt = s.elapsed.Load()
	for _, f := range s.families {
		q := f.limited
		if q == nil {
			continue
		}
		s.auditOutings(q)
		if q.restarted {
			q.emptyBuckets(s.clock.Load())
			q.restarted = false
		}
		c, found := s.oneThatMayGo(f)
		if found && slices.ContainsFunc(s.consumers, func(c *simConsumer) bool { return c.queue == f.work && s.hasRoom(c) }) {
			s.failf("a consumer idles while %v (%v) may go: %+v", c, s.dossiers[c].keys, *q.limits)
		}
	}
}

func (s *simulation) hasRoom(c *simConsumer) bool {
	room := c.prefetch
	for _, h := range s.held {
		if h.consumer == c {
			room--
		}
	}
	return room > 0
}

// getWhatMayGo needs the broker at rest.
func (s *simulation) getWhatMayGo(f *family) {
	if slices.ContainsFunc(s.consumers, func(c *simConsumer) bool { return c.queue == f.work }) {
		return
	}
	if c, found := s.oneThatMayGo(f); found && !s.pull(f, f.work, false) && !s.fault.over() {
		s.failf("a Get is empty while %v (%v) may go: %+v", c, s.dossiers[c].keys, *f.limited.limits)
	}
}

// oneThatMayGo returns a ready message of a work queue that no limit can be holding back.
func (s *simulation) oneThatMayGo(f *family) (_ copyID, found bool) {
	q, now := f.limited, s.clock.Load()
	seen, _ := s.look(f, f.work)
	if s.keysCrowded {
		return copyID{}, false
	}
	ready, limits := copiesOf(f, seen), q.limits
	out, retrying := map[string]int{}, map[string]bool{}
	for _, c := range s.copiesIn(f) {
		h, r := s.holder(c), s.dossiers[c]
		for _, key := range append([]string{""}, q.possibleKeys(r.posting, limits)...) {
			if h != nil && h.queue == f.work {
				out[key]++
			} else if r.retryBy > now && !s.copies[c] && !slices.Contains(ready, c) {
				retrying[key] = true
			}
		}
	}
	if limits.maxConcurrency > 0 && out[""] >= limits.maxConcurrency || !q.allows("", limits.rate, limits, now) {
		return copyID{}, false
	}
	blocked := func(key string) bool {
		return limits.keyConcurrency > 0 && (out[key] >= limits.keyConcurrency || retrying[key]) || !q.allows(key, limits.keyRate, limits, now)
	}
	for _, c := range ready {
		if !slices.ContainsFunc(q.possibleKeys(s.dossiers[c].posting, limits), blocked) {
			return c, true
		}
	}
	return copyID{}, false
}
