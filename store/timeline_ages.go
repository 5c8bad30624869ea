package store

// timelineAges counts those of a timeline's messages that have a Stamp, which a queue's retries do.
type timelineAges struct {
	ages        ages
	agesChanged bool
}

// Oldest returns a Stamp that none of the messages is before, and false if there are none. histogram.go says how close it is.
func (t *Timeline) Oldest() (oldest Stamp, found bool) {
	if t.total == 0 || t.total > t.ages.total() {
		return 0, t.total > 0
	}
	return t.ages.oldest(), true
}

func (t *Timeline) addAge(timed *Timed) {
	if timed.Entered != 0 {
		t.ages.add(timed.Entered, true, t.store)
		t.agesChanged = true
	}
}

func (t *Timeline) removeAge(timed *Timed) {
	if timed.Entered != 0 {
		t.ages.remove(timed.Entered, true, t.store)
		t.agesChanged = true
	}
}

func (t *Timeline) purgeAges() {
	t.agesChanged = t.agesChanged || t.ages.total() > 0
	t.ages.clear(t.store)
}

func (t *Timeline) sealAges(e *sealedEpoch) {
	switch {
	case !t.agesChanged:
	case t.ages.total() == 0:
		e.delete(t.series.key(kindEntryTimes), 0)
	default:
		e.put(t.series.key(kindEntryTimes), t.ages.appendTo(nil))
	}
	t.agesChanged = false
}

// forgetHistograms deletes those of all timelines, since mending works them out anew. It leaves the time of the upgrade.
func (m *mender) forgetHistograms() error {
	return m.Scan([]byte{kindEntryTimes, 0}, []byte{kindEntryTimes + 1}, func(key, _ []byte) error { return m.Delete(key) })
}
