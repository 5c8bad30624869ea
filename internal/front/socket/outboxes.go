package socket

// This file bounds the memory of all outboxes together.
//
// A delivery that a client has not read stays in memory, and cannot be taken back. A limit on each outbox is not
// enough, since each must be able to take the largest message. A plain limit on the total is not either: a few
// clients that stop reading would use it up, and everybody else would wait for them. So there are three rules.
//
// Small messages never wait for other clients. While the share has room an outbox may have deliveryBudget
// pending, when it is full smallBytes, and at twice its limit guaranteedBytes. A quick client empties any of these at once.
//
// A large message needs a loan from a fund, and waits in its queue until there is one. A body that several outboxes
// hold, as after a fan-out, has one loan between them. A fund lends while it is below its limit, so that no message is
// too large for it. Beyond the share there are small funds, each for those whom the clients of the ones above must not hold up:
//
//	commonFund      the share itself   anybody
//	modestFund      an eighth more     a client whose message is no larger than that eighth
//	promisingFund   an eighth more     a client that has promptly taken as much as it asks for
//	provenFund      an eighth more     one that has promptly taken more than socket buffers hide
//	fetchedFund     an eighth more     what clients fetch for themselves, as with basic.get
//
// While anybody waits for a loan, a client that holds one and has read next to nothing for StuckAfter is closed. That is
// the only way to get its memory back, and without it a newcomer, who has no record, could wait for ever. Clients with
// small messages alone are closed only at twice the share's limit. Below that they may keep the share full for good,
// so the common fund lends then too, if it has nothing out: whoever waits, waits for a client that can be closed.
//
// Lock order: an outbox, then Outboxes.

import (
	"container/list"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/budget"
)

const (
	defaultStuckAfter = 30 * time.Second
	// grantTimeout is how long room is kept for an outbox that has waited. Its message
	// may have to be read from the disk first, or may have gone to another consumer.
	grantTimeout = time.Second
)

type fundID byte

const (
	commonFund fundID = iota
	modestFund
	promisingFund
	provenFund
	fetchedFund
	fundCount
)

type fund struct {
	lent int64
	line list.List // of *Outbox, in order of arrival
	// newestIsNext alternates. From the front alone, a newcomer would wait until each stuck client
	// ahead had been served and closed. From the back alone, newcomers could keep the first out for ever.
	newestIsNext bool
}

// loan is the memory of one large message.
type loan struct {
	fund    fundID
	size    int64
	body    *byte // nil unless other outboxes can share it
	holders int
}

// claim is an outbox's wait for a loan. The lock of Outboxes guards it.
type claim struct {
	standing fundID
	size     int
	place    *list.Element // nil unless it is in a line
	// fetcher is closed at the grant, if the connection's reader waits for it.
	fetcher chan struct{}
	// grant keeps room until the outbox borrows, or expiry fires.
	grant  *loan
	expiry *time.Timer
	// withdrawn is set once the outbox has finished.
	withdrawn bool
}

// Outboxes is the memory that the outboxes of all protocols have between them.
type Outboxes struct {
	// StuckAfter may be changed before the first use.
	StuckAfter time.Duration

	share *budget.Share
	// waiting counts the outboxes in all lines. It changes under the lock.
	waiting atomic.Int64

	mu     sync.Mutex
	funds  [fundCount]fund
	bodies map[*byte]*loan
}

// NewOutboxes returns Outboxes that charge a share.
func NewOutboxes(share *budget.Share) *Outboxes {
	return &Outboxes{StuckAfter: defaultStuckAfter, share: share, bodies: map[*byte]*loan{}}
}

// open reports whether the share has room that nobody is waiting for.
func (all *Outboxes) open() bool { return !all.share.Full() && all.waiting.Load() == 0 }

func (all *Outboxes) overdrawn() bool {
	return all.share.Limit > 0 && all.share.Used() >= 2*all.share.Limit
}

// extraLimit is that of each fund but the common one.
func (all *Outboxes) extraLimit() int64 { return all.share.Limit / 8 }

// charge adds to what a parcel holds apart from its loans.
func (all *Outboxes) charge(p *Parcel, bytes int) {
	if bytes > 0 {
		p.charged += bytes
		all.share.Charge(int64(bytes))
	}
}

// refund gives back all that a parcel holds, and passes the room on.
func (all *Outboxes) refund(p *Parcel) {
	if p.charged == 0 && len(p.loans) == 0 {
		return
	}
	all.share.Refund(int64(p.charged))
	if len(p.loans) == 0 && all.waiting.Load() == 0 {
		return
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, l := range p.loans {
		all.repayLocked(l)
	}
	all.grantLocked()
}

// borrow returns a loan for a message, or else nil, and then the outbox is resumed when it has a grant.
func (all *Outboxes) borrow(o *Outbox, standing fundID, size int, body string) *loan {
	all.mu.Lock()
	defer all.mu.Unlock()
	defer all.grantLocked()
	if shared := all.shareLocked(body); shared != nil {
		all.endGrantLocked(o)
		return shared
	}
	if standing == commonFund && int64(size) <= all.extraLimit() {
		standing = modestFund
	}
	switch grant := o.claim.grant; {
	case grant != nil:
		all.endGrantLocked(o)
		return all.lendLocked(grant.fund, size, body)
	case all.open():
		return all.lendLocked(commonFund, size, body)
	case all.isFreeLocked(standing):
		return all.lendLocked(standing, size, body)
	}
	all.joinLocked(o, standing, size)
	return nil
}

// queueToFetch returns nil if the outbox may fetch now, or else a channel that is closed when it may.
func (all *Outboxes) queueToFetch(o *Outbox) <-chan struct{} {
	if all.open() {
		return nil
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	c := &o.claim
	if c.grant != nil || c.withdrawn || all.isFreeLocked(fetchedFund) {
		return nil
	}
	fetcher := make(chan struct{})
	c.fetcher = fetcher
	// The size is unknown, so the grant keeps the whole fund, and those who wait are let in one by one.
	all.joinLocked(o, fetchedFund, int(all.extraLimit()))
	all.grantLocked()
	return fetcher
}

func (all *Outboxes) borrowFetched(o *Outbox, size int, body string) *loan {
	all.mu.Lock()
	defer all.mu.Unlock()
	defer all.grantLocked()
	all.endGrantLocked(o)
	if shared := all.shareLocked(body); shared != nil {
		return shared
	}
	if all.open() {
		return all.lendLocked(commonFund, size, body)
	}
	return all.lendLocked(fetchedFund, size, body)
}

func (all *Outboxes) endGrant(o *Outbox) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.endGrantLocked(o)
	all.grantLocked()
}

// withdraw ends an outbox's claims for good.
func (all *Outboxes) withdraw(o *Outbox) {
	all.mu.Lock()
	defer all.mu.Unlock()
	o.claim.withdrawn = true
	all.leaveLocked(o)
	all.endGrantLocked(o)
	all.grantLocked()
}
