package wire

import (
	"strings"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

// OmittedHeader counts the headers that a message was sent without.
const OmittedHeader = "x-omitted-headers"

// PropertiesRoom returns how many bytes of properties fit in a frame of frameMax bytes.
func PropertiesRoom(frameMax int) int { return frameMax - FrameOverhead - contentHeaderSize }

// FitProperties leaves out headers until the properties take at most room bytes,
// and returns how many. AMQP cannot split properties over frames. Without headers
// they take under 3 KiB, which the smallest frame holds.
//
// It keeps each header that still fits, in order of precedence, so what the broker
// has added never displaces what the publisher sent. Only where OmittedHeader
// alone would do that is it left out too.
func FitProperties(p message.Properties, room int) (_ message.Properties, omitted int) {
	var sizes [precedences]int
	for name, value := range p.Headers().All() {
		sizes[precedenceOf(name)] += fieldSize(name, value)
	}
	room -= len(p.WithHeaders(message.Table{}).Encoded())
	countSize := fieldSize(OmittedHeader, message.NarrowInt(0))
	counted := sizes[published] > room || sizes[published]+countSize <= room
	if counted {
		room -= countSize
	}
	var kept []message.Field
	for rank := range precedences {
		for name, value := range p.Headers().All() {
			if precedenceOf(name) != rank {
				continue
			}
			if size := fieldSize(name, value); size <= room && name != OmittedHeader {
				kept, room = append(kept, message.Field{Name: name, Value: value}), room-size
			} else {
				omitted++
			}
		}
	}
	if counted {
		kept = append(kept, message.Field{Name: OmittedHeader, Value: message.NarrowInt(int64(omitted))})
	}
	return p.WithHeaders(message.NewTable(kept...)), omitted
}

type precedence int

const (
	published precedence = iota
	deliveryCount
	lastError
	deathHistory
	// deathSummary repeats what the history says.
	deathSummary
	precedences
)

func precedenceOf(header string) precedence {
	switch {
	case header == "x-delivery-count":
		return deliveryCount
	case header == "x-last-error":
		return lastError
	case header == "x-death":
		return deathHistory
	case strings.HasPrefix(header, "x-first-death-"), strings.HasPrefix(header, "x-last-death-"):
		return deathSummary
	default:
		return published
	}
}

func fieldSize(name string, value message.Value) int { return 1 + len(name) + value.EncodedSize() }
