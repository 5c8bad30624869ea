package broker

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/queue"
)

const (
	simStream    = "s"
	journalQueue = "journal"
	// longestWait is above every delay, back-off and lease, and all the steps back of one seed.
	longestWait = 10 * time.Minute
	noLimit     = 1 << 20
)

// family is a queue and the one that takes its dead letters. Whatever the broker
// does by itself moves a message within its family, so only a client can change their sum.
type family struct {
	work, dead               string
	durable, quorum          bool
	atLeastOnce              bool
	overflow, retryType      string
	maxLength, maxDead       int
	maxPriority, maxAttempts int
	ttl                      time.Duration
	limited                  *limitedQueue // nil in a seed without keys
}

const shortestRetry, longestRetry = time.Second, 4 * time.Second

func (f *family) String() string { return f.work }

func (f *family) deadRoute() Binding { return Binding{Source: "dlx", Destination: f.dead, Key: f.work} }

func (f *family) retries(outcome queue.Outcome) bool {
	kind, requeued := map[queue.Outcome]string{queue.Failed: "failed", queue.Returned: "returned"}[outcome]
	return requeued && (f.retryType == "all" || f.retryType == kind)
}

func (f *family) specs() []queue.Spec {
	kind := map[bool]string{false: "classic", true: "quorum"}[f.quorum]
	return []queue.Spec{
		{Name: f.dead, Durable: f.durable, Arguments: table(
			"x-queue-type", kind, "x-delivery-limit", -1, "x-max-length", f.maxDead, "x-overflow", "reject-publish")},
		{Name: f.work, Durable: f.durable, Arguments: table(slices.Concat(f.ttlArguments(), f.limited.arguments(), []any{
			"x-queue-type", kind, "x-delivery-limit", f.maxAttempts, "x-max-length", f.maxLength, "x-overflow", f.overflow,
			"x-max-priority", f.maxPriority, "x-dead-letter-exchange", "dlx", "x-dead-letter-routing-key", f.work,
			"x-dead-letter-strategy", map[bool]string{false: "at-most-once", true: "at-least-once"}[f.atLeastOnce],
			"x-delayed-retry-type", f.retryType, "x-delayed-retry-min", millis(shortestRetry), "x-delayed-retry-max", millis(longestRetry),
		})...)},
	}
}

func (f *family) ttlArguments() []any {
	if f.ttl == never {
		return nil
	}
	return []any{"x-message-ttl", millis(f.ttl)}
}

// simTopology is what the clients have declared.
type simTopology struct {
	families []*family
	bindings []Binding
	// transients says that some messages are not persistent.
	transients bool
	// allExpire says that every message has a TTL.
	allExpire bool
}

var simKeys = []string{"a.x", "a.y", "b.x"}

func (s *simulation) buildTopology() {
	s.transients, s.allExpire = s.chance(35), s.seed%7 == 3
	for _, spec := range []exchange.Spec{
		{Name: "dlx", Type: "direct"},
		{Name: "events", Type: "fanout"},
		{Name: "later", Type: "x-delayed-message", Arguments: table("x-delayed-type", "topic")},
	} {
		spec.Durable = true
		s.must(s.Topology.DeclareExchange(spec))
	}
	s.declare(journalQueue)
	s.declareIDQueues()
	s.declareTimer()
	s.declare(simStream, "x-queue-type", "stream", "x-stream-partitions", modelPartitions, "x-stream-max-segment-size-bytes", 30_000,
		"x-stream-handover-timeout", millis(24*time.Hour))
	s.must(s.setRoute(Binding{Source: "events", Destination: simStream}, true))
	s.must(s.setRoute(Binding{Source: "events", Destination: "amq.topic", ToExchange: true}, true))
	for i := range 1 + s.random.IntN(3) {
		s.families = append(s.families, s.newFamily(i))
		s.limit(s.families[i])
		s.trace("%+v", *s.families[i])
	}
	s.repairTopology()
}

func (s *simulation) newFamily(i int) *family {
	f := &family{
		work: fmt.Sprint("work", i), dead: fmt.Sprint("dead", i), durable: i == 0 || s.chance(75),
		overflow: "drop-head", retryType: "disabled", maxLength: pick(s.random, 3, 10, noLimit, noLimit), maxDead: noLimit,
		maxPriority: pick(s.random, 1, 2), maxAttempts: pick(s.random, 1, 3, noLimit), ttl: pick(s.random, never, never, 5*time.Second),
	}
	f.quorum = f.durable && s.chance(30)
	// A transient message outlasts a restart while it waits, and a client cannot tell which ones do.
	if s.transients && f.durable && !f.quorum {
		return f
	}
	f.retryType = pick(s.random, "disabled", "all", "all", "failed", "returned")
	f.atLeastOnce = s.chance(50)
	if f.atLeastOnce {
		f.maxDead = pick(s.random, 4, noLimit)
	}
	if i == 0 { // a publisher is not told which queue refused
		f.overflow = pick(s.random, "drop-head", "reject-publish", "reject-publish-dlx")
	}
	return f
}

// repairTopology declares the queues that are missing: new, deleted, or lost in a restart.
func (s *simulation) repairTopology() {
	for _, f := range s.families {
		for _, spec := range f.specs() {
			if _, exists := s.counts(spec.Name); exists {
				continue
			}
			s.forgetRoutesTo(spec.Name)
			_, err := s.Topology.DeclareQueue(spec)
			s.must(err)
			if spec.Name == f.dead {
				s.must(s.setRoute(f.deadRoute(), true))
			} else {
				s.must(s.setRoute(Binding{Source: "amq.topic", Destination: f.work, Key: pick(s.random, "#", "a.*")}, true))
				s.must(s.setRoute(s.randomRoute(f), true))
			}
			s.quiesce()
		}
	}
}

func (s *simulation) randomRoute(f *family) Binding {
	b := Binding{Source: pick(s.random, "amq.direct", "amq.topic", "later", "later", "events"), Destination: f.work}
	b.Key = pick(s.random, "#", "a.*", "*.x")
	if b.Source == "amq.direct" {
		b.Key = pick(s.random, simKeys...)
	}
	return b
}

func (s *simulation) setRoute(b Binding, bound bool) error {
	s.bindings = slices.DeleteFunc(s.bindings, func(other Binding) bool { return other == b })
	if !bound {
		return s.Topology.Unbind(b)
	}
	s.bindings = append(s.bindings, b)
	return s.Topology.Bind(b)
}

func (t *simTopology) forgetRoutesTo(name string) {
	t.bindings = slices.DeleteFunc(t.bindings, func(b Binding) bool { return b.Destination == name })
}

// leadsTo reports whether a message with that exchange and key reaches a queue.
func (t *simTopology) leadsTo(from, key, name string) bool {
	if from == "" {
		return key == name
	}
	return slices.ContainsFunc(t.bindings, func(b Binding) bool {
		// For keys of two words, a topic's pattern matches as a file's does.
		matches, _ := path.Match(strings.ReplaceAll(b.Key, "#", "*"), key)
		return b.Source == from && (matches || from == "events") && (b.Destination == name || b.ToExchange && t.leadsTo(b.Destination, key, name))
	})
}

func (t *simTopology) hasRoute(p *posting) bool {
	return t.leadsTo(p.exchange, p.key, simStream) || slices.ContainsFunc(t.families, func(f *family) bool { return t.leadsTo(p.exchange, p.key, f.work) })
}
