package store

import (
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

// FuzzRecords reads any bytes as each kind of value. What passes as an entry must be stored again as it was read.
func FuzzRecords(f *testing.F) {
	entry := appendEntry(nil, &Entry{Message: numbered(1, 10), Deadline: 5}, entryInline)
	f.Add(entry)
	f.Add(appendEntry(entry, &Entry{SharedID: 7, Deadline: Never}, entryShared))
	f.Add(appendEntry(nil, &Entry{Deadline: 9}, entryStub))
	f.Add(appendText(appendNumbers(nil, 30, 1), numbered(1, 10).Record()))
	f.Add(appendNumbers(nil, 1, 2, 3, 4, 5, 6, 1))
	f.Add([]byte{entryShared, 0})
	s, _ := open(f, vfs.NewMem())
	f.Fuzz(func(t *testing.T, value []byte) {
		use := func(m message.Message, _ int64) {
			if m.Size() < len(m.Exchange())+len(m.Key())+len(m.Properties().Encoded())+len(m.Body()) {
				t.Fatal("a message is smaller than its parts")
			}
		}
		_, _ = decodePage(value, use)
		_, _ = s.recoverLane(Series{}, string(value))
		_ = bodyChanges{}.drop(string(value))
		_ = new(chunk).readState(string(value))
		_, _ = unpackChunk(value, nil)

		c, read := &chunk{}, Read{lane: s.NewLane(Series{}, true, nobody), bodies: s.db.Finder()}
		defer read.bodies.Close()
		if _, err := read.decodeChunk(c, string(value), Moment{}); err == nil {
			for i, entry := range c.entries {
				if !c.settled.has(i) {
					use(entry.Message, 0)
				}
			}
		}
		if timed, err := decodeTimed(Moment{}, string(value)); err == nil && timed.Message.Size() > 0 {
			stored := appendEntry(nil, &timed.Entry, timed.form())
			if again, _ := (&decoder{rest: string(stored)}).entry(); again != timed.Entry || len(stored) != entrySize(&timed.Entry, timed.form()) {
				t.Fatalf("%+v came back as %+v, from %d bytes", timed.Entry, again, len(stored))
			}
		}
	})
}
