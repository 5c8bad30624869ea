package mqtt

import (
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front/mqtt/packet"
	"github.com/cairnmq/cairnmq/internal/front/socket"
)

// answer is a PUBACK, PUBREC, PUBREL or PUBCOMP. Answers go out in order, each once its epoch is on disk.
type answer struct {
	epoch   broker.Epoch
	kind    packet.Type
	id      uint16
	code    packet.Code
	refusal *packet.Error
}

// submitAnswers hands the outbox those that the reader has gathered in a burst.
func (c *connection) submitAnswers() {
	if len(c.gathered) == 0 {
		return
	}
	var latest broker.Epoch
	for _, a := range c.gathered {
		latest = max(latest, a.epoch)
	}
	c.out.Lock()
	c.out.answers = append(c.out.answers, c.gathered...)
	c.sendAnswersLocked()
	c.out.Unlock()
	if c.gathered = c.gathered[:0]; latest > c.awaited {
		c.awaited = latest
		c.server.Broker.Notify(latest, c)
	}
}

// Committed sends the answers that a commit has released.
func (c *connection) Committed() {
	c.out.Lock()
	c.sendAnswersLocked()
	c.out.Unlock()
	c.out.Flush()
}

func (c *connection) sendAnswersLocked() {
	o, ready, confirms := &c.out, 0, int64(0)
	for ; ready < len(o.answers) && c.server.Broker.Committed(o.answers[ready].epoch); ready++ {
		a := &o.answers[ready]
		appendAnswer := func(dst []byte, why packet.Properties) []byte {
			return packet.AppendAck(dst, c.version, a.kind, a.id, a.code, why)
		}
		o.ReplyLocked(func(p *socket.Parcel) {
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
	if o.answers = append(o.answers[:0], o.answers[ready:]...); confirms > 0 {
		c.session.CountConfirms(confirms)
	}
}

// finishAnswers sends all that was accepted before the connection began to close, so that the client need not repeat it.
func (c *connection) finishAnswers() {
	var latest broker.Epoch
	c.out.Lock()
	for _, a := range c.out.answers {
		latest = max(latest, a.epoch)
	}
	c.out.Unlock()
	if c.server.Broker.Wait(latest) == nil {
		c.Committed()
	}
}
