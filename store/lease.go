package store

import "encoding/binary"

// Lease says that a message has been received, and is hidden until a time. The message stays where it is, so
// a receive writes only this small record. The queue deletes it in the epoch in which the message leaves that place.
type Lease struct {
	// Serial is from NewID. It stays the same however often the message is received.
	Serial uint64
	// These are the message's place. Line is 0 for one of the queue's own lanes.
	Lane           uint16
	Line, Sequence uint64
	BodySize       int64
	// Receives counts the deliveries, this one included.
	Receives uint32
	// These are in Unix nanoseconds.
	Until, ReceivedAt, FirstReceivedAt int64
	Attempt                            Attempt
}

// Attempt ties a lease to a call that its client may repeat. The zero Attempt is none.
type Attempt struct {
	// Hash is of the id that the client gave the call.
	Hash uint64
	// The call returned Size messages, and this one at Index.
	Index, Size uint8
}

// leaseChange writes a lease, or deletes it if it has no value.
type leaseChange struct {
	queue, serial uint64
	value         []byte
}

// leaseSize is about that of a record.
const leaseSize = 64

// PutLease stores a queue's lease, in place of any with its serial. The caller holds the gate.
func (s *Store) PutLease(queue uint64, l *Lease) {
	value := appendNumbers(make([]byte, 0, leaseSize), uint64(l.Lane), l.Line, l.Sequence, uint64(l.BodySize), uint64(l.Receives),
		uint64(l.Until), uint64(l.ReceivedAt), uint64(l.FirstReceivedAt), l.Attempt.Hash, uint64(l.Attempt.Index), uint64(l.Attempt.Size))
	s.touch(leaseChange{queue, l.Serial, value})
	s.addPending(leaseSize)
}

// DeleteLease undoes PutLease.
func (s *Store) DeleteLease(queue, serial uint64) { s.touch(leaseChange{queue: queue, serial: serial}) }

// KeepLastID has the open epoch store the last id even if it has nothing else to write. It is for
// a serial whose lease is not stored: given out again after a restart, an old handle would name another message.
func (s *Store) KeepLastID() { s.touch(lastIDRecord{s}) }

type lastIDRecord struct{ store *Store }

func (r lastIDRecord) seal(e *sealedEpoch) {
	e.durable = true
	e.put([]byte{kindLastID}, appendNumbers(nil, r.store.LastID()))
}

// DropLeases deletes all of a queue's, also those of the open epoch. The caller holds the gate.
func (s *Store) DropLeases(queue uint64) { s.touch(ownerDeletion{kindLease, queue}) }

func (c leaseChange) seal(e *sealedEpoch) {
	e.durable = true
	if key := binary.BigEndian.AppendUint64(idKey(kindLease, c.queue), c.serial); c.value == nil {
		e.delete(key, leaseSize)
	} else {
		e.put(key, c.value)
	}
}

func (s *Store) recoverLeases(r *Recovered) error {
	r.leases = map[uint64][]Lease{}
	return r.scan(kindLease, func(key, value []byte) error {
		queue, d := binary.BigEndian.Uint64(key[1:]), decoder{rest: string(value)}
		l := Lease{
			Serial: binary.BigEndian.Uint64(key[ownerKeySize:]),
			Lane:   uint16(d.number()), Line: d.number(), Sequence: d.number(), BodySize: int64(d.number()), Receives: uint32(d.number()),
			Until: int64(d.number()), ReceivedAt: int64(d.number()), FirstReceivedAt: int64(d.number()),
			Attempt: Attempt{d.number(), uint8(d.number()), uint8(d.number())},
		}
		if l.Attempt.Hash != 0 && l.Attempt.Index >= l.Attempt.Size {
			return errMalformed
		}
		r.leases[queue] = append(r.leases[queue], l)
		return d.err
	})
}

// ClaimLeases hands a queue its leases. A nil Recovered has none.
func (r *Recovered) ClaimLeases(queue uint64) []Lease {
	if r == nil {
		return nil
	}
	leases := r.leases[queue]
	delete(r.leases, queue)
	return leases
}
