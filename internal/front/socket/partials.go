package socket

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/budget"
)

// PartialTimeout is how long a message may take from its first bytes to its last.
const PartialTimeout = 5 * time.Minute

// Holder is a connection that holds memory for something unfinished.
type Holder interface {
	// Overdrawn closes it, and must not block.
	Overdrawn(reason string)
}

// Partials bounds the memory of half-received messages and open transactions. Past
// the budget it closes the connection that holds the most, and holds up nobody else.
type Partials struct {
	Budget int64
	// Share is charged for what is held. It may be that of other Partials too.
	Share *budget.Share

	mu      sync.Mutex
	total   atomic.Int64 // changed under mu
	holders map[Holder]int64
}

// Tight reports whether more than half of the budget is taken.
func (p *Partials) Tight() bool { return p.total.Load() > p.Budget/2 }

// Add charges a holder, or with a negative number refunds it.
func (p *Partials) Add(h Holder, bytes int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.holders == nil {
		p.holders = map[Holder]int64{}
	}
	// A connection that was closed for holding the most is already written off.
	bytes = max(bytes, -p.holders[h])
	p.addLocked(h, bytes)
	if p.total.Load() <= p.Budget {
		return
	}
	largest := h
	for holder, held := range p.holders {
		if held > p.holders[largest] {
			largest = holder
		}
	}
	p.addLocked(largest, -p.holders[largest])
	largest.Overdrawn(fmt.Sprintf("half-received messages and open transactions take more than %d bytes, and this connection holds the most", p.Budget))
}

func (p *Partials) addLocked(h Holder, bytes int64) {
	p.total.Add(bytes)
	p.Share.Charge(bytes)
	p.holders[h] += bytes
	if p.holders[h] == 0 {
		delete(p.holders, h)
	}
}
