package store

import (
	"cmp"
	"errors"
	"slices"

	"github.com/cairnmq/cairnmq/store/kv"
)

// Nothing may wait for the disk inside the gate, so a lane never reads when it is
// asked for a message. It reports false, notes what it lacks, and its owner
// fetches that in the background, in three steps:
//
//	StartRead  gate and owner's lock  copies what to read into a Read
//	Run        no lock                reads and decodes it, and changes no lane
//	Install    gate and owner's lock  gives the lane what is still valid
//
// One Read can bring three things: a page of chunks from the front of the gap,
// taken chunks that were evicted and are needed again, and the early messages
// that have expired.
//
// The lane goes on changing during Run, and two guards keep a Read from bringing
// back a message that has left. A page is not read before pageFence is committed,
// so the disk knows all that memory knew at the start. And whatever changes the
// gap afterwards changes gapVersion, which makes Install throw the page away.

var errMissingMessage = errors.New("a message that should be stored is missing")

// Read brings in what a lane is waiting for. A lane has one at a time.
type Read struct {
	// ExpiredMaybeDelivered has the sequences of the messages that Install expired, and an earlier run may have delivered.
	ExpiredMaybeDelivered []uint64

	lane   *Lane
	bodies kv.Finder

	page       gap // what to read; Run cuts it down to what it has read
	pageLimit  int
	purpose    pagePurpose
	gapVersion uint64
	// Stubs before expiredBefore are known to have expired, which saves looking for them.
	expiredBefore Moment
	// lastExpiry is the lane's. Early messages after it are known not to have expired.
	lastExpiry int64
	paged      []*chunk
	incomplete bool
	scratch    *Scratch // nil unless the page is only lent

	// reserved is what the read is expected to load, and is charged until Install.
	reserved int
	ran      bool

	reloads []reload
	early   *DueRead
}

// pagePurpose is why a page is read. Unless it is for the window, it stays in the gap.
type pagePurpose byte

const (
	forWindow pagePurpose = iota
	forCounting
	forProbing
)

type reload struct {
	evicted *chunk
	loaded  chunk
}

// NeedsRead reports whether StartRead would return a Read. If only a commit or
// other lanes' reads are in the way, the owner is woken after them.
func (l *Lane) NeedsRead(now int64) bool {
	return l.wantsRead(now) && l.store.largeReads.allows(l, l.expectedBytes())
}

func (l *Lane) wantsRead(now int64) bool {
	return len(l.wantedChunks) > 0 || l.pageDue() || l.earlyDue(now) || l.countingDue() || l.probeDue()
}

func (l *Lane) pageDue() bool {
	l.wantsPage = l.wantsPage && !l.gap.empty()
	return l.wantsPage && l.passed(l.pageFence)
}

func (l *Lane) earlyDue(now int64) bool {
	return l.NextEarly() <= now && l.early.NeedsRead(l.earlyBound(now))
}

// pageLimit returns the size at which the next page is cut off.
func (l *Lane) pageLimit() int {
	switch {
	case l.line != nil:
		return lineWindowBytes
	case l.store.Resident() > l.store.PagingBudget()/2:
		return maxChunkBytes / 2
	default:
		return pageBytes
	}
}

// nextReloads returns how many of the wanted chunks one Read takes on, and their size.
func (l *Lane) nextReloads() (count, bytes int) {
	for count < len(l.wantedChunks) && bytes < pageBytes {
		bytes += l.wantedChunks[count].size
		count++
	}
	return count, bytes
}

// expectedBytes guesses what the next Read will load. Of the messages in the gap
// only the mean size is known, and a page has at least one.
func (l *Lane) expectedBytes() int {
	_, bytes := l.nextReloads()
	if w := &l.waiting; l.wantsPage && w.count > 0 {
		bytes += int(max(min(int64(l.pageLimit()), w.bytes), w.bytes/w.count))
	} else if l.probeDue() {
		bytes += int(max(probeBytes, w.bytes/w.count))
	}
	return bytes
}

// StartRead returns the Read that the lane needs, or nil. The caller must call its Install.
func (l *Lane) StartRead(now int64) *Read {
	if !l.wantsRead(now) {
		return nil
	}
	expected := l.expectedBytes()
	if !l.store.largeReads.begin(l, expected) {
		return nil
	}
	l.store.shares.Messages.Charge(int64(expected))
	r := &Read{lane: l, bodies: l.store.db.Finder(), gapVersion: l.gapVersion, lastExpiry: l.lastExpiry, reserved: expected}
	if l.pageDue() {
		r.page, r.pageLimit = l.gap, l.pageLimit()
	} else if l.countingDue() {
		r.page, r.pageLimit, r.purpose = gap{from: l.uncounted.from, to: l.uncounted.to}, countingBytes, forCounting
	} else if l.probeDue() {
		r.page, r.pageLimit, r.purpose = gap{from: l.gap.front.from, to: l.gap.to}, probeBytes, forProbing
	}
	if l.early != nil {
		r.expiredBefore = l.early.from
	}
	reloads, _ := l.nextReloads()
	for _, c := range l.wantedChunks[:reloads] {
		r.reloads = append(r.reloads, reload{c, chunk{first: c.first, settled: c.settled}})
	}
	l.wantedChunks = l.wantedChunks[reloads:]
	if len(l.wantedChunks) == 0 {
		l.wantedChunks = nil
	}
	if l.earlyDue(now) {
		r.early = l.early.StartRead(l.earlyBound(now))
	}
	return r
}

// Expected returns a guess at the bytes that Run will read.
func (r *Read) Expected() int { return r.reserved }

// LimitExpired has Run read no more than so many expired messages.
func (r *Read) LimitExpired(messages int) {
	if r.early != nil {
		r.early.Limit(messages)
	}
}

// Expired returns how many expired messages Run has read.
func (r *Read) Expired() int {
	if r.early == nil {
		return 0
	}
	return len(r.early.due)
}

// Size returns the bytes that Run has read.
func (r *Read) Size() (bytes int) {
	for _, c := range r.paged {
		bytes += c.size
	}
	for i := range r.reloads {
		bytes += r.reloads[i].loaded.size
	}
	if r.early != nil {
		bytes += r.early.size
	}
	return bytes
}

// Run reads from the disk. If the caller leaves it out, the lane asks again.
func (r *Read) Run() error {
	r.ran = true
	defer r.bodies.Close()
	if !r.page.empty() {
		if err := r.readPage(); err != nil {
			return err
		}
	}
	for i := range r.reloads {
		loaded := &r.reloads[i].loaded
		key := r.lane.series.key(kindChunk, loaded.first)
		err := r.lane.store.db.Visit(key, func(_, stored []byte) error {
			value, err := unpackChunk(stored, nil)
			if err == nil {
				_, err = r.decodeChunk(loaded, value, Moment{})
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	if r.early != nil {
		return r.early.Run()
	}
	return nil
}

func (r *Read) readPage() error {
	series := r.lane.series
	// A chunk's state follows it, so each is decoded when the next is reached.
	var last *chunk
	var lastValue string
	size := 0
	finishLast := func() error {
		if last == nil {
			return nil
		}
		complete, err := r.decodeChunk(last, lastValue, r.expiredBefore)
		r.incomplete = r.incomplete || !complete
		r.paged, size = append(r.paged, last), size+last.size
		last = nil
		return err
	}
	err := r.lane.store.db.Scan(series.key(kindChunk, r.page.from), series.key(kindChunk, r.page.to), func(key, value []byte) error {
		if len(key) > chunkKeySize {
			if last == nil {
				return errMalformed
			}
			return last.readState(string(value))
		}
		if err := finishLast(); err != nil {
			return err
		}
		if size >= r.pageLimit {
			r.page.to = sequenceOf(key)
			return kv.ErrStop
		}
		var err error
		lastValue, err = unpackChunk(value, r.scratch)
		last = &chunk{lane: r.lane, first: sequenceOf(key), written: recoveredEpoch}
		return err
	})
	return cmp.Or(err, finishLast())
}

// decodeChunk fills in a chunk's entries, and settles those that have gone. It
// reports whether it found the shared body of each of the others.
func (r *Read) decodeChunk(c *chunk, value string, expiredBefore Moment) (complete bool, err error) {
	var decoded [maxChunkEntries]Entry
	d := decoder{rest: value}
	c.size, complete = chunkOverhead+len(value), true
	for ; d.more(); c.count++ {
		if c.count == maxChunkEntries {
			return false, errMalformed
		}
		entry, form := d.entry()
		c.size += entryOverhead
		c.times.add(c.count, d.time)
		if d.hasOrigin {
			c.origins = withAt(c.origins, c.count, d.origin)
		}
		// A settled stub does not say whether its body was shared.
		c.shared = c.shared || form == entryShared || form == entryStub
		found := form != entrySettled && !c.settled.has(c.count)
		if found && (form == entryStub || form == entryEarly) {
			at := Moment{entry.Deadline, c.first + uint64(c.count)}
			found = !at.before(expiredBefore)
			if found {
				c.earlyDue = withAt(c.earlyDue, c.count, at.Due)
			}
			if found && (form == entryStub || at.Due <= r.lastExpiry) {
				var timed Timed
				timed, found, err = r.lane.store.getTimed(r.lane.series, at)
				entry = timed.Entry
			}
		}
		if found && err == nil {
			found, err = r.lane.store.loadBody(&r.bodies, &entry)
			complete = complete && found
		}
		if err != nil {
			return false, err
		}
		if !found {
			c.settled.set(c.count)
			continue
		}
		if form == entryShared || form == entryStub {
			c.size += entry.Message.Size()
		}
		decoded[c.count] = entry
		c.live++
	}
	c.entries = slices.Clone(decoded[:c.count])
	return complete, d.err
}
