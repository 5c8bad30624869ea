package queue_test

import (
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

// These are the scripts' commands and options for de-duplication:
//
//	publish ... [id=HEADER] [message-id=ID]
//	ids                    how many the queue remembers, and whether they are charged for
//	fill-ids               other queues take all the share for ids
//	step-back DURATION     the clock does

var turnedAway = map[queue.Admission]string{queue.Repeat: "repeat %s", queue.NoRoom: "refused %s", queue.NoRoomForID: "no room for the id of %s"}

func withID(properties message.Properties, c command) message.Properties {
	if c.has("message-id") {
		properties = properties.WithText(message.MessageID, c.options["message-id"])
	}
	if c.has("id") {
		properties = properties.WithHeaders(properties.Headers().With(message.Field{Name: "x-deduplication-header", Value: parseValue(c.options["id"])}))
	}
	return properties
}

func (s *script) executeForIDs(c command) {
	switch share := &s.store.Shares().IDs; c.name {
	case "ids":
		s.printf("%d ids, charged: %t, full: %t", s.queue.IDs(), share.Held()%share.Limit != 0, s.queue.IDsFull())
	case "fill-ids":
		share.Charge(share.Limit)
	case "step-back":
		s.now -= int64(s.duration(c))
	}
}
