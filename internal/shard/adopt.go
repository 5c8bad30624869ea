package shard

import (
	"cmp"

	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

// Adopt adds a message from another broker's queue to one here, as it was there: with its exchange, its
// key and its user_id. No header routes or delays it, and if it says that it is a dead letter, it is one.
// So nothing of it is checked, and only an administrator may vouch for it.
func (b *Batch) Adopt(name string, m message.Message) (Published, error) {
	b.Enter()
	b.work++
	principal := b.actor.account.Principal()
	if !principal.Is(access.Administrator) {
		return Published{}, fault.AccessRefused.Errorf("user '%s' is no administrator, and may not keep another broker's messages as they are", principal.Name())
	}
	q, err := b.actor.Queue(name)
	if err := cmp.Or(b.rightsOn(principal, "").Err, err); err != nil {
		return Published{}, err
	}
	if _, died := dlx.ClaimedDeath(m); died {
		m = message.NewDeadLetter(m.Exchange(), m.Key(), m.Properties(), m.Body())
	}
	if b.wouldRefuse(q, m) {
		return refusedWhole(), nil
	}
	b.publisher = ""
	acceptance := q.Endpoint().Accept(b, queue.Arrival{Message: m})
	if acceptance.Refused {
		b.routeUnstored()
	}
	return Published{Routed: true, Remarks: acceptance.Remarks, Ticket: b.Ticket()}, nil
}
