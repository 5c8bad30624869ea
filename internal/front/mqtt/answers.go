package mqtt

import (
	"github.com/cairnmq/cairnmq/internal/front/mqtt/packet"
	"github.com/cairnmq/cairnmq/internal/front/socket"
)

// answer is a PUBACK, PUBREC, PUBREL or PUBCOMP. Package front keeps each back until what it promises is on disk.
type answer struct {
	kind    packet.Type
	id      uint16
	code    packet.Code
	refusal *packet.Error
}

func (c *connection) sendAnswersLocked(ready []answer) {
	var confirms int64
	for i := range ready {
		a := &ready[i]
		appendAnswer := func(dst []byte, why packet.Properties) []byte {
			return packet.AppendAck(dst, c.version, a.kind, a.id, a.code, why)
		}
		c.out.ReplyLocked(func(p *socket.Parcel) {
			if a.refusal != nil && c.wantsProblems {
				p.Bytes = c.fitted(p.Bytes, a.refusal, appendAnswer)
			} else {
				p.Bytes = appendAnswer(p.Bytes, nil)
			}
		})
		if a.refusal == nil && (a.kind == packet.TypePubAck || a.kind == packet.TypePubRec) {
			confirms++
		}
	}
	if confirms > 0 {
		c.session.CountConfirms(confirms)
	}
}
