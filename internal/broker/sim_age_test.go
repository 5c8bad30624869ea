package broker

import (
	"time"

	"github.com/cairnmq/cairnmq/queue"
)

const (
	// longestStepBack is the most that stepBack takes off the clock.
	longestStepBack = 10 * time.Second
	// longestRound is the most that one round adds to it. A batch in the background goes by the time at which it began.
	longestRound = 40 * time.Second
)

// entryTimes returns the range, by the clock, in which a copy has entered the queue that it is in.
// That is one instant if it was published there. A release, a death or a move races with the clock.
func (s *simulation) entryTimes(c copyID, name string) (from, to int64) {
	r := s.dossiers[c]
	if name == c.family.work && r.due == 0 && !r.moved {
		return r.enteredByClock, r.enteredByClock
	}
	from = r.enteredByClock
	if name != c.family.work || r.moved {
		from -= int64(longestRound)
	}
	return from - int64(s.stepsBack)*int64(longestStepBack), max(s.latestTime, s.clock.Load())
}

// checkEntryTime checks the time that a copy is shown or delivered with.
func (s *simulation) checkEntryTime(c copyID, name string, enteredAt int64) {
	if from, to := s.entryTimes(c, name); enteredAt < from || enteredAt > to {
		s.failf("%v entered %s at %d, want %d to %d", c, name, enteredAt, from, to)
	}
}

// checkOldestAge checks a queue at rest against all the copies that it has.
func (s *simulation) checkOldestAge(name string, copies []copyID) {
	// These are what store/lane_oldest.go and store/histogram.go allow.
	const slack, leastSpan = 100 * time.Millisecond, time.Second
	var least, most time.Duration
	for _, c := range copies {
		from, to := s.entryTimes(c, name)
		oldest := time.Duration(max(s.latestTime, s.clock.Load()) - from)
		least = max(least, time.Duration(s.clock.Load()-to)-slack)
		most = max(most, time.Duration(s.clock.Load()-from)+max(leastSpan, oldest/10))
	}
	if info, _, err := s.vhost.plane.QueueInfo(name); err == nil && (info.OldestAge < least || info.OldestAge > most) {
		s.failf("the oldest of %v in %s is %v old, want %v to %v", copies, name, info.OldestAge, least, most)
	}
}

// auditAges needs no read, so it sees a paged-out queue as a restart has left it. For that it needs a family with one empty queue.
func (s *simulation) auditAges(f *family) {
	work, _ := s.counts(f.work)
	dead, _ := s.counts(f.dead)
	switch {
	case dead == queue.Counts{} && work.Stranded == 0:
		s.checkOldestAge(f.work, s.copiesIn(f))
		s.checkOldestAge(f.dead, nil)
	case work == queue.Counts{}:
		s.checkOldestAge(f.work, nil)
		s.checkOldestAge(f.dead, s.copiesIn(f))
	}
}

// checkWorkAge is auditAges for a work queue whose dead letters have been looked at.
func (s *simulation) checkWorkAge(f *family, letters []queue.Seen) {
	all, known := s.workCopies(f, letters)
	if counts, _ := s.counts(f.work); known && counts.Stranded == 0 {
		s.checkOldestAge(f.work, all)
	}
}
