package client

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	deliverIn       = "x-deliver-in"
	deliverAt       = "x-deliver-at"
	deduplicationID = "x-deduplication-header"
	lastError       = "x-last-error"
)

// Message is what is published. Every field is optional, and a string may have up
// to 255 bytes.
type Message struct {
	Body []byte
	// ID is what [Client.Cancel] finds a scheduled message by. The
	// broker does not require it to be unique, but a queue with a
	// [Queue.DeduplicationWindow] drops a message whose ID it has just seen.
	ID string
	// DeduplicationID takes the place of ID in telling repeats. It needs CairnMQ, and
	// travels as the header x-deduplication-header.
	DeduplicationID string
	// Resend lets [Client.Publish] send the message again when its confirm is lost. It
	// needs CairnMQ, and an ID or a DeduplicationID. Only a queue or a stream with a
	// DeduplicationWindow drops the second copy, so let the context end within that.
	Resend bool
	// Headers may hold nil, booleans, numbers, strings, []byte, time.Time, and
	// []any and map[string]any of those. Integers arrive as int64.
	Headers map[string]any
	// PartitionKey is the message's key, such as a customer. In a [Stream], all with one
	// key go to one partition, and so stay in order. In a queue, [Queue.KeyConcurrency],
	// KeyFair and KeyRateLimit go by it. It travels as the header x-partition-key.
	PartitionKey string

	// Delay holds the message back, counted on the broker's clock. DeliverAt
	// holds it until a time. Set at most one. Both need CairnMQ.
	Delay     time.Duration
	DeliverAt time.Time
	// Name makes this message replace the one of that name that is scheduled for the
	// same exchange and key, body and time, atomically. With no delay and no
	// Recurrence it then goes at once. It needs CairnMQ.
	Name string
	// KeepExisting drops this message instead if one of its Name is scheduled. That is no error.
	KeepExisting bool
	// Recurrence repeats the message. It needs a Name.
	Recurrence Recurrence
	// TTL is how long the message may wait in a queue. Zero is no limit.
	TTL time.Duration
	// Transient lets the broker lose the message in a restart.
	Transient bool
	// Priority counts in a queue that has the argument x-max-priority.
	Priority uint8

	ContentType     string
	ContentEncoding string
	CorrelationID   string
	ReplyTo         string
	Type            string
	AppID           string
	// UserID, if set, must be the user who publishes. The broker checks it.
	UserID string
	// Timestamp is kept in whole seconds.
	Timestamp time.Time
}

// Delivery is a message that has arrived. What only tells the broker how to take it
// is zero: Delay, DeliverAt, Name, KeepExisting, Recurrence, Resend, and
// DeduplicationID, which is still among the Headers.
type Delivery struct {
	Message
	Exchange   string
	RoutingKey string
	// DeliveryCount is 1 at the first delivery, and [Defer] does not raise it. Where a
	// queue keeps no count, it is 2 at every later one.
	DeliveryCount int
	// LastError is the text of the latest error that a handler returned for the message,
	// also in a dead letter. It is the header x-last-error, which a stream does not keep.
	LastError string
	// ScheduledAt is the time for which this run of a [Recurrence] was planned, however
	// late it arrives. It is the header x-scheduled-at, and zero without that.
	ScheduledAt time.Time
	// Partition and Offset are the message's place, if it is from a stream.
	Partition int
	Offset    int64
}

// encode copies the message, and also returns a bound on the size of its headers.
func (m *Message) encode() (p amqp.Publishing, size int, err error) {
	texts := []string{
		"ID", m.ID, "ContentType", m.ContentType, "ContentEncoding", m.ContentEncoding, "CorrelationID", m.CorrelationID,
		"ReplyTo", m.ReplyTo, "Type", m.Type, "AppID", m.AppID, "UserID", m.UserID, "PartitionKey", m.PartitionKey,
		"DeduplicationID", m.DeduplicationID,
	}
	if err := checkLengths(texts...); err != nil {
		return p, 0, err
	}
	p = amqp.Publishing{
		Body: bytes.Clone(m.Body), MessageId: m.ID, DeliveryMode: amqp.Persistent, Priority: m.Priority,
		ContentType: m.ContentType, ContentEncoding: m.ContentEncoding, CorrelationId: m.CorrelationID,
		ReplyTo: m.ReplyTo, Type: m.Type, AppId: m.AppID, UserId: m.UserID, Timestamp: m.Timestamp,
	}
	if m.Transient {
		p.DeliveryMode = amqp.Transient
	}
	if m.TTL < 0 {
		return p, 0, fmt.Errorf("the TTL is negative: %v", m.TTL)
	} else if m.TTL > 0 {
		p.Expiration = strconv.FormatInt(milliseconds(m.TTL), 10)
	}
	p.Headers, size, err = encodeTable(m.Headers)
	if err != nil {
		return p, 0, fmt.Errorf("header %w", err)
	}
	if m.PartitionKey != "" {
		p.Headers[partitionKey], size = m.PartitionKey, size+2*maxShortString
	}
	if m.DeduplicationID != "" {
		p.Headers[deduplicationID], size = m.DeduplicationID, size+2*maxShortString
	}
	scheduleSize, err := m.encodeSchedule(p.Headers)
	switch {
	case err != nil:
		return p, 0, err
	case m.Resend && m.ID == "" && p.Headers[deduplicationID] == nil:
		return p, 0, errors.New("a message with Resend needs an ID or a DeduplicationID, by which the broker can tell a second copy")
	case m.Delay != 0 && !m.DeliverAt.IsZero():
		return p, 0, errors.New("both Delay and DeliverAt are set")
	case m.Delay > 0:
		p.Headers[deliverIn] = milliseconds(m.Delay)
	case !m.DeliverAt.IsZero():
		p.Headers[deliverAt] = m.DeliverAt.Add(time.Millisecond - 1).UnixMilli()
	}
	return p, size + scheduleSize, nil
}

// milliseconds rounds up, so that nothing happens early.
func milliseconds(d time.Duration) int64 {
	if d%time.Millisecond > 0 {
		return d.Milliseconds() + 1
	}
	return d.Milliseconds()
}

func decodeDelivery(d *amqp.Delivery) *Delivery {
	headers, body := splitBody(d.Headers, d.Body)
	out := &Delivery{
		Message: Message{
			Body: body, ID: d.MessageId, Headers: headers, Transient: d.DeliveryMode != amqp.Persistent,
			Priority: d.Priority, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding,
			CorrelationID: d.CorrelationId, ReplyTo: d.ReplyTo, Type: d.Type, AppID: d.AppId, UserID: d.UserId,
			Timestamp: d.Timestamp,
		},
		Exchange: d.Exchange, RoutingKey: d.RoutingKey, DeliveryCount: 1,
	}
	partition, _ := out.Headers["x-stream-partition"].(int64)
	out.Partition = int(partition)
	out.Offset, _ = out.Headers[streamOffset].(int64)
	out.PartitionKey, _ = out.Headers[partitionKey].(string)
	out.LastError, _ = out.Headers[lastError].(string)
	out.ScheduledAt = nominalTime(out.Headers)
	if d.Expiration != "" {
		ms, _ := strconv.ParseInt(d.Expiration, 10, 64) // the broker has checked it
		out.TTL = time.Duration(min(ms, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
	}
	// On a first delivery the header could only be the publisher's.
	if d.Redelivered {
		out.DeliveryCount = countOfRedelivery(out.Headers)
	}
	return out
}

// countOfRedelivery is 1 for a message that has only been deferred.
func countOfRedelivery(headers map[string]any) int {
	if earlier, counted := headers["x-delivery-count"].(int64); counted && earlier >= 0 {
		return int(earlier) + 1
	}
	return 2
}
