package admin

import (
	"encoding/base64"
	"fmt"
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
	EnteredAt    string `json:"entered_at"`
	// These are of an unacked one.
	Holder      holder
	DeliveredAt string `json:"delivered_at"`
	// These are of one in a stream.
	Partition, Offset uint64
	// These are of a scheduled one. One that waits for a retry has a DueAt too.
	Name       string
	Recurrence *recurrence
	DueAt      string `json:"due_at"`
	MessageID  string `json:"message_id"`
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
