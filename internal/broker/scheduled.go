package broker

import (
	"maps"
	"strings"
	"time"

	"github.com/cairnmq/cairnmq/internal/access/pattern"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/schedule"
)

const (
	// A page of scheduled messages holds at most pageBytes, plus one message.
	pageBytes = 4 << 20
	// pageScanBytes bounds what one page reads while it skips messages that were not asked for.
	pageScanBytes = 256 << 20
	// scanCost is what a message counts for in that, beside its size.
	scanCost    = 256
	cancelSlice = 1024
)

// ScheduledFilter picks some of the waiting messages. The zero filter picks all.
type ScheduledFilter struct {
	// Exchange, unless nil, is where they wait.
	Exchange *string
	// MessageID, unless empty, is their message_id property.
	MessageID string
}

// picker returns a test of whether the session may handle what waits at an
// exchange, and a filter asks for it. Naming an exchange that it may not is an error.
func (s *Session) picker(filter ScheduledFilter) (picks func(exchange string) bool, err error) {
	s.vhost.store.Gate.RLock()
	defer s.vhost.store.Gate.RUnlock()
	if only := filter.Exchange; only != nil {
		return func(exchange string) bool { return exchange == *only }, s.allow(write, "exchange", *only)
	}
	rights, verdicts := s.vhost.grants[s.user], map[string]bool{}
	return func(exchange string) bool {
		allowed, known := verdicts[exchange]
		if !known {
			allowed = rights.allows(write, exchange)
			verdicts[strings.Clone(exchange)] = allowed
		}
		return allowed
	}, nil
}

// waitingKeys returns the routing keys that the session may handle among what waits at an
// exchange, or nil for all. The exchange may have been deleted. The caller holds the gate.
func (s *Session) waitingKeys(exchange string) *pattern.Pattern {
	if x, err := s.vhost.exchanges.Lookup(exchange); err == nil && !x.IsTopic() {
		return nil
	}
	return s.topicPattern(write, exchange)
}

// keyPicker returns a test of the session's topic permissions, for use outside the gate.
func (s *Session) keyPicker() func(schedule.Waiting) bool {
	known := map[string]*pattern.Pattern{}
	return func(w schedule.Waiting) bool {
		keys, found := known[w.Exchange]
		if !found {
			s.vhost.store.Gate.RLock()
			defer s.vhost.store.Gate.RUnlock()
			keys = s.waitingKeys(w.Exchange)
			known[strings.Clone(w.Exchange)] = keys
		}
		return keys == nil || keys.Matches(w.Message.FullKey())
	}
}

// ScheduledPage is a run of waiting messages, in due order.
type ScheduledPage struct {
	Items []schedule.Waiting
	// More says that there may be others after Last. It can be set on a short or empty page.
	More bool
	Last schedule.ID
}

// readSchedule runs a function, outside the gate, on a Reader that sees every change made so far.
func (v *vhost) readSchedule(read func(*schedule.Reader) error) error {
	s := &v.scheduler
	s.mu.Lock()
	reader, changedIn := s.state.Open(), s.state.ChangedIn()
	s.mu.Unlock()
	defer s.close(reader)
	if err := v.Wait(changedIn); err != nil {
		return err
	}
	return read(reader)
}

// CountScheduled returns how many messages wait at each exchange that the
// session may write to. That right is what all the methods below need.
func (s *Session) CountScheduled() map[string]int64 {
	picks, _ := s.picker(ScheduledFilter{})
	s.vhost.store.Gate.RLock()
	counts := s.vhost.scheduler.counts()
	s.vhost.store.Gate.RUnlock()
	maps.DeleteFunc(counts, func(exchange string, _ int64) bool { return !picks(exchange) })
	return counts
}

// CountHiddenScheduled returns how many messages CountScheduled leaves out.
func (s *Session) CountHiddenScheduled() (hidden int64) {
	s.vhost.store.Gate.RLock()
	counts, rights := s.vhost.scheduler.counts(), s.vhost.grants[s.user]
	s.vhost.store.Gate.RUnlock()
	for exchange, count := range counts {
		if !rights.allows(write, exchange) {
			hidden += count
		}
	}
	return hidden
}

// ForecastScheduled counts the waiting messages by when they are due, in
// periods that follow each other from a start; the first takes the overdue too.
// It reads only so much, and returns no period that it has not read to its end.
func (s *Session) ForecastScheduled(filter ScheduledFilter, start time.Time, period time.Duration, periods int) (counts []int64, err error) {
	picks, err := s.picker(filter)
	if err != nil {
		return nil, err
	}
	counts = make([]int64, periods)
	scanned := 0
	err = s.vhost.readSchedule(func(reader *schedule.Reader) error {
		return reader.Scan(schedule.ID{}, filter.MessageID, func(w schedule.Waiting) bool {
			i := int(min(max(w.ID.Time().Sub(start)/period, 0), time.Duration(periods)))
			if scanned += w.Message.Size() + scanCost; scanned > pageScanBytes {
				counts = counts[:i]
			}
			if i < len(counts) && picks(w.Exchange) {
				counts[i]++
			}
			return i < len(counts)
		})
	})
	return counts, err
}

// ListScheduled returns up to limit waiting messages that are due after the one with that id.
func (s *Session) ListScheduled(filter ScheduledFilter, after schedule.ID, limit int) (page ScheduledPage, err error) {
	err = s.vhost.readSchedule(func(reader *schedule.Reader) error {
		page, err = s.readPage(reader, filter, after, limit)
		return err
	})
	return page, err
}

// FindScheduled is ListScheduled for the one message with an id.
func (s *Session) FindScheduled(filter ScheduledFilter, id schedule.ID) (page ScheduledPage, err error) {
	picks, err := s.picker(filter)
	if err != nil {
		return page, err
	}
	err = s.vhost.readSchedule(func(reader *schedule.Reader) error {
		w, found, err := reader.Get(id)
		if found && picks(w.Exchange) && s.keyPicker()(w) {
			page.Items = append(page.Items, w)
		}
		return err
	})
	return page, err
}

func (s *Session) readPage(reader *schedule.Reader, filter ScheduledFilter, after schedule.ID, limit int) (page ScheduledPage, err error) {
	picks, err := s.picker(filter)
	if err != nil {
		return page, err
	}
	kept, scanned, picksKey := 0, 0, s.keyPicker()
	err = reader.Scan(after, filter.MessageID, func(w schedule.Waiting) bool {
		picked := picks(w.Exchange) && picksKey(w)
		if page.More = picked && (len(page.Items) == limit || kept > pageBytes) || scanned > pageScanBytes; page.More {
			return false
		}
		page.Last, scanned = w.ID, scanned+w.Message.Size()+scanCost
		if picked {
			page.Items, kept = append(page.Items, w), kept+w.Message.Size()
		}
		return true
	})
	return page, err
}

// CancelScheduled removes a waiting message. If it returns nil, that message is never delivered.
func (s *Session) CancelScheduled(id schedule.ID) error {
	return s.CancelByID(ScheduledFilter{}, id)
}

// CancelByID is CancelScheduled for a message that must wait at the filter's exchange, if it names one.
func (s *Session) CancelByID(filter ScheduledFilter, id schedule.ID) error {
	if _, err := s.picker(filter); err != nil {
		return err
	}
	return s.changeScheduled(id, filter.Exchange, func(_ *Batch, w schedule.Waiting) error {
		if !s.vhost.scheduler.take(w) {
			return s.vhost.notScheduled(id)
		}
		s.vhost.counters.cancelled.Add(1)
		return nil
	})
}

// ReleaseScheduled routes a waiting message now. One that has no route now is
// refused and keeps waiting: it may have one again by the time that it is due.
func (s *Session) ReleaseScheduled(id schedule.ID) error {
	v := s.vhost
	return s.changeScheduled(id, nil, func(b *Batch, w schedule.Waiting) error {
		if err := b.checkRoute(w); err != nil {
			return err
		}
		if !v.scheduler.take(w) {
			return v.notScheduled(id)
		}
		b.release(w)
		return nil
	})
}

func (v *vhost) notScheduled(id schedule.ID) error {
	return fault.NotFound.Errorf("no scheduled message %s in vhost '%s': it may have been delivered or cancelled", id, v.name)
}

// changeScheduled finds a message that the session may handle, gives it to a function,
// and waits for the commit. Another caller may still be the first to take the message.
func (s *Session) changeScheduled(id schedule.ID, at *string, change func(*Batch, schedule.Waiting) error) error {
	v := s.vhost
	return v.readSchedule(func(reader *schedule.Reader) error {
		w, found, err := reader.Get(id)
		if err != nil {
			return err
		}
		batch := s.NewBatch()
		batch.enter()
		defer batch.End()
		if !found || at != nil && w.Exchange != *at || !v.scheduler.holds(w) {
			return v.notScheduled(id)
		}
		keys := s.waitingKeys(w.Exchange)
		if err = firstError(s.allow(write, "exchange", w.Exchange), s.allowTopic(write, keys, w.Exchange, w.Message.FullKey())); err != nil {
			return err
		}
		if err = change(batch, w); err != nil {
			return err
		}
		return batch.Commit()
	})
}

// CancelByMessageID removes the waiting messages that a filter with a message
// id picks, and returns how many there were.
func (s *Session) CancelByMessageID(filter ScheduledFilter) (cancelled int, err error) {
	if filter.MessageID == "" {
		return 0, fault.Precondition.Errorf("a cancellation needs a message id")
	}
	for page := (ScheduledPage{More: true}); page.More && err == nil; {
		err = s.vhost.readSchedule(func(reader *schedule.Reader) (err error) {
			if page, err = s.readPage(reader, filter, page.Last, cancelSlice); err != nil || len(page.Items) == 0 {
				return err
			}
			batch := s.NewBatch()
			batch.enter()
			for _, w := range page.Items {
				if s.vhost.scheduler.take(w) {
					cancelled++
					s.vhost.counters.cancelled.Add(1)
				}
			}
			return batch.Commit()
		})
	}
	return cancelled, err
}
