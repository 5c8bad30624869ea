package store

import (
	"encoding/binary"
	"time"
)

// Stamp is when a message entered its queue, in Unix milliseconds. The zero Stamp is that of a message
// which was stored without one. Such a message counts from the upgrade, and so is older than any other.
type Stamp int64

// Stamp returns that of a message which enters a queue at a time. It is zero until the format has room for one.
func (s *Store) Stamp(now int64) Stamp {
	if s.Format() < JobsFormat {
		return 0
	}
	return stampAt(now)
}

func stampAt(now int64) Stamp { return Stamp(max(now/int64(time.Millisecond), 1)) }

// TimeOf returns the time of a Stamp, in Unix nanoseconds. It needs no gate.
//
// While a cluster waits for its upgrade, that is the present for every message. So none seems old by mistake.
func (s *Store) TimeOf(entered Stamp) int64 {
	if entered == 0 {
		entered = Stamp(s.upgradedAt.Load())
	}
	if entered == 0 {
		entered = stampAt(s.now().UnixNano())
	}
	return int64(entered) * int64(time.Millisecond)
}

func (r Ref) entryTime() entryTime { return r.chunk.times.at(int(r.index)) }

// Entered returns the message's Stamp, for whoever stores it again in the same queue.
func (r Ref) Entered() Stamp { return r.entryTime().stamp() }

// EnteredAt returns when the message entered its queue, in Unix nanoseconds.
// It needs the owner's lock, and is not for a stream's message.
func (r Ref) EnteredAt() int64 { return r.chunk.lane.store.TimeOf(r.Entered()) }

// EnteredAt is Ref.EnteredAt for one of the timeline's messages. It needs no lock.
func (t *Timeline) EnteredAt(timed *Timed) int64 { return t.store.TimeOf(timed.Entered) }

// DateUnstamped is for an owner that has recovered a message without a Stamp. The first call that the
// format allows stores the present as the time of the upgrade. A folder without such messages never has one.
func (s *Store) DateUnstamped() {
	if s.Format() >= JobsFormat {
		s.noteUpgrade()
	}
}

// noteUpgrade stores the present as the time of the upgrade, unless there is one.
func (s *Store) noteUpgrade() {
	now := stampAt(s.now().UnixNano())
	if s.upgradedAt.CompareAndSwap(0, int64(now)) {
		s.touch(upgrade(now))
	}
}

type upgrade Stamp

func (u upgrade) seal(e *sealedEpoch) {
	e.durable = true
	e.put([]byte{kindEntryTimes}, appendNumbers(nil, uint64(u)))
}

// recoverEntryTimes reads the time of the upgrade, and the histograms of the timelines.
func (s *Store) recoverEntryTimes(r *Recovered) error {
	return r.scan(kindEntryTimes, func(key, value []byte) error {
		d := decoder{rest: string(value)}
		if len(key) == 1 {
			s.upgradedAt.Store(int64(d.number()))
		} else if t := r.timelines[binary.BigEndian.Uint64(key[1:])]; t != nil {
			t.ages.recover(&d, s)
		}
		return d.err
	})
}
