package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairnmq/cairnmq/internal/front/mqtt/packet"
)

const (
	// sequenceSize is how much of a payload is its number.
	sequenceSize = 8
	// backlogWindows is how far a QoS 1 publisher may be ahead of the subscriber.
	backlogWindows = 10
	// lossTime is the silence after which missing QoS 0 messages count as lost.
	lossTime = 2 * time.Second
)

// load is one publisher and its subscribers, whose sessions are persistent at QoS 1.
// The window counts from the last PUBACK, or at QoS 0 from the fastest subscriber.
type load struct {
	qos                 byte
	subscribers, window int
}

type result struct {
	owed, received int64
	rate           float64
}

// flow is one run of a load.
type flow struct {
	load
	topic, filling []byte
	// furthest is the highest number that any subscriber has had.
	furthest, acked, received atomic.Int64
	advanced                  chan struct{}
}

func (l load) measure(address string) (result, error) {
	name := rand.Text()[:10]
	f := &flow{load: l, topic: []byte("bench/" + name), filling: make([]byte, *size-sequenceSize), advanced: make(chan struct{}, 1)}
	_, _ = rand.Read(f.filling)
	ctx, fail := context.WithCancelCause(context.Background())
	defer fail(nil)
	var clients []*client
	var readers sync.WaitGroup
	defer func() {
		for _, c := range clients {
			_ = c.Close()
		}
		if readers.Wait(); l.qos > 0 {
			discardSession(address, name+"0")
		}
	}()
	for i := range l.subscribers {
		c, err := connect(address, fmt.Sprint(name, i), l.qos == 0, busyBuffer)
		if err != nil {
			return result{}, err
		}
		clients = append(clients, c)
		if err := c.subscribe(string(f.topic), l.qos); err != nil {
			return result{}, err
		}
		readers.Go(func() { fail(f.receive(c)) })
	}
	publisher, err := connect(address, name, true, busyBuffer)
	if err != nil {
		return result{}, err
	}
	clients = append(clients, publisher)
	// The reader has an output buffer of its own, so that it never flushes the publisher's.
	readers.Go(func() { fail(f.countAcks(&client{Conn: publisher.Conn, in: publisher.in})) })

	start := time.Now()
	sent, err := f.send(ctx, publisher, start.Add(*duration))
	if err != nil {
		return result{}, err
	}
	end, err := f.drain(ctx, sent)
	received := f.received.Load()
	return result{sent * int64(l.subscribers), received, float64(received) / end.Sub(start).Seconds()}, err
}

func discardSession(address, id string) {
	if c, err := connect(address, id, true, idleBuffer); err == nil {
		_ = c.Close()
	}
}

func (f *flow) send(ctx context.Context, c *client, until time.Time) (sent int64, err error) {
	payload := append(make([]byte, sequenceSize), f.filling...)
	for window := int64(f.window); ; {
		limit := f.furthest.Load() + window
		if f.qos > 0 {
			limit = min(f.acked.Load()+window, f.furthest.Load()+backlogWindows*window)
		}
		for sent < limit {
			sent++
			binary.BigEndian.PutUint64(payload, uint64(sent))
			c.publish(f.topic, f.qos, packetID(sent), payload)
		}
		if err := c.flush(); err != nil || time.Now().After(until) {
			return sent, err
		}
		select {
		case <-f.advanced:
		case <-time.After(time.Until(until)):
		case <-ctx.Done():
			return sent, context.Cause(ctx)
		}
	}
}

func packetID(sequence int64) uint16 { return uint16(sequence%maxPacketID) + 1 }

// drain waits for what is still on its way, and returns when the last of it came.
func (f *flow) drain(ctx context.Context, sent int64) (last time.Time, err error) {
	for before := int64(-1); ctx.Err() == nil; time.Sleep(time.Millisecond) {
		received, acked := f.received.Load(), f.acked.Load()
		if received+acked != before {
			before, last = received+acked, time.Now()
		}
		switch silence := time.Since(last); {
		case received == sent*int64(f.subscribers) && (f.qos == 0 || acked == sent), f.qos == 0 && silence > lossTime:
			return last, nil
		case silence > patience:
			return last, fmt.Errorf("of %d messages, %d were acknowledged and %d arrived", sent, acked, received)
		}
	}
	return last, context.Cause(ctx)
}

func (f *flow) wakePublisher() {
	select {
	case f.advanced <- struct{}{}:
	default:
	}
}

func (f *flow) countAcks(c *client) error {
	for {
		header, body, err := c.next()
		if err != nil {
			return fmt.Errorf("the publisher's connection: %w", err)
		}
		if want := packetID(f.acked.Load() + 1); header.Type != packet.TypePubAck || len(body) != 2 || binary.BigEndian.Uint16(body) != want {
			return fmt.Errorf("in place of PUBACK %d came a packet of type %d: %x", want, header.Type, body)
		}
		if f.acked.Add(1); c.in.Buffered() == 0 {
			f.wakePublisher()
		}
	}
}

// receive checks every delivery. It reports them in bunches, as the counters are shared.
func (f *flow) receive(c *client) error {
	for last, unreported := int64(0), int64(0); ; {
		p, err := c.nextPublish()
		if err != nil {
			return fmt.Errorf("a subscriber's connection: %w", err)
		}
		if p.QoS != f.qos || !bytes.Equal(p.Topic, f.topic) || len(p.Payload) < sequenceSize || !bytes.Equal(p.Payload[sequenceSize:], f.filling) {
			return fmt.Errorf("the message after %d is not as it was published", last)
		}
		sequence := int64(binary.BigEndian.Uint64(p.Payload))
		if sequence <= last || f.qos > 0 && sequence != last+1 {
			return fmt.Errorf("message %d came after %d", sequence, last)
		}
		if last, unreported = sequence, unreported+1; c.in.Buffered() > 0 && unreported < 256 {
			continue
		}
		f.received.Add(unreported)
		unreported = 0
		for seen := f.furthest.Load(); seen < last; seen = f.furthest.Load() {
			if f.furthest.CompareAndSwap(seen, last) {
				f.wakePublisher()
			}
		}
	}
}
