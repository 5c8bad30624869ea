package store

import (
	"encoding/binary"

	"github.com/cairnmq/cairnmq/store/kv"
)

// A key is a kind byte and big-endian numbers, so that order on disk is order
// in the lane. docs/disk-format.md describes the values. The kind 'a' is package kv's.
const (
	kindBody             = 'b' // body id
	kindChunk            = 'c' // series, first sequence; with stateSuffix, the chunk's state
	kindDefinition       = 'd' // definition id
	kindSegment          = 'e' // stream id, segment
	kindEntryTimes       = 'f' // nothing, for the time of the upgrade; or a timeline's series
	kindStagedOwner      = 'g' // owner, and perhaps a rest that is in handover.go
	kindStagedDefinition = 'h' // definition id
	kindLastID           = 'i'
	kindTimedCount       = 'k' // series, note
	kindLane             = 'l' // series
	kindTimedIndex       = 'm' // series, message id after its length, due time, id
	kindBodyCount        = 'n' // body id
	kindLogPage          = 'o' // stream id, segment, partition, first offset
	kindBookmark         = 'p' // owner, name
	kindLine             = 'q' // queue id, line id
	kindBodyRefs         = 'r' // series, first sequence
	kindSweep            = 's' // series, first sequence
	kindTimed            = 't' // series, due time, id
	kindLiveID           = 'u' // owner, and the rest is in ids.go
	kindRetained         = 'v' // vhost id, routing key
	kindIDWindow         = 'w' // owner, and the rest is in ids.go
	kindTimedName        = 'x' // owner, the name in a label
	kindLease            = 'y' // queue id, serial

	stateSuffix   = 1
	ownerKeySize  = 9
	seriesKeySize = 11
	chunkKeySize  = seriesKeySize + 8
)

// layout is what package kv needs to know of the keys.
var layout = kv.Layout{
	FirstSmall: kindDefinition, LastSmall: kindLane,
	Owned:    []byte{kindChunk, kindTimed, kindTimedIndex, kindLogPage, kindLiveID, kindRetained, kindIDWindow, kindTimedName, kindLease},
	Filtered: []byte{kindTimedName},
	Sentinel: []byte{kindLastID},
	Format:   NewestFormat,
	Contents: []kv.Content{
		{Kinds: []byte{kindDefinition}, Words: "definitions"},
		{Kinds: []byte{kindBody, kindChunk, kindLine}, Words: "queued messages"},
		{Kinds: []byte{kindTimed}, Words: "messages that wait for a time"},
		{Kinds: []byte{kindSegment, kindLogPage}, Words: "streams"},
		{Kinds: []byte{kindBookmark}, Words: "the positions of consumers"},
		{Kinds: []byte{kindRetained}, Words: "retained messages"},
		{Kinds: []byte{kindLiveID, kindIDWindow}, Words: "the ids of de-duplication"},
		{Kinds: []byte{kindLease}, Words: "visibility timeouts"},
	},
}

// Series names a lane or a timeline: the id of its owner, and which of the owner's it is.
type Series struct {
	Owner  uint64
	Number uint16
}

func idKey(kind byte, id uint64) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, 32), kind), id)
}

func (s Series) key(kind byte, numbers ...uint64) []byte {
	key := binary.BigEndian.AppendUint16(idKey(kind, s.Owner), s.Number)
	for _, number := range numbers {
		key = binary.BigEndian.AppendUint64(key, number)
	}
	return key
}

func (s Series) stateKey(first uint64) []byte { return append(s.key(kindChunk, first), stateSuffix) }

func (s Series) timedKey(at Moment) []byte { return s.key(kindTimed, uint64(at.Due), at.ID) }

func (s Series) countKey(note string) []byte { return append(s.key(kindTimedCount), note...) }

func (s Series) indexKey(messageID string, at Moment) []byte {
	key := appendText(s.key(kindTimedIndex), messageID)
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(key, uint64(at.Due)), at.ID)
}

// ownerOf returns the id that follows the kind in a key.
func ownerOf(key []byte) uint64 { return binary.BigEndian.Uint64(key[1:]) }

func seriesOf(key []byte) Series {
	return Series{binary.BigEndian.Uint64(key[1:]), binary.BigEndian.Uint16(key[9:])}
}

// sequenceOf returns the number after the series in a key.
func sequenceOf(key []byte) uint64 { return binary.BigEndian.Uint64(key[seriesKeySize:]) }

// momentOf returns the moment that a key ends in.
func momentOf(key []byte) Moment {
	end := key[len(key)-16:]
	return Moment{int64(binary.BigEndian.Uint64(end)), binary.BigEndian.Uint64(end[8:])}
}
