package sqs

import (
	"errors"

	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/queue"
)

// handleBatchReply answers a batch of deletes or of changes.
type handleBatchReply struct {
	Successful []entry
	Failed     []failedEntry
}

func newHandleBatchReply() *handleBatchReply {
	return &handleBatchReply{Successful: make([]entry, 0, maxEntries), Failed: []failedEntry{}}
}

func (r *handleBatchReply) add(c *call, e entry, err error) {
	if err != nil {
		r.Failed = append(r.Failed, c.failed(e, err))
	} else {
		r.Successful = append(r.Successful, e)
	}
}

const messageIsGone = "Message does not exist or is not available for visibility timeout change"

// handleError words what the queue has said of a handle.
func handleError(handle string, err error) error {
	switch {
	case errors.Is(err, broker.ErrUnknownHandle):
		return receiptHandleIsInvalid.errorf("The input receipt handle \"%.200s\" is not a valid receipt handle.", handle)
	case errors.Is(err, queue.ErrLapsed):
		return invalidValue("ReceiptHandle", handle, "The receipt handle has expired")
	case errors.Is(err, queue.ErrGone):
		return invalidValue("ReceiptHandle", handle, messageIsGone)
	case errors.Is(err, queue.ErrNotInFlight):
		return messageNotInflight.errorf("The message referred to is not in flight.")
	case errors.Is(err, queue.ErrTooLong):
		return invalidParameter.errorf("Value for parameter VisibilityTimeout is invalid. Reason: "+
			"Total VisibilityTimeout for the message is beyond the limit [%d seconds].", maxVisibilitySeconds)
	default:
		return err
	}
}

type deleteMessage struct {
	onQueue
	ReceiptHandle string
}

func (r *deleteMessage) run(c *call) (any, error) {
	name, _, err := r.find(c)
	if err != nil {
		return nil, err
	}
	if r.ReceiptHandle == "" {
		return nil, missing("ReceiptHandle")
	}
	results, err := c.session.Visibility.Delete(name, []string{r.ReceiptHandle})
	if err != nil {
		return nil, err
	}
	return emptyReply{}, handleError(r.ReceiptHandle, results[0])
}

type deleteMessageBatch struct {
	onQueue
	Entries []struct {
		entry
		ReceiptHandle string
	}
}

func (r *deleteMessageBatch) run(c *call) (any, error) {
	name, _, err := r.find(c)
	if err != nil {
		return nil, err
	}
	if err := checkBatch("DeleteMessageBatch", r.Entries); err != nil {
		return nil, err
	}
	handles := make([]string, len(r.Entries))
	for i, e := range r.Entries {
		handles[i] = e.ReceiptHandle
	}
	results, err := c.session.Visibility.Delete(name, handles)
	if err != nil {
		return nil, err
	}
	reply := newHandleBatchReply()
	for i, e := range r.Entries {
		reply.add(c, e.entry, handleError(e.ReceiptHandle, results[i]))
	}
	return reply, nil
}

// newTimeout is a change of visibility, alone or in a batch.
type newTimeout struct {
	ReceiptHandle     string
	VisibilityTimeout *int64
}

// change takes an absent timeout for 0, since versions of the SDK for Go leave that out.
func (t newTimeout) change() (broker.VisibilityChange, error) {
	if t.ReceiptHandle == "" {
		return broker.VisibilityChange{}, missing("ReceiptHandle")
	}
	timeout, err := seconds("VisibilityTimeout", t.VisibilityTimeout, 0, maxVisibilitySeconds)
	return broker.VisibilityChange{Handle: t.ReceiptHandle, Timeout: timeout}, err
}

type changeVisibility struct {
	onQueue
	newTimeout
}

func (r *changeVisibility) run(c *call) (any, error) {
	name, _, err := r.find(c)
	if err != nil {
		return nil, err
	}
	change, err := r.change()
	if err != nil {
		return nil, err
	}
	results, err := c.session.Visibility.Change(name, []broker.VisibilityChange{change})
	if err != nil {
		return nil, err
	}
	return emptyReply{}, handleError(r.ReceiptHandle, results[0])
}

type changeVisibilityBatch struct {
	onQueue
	Entries []struct {
		entry
		newTimeout
	}
}

func (r *changeVisibilityBatch) run(c *call) (any, error) {
	name, _, err := r.find(c)
	if err != nil {
		return nil, err
	}
	if err := checkBatch("ChangeMessageVisibilityBatch", r.Entries); err != nil {
		return nil, err
	}
	reply := newHandleBatchReply()
	var changes []broker.VisibilityChange
	var sound []entry
	for _, e := range r.Entries {
		if change, err := e.change(); err != nil {
			reply.add(c, e.entry, err)
		} else {
			changes, sound = append(changes, change), append(sound, e.entry)
		}
	}
	results, err := c.session.Visibility.Change(name, changes)
	if err != nil {
		return nil, err
	}
	for i, e := range sound {
		err := handleError(changes[i].Handle, results[i])
		if errors.Is(results[i], queue.ErrGone) {
			// SQS has another code for this in a batch than in a single call, and libraries ignore only that one.
			err = receiptHandleIsInvalid.errorf(messageIsGone)
		}
		reply.add(c, e, err)
	}
	return reply, nil
}
