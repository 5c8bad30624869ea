package store

import (
	"encoding/binary"
	"time"

	"github.com/cairnmq/cairnmq/store/kv"
)

// This file is the middle of a commit (see commit.go): from what the seal has collected to one batch.
//
// The seal holds up every client, so it copies no message. For a large record it takes an image, which
// only points at the immutable messages, and write later encodes that straight into the batch. Small
// records, such as a lane's counts, would change as soon as the gate opens, so those are encoded in
// the seal. The batch has three parts, and within a batch a later change wins over an earlier one:
//
//	1. cleared   ranges that were purged, which the same epoch may have begun to fill again
//	2. images    chunks, timed messages, pages and shared bodies
//	3. changes   small puts and deletions, which may remove what 2 has just written
//
// The committer is the only writer, so write may also read the disk and rely on what it finds. The
// reference counts of shared bodies are kept that way, and take no memory.

// sealedEpoch is what one commit will write. It shares only immutable data with
// the lanes, so it is encoded outside the gate while the next epoch fills.
type sealedEpoch struct {
	epoch Epoch
	// durable is set by any change that must survive a crash. An epoch of
	// spilled transient messages alone is not synced.
	durable bool
	// format is the one that this commit raises the store to, or 0.
	format Format

	cleared     [][2][]byte // key ranges, deleted first: the rest of the epoch may fill them again
	definitions []definitionSet
	chunks      []chunkImage
	toPack      []chunkToPack // those of the chunks that write has yet to compress
	timed       []timedImage
	pages       []pageImage
	changes     kv.Changes // applied after the above, in order
	droppedRefs [][]byte   // keys of the lists of shared bodies that deleted chunks referred to
	sweeps      []sweep
}

type timedImage struct {
	series Series
	Timed
}

func (e *sealedEpoch) put(key, value []byte) { e.changes.Put(key, value) }

// delete removes a key. The size of its value, which may be kv.UnknownSize, tells what a compaction would free.
func (e *sealedEpoch) delete(key []byte, size int) { e.changes.Delete(key, size) }

// deleteRange is for purges, deletions and retention only: range tombstones slow every read.
func (e *sealedEpoch) deleteRange(from, to []byte) { e.changes.DeleteRange(from, to) }

// ownerDeletion removes all of an owner's records of one kind.
type ownerDeletion struct {
	kind  byte
	owner uint64
}

func (d ownerDeletion) seal(e *sealedEpoch) {
	e.durable = true
	e.deleteRange(idKey(d.kind, d.owner), idKey(d.kind, d.owner+1))
}

func (e *sealedEpoch) reset() {
	e.changes.Reset()
	*e = sealedEpoch{chunks: emptied(e.chunks), toPack: emptied(e.toPack), timed: emptied(e.timed), pages: emptied(e.pages), changes: e.changes}
}

// write turns an epoch into one batch and commits it.
func (s *Store) write(e *sealedEpoch) error {
	defer e.reset()
	s.sweeps = append(s.sweeps, e.sweeps...)
	for _, keys := range e.cleared {
		if err := s.batch.DeleteRange(keys[0], keys[1]); err != nil {
			return err
		}
	}
	for _, set := range e.definitions {
		s.writeDefinitions(set)
	}
	bodies := bodyChanges{}
	for i := range e.chunks {
		s.writeChunk(&e.chunks[i], e, bodies)
	}
	if len(e.toPack) > 0 {
		s.packChunks(e.toPack)
	}
	for i := range e.timed {
		s.writeTimed(e.timed[i].series, &e.timed[i].Timed)
	}
	for _, image := range e.pages {
		s.writePage(image)
	}
	if err := s.sweepSome(e); err != nil {
		return err
	}
	if err := s.settleBodies(e, bodies); err != nil {
		return err
	}
	// In a cluster even a commit of nothing shows that this node still leads.
	if s.batch.Empty() && e.changes.Len() == 0 && !s.Replicated() {
		return nil
	}
	if id := s.lastID.Load(); id != s.storedID {
		s.storedID = id
		e.put([]byte{kindLastID}, binary.AppendUvarint(nil, id))
	}
	start := time.Now()
	if err := s.commitBatch(e); err != nil {
		return err
	}
	if e.durable && s.onSync != nil {
		s.onSync(time.Since(start))
	}
	return nil
}

func (s *Store) commitBatch(e *sealedEpoch) error {
	if !s.Replicated() {
		return s.batch.Commit(&e.changes, e.durable)
	}
	changes, err := s.batch.Export(&e.changes, max(s.Format(), e.format))
	if err != nil {
		return err
	}
	return s.replicate(changes)
}

// reserve adds a put to the batch and returns an empty value of that capacity,
// so that messages are appended in place and not copied twice.
func (s *Store) reserve(key []byte, size int) []byte { return s.batch.Reserve(key, size)[:0] }

func (s *Store) writeTimed(series Series, timed *Timed) {
	entered := newEntryTime(timed.Entered, timed.flags)
	size := timeChangeSize(0, entered) + entrySize(&timed.Entry, timed.form()) + timed.tailSize()
	value := appendTimeChange(s.reserve(series.timedKey(timed.Moment), size), 0, entered)
	timed.appendTail(appendEntry(value, &timed.Entry, timed.form()))
}
