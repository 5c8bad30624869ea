package admin

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/cairnmq/cairnmq/internal/base/fault"
)

const (
	// queuesAtOnce is enough to keep RabbitMQ's cores busy, each of which serves one queue at a time.
	queuesAtOnce = 8
	// A shovel is given up when it has been failing for so long, and so is the broker when it has not answered.
	migrationPatience = 15 * time.Second
	// migrationPrefetch lets RabbitMQ go on sending while a batch is synced here.
	migrationPrefetch = 2000
)

// queueMover runs the shovels of a migration.
type queueMover struct {
	*Console
	from   *Console
	plan   *migrationPlan
	follow bool

	running []*movingQueue
	// started counts the plan's queues that have had their turn, and moved the messages of those that have ended.
	started  int
	moved    int64
	failures []error
}

type movingQueue struct {
	sourceQueue
	last shovel
	// soundAt is when it was last seen not to be failing.
	soundAt time.Time
}

// shovelName is the same in every run, so a run takes over what an earlier one has left.
func (q sourceQueue) shovelName() string {
	if name := "migrate " + q.Name; len(name) <= fault.MaxNameLength {
		return name
	}
	return fmt.Sprintf("migrate %x", sha256.Sum256([]byte(q.Name)))
}

func (m *queueMover) run(ctx context.Context) error {
	bar := m.newProgressBar()
	err := m.watch(ctx, func() { bar.show("Moving", m.fraction(), m.counts()) })
	bar.clear()
	// A shovel that is deleted first acks all that has arrived here, so an interrupt doubles no message.
	for _, q := range m.running {
		m.end(context.WithoutCancel(ctx), q)
	}
	switch {
	case ctx.Err() != nil && m.follow:
		err = m.say("Stopped following. Run it again without --follow to move what has come since.")
	case ctx.Err() != nil:
		err = errors.New("interrupted: nothing is lost, and the same command moves the rest")
	case err == nil && len(m.failures) == 0:
		m.note("The shovels have finished. Checking that RabbitMQ's queues are empty.")
		err = m.checkEmptied(ctx)
		if err == nil {
			err = m.say("Moved the messages of %s queues.", humanize.Comma(int64(m.started)))
		}
	}
	return errors.Join(append(m.failures, err)...)
}

// checkEmptied finds what the shovels have not seen: what was published or dead-lettered meanwhile, and
// what a consumer holds, such as a shovel's lost connection. RabbitMQ's counts take some seconds to follow.
func (m *queueMover) checkEmptied(ctx context.Context) error {
	moved := map[[2]string]bool{}
	for _, q := range m.plan.Queues {
		moved[[2]string{q.VHost, q.Name}] = true
	}
	for since := time.Now(); ; {
		queues, err := m.from.sourceQueues(ctx)
		left := slices.DeleteFunc(queues, func(q sourceQueue) bool { return q.Messages == 0 || !moved[[2]string{q.VHost, q.Name}] })
		if err != nil || len(left) == 0 {
			return err
		} else if time.Since(since) > migrationPatience {
			return errors.New(harmless(fmt.Sprintf("%d of RabbitMQ's queues still have messages, such as %v with %d: stop its clients, and run this again", len(left), left[0], left[0].Messages)))
		}
		select {
		case <-time.After(longestTaskWait):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (m *queueMover) watch(ctx context.Context, report func()) error {
	answeredAt := time.Now()
	for wait := firstTaskWait; m.started < len(m.plan.Queues) || len(m.running) > 0; wait = min(2*wait, longestTaskWait) {
		err := m.look(ctx)
		for err == nil && m.started < len(m.plan.Queues) && (m.follow || len(m.running) < queuesAtOnce) {
			err, wait = m.startNext(ctx), firstTaskWait
		}
		// The shovels outlast a restart of the broker, or a change of leader.
		if _, refused := errors.AsType[*refusal](err); err == nil {
			answeredAt = time.Now()
		} else if refused && !refusedWith(err, http.StatusServiceUnavailable) || time.Since(answeredAt) > migrationPatience {
			return err
		}
		report()
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (m *queueMover) startNext(ctx context.Context) error {
	q, source := m.plan.Queues[m.started], *m.plan.listener
	source.Path, source.RawPath = "/"+q.VHost, "/"+escapeVHost(q.VHost)
	value := object{
		"src-uri": source.String(), "src-queue": q.Name, "src-predeclared": true, "src-prefetch-count": migrationPrefetch, "src-delete-after": "queue-length",
		"dest-uri": LocalURI(q.VHost), "dest-queue": q.Name, "dest-predeclared": true, "dest-verbatim": true,
	}
	if m.follow {
		value["src-delete-after"] = "never"
	}
	// An interrupt must not cut off the answer, or the shovel would run unwatched.
	err := m.call(context.WithoutCancel(ctx), putShovel(q.VHost, q.shovelName(), value), nil)
	if err == nil {
		m.running, m.started = append(m.running, &movingQueue{sourceQueue: q, soundAt: time.Now()}), m.started+1
	}
	return err
}

// look follows the shovels that run. One that has gone has moved all that its queue had.
func (m *queueMover) look(ctx context.Context) error {
	var all []shovel
	if err := m.call(ctx, route(http.MethodGet, "shovels"), &all); err != nil {
		return err
	}
	byName := map[[2]string]shovel{}
	for _, s := range all {
		byName[[2]string{s.VHost, s.Name}] = s
	}
	m.running = slices.DeleteFunc(m.running, func(q *movingQueue) bool {
		s, exists := byName[[2]string{q.VHost, q.shovelName()}]
		if !exists {
			m.moved += max(q.Messages, q.last.Forwarded)
			return true
		}
		q.last = s
		// While following, the operator may be moving clients on the strength of it, so no queue is given up.
		if s.State != "terminated" || m.follow {
			q.soundAt = time.Now()
		}
		if s.State != "stopped" && time.Since(q.soundAt) < migrationPatience {
			return false
		}
		m.failures = append(m.failures, errors.New(harmless(fmt.Sprintf("%v was not emptied: %s", q, cmp.Or(s.Reason, "its shovel was stopped")))))
		m.end(ctx, q)
		return true
	})
	return nil
}

func (m *queueMover) end(ctx context.Context, q *movingQueue) {
	m.moved += q.last.Forwarded
	if err := m.call(ctx, deleteShovel(q.VHost, q.shovelName()), nil); err != nil && !refusedWith(err, http.StatusNotFound) {
		m.failures = append(m.failures, fmt.Errorf("the shovel '%s' may still run: %w", harmless(q.shovelName()), err))
	}
}

func (m *queueMover) soFar() (moved int64) {
	for _, q := range m.running {
		moved += q.last.Forwarded
	}
	return m.moved + moved
}

func (m *queueMover) fraction() float64 {
	return min(float64(m.soFar())/float64(max(m.plan.Messages, 1)), 1)
}

func (m *queueMover) counts() string {
	counts := fmt.Sprintf("about %s messages, %d of %d queues done", humanize.Comma(m.soFar()), m.started-len(m.running), len(m.plan.Queues))
	if m.follow {
		counts = humanize.Comma(m.soFar()) + " messages, and following until an interrupt"
	}
	for _, q := range m.running {
		if state := q.last.state(); state == "blocked" || state == "terminated" {
			return fmt.Sprintf("%s; '%s' is %s", counts, harmless(q.Name), state)
		}
	}
	return counts
}
