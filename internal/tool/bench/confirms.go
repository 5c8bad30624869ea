package bench

import (
	"fmt"
	"time"

	"github.com/cairnmq/cairnmq/internal/front/amqp/wire"
)

// confirmSet is the messages that have been confirmed, which may happen in any order.
type confirmSet struct {
	seen bitset
	// Invariant: every message before floor is in seen.
	floor uint64
	count uint64
}

// readConfirm reads a basic.ack or a basic.nack.
func readConfirm(args *wire.Decoder) (seq uint64, multiple bool) {
	seq = args.LongLong() - 1 // the broker counts from 1
	args.Bits(&multiple)
	return seq, multiple
}

// add takes in one confirm, and visits each message that is new to the set.
func (s *confirmSet) add(last uint64, multiple bool, visit func(seq uint64)) {
	first := last
	if multiple {
		first, s.floor = s.floor, max(s.floor, last+1)
	}
	for seq := first; seq <= last; seq++ {
		if s.seen.add(seq) {
			s.count++
			visit(seq)
		}
	}
}

// confirms is a producer's record of its confirms.
type confirms struct {
	confirmSet
	lastAt  time.Duration
	latency histogram // of a paced producer only
}

func (p *producer) handleMethod(method wire.Method) error {
	if method != wire.BasicAck && method != wire.BasicNack {
		return p.conn.handleNotice(method)
	}
	seq, multiple := readConfirm(&p.conn.args)
	switch {
	case method == wire.BasicNack:
		return fmt.Errorf("the broker refused message %d with a nack", seq)
	case seq >= p.sent.Load():
		return fmt.Errorf("the broker confirmed message %d, which was not sent", seq)
	}
	p.confirms.add(seq, multiple, p.timeConfirm)
	return nil
}

func (p *producer) timeConfirm(seq uint64) {
	c := &p.confirms
	c.lastAt = p.conn.readAt
	if p.rate > 0 {
		c.latency.record(max(c.lastAt-p.intendedTime(seq), 0))
	}
}

// confirmRate returns the confirms a second from the first send to the last confirm.
func (p *producer) confirmRate() float64 {
	return perSecond(p.confirms.count, p.confirms.lastAt-p.start)
}
