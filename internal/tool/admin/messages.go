package admin

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
)

// previewBytes is how much of a body a table shows.
const previewBytes = 60

type message struct {
	ID, Exchange, Payload string
	Key                   string `json:"routing_key"`
	Encoding              string `json:"payload_encoding"`
	Size                  int    `json:"payload_bytes"`
	// These are of a message in a queue.
	Attempts     int
	DeadLettered bool `json:"dead_lettered"`
	Properties   struct{ Headers object }
	// These are of a scheduled one.
	DueAt     string `json:"due_at"`
	MessageID string `json:"message_id"`
}

func (m message) preview() string {
	body := m.Payload
	if m.Encoding == "base64" {
		decoded, _ := base64.StdEncoding.DecodeString(body) // at worst the preview is short
		body = string(decoded)
	}
	if len(body) < m.Size {
		body += "..."
	}
	return body
}

// death is empty unless the broker vouches for the x-death header, which a publisher can forge.
func (m message) death() string {
	deaths, _ := m.Properties.Headers["x-death"].([]any)
	if !m.DeadLettered || len(deaths) == 0 {
		return ""
	}
	last, _ := deaths[0].(object)
	return fmt.Sprintf("%v in %v", last["reason"], last["queue"])
}

// lastError is the start of what a consumer last gave as the cause of a failure.
func (m message) lastError() string {
	text, _ := m.Properties.Headers["x-last-error"].(string)
	if characters := []rune(text); len(characters) > previewBytes {
		return string(characters[:previewBytes]) + "..."
	}
	return text
}

// Peek prints a queue's first ready messages, or with a limit of 0 all, and leaves them as they are.
func (c *Console) Peek(ctx context.Context, queue string, limit uint) error {
	header := row{"ID", "EXCHANGE", "KEY", "ATTEMPTS", "DIED", "LAST-ERROR", "BYTES", "BODY"}
	return list(c, c.messages(ctx, c.queueRoute(http.MethodGet, queue, "messages"), limit), header, func(m message) row {
		return row{m.ID, exchangeName(m.Exchange), m.Key, m.Attempts, m.death(), m.lastError(), m.Size, m.preview()}
	})
}
