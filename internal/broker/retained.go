package broker

import (
	"fmt"
	"strings"

	"github.com/cairnmq/cairnmq/binding"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/mailbox"
	"github.com/cairnmq/cairnmq/internal/schedule"
	"github.com/cairnmq/cairnmq/store"
)

// publisherHeader has, in a retained message, the id of the client that published
// it, for No Local. MQTT cannot spell the name, so no client sets it or is sent it.
const publisherHeader = "\x00publisher"

// publishTopic is Publish for an MQTT client, whose message may be marked to be retained.
func (b *Batch) publishTopic(m message.Message, clientID string) (Published, error) {
	b.publisher = clientID
	result, err := b.Publish(m, false)
	b.publisher = ""
	if err != nil || m.Marks()&message.Retain == 0 {
		return result, err
	}
	if result.Scheduled != (schedule.ID{}) {
		m = schedule.WithoutDelivery(m)
	}
	m = m.WithHeaders(message.Field{Name: publisherHeader, Value: message.String(clientID)})
	v := b.vhost
	v.retaining.Lock()
	defer v.retaining.Unlock()
	if m.Body() == "" {
		v.store.Unretain(v.id, m.FullKey())
	} else {
		v.store.Retain(v.id, m, mailbox.DeadlineOf(m, b.now))
	}
	v.retainedIn, result.Epoch = b.Epoch(), b.Epoch()
	return result, nil
}

func (v *vhost) lastRetainedIn() Epoch {
	v.retaining.Lock()
	defer v.retaining.Unlock()
	return v.retainedIn
}

// SendRetained gives a subscription the retained messages that match it, a page
// at a time. It calls pause before each, with no lock held.
func (visit *Visit) SendRetained(b *Batch, s *mailbox.Subscription, pause func()) error {
	v := b.vhost
	use := func(do func(*mailbox.Mailbox)) error {
		defer b.End()
		_, err := visit.Use(b, do)
		return err
	}
	if err := use((*mailbox.Mailbox).BeginReplay); err != nil {
		return err
	}
	prefix := s.Filter
	if wild := strings.IndexAny(prefix, "+#"); wild >= 0 {
		prefix = prefix[:max(wild-1, 0)] // without the dot: a.# matches a
	}
	for from, seen := "", v.lastRetainedIn(); ; {
		if err := firstError(v.Wait(seen), v.store.WaitForRoom()); err != nil {
			return err
		}
		page, next, err := v.store.ReadRetained(v.id, prefix, from, func(key string) bool { return binding.FilterMatches(s.Filter, key) })
		if err != nil {
			v.store.Fail(fmt.Errorf("reading the retained messages of vhost '%s': %w", v.name, err))
			return err
		}
		pause()
		err = use(func(box *mailbox.Mailbox) {
			for _, entry := range page {
				if entry.Deadline <= b.now {
					v.clearExpired(entry, seen)
				} else if !s.NoLocal || entry.Message.Headers().Get(publisherHeader) != message.String(visit.subscriber.clientID) {
					box.PostRetained(entry, s, b.now)
				}
			}
		})
		if from = next; err != nil || next == "" || prefix == s.Filter {
			return firstError(err, use((*mailbox.Mailbox).EndReplay))
		}
	}
}

// clearExpired removes a retained message, unless any has been set since it was read.
func (v *vhost) clearExpired(entry store.Entry, seen Epoch) {
	v.retaining.Lock()
	defer v.retaining.Unlock()
	if v.retainedIn == seen {
		v.store.Unretain(v.id, entry.Message.FullKey())
	}
}
