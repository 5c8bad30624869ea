package api

import (
	"cmp"

	"github.com/cairnmq/cairnmq/queue"
)

const maxMessagesPerPage = 1000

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

func (c *call) browseStart() (queue.Position, error) {
	if c.query.Get("after") == "" {
		return queue.Front, nil
	}
	last, err := queue.ParsePosition(c.query.Get("after"))
	return last.Next(), err
}

func browse(c *call) (page queuedPage, err error) {
	session, sessionErr := c.session()
	limit, limitErr := c.pageLimit()
	format, formatErr := c.payloadFormat()
	from, err := c.browseStart()
	if err = cmp.Or(sessionErr, limitErr, formatErr, err); err != nil {
		return page, err
	}
	look := session.Browse
	if c.isSet("dead_lettered") {
		look = session.BrowseDeadLetters
	}
	seen, more, err := look(c.request.Context(), c.path("queue"), from, limit)
	page.Items = convert(seen, func(one queue.Seen) queuedMessage {
		return queuedMessage{one.Position.String(), format.view(one.Message, one.Redelivered), one.Attempts, one.Message.DeadLettered()}
	})
	if more {
		page.Next = &page.Items[len(seen)-1].ID
	}
	return page, err
}
