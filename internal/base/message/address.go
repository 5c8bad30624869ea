package message

import "strings"

// WithAddress returns a copy of the message with another exchange and key, which have at most 255 bytes.
func (m Message) WithAddress(exchange, key string) Message {
	return build(m.record[0], exchange, key, m.Properties(), m.Body())
}

// WithoutCopies is WithKeyAlone, but copies the message only if it has a CC header that routes it.
func (m Message) WithoutCopies() Message {
	if m.KeyAlone() || !m.Headers().Get("CC").Present() {
		return m
	}
	return m.WithKeyAlone()
}

// Clone returns the message in memory of its own. One that was read from the disk keeps its neighbours alive.
func (m Message) Clone() Message { return Message{strings.Clone(m.record)} }
