package exchange

import (
	"iter"

	"github.com/cairnmq/cairnmq/binding"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

// maxReach bounds the destinations that MayReach looks at, since its caller keeps the graph from changing.
const maxReach = 256

// reach yields an exchange and all that some message could get to from it, each with how many have been
// found so far. Keys, unless nil, are the message's routing keys, and nothing else is known of it. An
// exchange is yielded before its bindings are followed, so the caller can stop short of a long step.
func (g *Graph[Q]) reach(from *Exchange[Q], keys []string) iter.Seq2[target[Q], int] {
	return func(yield func(target[Q], int) bool) {
		reached := binding.Matches[target[Q]]{Absent: g.gone}
		reached.Add(target[Q]{exchange: from})
		for i := 0; i < len(reached.All()) && yield(reached.All()[i], len(reached.All())); i++ {
			switch x := reached.All()[i].exchange; {
			case x == nil:
			case keys != nil && (x.routesByKey() || x.routing() == typeFanout):
				g.match(x, message.New("", keys[0], message.Properties{}, ""), keys, &reached)
			default:
				g.matchAny(x, &reached)
			}
		}
	}
}

func (x *Exchange[Q]) routesByKey() bool {
	return x.routing() == typeDirect || x.routing() == typeTopic
}

// matchAny is match for a message of which nothing is known. It leaves out MQTT's filters.
func (g *Graph[Q]) matchAny(x *Exchange[Q], reached *binding.Matches[target[Q]]) {
	for b := range (Listing[Q]{x.outgoing, g.gone}).All {
		reached.Add(b.Destination.target())
	}
	if alternate := g.exchanges[x.alternate]; alternate != nil && x.alternate != "" {
		reached.Add(target[Q]{exchange: alternate})
	}
}

// MayReach reports whether some message could get from an exchange to a queue. Keys, unless
// nil, are the message's routing keys. Where the walk would be long, it says that one could.
func (g *Graph[Q]) MayReach(from *Exchange[Q], keys []string) bool {
	if from == g.defaultExchange && keys == nil {
		return true
	}
	for to, found := range g.reach(from, keys) {
		switch x := to.exchange; {
		case x == nil || found > maxReach:
			return true
		case keys != nil && x.routesByKey(): // which is a lookup, however many bindings it has
		case x.filters != nil || len(x.outgoing) > maxReach:
			return true
		}
	}
	return false
}

// QueuesInReach returns the queues that some message could reach from an exchange: one
// with that routing key, or with any key if it is nil. The default exchange has no
// bindings to go by, so from there it finds a queue only by a key.
func (g *Graph[Q]) QueuesInReach(from *Exchange[Q], key *string) (queues []Q) {
	var keys []string
	if key != nil {
		keys = []string{*key}
	}
	for to := range g.reach(from, keys) {
		if to.exchange == nil {
			queues = append(queues, to.queue)
		}
	}
	return queues
}
