package mailbox

import "github.com/cairnmq/cairnmq/store"

// terms is how a waiting message is to be sent, and why. The lane keeps them in
// place of a count of attempts, and the commonest as 0, which takes no room on disk.
type terms struct {
	qos    byte
	retain bool
	// shared came by a shared subscription, and replayed is a retained message for a new one.
	shared, replayed bool
	// number is that of the subscription that brought either, or 0 if it has none.
	number uint32
	// local is a message of the client's own that some subscription passed over for No Local.
	local bool
	// begun is set once its delivery has begun, where a restart must know that. See markBegun.
	begun bool
}

const (
	qosBits = 3

	retainBit, sharedBit, localBit, replayedBit, begunBit = 1 << 2, 1 << 3, 1 << 4, 1 << 5, 1 << 6

	numberShift = 7
	maxNumber   = 1<<(32-numberShift) - 1
)

func bitIf(set bool, bit uint32) uint32 {
	if set {
		return bit
	}
	return 0
}

func (t terms) pack() uint32 {
	return uint32(t.qos^1) | bitIf(t.retain, retainBit) | bitIf(t.shared, sharedBit) | bitIf(t.local, localBit) |
		bitIf(t.replayed, replayedBit) | bitIf(t.begun, begunBit) | t.number<<numberShift
}

func termsOf(ref store.Ref) terms {
	packed := ref.Attempts()
	return terms{
		qos: byte(packed&qosBits) ^ 1, retain: packed&retainBit != 0, shared: packed&sharedBit != 0, local: packed&localBit != 0,
		replayed: packed&replayedBit != 0, begun: packed&begunBit != 0, number: packed >> numberShift,
	}
}
