package mqttsession

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/cairnmq/cairnmq/binding"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/mailbox"
	"github.com/cairnmq/cairnmq/internal/schedule"
	"github.com/cairnmq/cairnmq/internal/shard"
	"github.com/cairnmq/cairnmq/store"
)

// publisherHeader has, in a retained message, the id of the client that published
// it, for No Local. MQTT cannot spell the name, so no client sets it or is sent it.
const publisherHeader = "\x00publisher"

// publish is Batch.Publish for the session's client, whose message may be marked to be retained.
func (s *session) publish(b *shard.Batch, m message.Message) (shard.Published, error) {
	result, err := b.Publish(m, false)
	if err != nil || result.Kept || m.Marks()&message.Retain == 0 {
		return result, err
	}
	if result.Scheduled != (schedule.ID{}) || schedule.NameIn(m) != "" {
		m = schedule.WithoutScheduling(m)
	}
	m = m.WithHeaders(message.Field{Name: publisherHeader, Value: message.String(s.clientID())})
	r := s.registry
	r.retaining.Lock()
	defer r.retaining.Unlock()
	if m.Body() == "" {
		r.shard.Store().Unretain(r.vhost.ID(), m.FullKey())
	} else {
		r.shard.Store().Retain(r.vhost.ID(), m, mailbox.DeadlineOf(m, b.Now()))
	}
	r.lastRetained, result.Ticket = b.Ticket(), b.Ticket()
	return result, nil
}

func (r *Registry) lastRetainedTicket() shard.Ticket {
	r.retaining.Lock()
	defer r.retaining.Unlock()
	return r.lastRetained
}

// DropRetained removes all retained messages, for a vhost that is being deleted.
func (r *Registry) DropRetained(*shard.Change) { r.shard.Store().DropRetained(r.vhost.ID()) }

// SendRetained gives a subscription the retained messages that match it, a page
// at a time. It calls pause before each that is not empty, with no lock held.
func (h *Handle) SendRetained(b *shard.Batch, s *mailbox.Subscription, pause func()) error {
	r, client := h.session.registry, message.String(h.session.clientID())
	disk := r.shard.Store()
	use := func(do func(*mailbox.Mailbox)) error {
		defer b.End()
		_, err := h.Use(b, do)
		return err
	}
	if err := use((*mailbox.Mailbox).BeginReplay); err != nil {
		return err
	}
	prefix := s.Filter
	if wild := strings.IndexAny(prefix, "+#"); wild >= 0 {
		prefix = prefix[:max(wild-1, 0)] // without the dot: a.# matches a
	}
	for from, seen := "", r.lastRetainedTicket(); ; {
		if err := cmp.Or(r.shard.Wait(seen), disk.WaitForRoom()); err != nil {
			return err
		}
		page, next, err := disk.ReadRetained(r.vhost.ID(), prefix, from, func(key string) bool { return binding.FilterMatches(s.Filter, key) })
		if err != nil {
			disk.Fail(fmt.Errorf("reading the retained messages of vhost '%s': %w", r.vhost.Name(), err))
			return err
		}
		if len(page) > 0 {
			pause()
		}
		err = use(func(box *mailbox.Mailbox) {
			for _, entry := range page {
				if entry.Deadline <= b.Now() {
					r.clearExpired(entry, seen)
				} else if !s.NoLocal || entry.Message.Headers().Get(publisherHeader) != client {
					box.PostRetained(entry, s, b.Now())
				}
			}
		})
		if err != nil || next == "" || prefix == s.Filter {
			return cmp.Or(err, use((*mailbox.Mailbox).EndReplay))
		}
		from = next
	}
}

// clearExpired removes a retained message, unless any has been set since it was read.
func (r *Registry) clearExpired(entry store.Entry, seen shard.Ticket) {
	r.retaining.Lock()
	defer r.retaining.Unlock()
	if r.lastRetained == seen {
		r.shard.Store().Unretain(r.vhost.ID(), entry.Message.FullKey())
	}
}
