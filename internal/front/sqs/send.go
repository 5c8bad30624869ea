package sqs

import (
	"cmp"
	"time"

	"github.com/cairnmq/cairnmq/internal/attribute"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/queue"
)

const maxDelaySeconds = int64(queue.MaxDelay / time.Second)

// outgoing is a message as it is sent, alone or in a batch.
type outgoing struct {
	MessageBody                                string
	DelaySeconds                               *int64
	MessageAttributes, MessageSystemAttributes messageAttributes
	GroupID                                    *string `json:"MessageGroupId"`
	DeduplicationID                            *string `json:"MessageDeduplicationId"`
}

type sendResult struct {
	MessageID                    string `json:"MessageId"`
	MD5OfMessageBody             string
	MD5OfMessageAttributes       string `json:",omitempty"`
	MD5OfMessageSystemAttributes string `json:",omitempty"`
	SequenceNumber               string `json:",omitempty"`
}

type sendMessage struct {
	onQueue
	outgoing
}

func (r *sendMessage) run(c *call) (any, error) {
	name, set, err := r.find(c)
	if err != nil {
		return nil, err
	}
	if err := r.checkFIFO(set, missingParameter); err != nil {
		return nil, err
	}
	results, failures, err := c.send(name, set, []*outgoing{&r.outgoing})
	if err != nil {
		return nil, err
	}
	return results[0], failures[0]
}

type sendMessageBatch struct {
	onQueue
	Entries []struct {
		entry
		outgoing
	}
}

type sentEntry struct {
	entry
	sendResult
}

type sendBatchReply struct {
	Successful []sentEntry
	// Java's programs ask whether this list is there, not whether it has items.
	Failed []failedEntry `json:",omitempty"`
}

func (r *sendMessageBatch) run(c *call) (any, error) {
	name, set, err := r.find(c)
	if err != nil {
		return nil, err
	}
	if err := checkBatch("SendMessageBatch", r.Entries); err != nil {
		return nil, err
	}
	messages, size := make([]*outgoing, len(r.Entries)), 0
	for i := range r.Entries {
		messages[i] = &r.Entries[i].outgoing
		size += messages[i].size()
		if err := messages[i].checkFIFO(set, invalidParameter); err != nil {
			return nil, err
		}
	}
	if size > maxMessageBytes {
		return nil, batchRequestTooLong.errorf("Batch requests cannot be longer than %d bytes. You have sent %d bytes.", maxMessageBytes, size)
	}
	results, failures, err := c.send(name, set, messages)
	if err != nil {
		return nil, err
	}
	reply := sendBatchReply{Successful: make([]sentEntry, 0, len(messages))}
	for i, failure := range failures {
		if failure != nil {
			reply.Failed = append(reply.Failed, c.failed(r.Entries[i].entry, failure))
		} else {
			reply.Successful = append(reply.Successful, sentEntry{r.Entries[i].entry, results[i]})
		}
	}
	return reply, nil
}

// send returns once the sound messages are on disk. Each message has a result or a failure.
func (c *call) send(name string, set attribute.Set, messages []*outgoing) (results []sendResult, failures []error, _ error) {
	results, failures = make([]sendResult, len(messages)), make([]error, len(messages))
	sound, hasGroups := make([]broker.Outgoing, 0, len(messages)), false
	for i, m := range messages {
		converted, err := c.convert(name, set, m)
		failures[i] = err
		if err == nil {
			sound, hasGroups = append(sound, converted), hasGroups || m.GroupID != nil
		}
	}
	if len(sound) == 0 {
		return results, failures, nil
	}
	if hasGroups && !set.FIFO() && !set.Rules().Fair {
		if err := c.session.Attributes.EnsureFair(name); err != nil {
			return nil, nil, err
		}
	}
	sent, err := c.session.Sender.Send(name, sound)
	if err != nil {
		return nil, nil, err
	}
	for i, m := range messages {
		if failures[i] == nil {
			results[i], failures[i] = m.result(sent[0], set)
			sent = sent[1:]
		}
	}
	return results, failures, nil
}

func (m *outgoing) result(sent broker.Sent, set attribute.Set) (sendResult, error) {
	if sent.Err != nil {
		return sendResult{}, overLimit.errorf("%v", sent.Err)
	}
	result := sendResult{
		MessageID: sent.MessageID, MD5OfMessageBody: digestOf(m.MessageBody),
		MD5OfMessageAttributes: m.MessageAttributes.digest(), MD5OfMessageSystemAttributes: m.MessageSystemAttributes.digest(),
	}
	if set.FIFO() {
		result.SequenceNumber = sequenceNumber(sent.Sequence)
	}
	return result, nil
}

func (m *outgoing) size() int { return len(m.MessageBody) + m.MessageAttributes.size() }

func messageTooLong(limit int64) error {
	return invalidParameter.errorf("One or more parameters are invalid. Reason: Message must be shorter than %d bytes.", limit)
}

// checkFIFO makes the checks that refuse a whole batch for one of its messages. SQS reports a missing group in another way there.
func (m *outgoing) checkFIFO(set attribute.Set, noGroup errorKind) error {
	switch {
	case !set.FIFO():
		return nil
	case m.GroupID == nil:
		return noGroup.errorf("The request must contain the parameter MessageGroupId.")
	case m.DeduplicationID == nil && !set.Rules().DeduplicateByContent:
		return invalidParameter.errorf("The queue should either have ContentBasedDeduplication enabled or MessageDeduplicationId provided explicitly")
	default:
		return nil
	}
}

func (c *call) convert(name string, set attribute.Set, m *outgoing) (broker.Outgoing, error) {
	delay, delayErr := seconds("DelaySeconds", m.DelaySeconds, 0, maxDelaySeconds)
	group, groupErr := checkToken("MessageGroupId", m.GroupID)
	deduplicationID, deduplicationErr := checkToken("MessageDeduplicationId", m.DeduplicationID)
	if deduplicationID != "" && !set.FIFO() {
		deduplicationErr = invalidValue("MessageDeduplicationId", deduplicationID, "The request include parameter that is not valid for this queue type")
	}
	trace, traceErr := traceIn(m.MessageSystemAttributes)
	contentErr := m.checkContent(min(int64(set.MaxMessageSize()), c.MaxMessageSize))
	if err := cmp.Or(contentErr, delayErr, groupErr, deduplicationErr, traceErr); err != nil {
		return broker.Outgoing{}, err
	}
	e := envelope{
		group: group, deduplicationID: deduplicationID, sender: c.caller.User.Name, trace: trace, sent: c.Broker.Now().UnixMilli(), attributes: m.MessageAttributes,
	}
	if !set.FIFO() { // A FIFO queue chooses the id, so that it can tell a repeat the same.
		e.id = newID()
	}
	return broker.Outgoing{Message: message.New("", name, e.properties(), m.MessageBody), Delay: delay, HasDelay: m.DelaySeconds != nil}, nil
}

func (m *outgoing) checkContent(limit int64) error {
	switch {
	case m.MessageBody == "":
		return missing("MessageBody")
	case int64(m.size()) > limit:
		return messageTooLong(limit)
	}
	if r, found := firstForbidden(m.MessageBody); found {
		return forbiddenCharacter(r, "message body")
	}
	return m.MessageAttributes.check()
}

// traceIn returns the one system attribute that a sender may set.
func traceIn(system messageAttributes) (string, error) {
	// It does not count towards the size of its message, so it needs a limit of its own.
	const longest = 4 << 10
	for name, a := range system {
		switch {
		case name != traceAttribute:
			return "", invalidParameter.errorf("Message system attribute name '%.256s' is invalid. Only %s can be sent.", name, traceAttribute)
		case a.DataType != stringType || len(a.StringValue) > longest || a.check(name) != nil:
			return "", invalidParameter.errorf("Message system attribute '%s' must be a String of 1 to %d bytes.", name, longest)
		}
	}
	return system[traceAttribute].StringValue, nil
}
