package queue

import "github.com/cairnmq/cairnmq/store"

// strays are the taken messages whose keys are not known, because a policy has just turned
// keys on or changed where they come from. Their bodies may be on disk. No key is
// served until all have been looked at, or a message could pass an earlier one that is out.
type strays struct {
	readyStrays []*returned
	outStrays   []store.Place
	// unknown stands in owners for the key of those that are out.
	unknown key
}

func (s *strays) hasStrays() bool { return len(s.readyStrays)+len(s.outStrays) > 0 }

// disownTaken makes strays of all that is taken from the queue's own lanes. Parked messages
// keep their keys, and so do those ahead of them, which they must not pass.
func (q *Queue) disownTaken() {
	k := q.keys
	k.readyStrays, k.outStrays = nil, nil
	for _, l := range q.lanes {
		isReady := map[store.Place]bool{}
		if l.returned != nil {
			for _, r := range l.returned.bySequence.Unordered() {
				isReady[r.Place()] = true
				if r.key.ordersParked() {
					continue
				}
				if r.key != nil {
					q.unstage(r)
				}
				k.readyStrays = append(k.readyStrays, r)
			}
		}
		for place := range l.Taken() {
			owner := k.owners.Get(place)
			if isReady[place] || owner.ordersParked() {
				continue
			}
			if owner != nil {
				owner.out--
			}
			k.owners.Put(place, &k.unknown)
			k.outStrays = append(k.outStrays, place)
		}
	}
}

// adoptStrays gives strays to their keys, and reports whether none is left.
func (q *Queue) adoptStrays() bool {
	k := q.keys
	if !k.hasStrays() {
		return true
	}
	for ; len(k.outStrays) > 0 && k.work < keySlice; k.work++ {
		if place := k.outStrays[0]; k.owners.Get(place) == &k.unknown {
			m, resident := place.Message()
			if !resident {
				return false
			}
			owner := k.key(q.settings.keyName(m))
			owner.out++
			k.owners.Put(place, owner)
			k.reconsider(owner)
		}
		k.outStrays = k.outStrays[1:]
	}
	for ; len(k.readyStrays) > 0 && k.work < keySlice; k.work++ {
		if r := k.readyStrays[0]; r.inSequence.Listed() {
			m, resident := q.message(r.Ref)
			if !resident {
				return false
			}
			q.stage(k.key(q.settings.keyName(m)), r)
		}
		k.readyStrays = k.readyStrays[1:]
	}
	if k.hasStrays() {
		return false
	}
	k.readyStrays, k.outStrays = nil, nil
	return true
}
