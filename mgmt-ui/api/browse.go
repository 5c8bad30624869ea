package api

import (
	"cmp"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/queue"
)

const (
	maxMessagesPerPage = 1000
	// maxPageBytes is where the broker ends a page of messages, after one more.
	maxPageBytes = 4 << 20
	// messageViewCost is what each message of an answer takes beside itself.
	messageViewCost = 512
)

// reserveForMessages comes before messages are read, and so can only guess at what they will take.
// It keeps many calls from reading large pages at once. holdMessages corrects the guess.
func (c *call) reserveForMessages(count int, size, byteLimit int64) error {
	return c.reserve(min(int64(count)*(size+messageViewCost), byteLimit+size))
}

// meanBodySize is that of the ready messages in the path's queue, or 0 if there are none.
func (c *call) meanBodySize() int64 {
	q, _, _ := c.broker.Queue(c.vhost, c.path("queue")) // reading the messages reports a missing queue
	return q.ReadyBytes / max(q.Ready, 1)
}

// holdMessages makes the call's reservation what the messages that it has read take while the client receives them.
func holdMessages[Item any](c *call, items []Item, messageOf func(Item) message.Message) error {
	bytes := int64(writerCost)
	for _, item := range items {
		bytes += int64(messageOf(item).Size()) + messageViewCost
	}
	return c.reserved.resizeNow(bytes)
}

func (c *call) pageLimit() (int, error) {
	limit, err := c.number("limit", defaultPageSize, 1, 1<<30)
	return min(limit, maxMessagesPerPage), err
}

type queuedMessage struct {
	ID string `json:"id"`
	messageView
	Attempts     uint32 `json:"attempts"`
	DeadLettered bool   `json:"dead_lettered"`
}

type queuedPage struct {
	Items []queuedMessage `json:"items"`
	Next  *string         `json:"next"`
}

func (queuedPage) isLarge() {}

func (c *call) browseStart() (*queue.Position, error) {
	if c.query.Get("after") == "" {
		return nil, nil
	}
	last, err := queue.ParsePosition(c.query.Get("after"))
	return &last, err
}

func browse(c *call) (page queuedPage, err error) {
	session, sessionErr := c.session()
	limit, limitErr := c.pageLimit()
	format, formatErr := c.payloadFormat()
	from, err := c.browseStart()
	if err := cmp.Or(sessionErr, limitErr, formatErr, err); err != nil {
		return page, err
	}
	if err := c.reserveForMessages(limit, c.meanBodySize(), maxPageBytes); err != nil {
		return page, err
	}
	query := broker.Query{After: from, Limit: limit, Filter: queue.Filter{DeadLettered: c.isSet("dead_lettered")}}
	found, err := session.Backlog.Browse(c.request.Context(), c.path("queue"), query)
	seen := found.Items
	err = cmp.Or(err, holdMessages(c, seen, func(one queue.Seen) message.Message { return one.Message }))
	page.Items = convert(seen, func(one queue.Seen) queuedMessage {
		return queuedMessage{one.Position.String(), format.view(one.Message, one.Redelivered), one.Attempts, one.Message.DeadLettered()}
	})
	if found.Next != nil {
		page.Next = new(found.Next.String())
	}
	return page, err
}
