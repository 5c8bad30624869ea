package dlx

import "github.com/cairnmq/cairnmq/internal/base/message"

// ReceivesHeader has how often a letter was received in the queues that it has died in. SQS's count goes on from there.
const ReceivesHeader = "x-receives"

// Receives returns the count in that header. It is 0 unless the broker has dead-lettered the message.
func Receives(m message.Message) int64 {
	if !m.DeadLettered() {
		return 0
	}
	count, _ := m.Headers().Get(ReceivesHeader).Int()
	return max(count, 0)
}

// AddReceives returns a dying message with so many more in that header.
func AddReceives(m message.Message, more int64) message.Message {
	return m.WithHeaders(message.Field{Name: ReceivesHeader, Value: message.Int(Receives(m) + more)})
}

// WithoutReceives returns a letter that starts its count anew, as one does that is moved or replayed.
func WithoutReceives(m message.Message) message.Message {
	if !m.Headers().Get(ReceivesHeader).Present() {
		return m
	}
	return m.WithHeaders(message.Field{Name: ReceivesHeader})
}
