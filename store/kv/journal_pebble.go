package kv

import (
	"context"
	"encoding/binary"
	"errors"
	"runtime"

	"github.com/cockroachdb/pebble/v2"
)

const (
	journalNote  = 'd' // name
	journalEntry = 't' // index

	journalHeaderSize = 9
	copyStep          = 2 << 20
)

// pebbleJournal is the journalForm of format 1: a database of its own.
type pebbleJournal struct {
	*DB
	batch *pebble.Batch
	err   error // of the changes so far
}

func openPebbleJournal(options Options, halter *Halter, recordDoubt func(*Damage) error) (*pebbleJournal, error) {
	p := &pebbleJournal{DB: newDB(options, nodeRemedy)}
	p.Halter = halter
	if err := p.open(options, func(found *survey) error { return recordDoubt(found.doubt) }); err != nil {
		return nil, p.abandon(err)
	}
	p.batch = p.newPebbleBatch()
	return p, nil
}

func (p *pebbleJournal) Note(name string) ([]byte, error) {
	value, err := p.Get(append([]byte{journalNote}, name...))
	return []byte(value), err
}

func (p *pebbleJournal) Scan(from, to uint64, visit func(JournalEntry) bool) error {
	return p.DB.Scan(entryKey(from), entryKey(to), func(key, value []byte) error {
		entry, err := decodeJournalEntry(key, value)
		if err == nil && !visit(entry) {
			return ErrStop
		}
		return err
	})
}

func entryKey(index uint64) []byte { return binary.BigEndian.AppendUint64([]byte{journalEntry}, index) }

func decodeJournalEntry(key, value []byte) (JournalEntry, error) {
	if len(value) < journalHeaderSize {
		return JournalEntry{}, ErrMalformed
	}
	return JournalEntry{binary.BigEndian.Uint64(key[1:]), binary.BigEndian.Uint64(value), value[8], value[journalHeaderSize:]}, nil
}

func (p *pebbleJournal) SetNote(name string, value []byte) {
	p.err = errors.Join(p.err, p.batch.Set(append([]byte{journalNote}, name...), value, nil))
}

func (p *pebbleJournal) Add(e JournalEntry) {
	value := reserve(p.batch, entryKey(e.Index), journalHeaderSize+len(e.Data))
	binary.BigEndian.PutUint64(value, e.Term)
	value[8] = e.Kind
	// A copy cannot be preempted, and one of a whole large entry could keep heartbeats from running.
	for at := 0; at < len(e.Data); at += copyStep {
		if at > 0 {
			runtime.Gosched()
		}
		copy(value[journalHeaderSize+at:], e.Data[at:min(at+copyStep, len(e.Data))])
	}
}

func (p *pebbleJournal) Drop(from, to uint64) {
	p.err = errors.Join(p.err, p.batch.DeleteRange(entryKey(from), entryKey(to), nil))
}

// Forget cuts the entries out. A range deletion would share a table with the newest entries, and have Pebble rewrite all that lies between.
func (p *pebbleJournal) Forget(before uint64) (err error) {
	defer catchFatal(&err)
	return p.pebble.Excise(context.Background(), pebble.KeyRange{Start: entryKey(0), End: entryKey(before)})
}

func (p *pebbleJournal) Commit(sync bool) (err error) {
	defer catchFatal(&err)
	if p.err != nil || p.batch.Empty() {
		return p.err
	}
	p.err = p.batch.Commit(&pebble.WriteOptions{Sync: sync})
	if p.err == nil {
		p.batch.Reset()
	}
	return p.err
}

// eachEntry visits the entries that could be saved of a pebbleJournal.
func (s *salvage) eachEntry(visit func(JournalEntry) error) error {
	return s.each(func(key, value []byte) error {
		if key[0] != journalEntry {
			return nil
		}
		entry, err := decodeJournalEntry(key, value)
		if err != nil {
			return err
		}
		return visit(entry)
	})
}
