package store

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"slices"

	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/store/kv"
)

// What is saved from a damaged folder need not agree with itself. A lane's record may count a chunk
// that is lost, a chunk may refer to a lost body, and a record whose deletion is lost is back.
// Mending takes the messages for the truth, and works out from them all that counts or refers to them.

// Remains is what a repair could read.
type Remains struct {
	// Definitions are in order of id.
	Definitions []Definition
	// Holdings are by owner.
	Holdings map[uint64]Holding
	// Damaged is set if anything may have been lost.
	Damaged bool
	// ForgotIDs is set if the ids of de-duplication were deleted for that reason.
	ForgotIDs bool
	// NewID returns a number that nothing in the store has.
	NewID func() uint64
}

// Holding is what the store has for one owner.
type Holding struct {
	// Lanes is set if it has messages in a lane. Those that only spilled to disk, and that a restart would drop, do not count.
	Lanes              bool
	Timeline, Retained bool
	// Partitions are those of its Log, or 0.
	Partitions int

	// series are the owner's own, and lines those of its lines.
	series, lines []Series
}

// Plan says what a repaired folder is to have.
type Plan struct {
	// Changes replace the definitions with their ids. One without fields deletes it.
	Changes []Definition
	// Owners are by id. The holdings of any other are deleted.
	Owners map[uint64]Owner
}

// Owner describes a queue, stream, session or vhost as far as is needed to count its messages.
type Owner struct {
	// Name is for the report.
	Name string
	// KeepsAll, unless nil, reports whether it calls KeepAll on a lane.
	KeepsAll func(lane uint16) bool
	// Indexed says that it calls IndexByMessageID on its timeline.
	Indexed bool
	// Partitions are those of its Log, or 0.
	Partitions int
	// RetainedTo, unless 0, is another owner that gets its retained messages.
	RetainedTo uint64
}

// Tally is how many messages of an owner a repair has saved, and how many the
// last records of them that could be read had counted.
type Tally struct {
	Owner          string
	Saved, Counted int64
}

type mender struct {
	*kv.Builder
	ctx     context.Context
	damaged bool
	// store reads the folder that is being built, and commits nothing.
	store  *Store
	lastID uint64
	// bodies are the shared ones that a lane refers to, by id.
	bodies map[uint64]messageFacts
	// parkedUpTo has, for a lane, a sequence beyond the origins of all its parked messages.
	parkedUpTo map[Series]uint64
}

func mend(ctx context.Context, b *kv.Builder, damaged bool, planFor func(Remains) Plan) (tallies []Tally, _ error) {
	m := &mender{
		Builder: b, ctx: ctx, damaged: damaged, store: &Store{db: b.DB, shares: &budget.Shares{}},
		bodies: map[uint64]messageFacts{}, parkedUpTo: map[Series]uint64{},
	}
	remains, err := m.findRemains()
	if err == nil && damaged {
		remains.ForgotIDs, err = m.forgetIDs()
		// A lease names its message by a place, and the places of lost messages are given out again.
		err = errors.Join(err, m.DeleteRange([]byte{kindLease}, []byte{kindLease + 1}))
	}
	if err == nil {
		err = m.forgetHistograms()
	}
	if err != nil {
		return nil, err
	}
	plan := planFor(remains)
	for _, d := range plan.Changes {
		if key := idKey(kindDefinition, d.ID); d.Fields.Empty() {
			err = errors.Join(err, m.Delete(key))
		} else {
			err = errors.Join(err, m.Put(key, []byte(d.Fields.Encoded())))
		}
	}
	for _, id := range slices.Sorted(maps.Keys(remains.Holdings)) {
		err = errors.Join(err, ctx.Err())
		if err != nil {
			return nil, err
		}
		if owner, kept := plan.Owners[id]; kept {
			tally := Tally{Owner: owner.Name}
			err = m.mendOwner(id, owner, remains.Holdings[id], &tally)
			tallies = append(tallies, tally)
		} else {
			err = errors.Join(m.dropOwner(id), m.dropLines(id, remains.Holdings[id].lines))
		}
	}
	return tallies, errors.Join(err, m.mendBodies(), m.Put([]byte{kindLastID}, binary.AppendUvarint(nil, m.lastID)))
}

func (m *mender) findRemains() (Remains, error) {
	r := Remains{Holdings: map[uint64]Holding{}, Damaged: m.damaged, NewID: func() uint64 { m.lastID++; return m.lastID }}
	stored, err := m.Get([]byte{kindLastID})
	m.lastID, _ = binary.Uvarint([]byte(stored))
	err = errors.Join(err, m.store.scanKind(kindDefinition, func(key, value []byte) error {
		fields, err := message.ParseTable(bytes.Clone(value))
		r.Definitions = append(r.Definitions, Definition{m.sawID(key), fields})
		return err
	}))
	if lastBody, bodyErr := m.LastKey([]byte{kindBody}, []byte{kindBody + 1}); lastBody != nil {
		m.sawID(lastBody)
	} else {
		err = errors.Join(err, bodyErr)
	}
	for _, kind := range []byte(ownedKinds) {
		err = errors.Join(err, m.eachSeries(kind, func(key, value []byte) error {
			owner := m.sawID(key)
			holding := r.Holdings[owner]
			defer func() { r.Holdings[owner] = holding }()
			return m.noteHolding(&holding, key, value)
		}))
	}
	return r, errors.Join(err, m.gatherLines(r.Holdings))
}

// ownedKinds are the kinds of record that make a Holding. They are copied, and their keys begin with an owner.
const ownedKinds = string(kindChunk) + string(kindSegment) + string(kindTimedCount) + string(kindLane) +
	string(kindLogPage) + string(kindBookmark) + string(kindTimed) + string(kindRetained)

// sawID returns the id that a key begins with, and keeps it from being given out again.
func (m *mender) sawID(key []byte) uint64 {
	id := binary.BigEndian.Uint64(key[1:])
	m.lastID = max(m.lastID, id)
	return id
}

// eachSeries visits the first record of each series of a kind: for a Log's pages that is each
// partition of a segment, and for a kind that has no series, each owner.
func (m *mender) eachSeries(kind byte, visit func(key, value []byte) error) error {
	prefixSize := seriesKeySize
	switch kind {
	case kindLogPage:
		prefixSize = ownerKeySize + 8 + 2
	case kindSegment, kindBookmark, kindRetained:
		prefixSize = ownerKeySize
	}
	return m.ScanDistinct(prefixSize, []byte{kind}, []byte{kind + 1}, visit)
}

func (m *mender) noteHolding(h *Holding, key, value []byte) error {
	switch key[0] {
	case kindRetained:
		h.Retained = true
	case kindSegment:
		d := decoder{rest: string(value)}
		h.Partitions = max(h.Partitions, len(decodeSegment(key, &d).offsets))
		return d.err
	case kindLogPage:
		_, partition, _ := placeOfPage(key)
		h.Partitions = max(h.Partitions, partition+1)
	case kindChunk, kindLane, kindTimed, kindTimedCount:
		series := seriesOf(key)
		if !slices.Contains(h.series, series) {
			h.series = append(h.series, series)
		}
		if key[0] == kindChunk {
			recorded, err := m.recordedLane(series)
			h.Lanes = h.Lanes || !recorded.recorded || recorded.Count() > 0
			return err
		}
		h.Timeline = h.Timeline || key[0] == kindTimed && series.Number == timelineNumber
	}
	return nil
}

func (m *mender) mendOwner(id uint64, owner Owner, holding Holding, tally *Tally) (err error) {
	for _, series := range holding.allSeries(id) {
		if series.Number == timelineNumber {
			err = errors.Join(err, m.mendTimeline(series, owner.Indexed, tally))
		} else {
			err = errors.Join(err, m.mendLane(id, series, owner.KeepsAll != nil && owner.KeepsAll(series.Number), tally))
		}
	}
	if owner.RetainedTo != 0 {
		err = errors.Join(err, m.scanPrefix(idKey(kindRetained, id), func(key, value []byte) error {
			return errors.Join(m.Delete(key), m.Put(append(idKey(kindRetained, owner.RetainedTo), key[ownerKeySize:]...), value))
		}))
	}
	if owner.Partitions > 0 {
		err = errors.Join(err, m.mendLog(id, owner.Partitions, tally))
	}
	return err
}

func (m *mender) dropOwner(id uint64) (err error) {
	for _, kind := range []byte(ownedKinds) {
		err = errors.Join(err, m.scanPrefix(idKey(kind, id), func(key, _ []byte) error { return m.Delete(key) }))
	}
	return err
}

// scanPrefix sees the folder as it was when it began, whatever visit changes.
func (m *mender) scanPrefix(prefix []byte, visit func(key, value []byte) error) error {
	return m.Scan(prefix, kv.AfterPrefix(prefix), func(key, value []byte) error {
		if err := m.ctx.Err(); err != nil {
			return err
		}
		return visit(key, value)
	})
}
