package bench

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/cairnmq/cairnmq/internal/front/amqp/wire"
)

// batchSize is about how many bytes a producer puts in one write.
const batchSize = 128 << 10

// producer publishes one flow's messages, numbered from 0.
type producer struct {
	flow
	conn    *conn
	payload payload
	// start and stop bound the sending. They are set before any goroutine starts.
	start, stop time.Duration

	template          []byte
	placeholderOffset int
	batch             []byte

	// Invariant: sent counts a message before it is written, so whatever
	// comes back from the broker can be checked against it.
	sent     atomic.Uint64
	finished atomic.Bool // sent is final
	// settled counts the messages that have left the window; see settle.
	settled  atomic.Uint64
	roomMade chan struct{}

	confirms confirms
}

func newProducer(c *conn, f flow) (*producer, error) {
	p := &producer{flow: f, conn: c, payload: newPayload(f.bodySize, rand.Uint64()), roomMade: make(chan struct{}, 1)}
	if f.orders {
		p.payload.pool = orderPool()
	}
	p.template, p.placeholderOffset = f.template()
	if !f.durable {
		return p, nil
	}
	return p, c.call(wire.Begin(nil, mainChannel, wire.ConfirmSelect).Bits().End(), wire.ConfirmSelectOk)
}

// tasks returns what must run concurrently for the producer to do its work.
func (p *producer) tasks(start, duration time.Duration) []task {
	p.start, p.stop = start, start+duration
	if p.count > 0 {
		p.stop = math.MaxInt64
	} else {
		p.count = math.MaxUint64
	}
	switch {
	case p.rate > 0:
		return []task{p.listen(func() {}), p.sendPaced}
	case p.window == 1:
		// One message cannot fill the socket, so the reader may as well send
		// it, and save a switch of goroutines on every round trip.
		return []task{p.listen(p.fillWindow)}
	default:
		return []task{p.listen(func() {}), p.sendWindowed}
	}
}

func (p *producer) done() bool {
	return p.finished.Load() && p.settled.Load() == p.sent.Load()
}

// settle makes room in the window. Its caller is the reader of confirms or,
// without them, the consumer.
func (p *producer) settle(total uint64) {
	p.settled.Store(total)
	select {
	case p.roomMade <- struct{}{}:
	default:
	}
}

func (p *producer) sendWindowed(ctx context.Context) error {
	for {
		p.fillWindow()
		if p.finished.Load() {
			return nil
		}
		select {
		case <-p.roomMade:
		case <-ctx.Done():
			return nil
		}
	}
}

func (p *producer) fillWindow() {
	for {
		sent, now := p.sent.Load(), clock()
		if sent == p.count || (sent > 0 && now >= p.stop) {
			p.finished.Store(true)
			return
		}
		end := min(p.settled.Load()+p.window, p.count)
		if sent >= end {
			return
		}
		p.sendBatch(end, now)
	}
}

func (p *producer) sendPaced(ctx context.Context) error {
	timer, err := newExactTimer()
	if err != nil {
		return err
	}
	defer timer.close()
	for due := uint64(0); p.sent.Load() < p.count && ctx.Err() == nil; {
		now := clock()
		for due < p.count && p.intendedTime(due) <= now {
			due++
		}
		select {
		case <-p.until:
			p.count = due
		default:
		}
		if p.sent.Load() < due {
			p.sendBatch(due, now)
		} else if due < p.count {
			if err := timer.sleep(p.intendedTime(due) - now); err != nil {
				return err
			}
		}
	}
	p.finished.Store(true)
	return nil
}

// intendedTime returns when a paced producer should send a message.
func (p *producer) intendedTime(seq uint64) time.Duration {
	return p.start + time.Duration(seq*uint64(time.Second)/p.rate)
}

// sendBatch sends as many of the messages before end as fit in one write.
func (p *producer) sendBatch(end uint64, now time.Duration) {
	batch, seq := p.batch[:0], p.sent.Load()
	for ; seq < end && len(batch) < batchSize; seq++ {
		origin := now
		switch {
		case p.vary != nil:
			origin += p.vary(p.template[p.placeholderOffset:][:len(p.placeholder)], seq)
		case p.rate > 0:
			// A broker that holds up the sender must be charged for the wait.
			origin = p.intendedTime(seq)
		}
		batch = p.payload.appendFrames(append(batch, p.template...), seq, origin, p.conn.frameMax)
	}
	p.batch = batch
	p.sent.Store(seq)
	p.conn.send(batch)
}

// listen returns the task that reads confirms and notices, and calls afterBatch between reads.
func (p *producer) listen(afterBatch func()) task {
	beforeRead := func() {
		if p.durable {
			p.settle(p.confirms.count)
		}
		afterBatch()
	}
	return func(context.Context) error {
		for {
			frame, err := p.conn.next(beforeRead)
			if err == nil && frame.Type == wire.FrameMethod {
				err = p.handleMethod(p.conn.args.Reset(frame.Payload))
			}
			if err != nil {
				return fmt.Errorf("producer: %w", err)
			}
		}
	}
}
