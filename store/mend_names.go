package store

import "errors"

// mendNames builds a timeline's index of names. If a deletion was lost, two messages
// may have one name. The newer has replaced the other, and so is the one that stays.
func (m *mender) mendNames(series Series) error {
	index := func(timed *Timed) error { return m.Put(series.nameKey(timed.Label.Name), new(timed.Named()).encode()) }
	var found bool
	err := m.eachLabelled(series, func(timed *Timed) error {
		found = true
		return index(timed)
	})
	if err != nil || !found {
		return err
	}
	timeline := m.store.NewTimeline(series.Owner, true, nil)
	return m.eachLabelled(series, func(timed *Timed) error {
		indexed, err := timeline.GetNamed(timed.Label.Name)
		switch {
		case err != nil || indexed.Moment == timed.Moment:
			return err
		case indexed.ID > timed.ID:
			return m.Delete(series.timedKey(timed.Moment))
		default:
			return errors.Join(m.Delete(series.timedKey(indexed.Moment)), index(timed), m.Commit())
		}
	})
}

// eachLabelled visits the messages that have names, and then has reads see what visit has changed.
func (m *mender) eachLabelled(series Series, visit func(*Timed) error) error {
	err := m.scanPrefix(series.key(kindTimed), func(key, value []byte) error {
		timed, err := decodeTimed(momentOf(key), string(value))
		if err != nil || timed.Label == nil {
			return err
		}
		return visit(&timed)
	})
	return errors.Join(err, m.Commit())
}
