package store

import (
	"cmp"
	"slices"
	"unsafe"
)

// Retries wait in order of due time, so the oldest may be anywhere among a million on disk. When it leaves,
// only a record of them all could say which is the next. A histogram is that record, in bounded memory.
//
// It counts messages in buckets, each for a range of Stamps. At first every Stamp has its own, and the
// answer is exact. When there are many, neighbours are merged, into ranges that are wider the older they are.
// The oldest message is taken to be at the start of the first bucket. So its age is never understated, and is
// overstated by at most a tenth, or by a second. A day's worth of Stamps needs about two hundred buckets at most.

const (
	// exactBuckets is how many buckets a histogram may have before it merges any.
	exactBuckets = 32
	// A bucket may span minBucketSpan, or its age divided by bucketsPerAge if that is more.
	minBucketSpan Stamp = 1000
	bucketsPerAge Stamp = 10

	histogramBytes = int64(unsafe.Sizeof(histogram{}))
	bucketBytes    = int64(unsafe.Sizeof(bucket{}))
)

type bucket struct {
	from, to          Stamp
	count, persistent int64
}

type histogram struct {
	// Invariant: the buckets are in order, do not overlap, and are not empty.
	buckets []bucket
	count   int64
	// mergeAt is the number of buckets at which the next merge is due.
	mergeAt int
}

// ages is a histogram that takes no memory while it is empty, and charges the share for lanes otherwise.
type ages struct{ *histogram }

func (a ages) bytes() int64 {
	if a.histogram == nil {
		return 0
	}
	return histogramBytes + int64(cap(a.buckets))*bucketBytes
}

func (a ages) total() int64 {
	if a.histogram == nil {
		return 0
	}
	return a.count
}

// oldest returns a Stamp that no message is before, or Never.
func (a ages) oldest() Stamp {
	if a.histogram == nil {
		return Never
	}
	return a.buckets[0].from
}

// find returns the index of the bucket that has a Stamp, or of the place for one.
func (h *histogram) find(entered Stamp) (index int, found bool) {
	index, _ = slices.BinarySearchFunc(h.buckets, entered, func(b bucket, at Stamp) int { return cmp.Compare(b.to, at) })
	return index, index < len(h.buckets) && h.buckets[index].from <= entered
}

func (a *ages) add(entered Stamp, persistent bool, s *Store) {
	before := a.bytes()
	if a.histogram == nil {
		a.histogram = &histogram{mergeAt: exactBuckets}
	}
	i, found := a.find(entered)
	if !found {
		a.buckets = slices.Insert(a.buckets, i, bucket{from: entered, to: entered})
	}
	a.change(i, 1, persistent)
	if len(a.buckets) > a.mergeAt {
		a.merge()
	}
	if grown := a.bytes() - before; grown != 0 {
		s.shares.Lanes.Charge(grown)
	}
}

// remove undoes add.
func (a *ages) remove(entered Stamp, persistent bool, s *Store) {
	if a.histogram == nil {
		return
	}
	i, found := a.find(entered)
	if !found {
		return
	}
	a.change(i, -1, persistent)
	if a.count == 0 {
		a.clear(s)
	} else if a.buckets[i].count == 0 {
		a.buckets = slices.Delete(a.buckets, i, i+1)
	}
}

func (a *ages) clear(s *Store) {
	if a.histogram != nil {
		s.shares.Lanes.Refund(a.bytes())
		a.histogram = nil
	}
}

func (h *histogram) change(index int, by int64, persistent bool) {
	h.count += by
	h.buckets[index].count += by
	if persistent {
		h.buckets[index].persistent += by
	}
}

// merge joins the neighbours that may be joined. It measures ages from the newest Stamp, since the present is no earlier.
func (h *histogram) merge() {
	newest, merged := h.buckets[len(h.buckets)-1].to, h.buckets[:1]
	for _, b := range h.buckets[1:] {
		last := &merged[len(merged)-1]
		if b.to-last.from > max(minBucketSpan, (newest-b.to)/bucketsPerAge) {
			merged = append(merged, b)
			continue
		}
		last.to, last.count, last.persistent = b.to, last.count+b.count, last.persistent+b.persistent
	}
	h.buckets, h.mergeAt = merged, len(merged)+exactBuckets
}

// appendTo encodes what will outlast a restart.
func (a ages) appendTo(dst []byte) []byte {
	if a.histogram != nil {
		var previous Stamp
		for _, b := range a.buckets {
			if b.persistent > 0 {
				dst = appendNumbers(dst, uint64(b.persistent), uint64(b.from-previous), uint64(b.to-b.from))
				previous = b.to
			}
		}
	}
	return append(dst, 0)
}

func (a *ages) recover(d *decoder, s *Store) {
	var h histogram
	var previous Stamp
	for count := int64(d.number()); count > 0; count = int64(d.number()) {
		from := previous + Stamp(d.number())
		previous = from + Stamp(d.number())
		h.buckets, h.count = append(h.buckets, bucket{from, previous, count, count}), h.count+count
	}
	a.install(h, s)
}

// appendAll is appendTo for a Handover, which has the transient messages too.
func (a ages) appendAll(dst []byte) []byte {
	if a.histogram != nil {
		for _, b := range a.buckets {
			dst = appendNumbers(dst, uint64(b.from), uint64(b.to), uint64(b.count), uint64(b.persistent))
		}
	}
	return dst
}

// recoverAll reads the rest of a record, in place of what the histogram has.
func (a *ages) recoverAll(d *decoder, s *Store) {
	var h histogram
	for d.more() {
		b := bucket{Stamp(d.number()), Stamp(d.number()), int64(d.number()), int64(d.number())}
		h.buckets, h.count = append(h.buckets, b), h.count+b.count
	}
	a.clear(s)
	a.install(h, s)
}

func (a *ages) install(h histogram, s *Store) {
	if h.count > 0 {
		h.mergeAt = len(h.buckets) + exactBuckets
		a.histogram = new(h)
		s.shares.Lanes.Charge(a.bytes())
	}
}
