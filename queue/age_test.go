package queue_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

func (r *rig) age(q *rigQueue) (age time.Duration) {
	r.change(q, func() { age = q.OldestAge(r.now) })
	return age
}

func (r *rig) wantAge(q *rigQueue, when string, want time.Duration) {
	r.t.Helper()
	if age := r.age(q); age != want {
		r.t.Fatalf("%s the oldest message is %v old, want %v", when, age, want)
	}
}

// removeReady deletes the first ready message that has a body, where it stands.
func (r *rig) removeReady(q *rigQueue, body string) {
	var iterator *queue.Iterator
	r.change(q, func() { iterator = q.NewIterator(queue.Walk{ToChange: true}) })
	for found := false; !found; {
		var progress queue.Progress
		r.change(q, func() {
			var seen []queue.Seen
			seen, progress = q.Step(iterator, r.now)
			if i := slices.IndexFunc(seen, func(s queue.Seen) bool { return s.Message.Body() == body }); i >= 0 {
				q.Remove(iterator, &seen[i])
				found = true
			}
		})
		r.must(iterator.Read())
		switch progress {
		case queue.AwaitDisk:
			r.work(q)
		case queue.Finished:
			r.t.Fatalf("%.20q is not ready", body)
		}
	}
}

func textField(name, value string) message.Field {
	return message.Field{Name: name, Value: message.String(value)}
}

func ofKey(properties message.Properties, key int) message.Properties {
	return properties.WithHeaders(message.NewTable(textField(queue.PartitionKeyHeader, strconv.Itoa(key))))
}

// ageModel knows when each of a queue's messages entered it, by the message's body.
type ageModel struct {
	*rig
	q      *rigQueue
	random *rand.Rand
	// retries says that messages may wait for a retry, so that the oldest age is only bounded.
	retries bool
	// mayBeTransient is set if a restart drops every transient message. It keeps those that are held or wait for a retry.
	mayBeTransient bool

	published          int
	entered            map[string]int64
	transient, retried map[string]bool
	out                []queue.Delivery
}

func TestEntryTimesAndTheOldestAgeFollowAModel(t *testing.T) {
	kinds := map[string][]message.Field{
		"plain":      nil,
		"priorities": {number("x-max-priority", 3)},
		"holding":    {number("x-max-length", 12), textField("x-overflow", "reject-publish")},
		"keys":       {number("x-key-concurrency", 1)},
		"retries":    {number("x-max-priority", 1)},
		"fair keys":  {{Name: "x-key-fair", Value: message.Bool(true)}},
	}
	for name, arguments := range kinds {
		for seed := range uint64(1) {
			t.Run(fmt.Sprint(name, " ", seed), func(t *testing.T) {
				r := newRig(t, 256<<20)
				m := &ageModel{
					rig: r, q: r.declare(append(arguments, textField("x-dead-letter-exchange", "dead"))...),
					random: rand.New(rand.NewPCG(seed, uint64(len(name)))), retries: name == "retries" || name == "fair keys",
					entered: map[string]int64{}, transient: map[string]bool{}, retried: map[string]bool{},
				}
				m.mayBeTransient = !m.retries && name != "holding"
				for range 150 {
					m.step()
					m.check()
				}
			})
		}
	}
}

func (m *ageModel) step() {
	switch n := m.random.IntN(100); {
	case n < 25:
		m.publishSome()
	case n < 42:
		for range 1 + m.random.IntN(12) {
			if d, found := m.get(m.q, false); found {
				m.wantEntered(d.Message, d.Ref.EnteredAt())
				m.out = append(m.out, d)
			}
		}
	case n < 62:
		m.settleSome()
	case n < 72:
		m.wait(time.Duration(1+m.random.IntN(40)) * time.Second)
	case n < 82:
		m.shed()
	case n < 92:
		ready := m.browse(m.q)
		for _, s := range ready[:min(len(ready), m.random.IntN(4))] {
			m.removeReady(m.q, s.Message.Body())
			delete(m.entered, s.Message.Body())
		}
	case n < 98:
		m.restart(n%2 == 0)
		m.out = nil
		maps.DeleteFunc(m.entered, func(body string, _ int64) bool { return m.transient[body] })
	default:
		m.purge()
	}
}

func (m *ageModel) publishSome() {
	for range 1 + m.random.IntN(14) {
		m.published++
		body := strconv.Itoa(m.published) + strings.Repeat(" ", m.random.IntN(4)*m.random.IntN(5000))
		properties := ofKey(message.Properties{}.WithOctet(message.Priority, byte(m.random.IntN(4))), m.random.IntN(3))
		m.transient[body] = m.mayBeTransient && m.random.IntN(5) == 0
		if !m.transient[body] {
			properties = properties.WithPersistence()
		}
		if m.random.IntN(4) == 0 {
			properties = properties.WithText(message.Expiration, strconv.Itoa(1000*(5+m.random.IntN(100))))
		}
		m.now += int64(m.random.IntN(2)) * int64(250*time.Millisecond)
		m.entered[body] = m.now
		m.change(m.q, func() {
			m.q.Enqueue(queue.Arrival{Message: message.New("", "q", properties, body), Insist: true}, m.now, &m.q.effects)
		})
	}
}

func (m *ageModel) settleSome() {
	m.out = slices.DeleteFunc(m.out, func(d queue.Delivery) bool {
		switch n := m.random.IntN(10); {
		case n < 2:
			return false
		case n < 3:
			m.change(m.q, func() { m.q.Settle(nil, d.Ref, queue.Returned, m.now) })
		case n < 8 && m.retries:
			m.retried[d.Message.Body()] = true
			later := queue.Settlement{Outcome: queue.Failed, Wait: time.Duration(m.random.IntN(30)) * time.Second, HasWait: true, Error: "failed"}
			m.change(m.q, func() { m.q.Apply(nil, d.Ref, d.Message, later, m.now) })
		default:
			m.change(m.q, func() { m.q.Settle(nil, d.Ref, queue.Acked, m.now) })
			delete(m.entered, d.Message.Body())
		}
		return true
	})
}

// purge leaves the messages that are out, and those that are held.
func (m *ageModel) purge() {
	gone := maps.Clone(m.retried)
	for _, s := range m.browse(m.q) {
		gone[s.Message.Body()] = true
	}
	for _, d := range m.out {
		delete(gone, d.Message.Body())
	}
	m.change(m.q, func() { m.q.Purge() })
	maps.DeleteFunc(m.entered, func(body string, _ int64) bool { return gone[body] })
}

func (m *ageModel) wantEntered(of message.Message, got int64) {
	m.t.Helper()
	if want := m.entered[of.Body()]; got != want {
		m.t.Fatalf("%.8q entered at %d, want %d", of.Body(), got, want)
	}
}

func (m *ageModel) check() {
	m.rest()
	for _, letter := range m.q.dead {
		delete(m.entered, letter.Message.Body())
	}
	m.q.dead = nil
	if c := m.q.Counts(); c.Ready+c.Unacked+c.Delayed+c.Held != int64(len(m.entered)) {
		m.t.Fatalf("the queue has %+v, want %d messages", c, len(m.entered))
	}
	var want, most time.Duration
	for _, entered := range m.entered {
		want = max(want, time.Duration(m.now-entered))
		most = want
		if m.retries {
			most += max(want/10, time.Second)
		}
	}
	if age := m.age(m.q); age < want || age > most {
		m.t.Fatalf("the oldest of %+v is %v old, want %v to %v", m.q.Counts(), age, want, most)
	}
	if m.random.IntN(10) == 0 {
		for _, s := range m.browse(m.q) {
			m.wantEntered(s.Message, s.EnteredAt)
		}
	}
}

func TestTheOldestAgeIsRightAfterARestartWithoutAnyRead(t *testing.T) {
	const keys, perKey = 300, 10
	r := newRig(t, 256<<20)
	plain, keyed := r.declare(), r.declare(number("x-key-concurrency", 1), message.Field{Name: "x-key-fair", Value: message.Bool(true)})
	for i := range keys * perKey {
		r.publish(plain, persistent.WithSentAt(int64(1+i)), "m")
		r.publish(keyed, ofKey(persistent, i%keys), "m")
		r.now += int64(time.Second)
	}
	// Each key has eight messages staged, so those that are left are all parked.
	for range keys * 8 {
		r.get(plain, true)
		d, _ := r.get(keyed, false)
		r.change(keyed, func() { keyed.Settle(nil, d.Ref, queue.Acked, r.now) })
	}
	r.restart(false)
	r.now += int64(time.Hour)
	for _, q := range r.queues {
		r.wantAge(q, "after the restart", time.Hour+keys*(perKey-8)*time.Second)
	}
	if got := plain.HeadTimestamp(); got != keys*8+1 || r.store.Resident() > 0 {
		t.Errorf("the head's timestamp is %d, with %d bytes of messages in memory", got, r.store.Resident())
	}
}

func TestFindingTheNextOldestKeepsNoMessageInMemory(t *testing.T) {
	r := newRig(t, 256<<20)
	q := r.declare()
	body := func(i int) string { return fmt.Sprintf("%40000d", i) }
	for i := range 5 {
		r.publish(q, persistent.WithSentAt(int64(100+i)), body(i))
		r.now += int64(time.Minute)
	}
	r.shed()
	for i := range 5 {
		r.wantAge(q, fmt.Sprintf("after %d deletions", i), time.Duration(5-i)*time.Minute)
		if got := q.HeadTimestamp(); got != int64(100+i) || r.store.Resident() > 0 {
			t.Errorf("after %d deletions the head's timestamp is %d, with %d bytes in memory", i, got, r.store.Resident())
		}
		r.removeReady(q, body(i))
		r.rest()
	}
	r.wantAge(q, "at the end", 0)
}

func TestAMessageThatIsRetriedForEverShowsItsAge(t *testing.T) {
	r := newRig(t, 256<<20)
	q := r.declare()
	r.publish(q, persistent, "poison")
	later := queue.Settlement{Outcome: queue.Failed, Wait: time.Minute, HasWait: true}
	for round := range 60 {
		r.publish(q, persistent, "fails once")
		for d, found := r.get(q, false); found; d, found = r.get(q, false) {
			outcome := later
			if d.Redelivered && d.Message.Body() != "poison" {
				outcome.Outcome = queue.Acked
			}
			r.change(q, func() { q.Apply(nil, d.Ref, d.Message, outcome, r.now) })
		}
		if round%20 == 19 {
			r.restart(false)
		}
		r.wantAge(q, "while it waits", time.Duration(round)*time.Minute)
		r.wait(time.Minute)
		r.wantAge(q, "when it is due", time.Duration(round+1)*time.Minute)
	}
}

func TestAMessageThatEntersAfterAStepBackOfTheClockIsTheOldest(t *testing.T) {
	r := newRig(t, 256<<20)
	q := r.declare()
	r.publish(q, persistent, "before")
	r.now -= int64(time.Hour)
	r.wantAge(q, "after the step", 0)
	r.publish(q, persistent, "after")
	r.now += int64(time.Minute)
	r.restart(false)
	r.wantAge(q, "a minute later", time.Minute)
}

// The cases are what RabbitMQ 4.2 answers for a classic queue.
func TestTheHeadTimestampIsRabbitMQs(t *testing.T) {
	type sent struct{ timestamp, priority int }
	for name, c := range map[string]struct {
		messages      []sent
		unacked, want int
	}{
		"empty":                         {},
		"the head has none":             {[]sent{{0, 0}, {200, 0}}, 0, 0},
		"the head, and not the lowest":  {[]sent{{300, 0}, {100, 0}}, 0, 300},
		"an unacked one is lower":       {[]sent{{100, 0}, {200, 0}}, 1, 100},
		"the ready one is lower":        {[]sent{{300, 0}, {200, 0}, {100, 0}}, 1, 200},
		"the unacked one has none":      {[]sent{{0, 0}, {200, 0}}, 1, 200},
		"all are unacked":               {[]sent{{300, 0}, {100, 0}}, 2, 300},
		"the highest priority":          {[]sent{{100, 1}, {200, 5}}, 0, 200},
		"the highest priority has none": {[]sent{{100, 1}, {0, 5}}, 0, 0},
	} {
		r := newRig(t, 256<<20)
		q := r.declare(number("x-max-priority", 5))
		for _, m := range c.messages {
			properties := withPriority(m.priority)
			if m.timestamp != 0 {
				properties = properties.WithSentAt(int64(m.timestamp))
			}
			r.publish(q, properties, "m")
		}
		for range c.unacked {
			r.get(q, false)
		}
		inMemory := q.HeadTimestamp()
		r.shed()
		if pagedOut := q.HeadTimestamp(); inMemory != int64(c.want) || pagedOut != inMemory {
			t.Errorf("%s: %d in memory and %d paged out, want %d", name, inMemory, pagedOut, c.want)
		}
	}
}
