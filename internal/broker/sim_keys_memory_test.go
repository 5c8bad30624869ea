package broker

import (
	"time"

	"github.com/cairnmq/cairnmq/internal/base/budget"
)

// In half of the seeds with keys, other queues now and then take nearly all the memory for
// keys, also over a restart. A worker may idle meanwhile, but every order and limit must hold.

const (
	simKeyShare = 1 << 20
	// A small queue may go half as far again as the share. This leaves it room for a few keys.
	simKeyCrowd = simKeyShare*3/2 - 1500
)

func (s *simulation) newShares() *budget.Shares {
	shares := &budget.Shares{}
	shares.Keys.Limit = simKeyShare
	if s.keysCrowded {
		shares.Keys.Charge(simKeyCrowd)
	}
	return shares
}

func (s *simulation) crowdKeysAtRandom() {
	if s.seed%16 >= 8 && s.chance(10) {
		s.crowdKeys(!s.keysCrowded)
	}
}

func (s *simulation) crowdKeys(crowded bool) {
	if crowded == s.keysCrowded {
		return
	}
	s.trace("the share for keys is crowded: %v", crowded)
	s.keysCrowded = crowded
	if share := &s.broker.Shares().Keys; crowded {
		share.Charge(simKeyCrowd)
	} else {
		share.Refund(simKeyCrowd)
		// A queue that found no room looks again 100 ms later, by the clock as it was then.
		s.stepForward(time.Duration(max(s.latestTime-s.clock.Load(), 0)) + 100*time.Millisecond)
	}
}
