package shard

import (
	"maps"
	"strings"
	"time"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/schedule"
)

const (
	// pageScanBytes bounds what one page reads while it skips messages that were not asked for.
	pageScanBytes = 256 << 20
	// scanCost is what a message counts for in that, beside its size.
	scanCost = 256
)

// Scheduled is how an actor finds, cancels and releases the messages that wait for their
// time. For a message it needs the right to publish it: to its exchange, and with its key.
type Scheduled struct{ actor *Actor }

// Scheduled returns the actor's calls of that kind.
func (a *Actor) Scheduled() Scheduled { return Scheduled{a} }

// ScheduledFilter picks some of the waiting messages. The zero filter picks all.
type ScheduledFilter struct {
	// Exchange, unless nil, is where they wait.
	Exchange *string
	// MessageID, unless empty, is their message_id property.
	MessageID string
	// Name, unless empty, is the one that they were published with.
	Name string
	// RoutingKey, unless nil, is their key. Recurring, unless nil, says whether they recur.
	RoutingKey *string
	Recurring  *bool
}

func (f *ScheduledFilter) index() schedule.Index {
	return schedule.Index{MessageID: f.MessageID, Name: f.Name}
}

// matches tests all but the exchange, which picker does.
func (f *ScheduledFilter) matches(w *schedule.Waiting) bool {
	return (f.Name == "" || w.Name == f.Name) &&
		(f.Recurring == nil || *f.Recurring == (w.Series != nil)) &&
		(f.RoutingKey == nil || *f.RoutingKey == w.Message.FullKey()) &&
		(f.MessageID == "" || f.MessageID == w.Message.Properties().Get(message.MessageID))
}

// matchesNone reports whether the counts show that there is no need to look.
func (f *ScheduledFilter) matchesNone(census schedule.Census) bool {
	return f.Name != "" && (census.Named == 0 || len(f.Name) > fault.MaxNameLength) || f.Recurring != nil && *f.Recurring && census.Series == 0
}

// picker returns a test of whether the actor may handle what waits at an
// exchange, and a filter asks for it. Naming an exchange that it may not is an error.
func (s Scheduled) picker(filter ScheduledFilter) (picks func(exchange string) bool, err error) {
	principal := s.actor.account.Principal()
	if only := filter.Exchange; only != nil {
		return func(exchange string) bool { return exchange == *only }, principal.Allow(access.Write, "exchange", *only)
	}
	verdicts := map[string]bool{}
	return func(exchange string) bool {
		allowed, known := verdicts[exchange]
		if !known {
			allowed = principal.Allows(access.Write, exchange)
			verdicts[strings.Clone(exchange)] = allowed
		}
		return allowed
	}, nil
}

// keysMatter reports whether topic permissions apply to what waits at an exchange. They do if
// it has been deleted, since it may have been a topic exchange. The caller holds the gate.
func (v *VHost) keysMatter(exchange string) bool {
	x, missing := v.exchanges.Lookup(exchange)
	return missing != nil || x.IsTopic()
}

// keyPicker returns a test of the actor's topic permissions, for use outside the gate.
func (s Scheduled) keyPicker() func(schedule.Waiting) bool {
	v, known := s.actor.vhost, map[string]access.Keys{}
	return func(w schedule.Waiting) bool {
		keys, found := known[w.Exchange]
		if !found {
			exchange, matter := strings.Clone(w.Exchange), false
			v.shard.View(func() { matter = v.keysMatter(exchange) })
			if matter {
				keys = s.actor.account.Principal().Keys(access.Write, exchange, s.actor.ClientID)
			}
			known[exchange] = keys
		}
		return keys.Allow(w.Message.FullKey()) == nil
	}
}

// ScheduledPage is a run of waiting messages, in due order.
type ScheduledPage struct {
	Items []schedule.Waiting
	// More says that there may be others after Last. It can be set on a short or empty page.
	More bool
	Last schedule.ID
}

// Count returns how many messages wait at each exchange that the actor may write to.
func (s Scheduled) Count() map[string]int64 {
	principal, counts := s.actor.account.Principal(), s.actor.vhost.ScheduledCounts()
	maps.DeleteFunc(counts, func(exchange string, _ int64) bool { return !principal.Allows(access.Write, exchange) })
	return counts
}

// CountHidden returns how many messages Count leaves out.
func (s Scheduled) CountHidden() (hidden int64) {
	principal := s.actor.account.Principal()
	for exchange, count := range s.actor.vhost.ScheduledCounts() {
		if !principal.Allows(access.Write, exchange) {
			hidden += count
		}
	}
	return hidden
}

// Forecast counts the waiting messages by when they are due, in
// periods that follow each other from a start; the first takes the overdue too.
// It reads only so much, and returns no period that it has not read to its end.
func (s Scheduled) Forecast(filter ScheduledFilter, start time.Time, period time.Duration, periods int) (counts []int64, err error) {
	picks, err := s.picker(filter)
	if err != nil {
		return nil, err
	}
	counts = make([]int64, periods)
	scanned := 0
	err = s.actor.vhost.schedule.Read(func(reader *schedule.Reader) error {
		return reader.Scan(schedule.ID{}, filter.index(), func(w schedule.Waiting) bool {
			i := int(min(max(w.ID.Time().Sub(start)/period, 0), time.Duration(periods)))
			scanned += w.Message.Size() + scanCost
			if scanned > pageScanBytes {
				counts = counts[:i]
			}
			if i < len(counts) && filter.matches(&w) && picks(w.Exchange) {
				counts[i]++
			}
			return i < len(counts)
		})
	})
	return counts, err
}

// List returns up to limit waiting messages that are due after the one with that id.
func (s Scheduled) List(filter ScheduledFilter, after schedule.ID, limit int) (page ScheduledPage, err error) {
	err = s.actor.vhost.schedule.Read(func(reader *schedule.Reader) error {
		page, err = s.readPage(reader, filter, after, limit)
		return err
	})
	s.showPauses(page.Items)
	return page, err
}

// showPauses marks the series that would be paused if they were due now. The schedule notices that only when they are.
func (s Scheduled) showPauses(items []schedule.Waiting) {
	v, rights := s.actor.vhost, s.actor.vhost.newPermits()
	keysMatter := func(exchange string) (matter bool) {
		v.shard.View(func() { matter = v.keysMatter(exchange) })
		return matter
	}
	for i, w := range items {
		switch {
		case w.Series == nil:
		case !rights.allow(w, keysMatter):
			items[i].Series = w.Series.PausedFor(schedule.PausedForPermission)
		case v.shard.alarmed():
			items[i].Series = w.Series.PausedFor(schedule.PausedForAlarm)
		}
	}
}

// Find is List for the one message with an id.
func (s Scheduled) Find(filter ScheduledFilter, id schedule.ID) (page ScheduledPage, err error) {
	picks, err := s.picker(filter)
	if err != nil {
		return page, err
	}
	err = s.actor.vhost.schedule.Read(func(reader *schedule.Reader) error {
		w, found, err := reader.Get(id)
		if found && filter.matches(&w) && picks(w.Exchange) && s.keyPicker()(w) {
			page.Items = append(page.Items, w)
		}
		return err
	})
	s.showPauses(page.Items)
	return page, err
}

func (s Scheduled) readPage(reader *schedule.Reader, filter ScheduledFilter, after schedule.ID, limit int) (page ScheduledPage, err error) {
	picks, err := s.picker(filter)
	if err != nil || filter.matchesNone(s.actor.vhost.schedule.Census()) {
		return page, err
	}
	kept, scanned, picksKey := 0, 0, s.keyPicker()
	err = reader.Scan(after, filter.index(), func(w schedule.Waiting) bool {
		picked := filter.matches(&w) && picks(w.Exchange) && picksKey(w)
		page.More = picked && (len(page.Items) == limit || kept > pageBytes) || scanned > pageScanBytes
		if page.More {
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
