package store

// timelineAges counts those of a timeline's messages that have a Stamp, which a queue's retries do.
type timelineAges struct {
	ages ages
	// news counts the messages that are New. They have no age yet.
	news        int64
	agesChanged bool
}

// CountNew returns how many of the messages are New.
func (t *Timeline) CountNew() int64 { return t.news }

// Oldest returns a Stamp that none of the other messages is before, and false if there are none. histogram.go says how close it is.
func (t *Timeline) Oldest() (oldest Stamp, found bool) {
	if others := t.total - t.news; others == 0 || others > t.ages.total() {
		return 0, others > 0
	}
	return t.ages.oldest(), true
}

func (t *Timeline) addAge(timed *Timed) {
	if timed.New {
		t.news++
	} else if timed.Entered != 0 {
		t.ages.add(timed.Entered, true, t.store)
		t.agesChanged = true
	}
}

func (t *Timeline) removeAge(timed *Timed) {
	if timed.New {
		t.news--
	} else if timed.Entered != 0 {
		t.ages.remove(timed.Entered, true, t.store)
		t.agesChanged = true
	}
}

func (t *Timeline) purgeAges() {
	t.agesChanged = t.agesChanged || t.ages.total() > 0
	t.ages.clear(t.store)
	t.news = 0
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
