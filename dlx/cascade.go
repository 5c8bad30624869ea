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

// Multiplies reports whether a letter, after so many Overflows, must be kept from so many full
// queues that would dead-letter in their turn. It supposes that each earlier step was as wide
// as this one. That needs no count of the cascade, so a crash changes nothing about it.
func Multiplies(overflows, fullQueues int) bool {
	if overflows == 0 || fullQueues < 2 {
		return false
	}
	letters := fullQueues
	for range overflows {
		letters *= fullQueues
		if letters > CascadeLimit {
			return true
		}
	}
	return false
}
