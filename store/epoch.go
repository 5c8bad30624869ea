package store

import (
	"encoding/binary"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// sealedEpoch is what one commit will write. It shares only immutable data with
// the lanes, so it is encoded outside the gate while the next epoch fills.
type sealedEpoch struct {
	epoch Epoch
	// durable is set by any change that must survive a crash. An epoch of
	// spilled transient messages alone is not synced.
	durable bool

	cleared  [][2][]byte // key ranges, deleted first: the rest of the epoch may fill them again
	chunks   []chunkImage
	timed    []timedImage
	pages    []pageImage
	changes  []packed // applied after the above, in order
	bytes    []byte   // backs the changes
	releases [][]byte // keys of the body references of deleted chunks
	sweeps   []sweep
}

// packed is a change whose key and value lie end to end in sealedEpoch.bytes.
type packed struct {
	kind               changeKind
	keySize, valueSize int
	deletedSize        int
}

type timedImage struct {
	series Series
	Timed
}

func (e *sealedEpoch) add(kind changeKind, key, value []byte, deletedSize int) {
	e.bytes = append(append(e.bytes, key...), value...)
	e.changes = append(e.changes, packed{kind, len(key), len(value), deletedSize})
}

func (e *sealedEpoch) put(key, value []byte) { e.add(changePut, key, value, 0) }

// delete removes a key. The size of its value tells Pebble what a compaction would free.
func (e *sealedEpoch) delete(key []byte, size int) { e.add(changeDelete, key, nil, size) }

// unknownSize has the committer look up the size of what is deleted.
const unknownSize = -1

// measureDeletions replaces each unknownSize.
func (s *Store) measureDeletions(e *sealedEpoch) error {
	records := finder{disk: s.disk}
	defer records.close()
	var kind byte
	for i, rest := 0, e.bytes; i < len(e.changes); i++ {
		c := &e.changes[i]
		key := rest[:c.keySize:c.keySize]
		if rest = rest[c.keySize+c.valueSize:]; c.deletedSize != unknownSize {
			continue
		}
		if key[0] != kind { // a finder serves one kind
			records.close()
			kind = key[0]
		}
		value, err := records.get(key)
		if err != nil {
			return err
		}
		c.deletedSize = len(value)
	}
	return nil
}

// deleteRange is for purges, deletions and retention only: range tombstones slow every read.
func (e *sealedEpoch) deleteRange(from, to []byte) { e.add(changeDeleteRange, from, to, 0) }

func (e *sealedEpoch) reset() {
	*e = sealedEpoch{
		chunks: emptied(e.chunks), timed: emptied(e.timed), pages: emptied(e.pages), changes: emptied(e.changes), bytes: e.bytes[:0],
	}
	if e.changes == nil {
		e.bytes = nil
	}
}

// write turns an epoch into one Pebble batch and commits it.
func (s *Store) write(e *sealedEpoch) error {
	defer e.reset()
	s.sweeps = append(s.sweeps, e.sweeps...)
	for _, keys := range e.cleared {
		if err := s.batch.DeleteRange(keys[0], keys[1], nil); err != nil {
			return err
		}
	}
	bodies := bodyChanges{}
	for i := range e.chunks {
		if err := s.writeChunk(&e.chunks[i], e, bodies); err != nil {
			return err
		}
	}
	for i := range e.timed {
		if err := s.writeTimed(e.timed[i].series, &e.timed[i].Timed); err != nil {
			return err
		}
	}
	for _, image := range e.pages {
		if err := s.writePage(image); err != nil {
			return err
		}
	}
	if err := s.sweepSome(e); err != nil {
		return err
	}
	if err := s.settleBodies(e, bodies); err != nil {
		return err
	}
	if err := s.measureDeletions(e); err != nil {
		return err
	}
	// In a cluster even a commit of nothing shows that this node still leads.
	if s.batch.Empty() && len(e.changes) == 0 && !s.Replicated() {
		return nil
	}
	if id := s.lastID.Load(); id != s.storedID {
		s.storedID = id
		e.put([]byte{kindLastID}, binary.AppendUvarint(nil, id))
	}
	start, commit := time.Now(), s.commitLocally
	if s.Replicated() {
		commit = s.commitByMajority
	}
	if err := commit(e); err != nil {
		return err
	}
	if e.durable && s.onSync != nil {
		s.onSync(time.Since(start))
	}
	s.batch.Reset()
	return nil
}

func (s *Store) commitLocally(e *sealedEpoch) error {
	for c := range e.smallChanges {
		if err := c.addTo(s.batch); err != nil {
			return err
		}
	}
	if err := s.batch.Commit(&pebble.WriteOptions{Sync: e.durable}); err != nil {
		return err
	}
	s.reclaimer.note(e.clearings)
	s.reclaimer.note(e.smallChanges)
	return nil
}

func (s *Store) commitByMajority(e *sealedEpoch) error {
	const perChange = 16
	list := append(make([]byte, 0, s.batch.Len()+len(e.bytes)+perChange*len(e.changes)), changeListVersion)
	for reader := s.batch.Reader(); len(reader) > 0; {
		kind, key, value, _, err := reader.Next()
		if err != nil {
			return err
		}
		c := change{kind: changePut, key: key, value: value}
		if kind == pebble.InternalKeyKindRangeDelete {
			c.kind = changeDeleteRange
		}
		list = c.appendTo(list)
	}
	for c := range e.smallChanges {
		list = c.appendTo(list)
	}
	return s.replicate(list)
}

func (e *sealedEpoch) clearings(yield func(change) bool) {
	for _, keys := range e.cleared {
		if !yield(change{kind: changeDeleteRange, key: keys[0], value: keys[1]}) {
			return
		}
	}
}

func (e *sealedEpoch) smallChanges(yield func(change) bool) {
	rest := e.bytes
	for _, c := range e.changes {
		if !yield(change{c.kind, rest[:c.keySize], rest[c.keySize:][:c.valueSize], c.deletedSize}) {
			return
		}
		rest = rest[c.keySize+c.valueSize:]
	}
}

// reserve adds a put to the batch and returns it with an empty value of that
// capacity, so that messages are encoded in place and not copied twice.
func (s *Store) reserve(key []byte, size int) (*pebble.DeferredBatchOp, []byte) {
	put := s.batch.SetDeferred(len(key), size)
	copy(put.Key, key)
	return put, put.Value[:0:size]
}

func (s *Store) writeChunk(image *chunkImage, e *sealedEpoch, bodies bodyChanges) error {
	size := 0
	var references []byte
	for i := range image.entries {
		entry := &image.entries[i]
		if image.settled.has(i) {
			size++
			continue
		}
		size += entrySize(entry, image.early.has(i))
		if entry.SharedID != 0 {
			references = binary.AppendUvarint(references, entry.SharedID)
			bodies.hold(entry)
		}
		if image.early.has(i) {
			at := Moment{entry.Deadline, image.first + uint64(i)}
			e.timed = append(e.timed, timedImage{image.series, Timed{Moment: at, Entry: *entry}})
		}
	}
	if references != nil {
		e.put(image.series.key(kindBodyRefs, image.first), references)
	}
	put, value := s.reserve(image.series.key(kindChunk, image.first), size)
	for i := range image.entries {
		if image.settled.has(i) {
			value = append(value, entrySettled)
		} else {
			value = appendEntry(value, &image.entries[i], image.early.has(i))
		}
	}
	return put.Finish()
}

func (s *Store) writeTimed(series Series, timed *Timed) error {
	size := entrySize(&timed.Entry, false) + numberSize(uint64(timed.Attempts)) + len(timed.Note)
	put, value := s.reserve(series.timedKey(timed.Moment), size)
	value = binary.AppendUvarint(appendEntry(value, &timed.Entry, false), uint64(timed.Attempts))
	copy(value[len(value):size], timed.Note)
	return put.Finish()
}
