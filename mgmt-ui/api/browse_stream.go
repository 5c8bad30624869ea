package api

import (
	"cmp"
	"time"

	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/stream"
	"github.com/cairnmq/cairnmq/queue"
)

// streamStart returns where a browse begins in each partition.
func (c *call) streamStart() (stream.Start, error) {
	offset, err := c.givenNumber("offset")
	switch since := c.given("since"); {
	case err != nil:
		return stream.Start{}, err
	case offset != nil && since != nil:
		return stream.Start{}, invalid("give offset or since, not both")
	case offset != nil:
		return stream.AtOffset(int64(*offset)), nil
	case since != nil:
		at, err := time.Parse(time.RFC3339, *since)
		if err != nil {
			return stream.Start{}, invalid("since is %.40q, and must be a time such as 2030-01-31T09:00:00Z", *since)
		}
		return stream.AtTime(at), nil
	default:
		return stream.AtOffset(0), nil
	}
}

func (b browsing) inStream() (queuedPage, error) {
	if b.state != queue.StateReady.String() {
		return queuedPage{}, invalid("state is %.40q, and a stream's messages are all ready", b.state)
	}
	query := broker.StreamQuery{Filter: b.filter, Limit: b.limit}
	var errs [3]error
	var partition *integer
	query.Start, errs[0] = b.streamStart()
	query.After, errs[1] = after(b.call, stream.ParsePosition)
	partition, errs[2] = b.givenNumber("partition")
	if err := cmp.Or(errs[:]...); err != nil {
		return queuedPage{}, err
	}
	if partition != nil {
		query.Partition = new(int(*partition))
	}
	page, err := b.session.Backlog.BrowseStream(b.request.Context(), b.path("queue"), query)
	return viewPage(page.Items, page.Next, page.Scanned, func(one broker.StreamItem) queuedMessage {
		view := b.view(queue.Seen{Message: one.Message, EnteredAt: one.EnteredAt})
		view.ID, view.Partition, view.Offset = one.Position.String(), new(one.Position.Partition), new(one.Position.Offset)
		return view
	}), err
}
