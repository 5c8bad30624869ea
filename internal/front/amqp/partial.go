package amqp

import (
	"bytes"
	"sync"
	"time"
)

// fullFragments is a pool for frames of the largest size. Without it, large messages would make garbage faster than it is collected.
var fullFragments = sync.Pool{New: func() any { return new([offeredFrameMax]byte) }}

func keepFragment(payload []byte) []byte {
	if len(payload) < offeredFrameMax*15/16 {
		return bytes.Clone(payload)
	}
	return append(fullFragments.Get().(*[offeredFrameMax]byte)[:0], payload...)
}

func (c *connection) Overdrawn(reason string) { c.interrupt(resourceError.because("%s", reason)) }

// charge accounts for memory that the channel holds until its message is complete.
func (ch *channel) charge(bytes int) {
	in := &ch.incoming
	if in.charged == 0 {
		ch.partialMessages++
		timeout := ch.server.partialTimeout
		in.deadline = time.AfterFunc(timeout, func() {
			ch.interrupt(resourceError.because("a message on channel %d is still incomplete after %v", ch.id, timeout))
		})
	}
	in.charged += int64(bytes)
	ch.server.Partials.Add(ch.connection, int64(bytes))
}

func (ch *channel) dropIncoming() {
	in := &ch.incoming
	in.stage = awaitingPublish
	if in.charged > 0 {
		ch.partialMessages--
		in.deadline.Stop()
		ch.server.Partials.Add(ch.connection, -in.charged)
		for _, fragment := range in.fragments {
			if cap(fragment) == offeredFrameMax {
				fullFragments.Put((*[offeredFrameMax]byte)(fragment[:offeredFrameMax]))
			}
		}
		*in = incoming{mandatory: in.mandatory}
	}
}
