package broker

import (
	"fmt"
	"slices"
	"time"
)

// In every other seed the work queues have keys and limits. This file has their
// settings, and the rounds that make long backlogs and work them off. The other
// files named sim_keys check what went out and what was left waiting, and take away memory.

// keyHeaders are the two that a queue may take its keys from. They never have the same value.
var keyHeaders = [2]string{"customer", "region"}

// simLimits is a queue's keys and limits, where 0 is no limit. A change makes a new one,
// so two deliveries with the same pointer had no change between them.
type simLimits struct {
	keyConcurrency, maxConcurrency int
	keyRate, rate, burst           int
	period                         time.Duration
	fair                           bool
	keySource                      int // an index of keyHeaders
}

func (l *simLimits) hasKeys() bool { return l.keyConcurrency > 0 || l.keyRate > 0 || l.fair }

// settings returns the queue's arguments or, without the prefix, its policy.
func (l *simLimits) settings(prefix string) (pairs []any) {
	add := func(wanted bool, name string, value any) {
		if wanted {
			pairs = append(pairs, prefix+name, value)
		}
	}
	add(l.keyConcurrency > 0, "key-concurrency", l.keyConcurrency)
	add(l.fair, "key-fair", true)
	add(l.keyRate > 0, "key-rate-limit", l.keyRate)
	add(l.hasKeys(), "key-from", "header:"+keyHeaders[l.keySource])
	add(l.rate > 0, "rate-limit", l.rate)
	add(l.rate+l.keyRate > 0, "rate-period", millis(l.period))
	add(l.rate+l.keyRate > 0, "rate-burst", l.burst)
	add(l.maxConcurrency > 0, "max-concurrency", l.maxConcurrency)
	return pairs
}

// limitedQueue is what a family knows of its work queue's keys and limits.
type limitedQueue struct {
	limits   *simLimits
	byPolicy bool
	// A message that was published before the last change of keySource may go by either of its keys.
	firstSureID int

	history
}

// simKeying is the simulation's part in that. Its zero value is for a seed without keys.
type simKeying struct {
	keyCount    int
	keysCrowded bool
	// flooded, unless nil, gets all that is published.
	flooded *family

	callOrder
}

func keyCountFor(seed uint64) int { return []int{0, 2, 0, 3, 0, 5, 0, 40}[seed%8] }

// arguments returns those that the work queue is declared with.
func (q *limitedQueue) arguments() []any {
	if q == nil || q.byPolicy {
		return nil
	}
	return q.limits.settings("x-")
}

// possibleKeys returns the keys that a message may go by: none if it has no key, and usually one.
func (q *limitedQueue) possibleKeys(p *posting, limits *simLimits) []string {
	switch {
	case p.keys[0] == "":
		return nil
	case p.id < q.firstSureID:
		return p.keys[:]
	default:
		return p.keys[limits.keySource:][:1]
	}
}

func (s *simulation) newLimits(keySource int) *simLimits {
	return &simLimits{
		keyConcurrency: pick(s.random, 0, 0, 1, 1, 1, 1, 2, 3), maxConcurrency: pick(s.random, 0, 0, 0, 0, 1, 4),
		keyRate: pick(s.random, 0, 0, 0, 0, 2, 5), rate: pick(s.random, 0, 0, 0, 0, 3, 10), burst: pick(s.random, 1, 3, 10),
		period: pick(s.random, time.Second, time.Second, 3*time.Second), fair: s.chance(30), keySource: keySource,
	}
}

// limit gives a new family its keys and limits. One that goes by a policy starts with none.
func (s *simulation) limit(f *family) {
	if s.keyCount == 0 {
		return
	}
	f.limited = &limitedQueue{limits: s.newLimits(0), byPolicy: s.chance(50)}
	if f.limited.byPolicy {
		f.limited.limits = &simLimits{}
	}
	f.maxLength, f.ttl = pick(s.random, 10, 40, noLimit, noLimit, noLimit), pick(s.random, never, never, never, 15*time.Second)
	s.trace("%s has %+v", f, *f.limited.limits)
}

// giveKeys returns a new message's headers for its keys. One in ten has none, and a third share one key.
func (s *simulation) giveKeys(p *posting) (headers []any) {
	if f := s.flooded; f != nil {
		p.exchange, p.key = "", f.work
		if s.chance(80) {
			p.ttl, p.priority = never, 0
		}
	}
	if s.keyCount == 0 || s.chance(10) {
		return nil
	}
	for i, header := range keyHeaders {
		p.keys[i] = fmt.Sprint(header, pick(s.random, 0, s.random.IntN(s.keyCount), s.random.IntN(s.keyCount)))
		headers = append(headers, header, p.keys[i])
	}
	return headers
}

// playKeyedRound starts with the broker at rest.
func (s *simulation) playKeyedRound() {
	f := pick(s.random, s.families[0], pick(s.random, s.families...))
	if f.limited.byPolicy && s.chance(25) {
		s.changeLimits(f)
	} else {
		s.getWhatMayGo(f)
	}
	s.crowdKeysAtRandom()
	for step := 0; step < 8 && !s.fault.over() && s.chance(85); step++ {
		s.reseed(1 + step)
		s.beginCall()
		switch n := s.random.IntN(100); {
		case n < 15 && len(s.copiesIn(f)) < 150:
			s.flood(f)
		case n < 55:
			s.work(f)
		case n < 62:
			s.lease(f, f.work)
		case n < 68:
			s.startOrCancelConsumer(f, f.work)
		case n < 80:
			s.stepForward(pick(s.random, 10*time.Millisecond, 200*time.Millisecond, 500*time.Millisecond, time.Second))
		default:
			s.act()
		}
	}
}

// changeLimits sets or deletes the queue's policy.
func (s *simulation) changeLimits(f *family) {
	q := f.limited
	keySource := q.limits.keySource
	if s.chance(10) {
		keySource, q.firstSureID = 1-keySource, len(s.postings)
	}
	had := q.limits.settings("")
	q.limits = pick(s.random, &simLimits{keySource: keySource}, s.newLimits(keySource), s.newLimits(keySource), s.newLimits(keySource))
	q.emptyBuckets(s.clock.Load())
	s.trace("%s is to have %+v", f, *q.limits)

	policy := Policy{VHost: "/", Name: f.work, Pattern: "^" + f.work + "$", ApplyTo: applyToAll, Definition: table(q.limits.settings("")...)}
	change := func() error {
		_, err := s.broker.Apply(Definitions{Policies: []Policy{policy}})
		return err
	}
	if len(q.limits.settings("")) == 0 {
		if len(had) == 0 {
			return
		}
		change = func() error { return s.deleteIfThere(policy.key()) }
	}
	if !s.await(change()) {
		s.fault.repeat = func() { s.must(change()) }
	}
}

func (s *simulation) deleteIfThere(key Key) error {
	if _, there := lookup[Policy](s.broker, key); !there {
		return nil
	}
	return s.broker.Delete(key)
}

// flood publishes enough that a key's messages are parked on disk.
func (s *simulation) flood(f *family) {
	s.flooded = f
	for left := 2 + s.random.IntN(7); left > 0 && !s.fault.over(); left-- {
		s.batch(6, 0)
	}
	s.flooded = nil
}

// work takes and settles several times over, so that a key goes on further than is committed.
func (s *simulation) work(f *family) {
	for left := 1 + s.random.IntN(6); left > 0 && !s.fault.over(); left-- {
		s.beginCall()
		for more := s.random.IntN(4); more > 0 && s.pull(f, f.work, false); more-- {
		}
		if s.fault.over() {
			return
		}
		s.acceptInbox()
		s.beginCall()
		if s.chance(20) {
			s.settleInDetail()
		} else {
			s.batch(0, 1+s.random.IntN(4))
		}
	}
}

// awaitRates lets so much time pass that each rate allows a delivery.
func (s *simulation) awaitRates() {
	if slices.ContainsFunc(s.families, func(f *family) bool { return f.limited != nil && f.limited.limits.rate+f.limited.limits.keyRate > 0 }) {
		s.stepForward(time.Minute)
	}
}
