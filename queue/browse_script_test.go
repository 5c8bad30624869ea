package queue_test

import (
	"slices"
	"time"

	"github.com/cairnmq/cairnmq/queue"
)

// These are the scripts' commands for messages that wait. The state is ready, unless one is given.
//
//	show [state=STATE]                   what is in that state
//	delete [MESSAGE...] [state=STATE]    those, or all, in the order that a move would take them
//	hurry [MESSAGE...]                   those retries, or all

// walk gives each run of an Iterator to a function, between two holds.
func (r *rig) walk(q *rigQueue, walk queue.Walk, visit func(*queue.Iterator, []queue.Seen)) {
	var iterator *queue.Iterator
	r.change(q, func() { iterator = q.NewIterator(walk) })
	for progress := queue.GoOn; progress != queue.Finished; {
		var run []queue.Seen
		r.must(iterator.Read())
		r.change(q, func() { run, progress = q.Step(iterator, r.now) })
		visit(iterator, run)
		if progress == queue.AwaitDisk {
			r.must(r.store.Sync())
			r.work(q)
		}
	}
}

// ifPresent calls a function for those of a run that are still there, until the Iterator has to step again.
func (r *rig) ifPresent(q *rigQueue, iterator *queue.Iterator, run []queue.Seen, act func(*queue.Seen)) {
	r.change(q, func() {
		for i := range run {
			switch q.Check(iterator, &run[i], r.now) {
			case queue.StepAgain:
				return
			case queue.Present:
				act(&run[i])
			}
		}
	})
}

func (s *script) executeForBacklog(c command) {
	q := s.queue
	state, _ := queue.ParseState(c.options["state"])
	if c.name == "hurry" {
		state = queue.StateRetrying
	}
	names := expandRanges(c.words)
	// What the queue delivers meanwhile is listed afterwards, since its timing depends on the paging.
	before := s.out.String()
	s.out.Reset()
	var done []string
	s.walk(q, queue.Walk{State: state, ToChange: c.name != "show"}, func(iterator *queue.Iterator, run []queue.Seen) {
		s.ifPresent(q, iterator, run, func(one *queue.Seen) {
			name := one.Message.Body()
			switch {
			case len(names) > 0 && !slices.Contains(names, name):
				return
			case c.name == "delete":
				q.Remove(iterator, one)
			case c.name == "hurry":
				q.Hurry(iterator, one, s.now)
			case state == queue.StateRetrying:
				name += " in " + time.Duration(one.DueAt-s.now).String()
			}
			done = append(done, name)
		})
	})
	meanwhile := s.out.String()
	s.out.Reset()
	s.printf("%s%s: %q", before, c.name, done)
	s.out.WriteString(meanwhile)
}
