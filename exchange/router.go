package exchange

import (
	"slices"
	"weak"

	"github.com/cairnmq/cairnmq/binding"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

// narrowRoute is the most destinations that an idle Router keeps memory for,
// beyond its last results.
const narrowRoute = 128

// Router finds the queues of one message after another, reusing its memory.
// The zero value is ready. Its results are valid until the next Route.
type Router[Q comparable] struct {
	// Queues holds each queue that the message reached, once.
	Queues []Q
	// Delaying holds the delayed exchanges at which the message has to wait.
	Delaying []*Exchange[Q]
	// Tapped holds the exchanges so marked that it passed.
	Tapped []*Exchange[Q]

	narrowQueues []Q
	// Scratch that a wide route has grown moves from kept to lent. A busy
	// Router finds it there again; from an idle one the collector takes it.
	kept *scratch[Q]
	lent weak.Pointer[scratch[Q]]
}

type scratch[Q comparable] struct {
	reached    binding.Matches[target[Q]]
	wideQueues []Q
}

// Route follows a message from an exchange through exchange bindings and
// alternates. keys is its routing key followed by any CC and BCC keys. If
// delayed is set, the message stops at each delayed exchange that it reaches;
// otherwise those route as their x-delayed-type.
func (r *Router[Q]) Route(g *Graph[Q], from *Exchange[Q], m message.Message, keys []string, delayed bool) {
	r.Delaying, r.Tapped = r.Delaying[:0], r.Tapped[:0]
	if from == g.defaultExchange && len(keys) == 1 {
		// The commonest route has nothing to walk and nothing that could repeat.
		r.Queues = r.narrowQueues[:0]
		if q, ok := g.queueNamed(keys[0]); ok {
			r.Queues = append(r.Queues, q)
			r.narrowQueues = r.Queues
		}
		return
	}

	s := r.takeScratch()
	s.reached.Absent = g.gone
	// The destinations reached are also the work list. None is listed twice,
	// so each exchange is visited once and cycles end.
	for x, next := from, 0; x != nil; x, next = nextExchange(s.reached.All(), next, from) {
		if delayed && x.Type == typeDelayed {
			r.Delaying = append(r.Delaying, x)
			continue
		}
		g.match(x, m, keys, &s.reached)
		if x.Tapped {
			r.Tapped = append(r.Tapped, x)
		}
	}
	r.collectQueues(s)
	r.returnScratch(s)
}

// nextExchange returns the first exchange in reached[at:] but the one that the
// route began with, or nil, and the position after it.
func nextExchange[Q comparable](reached []target[Q], at int, start *Exchange[Q]) (*Exchange[Q], int) {
	for ; at < len(reached); at++ {
		if x := reached[at].exchange; x != nil && x != start {
			return x, at + 1
		}
	}
	return nil, at
}

// match adds the destinations that are one step from an exchange.
func (g *Graph[Q]) match(x *Exchange[Q], m message.Message, keys []string, reached *binding.Matches[target[Q]]) {
	if x == g.defaultExchange {
		for _, key := range keys {
			if q, ok := g.queueNamed(key); ok {
				reached.Add(target[Q]{queue: q})
			}
		}
		return
	}
	filtered := x.filters != nil && x.filters.Match(m, keys, reached)
	if x.matcher.Match(m, keys, reached) || filtered || x.alternate == "" {
		return
	}
	if alternate := g.exchanges[x.alternate]; alternate != nil {
		reached.Add(target[Q]{exchange: alternate})
	}
}

func (r *Router[Q]) collectQueues(s *scratch[Q]) {
	reached, buffer := s.reached.All(), &r.narrowQueues
	if len(reached) > narrowRoute {
		buffer = &s.wideQueues
	}
	queues := slices.Grow((*buffer)[:0], len(reached))
	for _, to := range reached {
		if to.exchange == nil {
			queues = append(queues, to.queue)
		}
	}
	r.Queues, *buffer = queues, queues
}

func (r *Router[Q]) takeScratch() *scratch[Q] {
	if r.kept != nil {
		return r.kept
	}
	if s := r.lent.Value(); s != nil {
		return s
	}
	r.kept = new(scratch[Q])
	return r.kept
}

func (r *Router[Q]) returnScratch(s *scratch[Q]) {
	s.reached.Reset()
	if s == r.kept && s.reached.Capacity() > narrowRoute {
		r.kept, r.lent = nil, weak.Make(s)
	}
}
