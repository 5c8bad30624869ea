package store

// setRecordBytes is about what an id of a set adds to a commit.
const setRecordBytes = 32

// IDSet has ids that stay until they are removed. Each has a record, since they leave in any order.
type IDSet struct {
	ids    *IDs
	number byte
	table  idTable
	// hasRecords says that a seal may have stored some since the set was last cleared or empty.
	hasRecords bool

	// What the next seal has to know.
	touched, cleared bool
	changes          []idChange
}

type idChange struct {
	hash   IDHash
	stored bool
}

// Has reports whether an id is in the set.
func (s *IDSet) Has(h IDHash) bool { return s.table.has(h) }

// Add adds an id, which outlasts a restart only if it is to be stored.
func (s *IDSet) Add(h IDHash, stored bool) {
	s.ids.addTo(&s.table, h)
	if stored {
		s.SetStored(h, true)
	}
}

// Remove removes an id, if the set has it. The caller says whether it is stored.
func (s *IDSet) Remove(h IDHash, stored bool) {
	if stored {
		s.SetStored(h, false)
	}
	before := s.table.bytes
	s.table.remove(h)
	s.ids.Charge(s.table.bytes - before)
}

// SetStored changes whether an id outlasts a restart, if the set has it.
func (s *IDSet) SetStored(h IDHash, stored bool) {
	if !s.Has(h) {
		return
	}
	s.ids.record()
	s.changes = append(s.changes, idChange{h, stored})
	s.touch()
	s.ids.store.addPending(setRecordBytes)
}

// Clear removes every id, with one deletion.
func (s *IDSet) Clear() {
	if s.table.count == 0 {
		return
	}
	s.ids.Charge(-s.table.bytes)
	s.table, s.changes = idTable{}, nil
	if s.hasRecords {
		s.cleared = true
		s.touch()
	}
}

func (s *IDSet) touch() {
	if !s.touched {
		s.touched = true
		s.ids.store.touch(s)
	}
}

func (s *IDSet) prefix(number byte) []byte { return append(idKey(kindLiveID, s.ids.owner), number) }

func (s *IDSet) seal(e *sealedEpoch) {
	e.durable = true
	prefix := s.prefix(s.number)
	if s.cleared {
		e.cleared = append(e.cleared, [2][]byte{s.prefix(s.number), s.prefix(s.number + 1)})
	}
	for _, c := range s.changes {
		if key := c.hash.appendTo(prefix); c.stored {
			e.put(key, nil)
		} else {
			e.delete(key, 0)
		}
	}
	s.hasRecords = s.table.count > 0 && (len(s.changes) > 0 || s.hasRecords && !s.cleared)
	s.touched, s.cleared, s.changes = false, false, nil
}
