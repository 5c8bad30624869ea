package sqs

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"maps"
	"slices"
	"strconv"

	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/queue"
)

const (
	// encodingAttribute marks a body that is not the one that was published. A receive returns it even
	// if it was not asked for, since its reader could not otherwise tell.
	encodingAttribute = "CairnMQ.BodyEncoding"
	// idAttribute has a message_id that is no UUID.
	idAttribute = "CairnMQ.MessageId"
	// emptyBody stands for one, since SQS has none and clients count on that.
	emptyBody = "-"

	traceAttribute = "AWSTraceHeader"
)

type receivedMessage struct {
	MessageID              string `json:"MessageId"`
	ReceiptHandle          string
	MD5OfBody              string
	Body                   string
	Attributes             map[string]string `json:",omitempty"`
	MD5OfMessageAttributes string            `json:",omitempty"`
	MessageAttributes      messageAttributes `json:",omitempty"`
}

// view is how one receive shows its messages.
type view struct {
	attributes attributeFilter
	// system has the names of the system attributes that it wants.
	system []string
	fifo   bool
	arnOf  func(queueName string) string
}

// show converts a message. Invariant: the result is one that SQS could have sent, apart from its size, whatever
// another protocol published. One that an SDK refused would fail its whole batch at every delivery.
func (v view) show(got broker.Received) receivedMessage {
	m := got.Message
	out := receivedMessage{ReceiptHandle: got.Handle, Body: m.Body(), MessageID: m.Properties().Get(message.MessageID), MessageAttributes: messageAttributes{}}
	switch {
	case out.Body == "":
		out.Body, out.MessageAttributes[encodingAttribute] = emptyBody, textAttribute("empty")
	case !isCarried(out.Body):
		out.Body, out.MessageAttributes[encodingAttribute] = base64.StdEncoding.EncodeToString([]byte(out.Body)), textAttribute("base64")
	}
	out.MD5OfBody = digestOf(out.Body)
	if len(v.attributes) > 0 {
		out.MessageAttributes.addAttributes(m.Headers(), v.attributes)
	}
	switch id := out.MessageID; {
	case id == "":
		out.MessageID = queue.DerivedID(got.Serial)
	case !isUUID(id):
		// The body counts too, since clients tell the messages of a batch apart by their ids, and a publisher may use one for all.
		sum := sha256.Sum256([]byte(out.MD5OfBody + id))
		out.MessageID = queue.DerivedID(binary.BigEndian.Uint64(sum[:]), binary.BigEndian.Uint64(sum[8:]))
		if v.attributes.wants(idAttribute) && len(out.MessageAttributes) < maxAttributes {
			out.MessageAttributes[idAttribute] = textAttribute(id)
		}
	}
	out.MD5OfMessageAttributes = out.MessageAttributes.digest()
	if len(v.system) > 0 {
		out.Attributes = v.systemAttributes(got, out.MessageID)
	}
	return out
}

func (v view) systemAttributes(got broker.Received, id string) map[string]string {
	m, headers := got.Message, got.Message.Headers()
	own := sqsTable(headers)
	sent, known := own.Get(sentField).Int()
	if !known || sent <= 0 {
		sent = got.EnteredAt.UnixMilli()
	}
	all := map[string]string{
		// The broker has checked user_id, so that comes before what x-sqs claims.
		"SenderId":                         cmp.Or(carried(m.Properties().Get(message.UserID)), carried(textIn(own, senderField)), account),
		"SentTimestamp":                    strconv.FormatInt(sent, 10),
		"ApproximateFirstReceiveTimestamp": strconv.FormatInt(got.FirstReceivedAt.UnixMilli(), 10),
		"ApproximateReceiveCount":          strconv.FormatInt(got.Receives, 10),
		"MessageGroupId":                   tokenOf(headers.Get(queue.PartitionKeyHeader)),
		"MessageDeduplicationId":           tokenOf(headers.Get(queue.DeduplicationHeader)),
		traceAttribute:                     carried(textIn(own, traceField)),
	}
	if v.fifo {
		// Clients of a FIFO queue count on a group. A message without a key waits for no other, like one that is alone in its group.
		all["MessageGroupId"] = cmp.Or(all["MessageGroupId"], id)
		if sequence, known := headers.Get(queue.SequenceHeader).Int(); known {
			all["SequenceNumber"] = sequenceNumber(uint64(sequence))
		}
	}
	if death, died := dlx.LastDeath(m); died {
		all["DeadLetterQueueSourceArn"] = carried(v.arnOf(death.Queue))
	}
	wantsAll := slices.ContainsFunc(v.system, isAll)
	maps.DeleteFunc(all, func(name, value string) bool { return value == "" || !wantsAll && !slices.Contains(v.system, name) })
	return all
}

// carried returns the text if SQS can carry it, and else "".
func carried(text string) string {
	if isCarried(text) {
		return text
	}
	return ""
}

// tokenOf returns a key or an id as SQS allows them, so that a worker can send it on. It is hashed if it has to be.
func tokenOf(header message.Value) string {
	text := attributeOf(header).value()
	if text == "" || isToken(text) {
		return text
	}
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

// sequenceNumber has twenty digits like SQS's, which programs compare as texts too. Its 1 keeps them through a parse.
func sequenceNumber(sequence uint64) string {
	const leadingOne = 10_000_000_000_000_000_000
	return strconv.FormatUint(leadingOne+sequence, 10)
}
