package shovel

import (
	"context"
	"sync"

	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

const (
	// maxHeld bounds what one shovel has in memory, whatever its prefetch. More would not make it faster.
	maxHeld = 4 << 20
	// parcelOverhead is for the lists that a parcel is in.
	parcelOverhead = 128
)

// parcel is a delivery. A remote source settles it by its tag, and a local one by its ref.
type parcel struct {
	message.Message
	tag uint64
	ref queue.Ref
}

// weight counts the message twice, since the target is sent a copy.
func (p parcel) weight() int64 { return 2*int64(p.Size()) + parcelOverhead }

// inbox takes parcels from a source to its runner, and accounts for them until they are settled.
type inbox struct {
	// life ends when the source fails or is closed, and the cause says which.
	life context.Context
	fail context.CancelCauseFunc
	// arrived and freed each hold a signal for one goroutine.
	arrived, freed chan struct{}

	mu      sync.Mutex
	waiting []parcel
	share   *budget.Share
	held    int64
}

func newInbox(share *budget.Share) *inbox {
	in := &inbox{share: share, arrived: make(chan struct{}, 1), freed: make(chan struct{}, 1)}
	in.life, in.fail = context.WithCancelCause(context.Background())
	return in
}

func signal(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}

// offer reports false if there is no room. One parcel always fits, so shovels that are blocked cannot stop the others.
func (in *inbox) offer(p parcel) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.life.Err() != nil || in.held > 0 && (in.held >= maxHeld || in.share.Full()) {
		return false
	}
	in.waiting, in.held = append(in.waiting, p), in.held+p.weight()
	in.share.Charge(p.weight())
	signal(in.arrived)
	return true
}

// take returns the first so many of those that wait, or with a negative number all.
func (in *inbox) take(most int64) (taken []parcel) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if most < 0 || most >= int64(len(in.waiting)) {
		taken, in.waiting = in.waiting, nil
		return taken
	}
	taken, in.waiting = in.waiting[:most:most], in.waiting[most:]
	return taken
}

func (in *inbox) isEmpty() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.waiting) == 0
}

// release gives back the room of parcels that were taken.
func (in *inbox) release(parcels []parcel) {
	var weight int64
	for _, p := range parcels {
		weight += p.weight()
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.held -= weight
	in.share.Refund(weight)
	signal(in.freed)
}
