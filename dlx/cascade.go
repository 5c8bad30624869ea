package dlx

import "github.com/cairnmq/cairnmq/internal/base/message"

// CascadeLimit bounds the letters that overflow may make of one message, in one generation.
//
// When full queues dead-letter to each other, letters multiply: each one overflows several
// queues, and so becomes several. Cycles ends every such chain, but nine queues on one
// fanout would make a million letters first, and twelve a billion.
const CascadeLimit = 10_000

// Overflows returns how many queues in a row a letter has overflowed, counting back from its last death.
func Overflows(letter message.Message) (count int) {
	for item := range history(letter).Items() {
		death, _ := item.Table()
		if death.Get(reasonField) != message.String(string(MaxLen)) {
			break
		}
		count++
	}
	return count
}

// longCascade is how many overflows in a row make a cascade suspect even without a loop.
const longCascade = 4

// Cascade is what is known of the overflows that have led to a letter. It needs
// no count of the other letters, so a crash changes nothing about it.
type Cascade struct {
	// Overflows is as that function returns it.
	Overflows int
	// Loops is true if the letter is being routed back to a queue where it has died, among others.
	Loops bool
}

// Multiplies reports whether the letter must be kept from so many full queues that would dead-letter in
// their turn. It supposes that each earlier step was as wide as this one. A short cascade
// without a loop is never cut, since a wide fan-out to full queues is then an ordinary thing.
func (c Cascade) Multiplies(fullQueues int) bool {
	if fullQueues < 2 || !c.Loops && c.Overflows < longCascade {
		return false
	}
	letters := fullQueues
	for range c.Overflows {
		letters *= fullQueues
		if letters > CascadeLimit {
			return true
		}
	}
	return false
}
