package bench

import (
	"crypto/rand"
	"encoding/binary"
	"sync"
	"time"

	"github.com/cairnmq/cairnmq/internal/front/amqp/wire"
)

const (
	smallBody = stampSize
	largeBody = 1024
	hugeBody  = 1 << 20

	stampSize = 16
	// poolSize is beyond the window of any compressor that a broker would use.
	poolSize = 16 << 20
)

var randomPool = sync.OnceValue(func() []byte {
	pool := make([]byte, poolSize+hugeBody)
	rand.Read(pool)
	return pool
})

// payload makes the bodies of one producer:
//
//	sequence number u64 | origin u64 | filler
//
// The origin is the time from which the message's latency counts. The filler
// follows from the sequence number, so a consumer can check every byte of it.
type payload struct {
	size  int
	pool  []byte
	start uint64 // differs between producers, so that their bodies differ too
}

func newPayload(size int, start uint64) payload {
	return payload{size: size, pool: randomPool(), start: start}
}

func (p *payload) filler(seq uint64) []byte {
	length := uint64(p.size - stampSize)
	return p.pool[(p.start+seq*length)%poolSize:][:length]
}

func appendStamp(dst []byte, seq uint64, origin time.Duration) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, seq), uint64(origin))
}

// appendFrames appends a body as frames, without first putting it together.
func (p *payload) appendFrames(dst []byte, seq uint64, origin time.Duration, frameMax int) []byte {
	first, filler := min(p.size, frameMax-wire.FrameOverhead), p.filler(seq)
	dst = appendStamp(wire.AppendFrameStart(dst, wire.FrameBody, mainChannel, first), seq, origin)
	dst = append(append(dst, filler[:first-stampSize]...), wire.FrameEnd)
	return wire.AppendBody(dst, mainChannel, filler[first-stampSize:], frameMax)
}

func splitBody(body []byte) (seq uint64, origin time.Duration, filler []byte) {
	return binary.BigEndian.Uint64(body), time.Duration(binary.BigEndian.Uint64(body[8:])), body[stampSize:]
}
