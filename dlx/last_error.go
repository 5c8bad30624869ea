package dlx

import "github.com/cairnmq/cairnmq/internal/base/message"

// LastErrorHeader has the text that a consumer last gave as the reason why it failed on a message. It is
// stored as an ordinary header, so it goes wherever the message does: into a retry, a dead letter or a replay.
const LastErrorHeader = "x-last-error"

// WithLastError returns the message with that header, and whether this has changed it. An empty text leaves the earlier one.
func WithLastError(m message.Message, text string) (_ message.Message, changed bool) {
	value := message.String(text)
	if text == "" || m.Headers().Get(LastErrorHeader) == value {
		return m, false
	}
	return m.WithHeaders(message.Field{Name: LastErrorHeader, Value: value}), true
}
