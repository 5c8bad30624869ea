package bench

import (
	"fmt"
	"time"

	"github.com/cairnmq/cairnmq/internal/front/amqp/wire"
)

// confirms is a producer's record of its confirms, which may come in any order.
type confirms struct {
	seen bitset
	// Invariant: every message before floor is in seen.
	floor   uint64
	count   uint64
	lastAt  time.Duration
	latency histogram // of a paced producer only
}

func (p *producer) handleMethod(method wire.Method) error {
	if method != wire.BasicAck && method != wire.BasicNack {
		return p.conn.handleNotice(method)
	}
	var multiple bool
	seq := p.conn.args.LongLong() - 1 // the broker counts from 1
	p.conn.args.Bits(&multiple)
	switch {
	case method == wire.BasicNack:
		return fmt.Errorf("the broker refused message %d with a nack", seq)
	case seq >= p.sent.Load():
		return fmt.Errorf("the broker confirmed message %d, which was not sent", seq)
	case multiple:
		for c := &p.confirms; c.floor <= seq; c.floor++ {
			p.confirm(c.floor)
		}
	default:
		p.confirm(seq)
	}
	return nil
}

func (p *producer) confirm(seq uint64) {
	c := &p.confirms
	if !c.seen.add(seq) {
		return
	}
	c.count++
	c.lastAt = p.conn.readAt
	if p.rate > 0 {
		c.latency.record(max(c.lastAt-p.intendedTime(seq), 0))
	}
}

// confirmRate returns the confirms a second from the first send to the last confirm.
func (p *producer) confirmRate() float64 {
	return perSecond(p.confirms.count, p.confirms.lastAt-p.start)
}
