package exchange

import (
	"github.com/cairnmq/cairnmq/binding"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

// LeftUnused returns the auto-delete exchanges that RemoveQueue would take with a queue, and changes nothing.
func (g *Graph[Q]) LeftUnused(q Q) (unused []*Exchange[Q]) {
	lost := map[*Exchange[Q]]int{}
	for ends := []target[Q]{{queue: q}}; len(ends) > 0; ends = ends[1:] {
		for _, b := range g.incoming[ends[0]] {
			x := b.Source
			if lost[x]++; x.AutoDelete && lost[x] == len(x.outgoing) && g.exchanges[x.Name] == x {
				unused, ends = append(unused, x), append(ends, target[Q]{exchange: x})
			}
		}
	}
	return unused
}

// QueuesInReach returns the queues that some message could reach from an exchange: one
// with that routing key, or with any key if it is nil. The default exchange has no
// bindings to go by, so from there it finds a queue only by a key.
func (g *Graph[Q]) QueuesInReach(from *Exchange[Q], key *string) (queues []Q) {
	reached := binding.Matches[target[Q]]{Absent: g.gone}
	for x, next := from, 0; x != nil; x, next = nextExchange(reached.All(), next, from) {
		if routing := x.routing(); key != nil && routing != typeHeaders && routing != typeConsistentHash {
			g.match(x, message.New(x.Name, *key, message.Properties{}, ""), []string{*key}, &reached)
			continue
		}
		for _, b := range x.outgoing {
			reached.Add(b.Destination.target())
		}
		if alternate := g.exchanges[x.alternate]; x.alternate != "" && alternate != nil {
			reached.Add(target[Q]{exchange: alternate})
		}
	}
	for _, to := range reached.All() {
		if to.exchange == nil {
			queues = append(queues, to.queue)
		}
	}
	return queues
}
