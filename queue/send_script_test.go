package queue_test

import (
	"maps"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

// These are the scripts' commands for SQS's rules:
//
//	rules [delay=DURATION] [retention=DURATION] [fifo] [by-group] [by-content]    the queue's from now on
//	send MESSAGE... [delay=DURATION] [id=HEADER]
//	purge-all
//	stats    how many await their first delivery, how many have expired without a dead letter, and the oldest age
//
// A send to a FIFO queue fails the test unless its number is the highest yet. A repeat shows whose number and id it got.

// sentMessage is one that a FIFO queue has admitted.
type sentMessage struct {
	body string
	queue.Accepted
}

func (s *script) optionalDuration(c command, option string) (d time.Duration) {
	if c.has(option) {
		var err error
		d, err = time.ParseDuration(c.options[option])
		s.must(err)
	}
	return d
}

func (s *script) executeForRules(c command) {
	q := s.queue
	switch c.name {
	case "rules":
		q.spec = q.spec.WithRules(queue.Rules{
			Delay: s.optionalDuration(c, "delay"), Retention: s.optionalDuration(c, "retention"), FIFO: slices.Contains(c.words, "fifo"),
			DeduplicateByGroup: slices.Contains(c.words, "by-group"), DeduplicateByContent: slices.Contains(c.words, "by-content"),
		})
		q.settings = q.spec.Settings(message.Table{})
		s.change(q, func() { q.Configure(q.spec, message.Table{}, s.now) })
	case "send":
		s.change(q, func() {
			for _, body := range expandRanges(c.words) {
				m := message.New("", "q", withKey(withID(persistent, c), body), body)
				outgoing := queue.Outgoing{Message: m, Delay: s.optionalDuration(c, "delay"), HasDelay: c.has("delay")}
				s.noteSent(body, q.Send(outgoing, s.now, &q.effects))
			}
		})
	case "purge-all":
		s.change(q, func() { s.printf("purged %+v", q.PurgeAll(s.now)) })
	case "stats":
		s.printf("%d new delayed, %d dropped, oldest %v", q.NewDelayed(), q.TotalsAt(s.now).Dropped.Expired, q.OldestAge(s.now))
	}
}

func (s *script) noteSent(body string, accepted queue.Accepted) {
	q := s.queue
	first := slices.IndexFunc(q.sent, func(m sentMessage) bool { return m.Sequence == accepted.Sequence && m.MessageID == accepted.MessageID })
	switch {
	case accepted.Admission == queue.Repeat && first >= 0:
		s.printf("%s repeats %s", body, q.sent[first].body)
	case accepted.Admission != queue.Admitted:
		s.printf(turnedAway[accepted.Admission], body)
	case !q.spec.Rules().FIFO:
	case len(q.sent) > 0 && accepted.Sequence <= q.sent[len(q.sent)-1].Sequence:
		s.t.Fatalf("%s has the number %d, after %+v", body, accepted.Sequence, q.sent)
	default:
		q.sent = append(q.sent, sentMessage{body, accepted})
	}
}

func TestAFanOutThatIsTooLargeToCopyIsSharedAndStillDelayed(t *testing.T) {
	for name, rules := range map[string]queue.Rules{"delayed": {Delay: time.Second}, "FIFO": {Delay: time.Second, FIFO: true}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, scriptMemory)
			q := r.declare()
			q.spec = q.spec.WithRules(rules)
			q.settings = q.spec.Settings(message.Table{})
			r.change(q, func() {
				q.Configure(q.spec, message.Table{}, r.now)
				for _, body := range []string{"copied", "shared"} {
					q.Enqueue(queue.Arrival{Message: message.New("", "q", persistent, body), SharedID: r.store.NewID()}, r.now, &q.effects)
					r.store.ReserveCopy(1 << 30)
				}
			})
			r.restart(false)
			r.wait(time.Second - 1)
			if counts := q.Counts(); counts != (queue.Counts{Delayed: 2}) {
				t.Fatalf("before they are due, it has %+v", counts)
			}
			// Only the delay lane, which can share a message, follows a change.
			q.spec = q.spec.WithRules(queue.Rules{FIFO: rules.FIFO})
			r.change(q, func() { q.Configure(q.spec, message.Table{}, r.now) })
			r.rest()
			numbered := map[string]bool{}
			for _, seen := range r.browse(q) {
				numbered[seen.Message.Body()] = seen.Message.Headers().Get(queue.SequenceHeader).Present()
			}
			want := map[string]bool{"shared": false}
			if rules.FIFO {
				want["copied"] = true
			}
			if !maps.Equal(numbered, want) {
				t.Errorf("the ready messages, and whether they have a number: %v", numbered)
			}
		})
	}
}

func TestADerivedIDIsAUUIDThatDependsOnEachNumber(t *testing.T) {
	form := regexp.MustCompile(`^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$`)
	seen := map[string]bool{}
	for _, numbers := range [][]uint64{{}, {0}, {1}, {0, 1}, {1, 0}, {1, 1}} {
		id := queue.DerivedID(numbers...)
		if !form.MatchString(id) || seen[id] {
			t.Errorf("%v gives %s", numbers, id)
		}
		seen[id] = true
	}
	// A repeat after an upgrade must get the id that the first message has. This is from the SHA-256 of eight zero bytes.
	if id := queue.DerivedID(0); id != "af5570f5-a181-4b7a-b78c-af4bc70a660f" {
		t.Errorf("0 gives %s", id)
	}
}
