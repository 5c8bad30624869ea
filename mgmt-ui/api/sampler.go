package api

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"
	"sync"
	"time"

	"github.com/cairnmq/cairnmq/internal/broker"
)

const (
	samplePeriod = 5 * time.Second
	roundsKept   = int(10 * time.Minute / samplePeriod)
	maxCohorts   = 1024
	// These are estimates of the memory of a history with its place in the map, and of each of its changes.
	historyCost, changeCost = 300, 64
)

// sampler reads every object's numbers in rounds, for rates and charts.
//
// Ten minutes of readings would be 16 KiB for each queue. But most queues are idle most of the time,
// so it keeps only the latest reading, and the differences that led to it. The past is worked out
// backwards from those when a chart is asked for. If so many queues are busy that even this would
// not fit the share for samples, their charts get shorter. Rates need only the latest round.
type sampler struct {
	broker *broker.Broker
	stop   func()

	// Only sample writes the rest, so it reads without the lock.
	mu    sync.RWMutex
	round int
	// times has those of the latest rounds, newest first.
	times []time.Time
	// histories leaves out a subject whose numbers have always been zero.
	histories map[subject]*history
	// queueChanges counts the changes of queues in each of the rounds that they are kept for, newest first.
	queueChanges []int
	// charged is what the sampler has charged to its share.
	charged int64
	// cohorts dates the queues that have no history, oldest first.
	cohorts []cohort
}

// cohort says that the queues up to an id existed at a time. Ids only rise, so this dates
// any number of queues that have never been used, with no entry for each.
type cohort struct {
	lastID uint64
	at     time.Time
}

// history is the latest reading and the changes that led to it, so it grows only while its subject changes.
type history struct {
	latest    reading
	changedAt time.Time
	seenIn    int
	changes   []change // oldest first
}

type change struct {
	round int
	// varints is a difference of readings, most of whose numbers are small.
	varints string
}

func newChange(round int, from, to reading) change {
	encoded := make([]byte, 0, 64)
	for m := range to {
		encoded = binary.AppendVarint(encoded, to[m]-from[m])
	}
	return change{round, string(encoded)}
}

func (c change) difference() (d reading) {
	rest := []byte(c.varints)
	for m := range d {
		n, size := binary.Varint(rest)
		d[m], rest = n, rest[size:]
	}
	return d
}

func newSampler(b *broker.Broker) *sampler {
	s := &sampler{broker: b, histories: map[subject]*history{}, stop: func() {}}
	s.sample()
	return s
}

func (s *sampler) start() {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for ticks := time.Tick(samplePeriod); ; {
			select {
			case <-ticks:
				s.sample()
			case <-ctx.Done():
				return
			}
		}
	})
	s.stop = func() {
		cancel()
		running.Wait()
	}
}

func (s *sampler) sample() {
	now, round := s.broker.Now(), s.round+1
	type update struct {
		subject
		change
	}
	var updates []update
	changedQueues := 0
	var lastID uint64
	observeAll(s.broker, func(o observation) {
		var before reading
		if h := s.histories[o.subject]; h != nil {
			before, h.seenIn = h.latest, round
		}
		if o.kind == ofQueue {
			lastID = max(lastID, o.number)
		}
		if o.reading == before {
			return
		}
		updates = append(updates, update{o.subject, newChange(round, before, o.reading)})
		if o.kind == ofQueue {
			changedQueues++
		}
	})

	s.mu.Lock()
	defer s.mu.Unlock()
	s.round, s.times = round, slices.Insert(s.times[:min(len(s.times), roundsKept)], 0, now)
	for _, u := range updates {
		h := s.histories[u.subject]
		if h == nil {
			h = &history{seenIn: round}
			s.histories[u.subject] = h
		}
		h.changes, h.changedAt = append(h.changes, u.change), now
		h.latest.add(u.difference(), 1)
	}
	s.queueChanges = slices.Insert(s.queueChanges[:min(len(s.queueChanges), roundsKept-1)], 0, changedQueues)
	s.forget()
	if n := len(s.cohorts); n == 0 || lastID > s.cohorts[n-1].lastID {
		// Losing the oldest cohort only makes its queues seem idle for less long.
		s.cohorts = append(s.cohorts[max(0, n+1-maxCohorts):], cohort{lastID, now})
	}
}

// forget drops the subjects that have gone, and the changes that are too old or do not fit. It charges what is left.
func (s *sampler) forget() {
	share := &s.broker.Shares().Samples
	room := share.Limit - int64(len(s.histories))*historyCost
	for age, count := range s.queueChanges {
		room -= int64(count) * changeCost
		if room < 0 && count > 0 && age > 0 && share.Limit > 0 {
			s.queueChanges = s.queueChanges[:age]
			break
		}
	}
	var held int64
	for of, h := range s.histories {
		switch {
		case h.seenIn != s.round:
			delete(s.histories, of)
			continue
		case of.kind == ofQueue:
			h.forgetUpTo(s.round - len(s.queueChanges))
		case of.isCharted():
			h.forgetUpTo(s.round - roundsKept)
		default:
			h.forgetUpTo(s.round - 1)
		}
		held += historyCost + int64(len(h.changes))*changeCost
	}
	share.Charge(held - s.charged)
	s.charged = held
}

func (h *history) forgetUpTo(round int) {
	for len(h.changes) > 0 && h.changes[0].round <= round {
		h.changes = h.changes[1:]
	}
	if len(h.changes) == 0 {
		h.changes = nil
	}
}

// lastChange returns what the latest round found.
func (s *sampler) lastChange(h *history) reading {
	if h == nil || len(h.changes) == 0 || h.changes[len(h.changes)-1].round != s.round {
		return reading{}
	}
	return h.changes[len(h.changes)-1].difference()
}

// idleSince returns when a queue last changed, or the zero time if it is changing.
func (s *sampler) idleSince(queue observation) time.Time {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if h := s.histories[queue.subject]; h != nil {
		if h.latest == queue.reading && h.changedAt.Before(s.times[0]) {
			return h.changedAt
		}
		return time.Time{}
	}
	i, _ := slices.BinarySearchFunc(s.cohorts, queue.number, func(c cohort, id uint64) int { return cmp.Compare(c.lastID, id) })
	if i == len(s.cohorts) || queue.reading != (reading{}) {
		return time.Time{}
	}
	return s.cohorts[i].at
}

// trend sums some subjects, with the samples that the client asked for.
func (s *sampler) trend(wanted charts, observed ...observation) (t trend) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if len(s.times) > 1 {
		t.period = s.times[0].Sub(s.times[1])
	}
	t.charts = wanted
	if wanted != (charts{}) {
		known := len(s.times)
		if len(observed) > 0 && observed[0].kind == ofQueue {
			known = min(known, len(s.queueChanges)+1)
		}
		t.times, t.past = slices.Clone(s.times[:known]), make([]reading, known)
	}
	for _, o := range observed {
		h := s.histories[o.subject]
		t.now.add(o.reading, 1)
		t.lastChange.add(s.lastChange(h), 1)
		if h == nil {
			continue
		}
		then, changes := h.latest, h.changes
		for age := range t.past {
			t.past[age].add(then, 1)
			if n := len(changes) - 1; n >= 0 && changes[n].round == s.round-age {
				then.add(changes[n].difference(), -1)
				changes = changes[:n]
			}
		}
	}
	return t
}
