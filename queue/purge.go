package queue

// A lane is purged without reading it, but each staged message and each line takes a step of its own.
// A queue with very many of those clears them up in slices, key by key, and does nothing else with its
// keys meanwhile. What is published in that time waits in the lanes, and is kept. A crash in that time
// leaves some keys with their first messages, and no key with a gap.

const (
	// purgeSlice bounds the work of one step, in staged messages. Each leaves three large heaps, so it is less than keySlice.
	purgeSlice = 512
	// purgeLineCost is the work of purging a line.
	purgeLineCost = 8
)

// Purge removes the ready and the delayed messages, the waiting retries and the stranded letters, and counts them.
// Held messages then come in. The purge is whole once Purging reports false.
func (q *Queue) Purge() Counts {
	before := q.Counts()
	for _, l := range q.lanes {
		if q.keys == nil {
			q.purgeReturned(l)
		}
		l.Purge()
	}
	if q.keys != nil {
		q.keys.purging = true
		q.purgeKeys()
	}
	q.purgeRetries()
	if q.delayedInOrder != nil {
		q.delayedInOrder.Purge()
	}
	q.purgeStranded()
	q.purgeIDs()
	return Counts{Ready: before.Ready, Delayed: before.Delayed, Stranded: before.Stranded}
}

// PurgeAll is Purge by SQS's rules. It also removes the messages that are in flight or held, and forgets the ids in the window.
func (q *Queue) PurgeAll(now int64) Counts {
	purged := q.Purge()
	purged.Unacked, purged.Held = int64(q.InFlight()), length(q.held)
	if purged.Held > 0 {
		q.held.Purge()
		q.heldSize = 0
		if q.ids.known != nil {
			q.ids.known.Held.Clear()
		}
	}
	if s := q.receipts; s != nil {
		s.purged = make([]*receipt, 0, purged.Unacked)
		for _, r := range s.bySerial.All() {
			if r.inFlight() {
				s.purged = append(s.purged, r)
			}
		}
	}
	q.ids.SetLength(0, now)
	q.configureIDs(now)
	return purged
}

// Purging reports whether a purge is still being cleared up.
func (q *Queue) Purging() bool {
	return q.keys != nil && q.keys.purging || q.receipts != nil && len(q.receipts.purged) > 0
}

// purgeSome clears up one slice. While it leaves any message in flight, it also leaves no time for one to lapse.
func (q *Queue) purgeSome() {
	if s := q.receipts; s != nil {
		for ; len(s.purged) > 0 && q.departed < q.store.Slice(); q.departed++ {
			q.remove(s.purged[0])
			s.purged = s.purged[1:]
		}
		if len(s.purged) == 0 {
			s.purged = nil
		}
	}
	if q.keys != nil && q.keys.purging {
		q.purgeKeys()
	}
}

func (q *Queue) purgeReturned(l *lane) {
	for l.returned != nil {
		q.end(q.takeReturned(l, last(l.returned.bySequence.Unordered())))
	}
}

// last returns the item of a heap that can leave it without moving any other.
func last[T any](unordered []T) T { return unordered[len(unordered)-1] }

// purgeKeys clears up one slice.
func (q *Queue) purgeKeys() {
	k := q.keys
	for work := 0; work < purgeSlice; {
		if k.parked.ready > 0 {
			work += q.purgeKey(k.byAge.First().key)
			continue
		}
		l := q.laneWithReturned()
		if l == nil {
			k.purging = false
			return
		}
		if r := last(l.returned.bySequence.Unordered()); r.key != nil {
			work += q.purgeKey(r.key)
		} else {
			q.end(q.takeReturned(l, r))
			work++
		}
	}
}

func (q *Queue) laneWithReturned() *lane {
	for _, l := range q.lanes {
		if l.returned != nil {
			return l
		}
	}
	return nil
}

// purgeKey removes a key's ready messages, or a slice of them if it has very many staged.
func (q *Queue) purgeKey(k *key) (work int) {
	for _, ln := range k.lines {
		ln.Purge()
		q.lineChanged(ln)
		work += purgeLineCost
	}
	for ; k.staged.Len() > 0 && work < purgeSlice; work++ {
		r := last(k.staged.Unordered())
		q.end(q.takeReturned(q.laneOf(r.Ref), r))
	}
	return work
}

// DropSome frees a slice of the lanes and lines that Delete has left, and returns the work
// that it took, which is 0 at the end. After a crash the rest belong to no queue, and are dropped.
func (q *Queue) DropSome() (work int) {
	for len(q.leftovers) > 0 && work < purgeSlice {
		l := last(q.leftovers)
		work += l.SettleTaken(purgeSlice - work)
		if work < purgeSlice {
			l.Drop()
			q.leftovers, work = q.leftovers[:len(q.leftovers)-1], work+purgeLineCost
		}
	}
	if len(q.leftovers) == 0 {
		q.leftovers = nil
	}
	return work
}
