package queue_test

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

var keySeeds = flag.Int("keys.seeds", 24, "how many seeds TestKeysAgainstAList runs")

// A plain list of messages says what a queue with keys must deliver next, drop and count. The queue has to agree exactly,
// however it has staged, parked, paged out or recovered them.
func TestKeysAgainstAList(t *testing.T) {
	for seed := range *keySeeds {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			m := newKeyModel(t, uint64(seed))
			for range 150 {
				m.step()
				m.check()
			}
			m.drain()
		})
	}
}

type modelled struct {
	id       int
	key      string
	priority int
	deadline int64
	size     int64

	out       *queue.Delivery
	retryAt   int64 // 0 unless it waits for a retry
	retried   int   // orders the due retries, and is 0 for any other
	delivered bool
	requeued  bool // since the last restart
}

func (m *modelled) ready() bool { return m.out == nil && m.retryAt == 0 }

type keyModel struct {
	*rig
	random *rand.Rand
	queue  *rigQueue

	concurrency, maxLength, keys, priorities int
	messages                                 []*modelled
	lastID, lastRetried                      int
	comebacks                                map[string]int // by key
	// exact is set while the queue knows just what it has delivered.
	exact bool
}

func newKeyModel(t *testing.T, seed uint64) *keyModel {
	random := rand.New(rand.NewPCG(seed, 0))
	m := &keyModel{rig: newRig(t, 256<<20), random: random, exact: true, comebacks: map[string]int{}}
	m.concurrency, m.maxLength = pick(random, 1, 1, 3), pick(random, 60, 400, 1_000_000)
	m.keys, m.priorities = pick(random, 1, 3, 20, 600), pick(random, 1, 1, 3)
	m.queue = m.declare(number("x-key-concurrency", int64(m.concurrency)), number("x-max-length", int64(m.maxLength)),
		number("x-max-priority", int64(m.priorities-1)))
	return m
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (m *keyModel) step() {
	q := m.queue
	switch n := m.random.IntN(100); {
	case n < 25:
		m.publishSome()
	case n < 55:
		for range pick(m.random, 1, 5, 30) {
			m.getOne()
			if m.random.IntN(3) > 0 {
				m.settleOne()
			}
		}
	case n < 70:
		m.settleOne()
	case n < 80:
		m.pass(time.Duration(m.random.IntN(3000)) * time.Millisecond)
	case n < 89:
		m.shed()
	case n < 94:
		m.removeOne()
	case n < 99:
		m.restart(m.random.IntN(2) == 0)
		m.exact = false
		for _, one := range m.messages {
			one.out, one.requeued = nil, false
		}
		m.pass(0)
	default:
		m.change(q, func() { q.Purge() })
		m.messages = slices.DeleteFunc(m.messages, func(one *modelled) bool { return one.out == nil })
	}
}

func (m *keyModel) publishSome() {
	timed := m.random.IntN(4) == 0
	m.change(m.queue, func() {
		for range pick(m.random, 1, 12, 90) {
			m.lastID++
			one := &modelled{id: m.lastID, priority: m.random.IntN(m.priorities), deadline: store.Never}
			properties := withPriority(one.priority)
			if m.random.IntN(12) > 0 {
				one.key = "k" + strconv.Itoa(m.random.IntN(m.keys))
				properties = properties.WithHeaders(message.NewTable(message.Field{Name: queue.PartitionKeyHeader, Value: message.String(one.key)}))
			}
			if timed {
				ttl := 1000 * (1 + m.random.IntN(12))
				one.deadline, properties = m.now+int64(ttl)*1e6, properties.WithText(message.Expiration, strconv.Itoa(ttl))
			}
			body := strconv.Itoa(one.id) + strings.Repeat(" ", pick(m.random, 0, 0, 0, 6000))
			one.size = int64(len(body))
			m.messages = append(m.messages, one)
			m.queue.Enqueue(queue.Arrival{Message: message.New("", "q", properties, body)}, m.now, &m.queue.effects)
		}
	})
	m.pass(0)
}

// inOrder returns the ready messages as a queue without keys would deliver them.
func (m *keyModel) inOrder() (ready []*modelled) {
	for _, one := range m.messages {
		if one.ready() {
			ready = append(ready, one)
		}
	}
	slices.SortStableFunc(ready, func(a, b *modelled) int {
		return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(uint(a.retried-1), uint(b.retried-1)))
	})
	return ready
}

// mayGo returns the messages that may be delivered, the first to go first.
func (m *keyModel) mayGo() (free []*modelled) {
	out, inRetry, passed := map[string]int{}, map[string]bool{}, map[string]bool{}
	for _, one := range m.messages {
		if one.out != nil {
			out[one.key]++
		}
		inRetry[one.key] = inRetry[one.key] || one.retryAt != 0
	}
	for _, one := range m.inOrder() {
		hasBeenOut := one.retried > 0 || one.requeued
		if one.key == "" || !passed[one.key] && out[one.key] < m.concurrency && (!inRetry[one.key] || hasBeenOut) {
			free = append(free, one)
		}
		passed[one.key] = true
	}
	return free
}

func idOf(m message.Message) int {
	id, _ := strconv.Atoi(strings.TrimSpace(m.Body()))
	return id
}

func (m *keyModel) getOne() (found bool) {
	m.t.Helper()
	free := m.mayGo()
	d, found := m.get(m.queue, false)
	// A message that keeps coming back may give way to others.
	for found && len(free) > 1 && free[0].id != idOf(d.Message) && m.comebacks[free[0].key] > 1 && (free[0].requeued || free[0].retried > 0) {
		free = free[1:]
	}
	switch {
	case !found && len(free) == 0:
		return false
	case !found:
		m.t.Fatalf("nothing came, though %+v may go", *free[0])
	case len(free) == 0 || idOf(d.Message) != free[0].id:
		m.t.Fatalf("%d came, and those that may go begin with %v", idOf(d.Message), idsOf(free[:min(len(free), 5)]))
	}
	one := free[0]
	if was := one.delivered || one.retried > 0; was && !d.Redelivered || !was && d.Redelivered && m.exact {
		m.t.Fatalf("%+v came with redelivered %v", *one, d.Redelivered)
	}
	one.out, one.delivered = &d, true
	return true
}

func idsOf(messages []*modelled) (ids []int) {
	for _, one := range messages {
		ids = append(ids, one.id)
	}
	return ids
}

func (m *keyModel) settleOne() {
	out := slices.DeleteFunc(slices.Clone(m.messages), func(one *modelled) bool { return one.out == nil })
	if len(out) == 0 {
		return
	}
	q, one := m.queue, pick(m.random, out...)
	d := one.out
	one.out = nil
	m.change(q, func() {
		switch n := m.random.IntN(10); {
		case n < 6:
			q.Settle(nil, d.Ref, pick(m.random, queue.Acked, queue.Discarded), m.now)
			m.forget(one)
		case n < 8:
			q.Settle(nil, d.Ref, queue.Returned, m.now)
			one.requeued = true
			m.comebacks[one.key]++
		default:
			wait := time.Duration(1e9 + m.random.Int64N(4e9))
			q.Apply(nil, d.Ref, d.Message, queue.Settlement{Outcome: queue.Failed, Wait: wait, HasWait: true}, m.now)
			one.retryAt = m.now + int64(wait)
			m.comebacks[one.key]++
		}
	})
	m.pass(0)
}

func (m *keyModel) forget(one *modelled) {
	m.messages = slices.DeleteFunc(m.messages, func(other *modelled) bool { return other == one })
}

// pass moves the clock, and stops whenever something happens to a message, as the queue does.
func (m *keyModel) pass(d time.Duration) {
	for until := m.now + int64(d); ; {
		m.messages = slices.DeleteFunc(m.messages, func(one *modelled) bool { return one.out == nil && one.deadline <= m.now })
		next := until
		for _, one := range m.messages {
			if one.retryAt != 0 && one.retryAt <= m.now {
				m.lastRetried++
				one.retryAt, one.retried = 0, m.lastRetried
			}
			if one.out == nil {
				next = min(next, one.deadline, cmp.Or(one.retryAt, next))
			}
		}
		m.trim()
		m.rest()
		if m.now == until {
			return
		}
		m.wait(time.Duration(next - m.now))
	}
}

func (m *keyModel) trim() {
	ready := m.inOrder()
	slices.SortStableFunc(ready, func(a, b *modelled) int { return cmp.Compare(a.priority, b.priority) })
	for _, one := range ready[:max(len(ready)-m.maxLength, 0)] {
		m.forget(one)
	}
}

// removeOne deletes a message from where it stands, as a replay does.
func (m *keyModel) removeOne() {
	all := m.browse(m.queue)
	if len(all) == 0 {
		return
	}
	q, victim := m.queue, pick(m.random, all...)
	var iterator *queue.Iterator
	m.change(q, func() { iterator = q.NewIterator(queue.Walk{Only: []queue.Position{victim.Position}, ToChange: true}) })
	for removed := false; !removed; m.must(iterator.Read()) {
		m.change(q, func() {
			seen, progress := q.Step(iterator, m.now)
			if progress == queue.Finished {
				m.t.Fatalf("nothing is at %v", victim.Position)
			}
			if len(seen) > 0 {
				q.Remove(iterator, &seen[0])
				m.messages = slices.DeleteFunc(m.messages, func(one *modelled) bool { return one.id == idOf(seen[0].Message) })
				removed = true
			}
		})
		m.rest()
	}
}

func (m *keyModel) check() {
	m.t.Helper()
	var want queue.Counts
	var wantBytes, wantUnackedBytes int64
	for _, one := range m.messages {
		switch {
		case one.out != nil:
			want.Unacked++
			wantUnackedBytes += one.size
		case one.retryAt != 0:
			want.Delayed++
		default:
			want.Ready++
			wantBytes += one.size
		}
	}
	_, bytes := m.queue.Ready()
	if got, want := fmt.Sprint(m.queue.Counts(), bytes, m.queue.UnackedBytes()), fmt.Sprint(want, wantBytes, wantUnackedBytes); got != want {
		m.t.Fatalf("the counts and bytes are %s, want %s", got, want)
	}
	if m.random.IntN(10) == 0 {
		var got []int
		for _, seen := range m.browse(m.queue) {
			got = append(got, idOf(seen.Message))
		}
		if got, want := slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(idsOf(m.inOrder()))); !slices.Equal(got, want) {
			m.t.Fatalf("browsing shows %v, want %v", got, want)
		}
	}
}

// drain ends with a queue that has given all its memory back.
func (m *keyModel) drain() {
	q := m.queue
	for len(m.messages) > 0 {
		for _, one := range slices.Clone(m.messages) {
			if one.out != nil {
				m.change(q, func() { q.Settle(nil, one.out.Ref, queue.Acked, m.now) })
				m.forget(one)
			}
		}
		if !m.getOne() {
			m.pass(time.Second)
		}
	}
	m.rest()
	if shares := m.store.Shares(); shares.Keys.Used()+shares.Messages.Used()+shares.Deliveries.Used() != 0 {
		m.t.Errorf("an empty queue still holds %+v", shares.Usage(0))
	}
}

func TestAFairQueueWithoutMemoryGoesOnThroughAMassRetry(t *testing.T) {
	const keys, retries = 6000, 400
	r := newRig(t, 4<<20)
	q := r.declare(number("x-key-concurrency", 1), message.Field{Name: "x-key-fair", Value: message.Bool(true)})
	r.change(q, func() {
		for i := range keys {
			properties := withKey(persistent, strconv.Itoa(i)+":")
			q.Enqueue(queue.Arrival{Message: message.New("", "q", properties, "")}, r.now, &q.effects)
		}
	})
	r.rest()
	for range retries {
		d, _ := r.get(q, false)
		r.change(q, func() {
			q.Apply(nil, d.Ref, d.Message, queue.Settlement{Outcome: queue.Failed, Wait: time.Second, HasWait: true}, r.now)
		})
	}
	r.wait(time.Second)
	if !q.JobStatus().KeysFull {
		t.Fatal("the share is not full")
	}
	for i := range keys {
		if _, found := r.get(q, true); !found {
			t.Fatalf("nothing came after %d messages", i)
		}
	}
}

func TestARetryThatKeepsFailingAtOnceLetsOtherKeysGo(t *testing.T) {
	for _, fair := range []bool{false, true} {
		r := newRig(t, 256<<20)
		q := r.declare(number("x-key-concurrency", 1), message.Field{Name: "x-key-fair", Value: message.Bool(fair)})
		for _, body := range []string{"bad:1", "bad:2", "good:1"} {
			r.publish(q, withKey(persistent, body), body)
		}
		var got []string
		for i := range 3 {
			d, _ := r.get(q, false)
			got = append(got, d.Message.Body())
			r.change(q, func() {
				q.Apply(nil, d.Ref, d.Message, queue.Settlement{Outcome: queue.Failed, Error: strconv.Itoa(i)}, r.now)
			})
		}
		if want := []string{"bad:1", "bad:1", "good:1"}; !slices.Equal(got, want) {
			t.Errorf("with fair %v the order is %v, want %v", fair, got, want)
		}
	}
}

func TestAPurgeOfManyKeysGoesInSlicesAndKeepsWhatComesMeanwhile(t *testing.T) {
	const keys, each = 700, 10
	r := newRig(t, 256<<20)
	q := r.declare(message.Field{Name: "x-key-fair", Value: message.Bool(true)})
	for i := range keys * each {
		r.publish(q, withKey(persistent, strconv.Itoa(i%keys)+":"), "old")
	}
	r.rest()
	r.change(q, func() {
		if purged := q.Purge(); purged.Ready != keys*each || !q.Purging() {
			t.Fatalf("it has purged %+v, and is purging: %v", purged, q.Purging())
		}
		q.Enqueue(queue.Arrival{Message: message.New("", "q", withKey(persistent, "0:"), "new")}, r.now, &q.effects)
	})
	if d, _ := r.get(q, false); d.Message.Body() != "new" {
		t.Errorf("%q came", d.Message.Body())
	}
	r.rest()
	r.restart(false)
	if counts := q.Counts(); counts != (queue.Counts{Ready: 1}) {
		t.Errorf("after a restart it has %+v", counts)
	}
}

func TestAnIDIsFreeAsSoonAsItsMessageIsGivenUp(t *testing.T) {
	for _, outcome := range []queue.Outcome{queue.Discarded, queue.Returned} {
		r := newRig(t, 256<<20)
		q := r.declare(message.Field{Name: "x-message-deduplication", Value: message.Bool(true)},
			message.Field{Name: "x-dead-letter-exchange", Value: message.String("dead")}, number("x-delivery-limit", 0))
		properties := persistent.WithHeaders(message.NewTable(message.Field{Name: "x-deduplication-header", Value: message.String("id")}))
		r.publish(q, properties, "first")
		d, _ := r.get(q, false)
		r.shed() // so that its move has to wait, until after the restart
		r.change(q, func() { q.Settle(nil, d.Ref, outcome, r.now) })
		if !r.publish(q, properties, "second") {
			t.Errorf("after outcome %d the second was dropped", outcome)
		}
		r.restart(false)
		if d, _ := r.get(q, false); d.Message.Body() != "second" || r.publish(q, properties, "third") {
			t.Errorf("after outcome %d and a restart %q came, or the third was taken", outcome, d.Message.Body())
		}
	}
}
