package socket

// This file keeps the books of Outboxes: the loans, the lines of those who wait for one, and the grants.

import (
	"time"
	"unsafe"
)

// identity returns what all references to one body have in common, or nil for a body that parcels copy.
func identity(body string) *byte {
	if len(body) < largeText {
		return nil
	}
	return unsafe.StringData(body)
}

func (all *Outboxes) hasRoomLocked(id fundID) bool {
	if id == commonFund {
		// Small messages may keep the share full for good, and must not keep every large one out.
		return !all.share.Full() || all.funds[id].lent == 0 && !all.overdrawn()
	}
	return all.funds[id].lent < all.extraLimit()
}

// isFreeLocked reports whether a fund has room that nobody in its line is waiting for.
func (all *Outboxes) isFreeLocked(id fundID) bool {
	return all.hasRoomLocked(id) && all.funds[id].line.Len() == 0
}

func (all *Outboxes) lendLocked(id fundID, size int, body string) *loan {
	l := &loan{fund: id, size: int64(size), body: identity(body), holders: 1}
	if l.body != nil {
		all.bodies[l.body] = l
	}
	all.funds[id].lent += l.size
	all.share.Charge(l.size)
	return l
}

// shareLocked adds a holder to the loan of a body that some outbox has already. It returns nil if there is none.
func (all *Outboxes) shareLocked(body string) *loan {
	l := all.bodies[identity(body)]
	if l != nil {
		l.holders++
	}
	return l
}

func (all *Outboxes) repayLocked(l *loan) {
	l.holders--
	if l.holders == 0 {
		delete(all.bodies, l.body)
		all.funds[l.fund].lent -= l.size
		all.share.Refund(l.size)
	}
}

// joinLocked puts an outbox in the line of a fund. One that waits already keeps its place.
func (all *Outboxes) joinLocked(o *Outbox, standing fundID, size int) {
	if c := &o.claim; c.place == nil && !c.withdrawn {
		c.standing, c.size, c.place = standing, size, all.funds[standing].line.PushBack(o)
		all.waiting.Add(1)
	}
}

func (all *Outboxes) leaveLocked(o *Outbox) {
	if c := &o.claim; c.place != nil {
		all.funds[c.standing].line.Remove(c.place)
		c.place = nil
		all.waiting.Add(-1)
	}
}

// grantLocked gives whatever room there is to those who wait. It follows every change of the books.
// Each line has its own fund first, so the common one goes to the others only if its own line is empty.
func (all *Outboxes) grantLocked() {
	for id := range fundCount {
		f := &all.funds[id]
		for f.line.Len() > 0 {
			source := id
			if !all.hasRoomLocked(source) {
				source = commonFund
			}
			if !all.hasRoomLocked(source) {
				break
			}
			all.grantToLocked(f.next(), source)
		}
	}
}

func (f *fund) next() *Outbox {
	f.newestIsNext = !f.newestIsNext
	if f.newestIsNext {
		return f.line.Back().Value.(*Outbox)
	}
	return f.line.Front().Value.(*Outbox)
}

func (all *Outboxes) grantToLocked(o *Outbox, source fundID) {
	all.leaveLocked(o)
	c := &o.claim
	grant := all.lendLocked(source, c.size, "")
	c.grant = grant
	c.expiry = time.AfterFunc(grantTimeout, func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		if c.grant == grant {
			all.endGrantLocked(o)
			all.grantLocked()
		}
	})
	if c.fetcher != nil {
		close(c.fetcher)
		c.fetcher = nil
	}
	go o.resumeSoon() // its lock comes before this one
}

func (all *Outboxes) endGrantLocked(o *Outbox) {
	if c := &o.claim; c.grant != nil {
		c.expiry.Stop()
		all.repayLocked(c.grant)
		c.grant, c.expiry = nil, nil
	}
}
