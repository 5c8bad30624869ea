package exchange

import (
	"github.com/cairnmq/cairnmq/binding"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

// maxReach bounds the destinations that MayReach looks at, since its caller keeps the graph from changing.
const maxReach = 256

// MayReach reports whether some message could get from an exchange to a queue. Keys, unless
// nil, are the message's routing keys. Where the walk would be long, it says that one could.
func (g *Graph[Q]) MayReach(from *Exchange[Q], keys []string) bool {
	if from == g.defaultExchange && keys == nil {
		return true
	}
	reached := binding.Matches[target[Q]]{Absent: g.gone}
	reached.Add(target[Q]{exchange: from})
	for i := 0; i < len(reached.All()); i++ {
		switch x := reached.All()[i].exchange; {
		case x == nil || len(reached.All()) > maxReach:
			return true
		case keys != nil && (x.routing() == typeDirect || x.routing() == typeTopic):
			g.match(x, message.New("", keys[0], message.Properties{}, ""), keys, &reached)
		case x.filters != nil || len(x.outgoing) > maxReach:
			return true
		default:
			g.matchAny(x, &reached)
		}
	}
	return false
}

// matchAny is match for a message of which nothing is known.
func (g *Graph[Q]) matchAny(x *Exchange[Q], reached *binding.Matches[target[Q]]) {
	for b := range (Listing[Q]{x.outgoing, g.gone}).All {
		reached.Add(b.Destination.target())
	}
	if alternate := g.exchanges[x.alternate]; alternate != nil && x.alternate != "" {
		reached.Add(target[Q]{exchange: alternate})
	}
}
