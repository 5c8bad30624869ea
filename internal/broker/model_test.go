package broker

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

// Every wait is a whole number of beats, and each operation has its own tick
// within the beat. So unrelated events never coincide, and their order is defined.
const (
	beat     = 10 * time.Second
	tick     = 10 * time.Millisecond
	modelOps = 300

	never = time.Duration(math.MaxInt64)
)

// modelled is a message in the model. Times count from the start of the test.
type modelled struct {
	id, key                  string
	size, priority, attempts int
	transient, retried       bool
	sequence, arrival        int // a retry changes only the first
	ttl, deadline, due       time.Duration
	delivery                 Got
}

// model is one queue, written for plainness.
type model struct {
	quorum, exponential                             bool
	maxPriority, maxLength, maxBytes, deliveryLimit int
	overflow, retryType                             string
	ttl                                             time.Duration

	now                                       time.Duration
	sequence                                  int
	scheduled, held, ready, unacked, retrying []*modelled
	dead                                      []string
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func newModel(random *rand.Rand) *model {
	return &model{
		quorum: random.IntN(4) == 0, exponential: random.IntN(2) == 0, maxPriority: pick(random, 1, 3),
		maxLength: pick(random, 4, 12, 1000), maxBytes: pick(random, 70_000, 1<<30), deliveryLimit: pick(random, 1, 3, 1000),
		overflow:  pick(random, "drop-head", "reject-publish", "reject-publish-dlx"),
		retryType: pick(random, "disabled", "all", "all", "failed", "returned"),
		ttl:       pick(random, 9*beat, 1000*beat),
	}
}

func millis(d time.Duration) int { return int(d.Milliseconds()) }

func (m *model) arguments() []any {
	return deadLettersTo("dead",
		"x-queue-type", map[bool]string{false: "classic", true: "quorum"}[m.quorum],
		"x-max-priority", m.maxPriority, "x-message-ttl", millis(m.ttl), "x-delivery-limit", m.deliveryLimit,
		"x-max-length", m.maxLength, "x-max-length-bytes", m.maxBytes, "x-overflow", m.overflow,
		"x-delayed-retry-type", m.retryType, "x-delayed-retry-min", millis(beat), "x-delayed-retry-max", millis(5*beat),
		"x-delayed-retry-backoff", map[bool]string{false: "linear", true: "exponential"}[m.exponential])
}

// extract removes and returns the messages that match.
func extract(from *[]*modelled, matches func(*modelled) bool) (taken []*modelled) {
	*from = slices.DeleteFunc(*from, func(e *modelled) bool {
		if matches(e) {
			taken = append(taken, e)
		}
		return matches(e)
	})
	return taken
}

func (m *model) die(reason string, dead ...*modelled) {
	for _, e := range dead {
		name := e.id
		if e.key != "" {
			name += fmt.Sprintf(" %s=%s", keyHeaders[0], e.key)
		}
		m.dead = append(m.dead, fmt.Sprintf("%s (%s in q x1)", name, reason))
	}
}

func (m *model) within(moreCount, moreBytes int) bool {
	for _, e := range m.ready {
		moreBytes += e.size
	}
	return len(m.ready)+moreCount <= m.maxLength && moreBytes <= m.maxBytes
}

func (m *model) append(e *modelled) {
	m.sequence++
	e.sequence, m.ready = m.sequence, append(m.ready, e)
}

func (m *model) admit(e *modelled) {
	e.deadline = m.now + min(e.ttl, m.ttl)
	m.append(e)
	e.arrival = e.sequence
}

func (m *model) offer(e *modelled) (accepted bool) {
	accepted = m.overflow == "drop-head" || len(m.held) == 0 && m.within(1, e.size)
	if accepted {
		m.admit(e)
	}
	return accepted
}

// rest does all that is due, and leaves the ready messages in order of delivery.
func (m *model) rest() {
	expired := func(e *modelled) bool { return e.deadline <= m.now }
	due := func(e *modelled) bool { return e.due <= m.now }
	m.die("expired", extract(&m.ready, expired)...)
	m.die("expired", extract(&m.retrying, expired)...)
	for _, e := range extract(&m.retrying, due) {
		e.retried = true
		m.append(e)
	}
	for _, e := range extract(&m.scheduled, due) {
		if !m.offer(e) {
			m.held = append(m.held, e)
		}
	}
	for ; len(m.held) > 0 && m.within(1, m.held[0].size); m.held = m.held[1:] {
		m.admit(m.held[0])
	}
	fresh := map[bool]int{false: 1}
	slices.SortFunc(m.ready, func(a, b *modelled) int {
		return cmp.Or(b.priority-a.priority, fresh[a.retried]-fresh[b.retried], a.sequence-b.sequence)
	})
	for m.overflow == "drop-head" && !m.within(0, 0) {
		lowest := m.ready[len(m.ready)-1].priority
		i := slices.IndexFunc(m.ready, func(e *modelled) bool { return e.priority == lowest })
		m.die("maxlen", m.ready[i])
		m.ready = slices.Delete(m.ready, i, i+1)
	}
}

func (m *model) nextEvent() time.Duration {
	next := never
	for _, e := range slices.Concat(m.ready, m.retrying) {
		next = min(next, e.deadline)
	}
	for _, e := range slices.Concat(m.scheduled, m.retrying) {
		next = min(next, e.due)
	}
	return next
}

func (m *model) settle(e *modelled, outcome queue.Outcome) {
	if outcome == queue.Discarded {
		m.die("rejected", e)
	}
	if outcome == queue.Discarded || outcome == queue.Acked {
		return
	}
	e.attempts++
	factor := e.attempts
	if m.exponential {
		factor = 1 << min(e.attempts-1, 10)
	}
	switch kind := map[queue.Outcome]string{queue.Failed: "failed", queue.Returned: "returned"}[outcome]; {
	case e.attempts > m.deliveryLimit:
		m.die("delivery_limit", e)
	case m.retryType == "all" || m.retryType == kind:
		e.due, m.retrying = m.now+time.Duration(min(factor, 5))*beat, append(m.retrying, e)
	default:
		m.ready = append(m.ready, e)
	}
}

// trial does the same to a broker and to a model.
type trial struct {
	*rig
	model     *model
	random    *rand.Rand
	published int
	keyCount  int // 0 for a queue without keys
}

func TestAQueueAgreesWithAPlainModel(t *testing.T) {
	for seed := range seeds(18) {
		budget := []int64{roomyBudget, 100 << 10, tinyBudget}[seed%3]
		t.Run(fmt.Sprintf("seed %d, budget %d", seed, budget), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 2))
			x := &trial{rig: newRig(t, budget), model: newModel(random), random: random}
			t.Log(x.model.arguments())
			x.declare("dead")
			x.declare("q", x.model.arguments()...)
			for range modelOps {
				x.model.now += tick
				x.clock.Add(int64(tick))
				x.operate()
				x.compare()
			}
			for len(x.model.ready) > 0 {
				x.take()
				x.compare()
			}
		})
	}
}

func (x *trial) operate() {
	switch n := x.random.IntN(100); {
	case n < 20:
		x.publishSome()
	case n < 28:
		x.publishLater()
	case n < 33:
		x.look()
	case n < 60:
		x.take()
	case n < 84:
		x.settleSome()
	case n < 96:
		x.wait(time.Duration(1+x.random.IntN(3)) * beat)
	case n < 97:
		x.purge()
	default:
		x.stopAndStart(x.random.IntN(2) == 0)
	}
}

func (x *trial) compare() {
	m := x.model
	x.quiesce()
	m.rest()
	want := queue.Counts{Ready: int64(len(m.ready)), Unacked: int64(len(m.unacked)), Delayed: int64(len(m.retrying)), Held: int64(len(m.held))}
	if got, _ := x.counts("q"); got != want || x.Scheduled.Count()[""] != int64(len(m.scheduled)) {
		x.t.Fatalf("at %v: %+v and %v scheduled, want %+v and %d", m.now, got, x.Scheduled.Count(), want, len(m.scheduled))
	}
	dead := describeAll(x.drain("dead"))
	slices.Sort(dead)
	slices.Sort(m.dead)
	if !slices.Equal(dead, m.dead) {
		x.t.Fatalf("at %v: dead letters %v, want %v", m.now, dead, m.dead)
	}
	m.dead = nil
}

func (x *trial) newMessage(properties message.Properties) (*modelled, message.Message) {
	x.published++
	e := &modelled{
		id: strconv.Itoa(x.published), size: pick(x.random, 8, 8, 900, 900, 30_000), priority: x.random.IntN(4),
		transient: x.random.IntN(4) == 0, ttl: pick(x.random, never, never, beat, 2*beat, 4*beat, 12*beat),
	}
	properties = properties.WithOctet(message.Priority, byte(e.priority))
	e.priority = min(e.priority, x.model.maxPriority)
	if x.keyCount > 0 && x.random.IntN(10) > 0 {
		e.key = strconv.Itoa(pick(x.random, 0, x.random.IntN(x.keyCount)))
		properties = properties.WithHeaders(properties.Headers().With(message.Field{Name: keyHeaders[0], Value: message.String(e.key)}))
	}
	if !e.transient {
		properties = properties.WithPersistence()
	}
	if e.ttl != never {
		properties = properties.WithText(message.Expiration, strconv.Itoa(millis(e.ttl)))
	}
	return e, message.New("", "q", properties, padded(e.id, e.size))
}

func (x *trial) publishSome() {
	var burst []message.Message
	var accepted []bool
	for range 1 + x.random.IntN(5) {
		e, m := x.newMessage(message.Properties{})
		ok := x.model.offer(e)
		burst, accepted = append(burst, m), append(accepted, ok)
		if !ok && x.model.overflow == "reject-publish-dlx" {
			x.model.die("maxlen", e)
		}
	}
	for i, published := range x.send(burst...) {
		if published.Refused == accepted[i] {
			x.t.Fatalf("at %v: refusal of %s is %t", x.model.now, idOf(burst[i]), published.Refused)
		}
	}
}

func (x *trial) publishLater() {
	delay := time.Duration(1+x.random.IntN(4)) * beat
	e, m := x.newMessage(message.Properties{}.WithHeaders(table("x-deliver-in", millis(delay))))
	e.due, x.model.scheduled = x.model.now+delay, append(x.model.scheduled, e)
	x.send(m)
}

func (x *trial) look() {
	var want []string
	for _, e := range x.model.ready {
		want = append(want, e.id)
	}
	x.wantReady("q", pick(x.random, 1, 4, 1000), want...)
}

func (x *trial) take() {
	m := x.model
	got, ok := x.get("q")
	if ok != (len(m.ready) > 0) {
		x.t.Fatalf("at %v: get reported %t with %d ready", m.now, ok, len(m.ready))
	}
	if ok {
		x.hold(0, got)
	}
}

// hold wants a delivery to be one of the model's ready messages, which is then unacked.
func (x *trial) hold(i int, got Got) {
	m := x.model
	e := m.ready[i]
	attempts, _ := got.Message.Headers().Get("x-delivery-count").Int()
	if got.Message.Body() != padded(e.id, e.size) || int(attempts) != e.attempts || e.delivery.From != nil && !got.Redelivered {
		x.t.Fatalf("at %v: got %s, want %s after %d attempts", m.now, describe(got), e.id, e.attempts)
	}
	e.delivery, m.ready, m.unacked = got, slices.Delete(m.ready, i, i+1), append(m.unacked, e)
}

func (x *trial) settleSome() {
	m, batch := x.model, x.NewBatch()
	defer batch.End()
	for range min(1+x.random.IntN(3), len(m.unacked)) {
		i, outcome := x.random.IntN(len(m.unacked)), pick(x.random, queue.Acked, queue.Discarded, queue.Returned, queue.Returned, queue.Failed, queue.Failed)
		e := m.unacked[i]
		batch.Settle(e.delivery.From, outcome, e.delivery.Ref)
		m.unacked = slices.Delete(m.unacked, i, i+1)
		m.settle(e, outcome)
	}
}

// wait stops at each event on the way.
func (x *trial) wait(d time.Duration) {
	m := x.model
	for end := m.now + d; m.now < end; {
		next := min(m.nextEvent(), end)
		x.clock.Add(int64(next - m.now))
		m.now = next
		x.compare()
	}
}

func (x *trial) purge() {
	m := x.model
	if purged, err := x.Backlog.Purge("q"); err != nil || purged.Ready != int64(len(m.ready)) {
		x.t.Fatalf("at %v: purged %d of %d: %v", m.now, purged.Ready, len(m.ready), err)
	}
	m.ready, m.retrying = nil, nil
}

func (x *trial) stopAndStart(cutPower bool) {
	m := x.model
	// At the start, their expiry would race with the length limit.
	for _, e := range extract(&m.unacked, func(e *modelled) bool { return e.deadline <= m.now }) {
		x.settle(queue.Acked, e.delivery)
	}
	x.quiesce()
	x.restart(cutPower, 0)
	m.ready, m.unacked = append(m.ready, m.unacked...), nil
	extract(&m.ready, func(e *modelled) bool { return e.transient && !m.quorum })
}
