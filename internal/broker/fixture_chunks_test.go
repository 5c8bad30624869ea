package broker

import (
	"strconv"
	"strings"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

// furnishChunks stores a compressed chunk with the copies of two early messages.
func (r *rig) furnishChunks() {
	r.declare("packed")
	living := func(id string, ttl time.Duration) message.Message {
		return message.New("", "packed", persistent.WithText(message.Expiration, strconv.Itoa(millis(ttl))), id+strings.Repeat(" ", 3000))
	}
	r.send(living("first", 90*time.Hour), living("expires", 70*time.Hour), living("last", 80*time.Hour))
}

func (r *rig) wantChunksWhole() {
	r.advance(75 * time.Hour)
	r.wantDrained("packed", "first", "last")
}
