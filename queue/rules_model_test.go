package queue_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

// rulesModel is a FIFO queue with delays and retention, as three lists.
type rulesModel struct {
	rules queue.Rules
	// The time of each is when it arrived, when it is due, and when it entered.
	inOrder, ownDelay, ready []timedBody
}

type timedBody struct {
	body string
	at   int64
}

// pass lets the time go from one instant to another.
func (m *rulesModel) pass(from, to int64) {
	var due []timedBody
	for ; len(m.inOrder) > 0 && m.inOrder[0].at+int64(m.rules.Delay) <= to; m.inOrder = m.inOrder[1:] {
		due = append(due, timedBody{m.inOrder[0].body, max(from, m.inOrder[0].at+int64(m.rules.Delay))})
	}
	m.ownDelay = slices.DeleteFunc(m.ownDelay, func(one timedBody) bool {
		if one.at <= to {
			due = append(due, one)
		}
		return one.at <= to
	})
	slices.SortStableFunc(due, func(a, b timedBody) int { return cmp.Compare(a.at, b.at) })
	m.ready = slices.DeleteFunc(append(m.ready, due...), func(one timedBody) bool {
		return m.rules.Retention > 0 && one.at+int64(m.rules.Retention) <= to
	})
}

func TestAFIFOQueueWithDelaysAndRetentionAgreesWithAModel(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { compareWithRulesModel(t, rand.New(rand.NewPCG(seed, 0))) })
	}
}

func compareWithRulesModel(t *testing.T, random *rand.Rand) {
	r := newRig(t, scriptMemory)
	q, model, sent := r.declare(), rulesModel{}, 0
	upTo := func(seconds int) time.Duration { return time.Duration(random.IntN(seconds+1)) * time.Second }
	configure := func() {
		model.rules = queue.Rules{FIFO: true, Delay: upTo(2) * 2, Retention: upTo(3) * 10}
		q.spec = q.spec.WithRules(model.rules)
		q.settings = q.spec.Settings(message.Table{})
		r.change(q, func() { q.Configure(q.spec, message.Table{}, r.now) })
	}
	send := func() {
		sent++
		body := fmt.Sprintf("k%d:%d", random.IntN(3), sent)
		o := queue.Outgoing{Message: message.New("", "q", withKey(persistent, body), body), HasDelay: random.IntN(8) == 0}
		if o.HasDelay {
			o.Delay = upTo(9) + time.Second/2 // All else happens at whole seconds, so the order is plain.
			model.ownDelay = append(model.ownDelay, timedBody{body, r.now + int64(o.Delay)})
		} else {
			model.inOrder = append(model.inOrder, timedBody{body, r.now})
		}
		q.Send(o, r.now, &q.effects)
	}
	configure()
	for step := range 150 {
		before := r.now
		switch random.IntN(12) {
		case 0:
			configure()
		case 1:
			r.restart(random.IntN(2) == 0)
		case 2, 3:
			r.shed()
		case 4, 5:
			for range min(random.IntN(12), len(model.ready)) {
				if d, found := r.get(q, true); !found || d.Message.Body() != model.ready[0].body {
					t.Fatalf("step %d: the next is not %s", step, model.ready[0].body)
				}
				model.ready = model.ready[1:]
			}
		case 6, 7, 8:
			r.wait(upTo(6))
		default:
			r.change(q, func() {
				for range random.IntN(30) {
					send()
				}
			})
		}
		r.rest()
		model.pass(before, r.now)
		want := queue.Counts{Ready: int64(len(model.ready)), Delayed: int64(len(model.inOrder) + len(model.ownDelay))}
		if got := q.Counts(); got != want || q.NewDelayed() != want.Delayed {
			t.Fatalf("step %d: it has %+v with %d new, want %+v", step, got, q.NewDelayed(), want)
		}
	}
}
