package store

// A message that was taken from its lane may be paged out before it is settled, and its id
// must then be freed without a read. So the hash is noted when it is taken. That also tells
// a purge, which reads no message either, which ids to keep.

// takenIDBytes is the most that an entry of the map takes.
const takenIDBytes = 96

type takenIDs struct {
	taken map[Place]takenID // nil while it is empty
	// mostTaken is the most that it has had. A map does not shrink, so that is what it is charged for.
	mostTaken int
}

type takenID struct {
	hash   IDHash
	stored bool
}

// Take notes that the message which holds an id of Queued has been taken, and whether that id is stored.
func (ids *IDs) Take(ref Ref, h IDHash, stored bool) {
	if ids.taken == nil {
		ids.taken = map[Place]takenID{}
	}
	ids.taken[ref.Place()] = takenID{h, stored}
	if len(ids.taken) > ids.mostTaken {
		ids.mostTaken++
		ids.Charge(takenIDBytes)
	}
}

// Settle undoes Take, if that was called for the message. If the message has left its queue, that frees the id.
func (ids *IDs) Settle(ref Ref, hasLeft bool) {
	at := ref.Place()
	id, holds := ids.taken[at]
	if !holds {
		return
	}
	if hasLeft {
		ids.Queued.Remove(id.hash, id.stored)
	}
	delete(ids.taken, at)
	if len(ids.taken) == 0 {
		ids.Charge(-ids.mostTaken * takenIDBytes)
		ids.takenIDs = takenIDs{}
	}
}

// Purge frees the ids of Queued, but for those whose messages are taken.
func (ids *IDs) Purge() {
	if ids.Queued.table.count == len(ids.taken) {
		return
	}
	ids.Queued.Clear()
	for _, id := range ids.taken {
		ids.Queued.Add(id.hash, id.stored)
	}
}
