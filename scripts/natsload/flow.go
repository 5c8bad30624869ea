//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const prefetch = 1000

// flow is one stream. A body begins with its number and the time at which it should be sent.
type flow struct {
	scenario
	subject   string
	producer  jetstream.JetStream
	receivers []*receiver
	sent      uint64
}

type receiver struct {
	jetstream.Consumer
	received atomic.Uint64
	lastAt   time.Time
	late     []time.Duration
}

var clockStart = time.Now()

func (s scenario) measure(ctx context.Context) (result, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	flows := make([]*flow, s.flows)
	for i := range flows {
		flows[i] = &flow{scenario: s, subject: fmt.Sprint("flow", i)}
		if err := flows[i].prepare(ctx); err != nil {
			return result{}, err
		}
	}
	var start time.Time
	phase := func(steps ...func(*flow) error) {
		start = time.Now()
		var running sync.WaitGroup
		for _, f := range flows {
			running.Go(func() {
				for _, step := range steps {
					if err := step(f); err != nil {
						fail(err)
					}
				}
			})
		}
		running.Wait()
	}
	produce, await := func(f *flow) error { return f.produce(ctx) }, func(f *flow) error { return f.await(ctx) }
	subscribe := func(f *flow) error { return f.subscribe(fail) }
	switch {
	case s.consumers == 0:
		phase(produce)
		return result{Rate: float64(flows[0].sent) / time.Since(start).Seconds()}, context.Cause(ctx)
	case s.backlog:
		phase(produce)
		phase(subscribe, await)
	default:
		phase(subscribe)
		phase(produce, await)
	}
	if err := context.Cause(ctx); err != nil {
		return result{}, err
	}
	return summarise(flows, start), nil
}

func connect() (jetstream.JetStream, error) {
	conn, err := nats.Connect(*url, nats.NoReconnect())
	if err != nil {
		return nil, err
	}
	return jetstream.New(conn)
}

// prepare makes the stream in the way that costs JetStream least: it keeps what has been acked, which a queue has to delete.
func (f *flow) prepare(ctx context.Context) (err error) {
	f.producer, err = connect()
	if err != nil {
		return err
	}
	stream := jetstream.StreamConfig{Name: f.subject, Subjects: []string{f.subject}, Storage: jetstream.FileStorage}
	if *async {
		stream.PersistMode = jetstream.AsyncPersistMode
	}
	if _, err := f.producer.CreateStream(ctx, stream); err != nil {
		return err
	}
	consuming, err := connect()
	for i := 0; i < f.consumers && err == nil; i++ {
		r := &receiver{}
		r.Consumer, err = consuming.CreateConsumer(ctx, f.subject, jetstream.ConsumerConfig{
			Durable: fmt.Sprint("consumer", i), AckPolicy: jetstream.AckAllPolicy, MaxAckPending: prefetch, AckWait: patience,
		})
		f.receivers = append(f.receivers, r)
	}
	return err
}

func (f *flow) produce(ctx context.Context) error {
	start, body := time.Now(), make([]byte, f.bodySize)
	_, _ = rand.Read(body) // it never fails
	timer, err := newExactTimer()
	if err != nil {
		return err
	}
	defer timer.close()
	window := make([]jetstream.PubAckFuture, f.window)
	for due := start; f.hasMore(start); f.sent++ {
		slot := &window[f.sent%uint64(f.window)]
		if err := confirmed(ctx, *slot); err != nil {
			return err
		}
		if f.rate > 0 {
			due = start.Add(time.Duration(f.sent) * time.Second / time.Duration(f.rate))
			if err := timer.sleepUntil(due); err != nil {
				return err
			}
		}
		binary.BigEndian.PutUint64(body, f.sent)
		binary.BigEndian.PutUint64(body[8:], uint64(due.Sub(clockStart)))
		*slot, err = f.producer.PublishAsync(f.subject, body)
		if err != nil {
			return err
		}
	}
	for _, last := range window {
		if err := confirmed(ctx, last); err != nil {
			return err
		}
	}
	return nil
}

func (f *flow) hasMore(start time.Time) bool {
	switch {
	case f.backlog:
		return f.sent < *messages && time.Since(start) < longestFill
	case f.rate > 0:
		return float64(f.sent) < duration.Seconds()*float64(f.rate)
	default:
		return time.Since(start) < *duration
	}
}

func confirmed(ctx context.Context, publish jetstream.PubAckFuture) error {
	if publish == nil {
		return nil
	}
	select {
	case <-publish.Ok():
		return nil
	case err := <-publish.Err():
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (f *flow) subscribe(fail func(error)) error {
	for _, r := range f.receivers {
		_, err := r.Consume(func(m jetstream.Msg) {
			if err := f.receive(r, m); err != nil {
				fail(err)
			}
		}, jetstream.PullMaxMessages(prefetch))
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *flow) receive(r *receiver, m jetstream.Msg) error {
	body, number := m.Data(), r.received.Load()
	if len(body) != f.bodySize || binary.BigEndian.Uint64(body) != number {
		return errors.New("a message was lost, repeated or changed")
	}
	r.lastAt = time.Now()
	if f.rate > 0 {
		r.late = append(r.late, r.lastAt.Sub(clockStart)-time.Duration(binary.BigEndian.Uint64(body[8:])))
	}
	if r.received.Add(1)%uint64(f.ackEvery) != 0 {
		return nil
	}
	return m.Ack()
}

// await returns when every consumer has all that was sent.
func (f *flow) await(ctx context.Context) error {
	for _, r := range f.receivers {
		for r.received.Load() < f.sent && ctx.Err() == nil {
			time.Sleep(10 * time.Millisecond)
		}
	}
	return context.Cause(ctx)
}

func summarise(flows []*flow, start time.Time) (r result) {
	var received uint64
	var took time.Duration
	var late []time.Duration
	for _, f := range flows {
		for _, c := range f.receivers {
			received, took, late = received+c.received.Load(), max(took, c.lastAt.Sub(start)), append(late, c.late...)
		}
	}
	r.Rate = float64(received) / took.Seconds()
	if len(late) > 0 {
		slices.Sort(late)
		r.P99 = late[len(late)*99/100].Seconds() * 1000
	}
	return r
}
