package store

import "encoding/binary"

// chunkImage is a chunk as it was when its epoch was sealed.
type chunkImage struct {
	series         Series
	first          uint64
	entries        []Entry
	origins        []origin
	times          timesImage
	settled, early bitmap
	// ceiling is the lane's highest deadline.
	ceiling int64
	odds    *packingOdds
}

// formOf returns how an entry is stored.
func (image *chunkImage) formOf(i int, format Format) byte {
	entry := &image.entries[i]
	switch {
	case image.settled.has(i):
		return entrySettled
	case !image.early.has(i):
		return entry.form()
	case format >= JobsFormat && entry.SharedID == 0 && isWorthACopy(entry.Deadline, image.times.at(i).stamp(), image.ceiling):
		return entryEarly
	default:
		return entryStub
	}
}

func (s *Store) writeChunk(image *chunkImage, e *sealedEpoch, bodies bodyChanges) {
	var forms [maxChunkEntries]byte
	var references []byte
	format, size := s.Format(), image.times.size()
	for _, o := range image.origins {
		size += 1 + numberSize(uint64(o))
	}
	for i := range image.entries {
		entry := &image.entries[i]
		forms[i] = image.formOf(i, format)
		size += entrySize(entry, forms[i])
		if forms[i] == entrySettled {
			continue
		}
		if entry.SharedID != 0 {
			references = binary.AppendUvarint(references, entry.SharedID)
			bodies.hold(entry)
		}
		if image.early.has(i) {
			at := Moment{entry.Deadline, image.first + uint64(i)}
			entered := image.times.at(i)
			e.timed = append(e.timed, timedImage{image.series, Timed{Moment: at, Entry: *entry, Entered: entered.stamp(), flags: entered.flags()}})
		}
	}
	if references != nil {
		e.put(image.series.key(kindBodyRefs, image.first), references)
	}
	if format >= JobsFormat && image.odds.worthTrying(size) {
		e.toPack = append(e.toPack, chunkToPack{image, forms, size})
	} else {
		image.appendTo(s.reserve(image.key(), size), &forms)
	}
}

func (image *chunkImage) key() []byte { return image.series.key(kindChunk, image.first) }

func (image *chunkImage) appendTo(dst []byte, forms *[maxChunkEntries]byte) []byte {
	for i := range image.entries {
		if image.origins != nil {
			dst = appendOrigin(dst, image.origins[i])
		}
		dst = appendEntry(image.times.appendAt(dst, i), &image.entries[i], forms[i])
	}
	return dst
}
