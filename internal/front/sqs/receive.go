package sqs

import (
	"cmp"
	"slices"
	"time"

	"github.com/cairnmq/cairnmq/internal/attribute"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/queue"
)

const (
	maxWaitSeconds       = 20
	maxVisibilitySeconds = int64(queue.LongestFlight / time.Second)
)

type receiveMessage struct {
	onQueue
	MaxNumberOfMessages, WaitTimeSeconds, VisibilityTimeout *int64
	// AttributeNames is the older name of MessageSystemAttributeNames.
	AttributeNames, MessageSystemAttributeNames []string
	MessageAttributeNames                       attributeFilter
	AttemptID                                   *string `json:"ReceiveRequestAttemptId"`
}

type receiveReply struct {
	// Java and .NET tell an absent list from an empty one, and SQS leaves it out.
	Messages []receivedMessage `json:",omitempty"`
}

func (r *receiveMessage) run(c *call) (any, error) {
	name, set, err := r.find(c)
	if err != nil {
		return nil, err
	}
	ask, err := r.ask(set)
	if err != nil {
		return nil, err
	}
	received, err := c.session.Visibility.Receive(c.request.Context(), name, ask)
	if err != nil {
		return nil, err
	}
	if err := c.chargeReply(received); err != nil {
		c.session.Visibility.Unreceive(name, received)
		return nil, err
	}
	v := view{attributes: r.MessageAttributeNames, system: slices.Concat(r.AttributeNames, r.MessageSystemAttributeNames), fifo: set.FIFO(), arnOf: c.arnOf}
	reply := receiveReply{make([]receivedMessage, len(received))}
	for i, got := range received {
		reply.Messages[i] = v.show(got)
	}
	return reply, nil
}

func (r *receiveMessage) ask(set attribute.Set) (broker.ReceiveCall, error) {
	count, countErr := inRange("MaxNumberOfMessages", r.MaxNumberOfMessages, 1, 1, maxEntries)
	wait, waitErr := seconds("WaitTimeSeconds", r.WaitTimeSeconds, set.Wait(), maxWaitSeconds)
	visibility, visibilityErr := seconds("VisibilityTimeout", r.VisibilityTimeout, set.VisibilityTimeout(), maxVisibilitySeconds)
	ask := broker.ReceiveCall{Max: int(count), Wait: wait, Visibility: visibility}
	var attemptErr error
	if set.FIFO() {
		ask.AttemptID, attemptErr = checkToken("ReceiveRequestAttemptId", r.AttemptID)
	}
	return ask, cmp.Or(countErr, waitErr, visibilityErr, attemptErr)
}

// seconds returns a duration that must be from zero to a limit, or the default if it is absent.
func seconds(parameter string, given *int64, absent time.Duration, most int64) (time.Duration, error) {
	n, err := inRange(parameter, given, int64(absent/time.Second), 0, most)
	return time.Duration(n) * time.Second, err
}

func (c *call) chargeReply(received []broker.Received) error {
	// This is for a message's handle, digests and system attributes.
	const overhead = 512
	if len(received) == 0 {
		return nil
	}
	var size int64
	for _, got := range received {
		size += int64(got.Message.Size()) + overhead
	}
	return c.memory.Grow(size)
}
