package binding

import (
	"math"
	"strconv"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

// NewConsistentHash returns a matcher that gives each message to one destination,
// chosen by the first routing key or, if header is not empty, by that header.
// A binding's key is its weight; a destination bound twice has the greater one.
//
// It uses weighted rendezvous hashing: each binding draws a time from the
// message's hash and its own name, and the earliest wins. No draw depends on
// another binding, so their order is irrelevant, and a change moves only the
// keys that the changed binding wins or had won.
func NewConsistentHash[D comparable](header string) Matcher[D] {
	return &consistentHash[D]{header: header}
}

type consistentHash[D comparable] struct {
	header     string
	contenders bag[contender[D]]
}

type contender[D comparable] struct {
	destination D
	nameHash    uint64
	weight      float64
}

func contenderOf[D comparable](b Binding[D]) (contender[D], error) {
	weight, err := strconv.ParseInt(b.Key, 10, 64)
	if err != nil {
		return contender[D]{}, fault.Precondition.Errorf("The binding key must be an integer: %q", b.Key)
	}
	if weight <= 0 {
		return contender[D]{}, fault.Precondition.Errorf("The binding key must be greater than 0")
	}
	return contender[D]{b.Destination, scramble(hashText(b.Name)), float64(weight)}, nil
}

func (c *consistentHash[D]) Add(b Binding[D]) error {
	added, err := contenderOf(b)
	if err == nil {
		c.contenders.add(added)
	}
	return err
}

func (c *consistentHash[D]) Remove(b Binding[D]) {
	removed, _ := contenderOf(b) // Add has accepted it
	c.contenders.remove(removed)
}

func (c *consistentHash[D]) Match(m message.Message, keys []string, found *Matches[D]) bool {
	if c.contenders.empty() {
		return false
	}
	subject := message.String(keys[0])
	if c.header != "" {
		subject = m.Headers().Get(c.header)
	}
	destination, won := c.winner(hashValue(subject), found)
	if won {
		found.Add(destination)
	}
	return won
}

// winner draws exponential times at rates equal to the weights, which makes
// each contender the earliest in proportion to its weight.
func (c *consistentHash[D]) winner(hash uint64, found *Matches[D]) (destination D, won bool) {
	earliest := math.Inf(1)
	for _, candidate := range c.contenders.items {
		uniform := float64(scramble(hash^candidate.nameHash)>>11) / (1 << 53)
		// As -ln(1-u) >= u, most contenders lose without taking the logarithm.
		if uniform >= earliest*candidate.weight {
			continue
		}
		if drawn := -math.Log1p(-uniform) / candidate.weight; drawn < earliest && !found.isAbsent(candidate.destination) {
			destination, earliest, won = candidate.destination, drawn, true
		}
	}
	return destination, won
}

// The hashes below decide which queue holds a key's messages. Changing one would
// break the order of those messages across an upgrade.

// hashValue gives the same hash to values that are Equal. Messages that lack the
// header hash alike, as do those whose header is a decimal.
func hashValue(value message.Value) (hash uint64) {
	if text, ok := value.Text(); ok {
		return hashText(text)
	}
	if n, ok := value.Int(); ok {
		return uint64(n)
	}
	if seconds, ok := value.Timestamp(); ok {
		return uint64(seconds)
	}
	if f, ok := value.Float(); ok && f != 0 {
		return math.Float64bits(f)
	}
	if truth, _ := value.Bool(); truth {
		return 1
	}
	if table, ok := value.Table(); ok {
		return hashText(table.Encoded())
	}
	for item := range value.Items() {
		hash = scramble(hash+1) ^ hashValue(item)
	}
	return hash
}

// hashText is 64-bit FNV-1a.
func hashText(text string) uint64 {
	hash := uint64(0xcbf29ce484222325)
	for i := range len(text) {
		hash = (hash ^ uint64(text[i])) * 0x100000001b3
	}
	return hash
}

// scramble is SplitMix64's output function: each bit in affects every bit out.
func scramble(n uint64) uint64 {
	n = (n ^ n>>30) * 0xbf58476d1ce4e5b9
	n = (n ^ n>>27) * 0x94d049bb133111eb
	return n ^ n>>31
}
