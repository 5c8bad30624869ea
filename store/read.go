package store

import (
	"cmp"
	"errors"
	"slices"

	"github.com/cairnmq/cairnmq/store/kv"
)

var errMissingMessage = errors.New("a message that should be stored is missing")

// Read brings in what a lane is waiting for. StartRead and Install need the gate
// and the owner's lock, and Run neither. A lane has one Read at a time.
type Read struct {
	// ExpiredMaybeDelivered has the sequences of the messages that Install expired, and an earlier run may have delivered.
	ExpiredMaybeDelivered []uint64

	lane   *Lane
	bodies kv.Finder

	page       gap // what to read; Run cuts it down to what it has read
	pageLimit  int
	countsOnly bool // the page is read for its dead letters, and stays in the gap
	gapVersion uint64
	// Stubs before expiredBefore are known to have expired, which saves looking for them.
	expiredBefore Moment
	paged         []*chunk
	incomplete    bool

	// reserved is what the read is expected to load, and is charged until Install.
	reserved int
	ran      bool

	reloads []reload
	early   *DueRead
}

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
	return len(l.wantedChunks) > 0 || l.pageDue() || l.earlyDue(now) || l.countingDue()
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
	if l.store.Resident() > l.store.pagingBudget/2 {
		return maxChunkBytes / 2
	}
	return pageBytes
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
	r := &Read{lane: l, bodies: l.store.db.Finder(), gapVersion: l.gapVersion, reserved: expected}
	if l.pageDue() {
		r.page, r.pageLimit = l.gap, l.pageLimit()
	} else if l.countingDue() {
		r.page, r.pageLimit, r.countsOnly = gap{from: l.uncounted.from, to: l.uncounted.to}, countingBytes, true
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

// Size returns the bytes that Run has read.
func (r *Read) Size() (bytes int) {
	for _, c := range r.paged {
		bytes += c.size
	}
	for i := range r.reloads {
		bytes += r.reloads[i].loaded.size
	}
	if r.early != nil {
		bytes += r.early.Size()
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
		value, err := r.lane.store.db.Get(r.lane.series.key(kindChunk, loaded.first))
		if err == nil {
			_, err = r.decodeChunk(loaded, value, Moment{})
		}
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
		last, lastValue = &chunk{lane: r.lane, first: sequenceOf(key), written: recoveredEpoch}, string(value)
		return nil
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
		// A settled stub does not say whether its body was shared.
		c.shared = c.shared || form == entryShared || form == entryStub
		found := form != entrySettled && !c.settled.has(c.count)
		if found && form == entryStub {
			at := Moment{entry.Deadline, c.first + uint64(c.count)}
			found = !at.before(expiredBefore)
			if found {
				var timed Timed
				timed, found, err = r.lane.store.getTimed(r.lane.series, at)
				entry = timed.Entry
				c.earlyDue = withAt(c.earlyDue, c.count, at.Due)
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
		if form != entryInline {
			c.size += entry.Message.Size()
		}
		decoded[c.count] = entry
		c.live++
	}
	c.entries = slices.Clone(decoded[:c.count])
	return complete, d.err
}

// Install gives the lane what was read, and returns the early messages that
// have expired. They have left the lane.
func (r *Read) Install() (expired []Entry, err error) {
	l := r.lane
	l.store.shares.Messages.Refund(int64(r.reserved))
	l.store.largeReads.end(r.reserved)
	if l.dropped {
		return nil, nil
	}
	if !r.ran {
		for _, reload := range r.reloads {
			l.wantedChunks = append(l.wantedChunks, reload.evicted)
		}
		return nil, nil
	}
	if !r.page.empty() && r.gapVersion == l.gapVersion {
		if r.incomplete && !r.countsOnly {
			return nil, errMissingMessage
		}
		l.countLetters(r.paged, r.page.to)
		if !r.countsOnly {
			l.installPage(r.paged, r.page.to)
		}
	}
	for i := range r.reloads {
		if err := l.installEntries(r.reloads[i].evicted, &r.reloads[i].loaded); err != nil {
			return nil, err
		}
	}
	if r.early != nil {
		for _, timed := range r.early.Install() {
			if l.expireEarly(&timed) {
				expired = append(expired, timed.Entry)
				if timed.ID < l.mark.recovered {
					r.ExpiredMaybeDelivered = append(r.ExpiredMaybeDelivered, timed.ID)
				}
			}
		}
	}
	if l.waiting.count > 0 && l.gap.empty() && !l.seekHead() {
		return nil, errMissingMessage
	}
	return expired, nil
}

func (l *Lane) installPage(chunks []*chunk, end uint64) {
	l.gap.from, l.wantsPage = end, false
	for _, c := range chunks {
		if c.live == 0 {
			l.touchChunk(c)
			l.forget(c)
			continue
		}
		for i := range c.count {
			if c.settled.has(i) {
				continue
			}
			entry := &c.entries[i]
			if persistent := l.persists(entry.Message); persistent || c.first >= l.firstOfRun {
				c.persistent = c.persistent || persistent
				l.gap.deadline = max(l.gap.deadline, entry.Deadline)
			} else {
				l.settleEntry(c, i, 0)
			}
		}
		if c.live == 0 {
			l.forget(c)
			continue
		}
		l.window = append(l.window, c)
		l.windowBytes += c.size
		l.adoptEntries(c)
	}
}

func (l *Lane) installEntries(c, loaded *chunk) error {
	c.wanted = false
	if c.live == 0 {
		return nil
	}
	for i := range c.count {
		if !c.settled.has(i) && (i >= loaded.count || loaded.settled.has(i)) {
			return errMissingMessage
		}
	}
	c.entries, c.size = loaded.entries, loaded.size
	l.adoptEntries(c)
	return nil
}

// expireEarly removes an early message whose time has come, if it is still waiting.
func (l *Lane) expireEarly(timed *Timed) (expired bool) {
	sequence := timed.ID
	l.expiredUpTo = max(l.expiredUpTo, timed.Due)
	if sequence < l.cursor {
		return false // taken, so its holder decides; or gone, and its record on the way out
	}
	persistent, bodySize := l.persists(timed.Message), int64(len(timed.Message.Body()))
	if c := l.chunkFrom(sequence); c != nil && c.first <= sequence {
		if c.settled.has(int(sequence - c.first)) {
			return false
		}
		l.settleEntry(c, int(sequence-c.first), bodySize)
	} else {
		// Its stub stays in the gap, and counts as settled once the record is gone.
		l.early.remove(timed.Moment, timed.Message.Size())
	}
	l.countsChanged = l.countsChanged || persistent
	l.touch()
	l.fencePages()
	if !persistent && sequence < l.firstOfRun {
		return false
	}
	l.removeWaiting(sequence, bodySize, l.traitsOf(timed.Message))
	return true
}

// chunkFrom returns the first chunk in memory that ends after a sequence at or after the cursor.
func (l *Lane) chunkFrom(sequence uint64) *chunk {
	if c := l.current; c != nil && sequence < c.end() {
		return c
	}
	for _, chunks := range [][]*chunk{l.window, l.spill} {
		i, _ := slices.BinarySearchFunc(chunks, sequence+1, func(c *chunk, end uint64) int { return cmp.Compare(c.end(), end) })
		if i < len(chunks) {
			return chunks[i]
		}
	}
	return nil
}
