package mailbox

import (
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

// Delivery is a message on its way to the client.
type Delivery struct {
	Message  message.Message
	QoS      byte
	PacketID uint16
	Retain   bool
	Manner   Manner
	// Expiry is the time that the message has left, or negative if it does not expire.
	Expiry      time.Duration
	Identifiers []uint32
}

// Manner is how a message is sent.
type Manner byte

// The manners.
const (
	// Queued can wait for room, and Again is the same for a message that may have been sent before.
	Queued Manner = iota
	Again
	// Live is sent now or never.
	Live
)

// Verdict is a Sink's answer.
type Verdict byte

// The verdicts.
const (
	Sent Verdict = iota
	// NoRoom passes the sink over until Resume, unless the message was Live.
	NoRoom
	// TooLarge is for a message that the client will never take.
	TooLarge
)

// Sink is the client's connection. No method may block.
type Sink interface {
	queue.Flusher
	Deliver(Delivery) Verdict
	// Release sends PUBREL.
	Release(packetID uint16)
}
