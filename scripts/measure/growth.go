//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/internal/tool/bench"
)

const (
	growthDuration = 5 * time.Second
	// emptyFolder, in KiB, is more than the ballast and the write-ahead logs take.
	emptyFolder = 320 << 10
)

type growthCommand struct{}

// Run takes the measurements in pairs: the same work, small and large.
func (growthCommand) Run(ctx context.Context, l *launcher) error {
	fmt.Print(costHeader)
	return l.each(ctx,
		scaled("queues", 10), scaled("queues", 1000),
		scaled("headers", 10), scaled("headers", 10_000),
		scaled("large", 16<<10), scaled("large", 1<<20),
		ackedEvery(100), ackedEvery(1),
	)
}

// costHeader begins a table whose rows report prints.
const costHeader = "| Work | Rate | The broker's CPU for a message | Resident, at the peak |\n|---|--:|--:|--:|\n"

func (m *meter) report(name string, messages uint64, rate float64) error {
	memory, err := m.memory()
	if err := errors.Join(m.err, err); err != nil {
		return err
	}
	fmt.Printf("| %s | %s/s | %.1f µs | %d MiB |\n", name, grouped(rate), m.microsecondsEach(messages), memory.peak>>20)
	return nil
}

func scaled(scenario string, scale uint64) measurement {
	return func(ctx context.Context, b *broker) error {
		m := meter{process: b.process}
		result, err := b.bench(ctx, scenario, bench.Options{Duration: growthDuration, Scale: scale, Watch: m.start})
		if err != nil {
			return err
		}
		return m.report(fmt.Sprintf("`%s` at %s", scenario, grouped(scale)), result.Messages, result.Rate)
	}
}

// ackedEvery empties a queue with amqp091-go, to show what a usual client library gets.
func ackedEvery(step int) measurement {
	const count = 500_000
	return func(ctx context.Context, b *broker) error {
		queue, err := b.fill(ctx, count)
		if err != nil {
			return err
		}
		conn, err := amqp.Dial(b.amqpURL())
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close() }()
		channel, err := conn.Channel()
		if err != nil {
			return err
		}
		m := meter{process: b.process}
		stop, start, err := m.start(), time.Now(), channel.Qos(1000, 0, false)
		deliveries, consumeErr := channel.ConsumeWithContext(ctx, queue, "", false, false, false, false, nil)
		m.err = errors.Join(err, consumeErr)
		for n := 1; n <= count && m.err == nil; n++ {
			if d, open := <-deliveries; !open {
				m.err = errors.New("the deliveries ended early")
			} else if n%step == 0 {
				m.err = d.Ack(step > 1)
			}
		}
		stop()
		return m.report(fmt.Sprint("`drain` by amqp091-go, with one ack for each ", step), count, count/time.Since(start).Seconds())
	}
}

type backlogCommand struct {
	Messages uint64 `arg:"" help:"How many messages of 1 KiB."`
	Queues   uint64 `default:"1" help:"How many queues they are spread over."`
}

func (c *backlogCommand) Run(ctx context.Context, l *launcher) error {
	fmt.Print(costHeader)
	return l.each(ctx, c.measure)
}

func (c *backlogCommand) measure(ctx context.Context, b *broker) error {
	m := meter{process: b.process}
	stop := m.start()
	endStep := func(step string, rate float64) {
		stop()
		m.err = m.report(grouped(c.Messages)+" "+step, c.Messages, rate)
		stop = m.start()
	}
	result, err := b.bench(ctx, "drain", bench.Options{Messages: c.Messages, Scale: c.Queues, Filled: func(rate float64) { endStep("written", rate) }})
	if err != nil {
		return err
	}
	endStep("read", result.Rate)
	if m.err != nil {
		return m.err
	}
	var usage diskUsage
	start := time.Now()
	err = await(ctx, func() (done bool, err error) {
		usage, err = b.diskUsage(ctx)
		return usage.allocated < emptyFolder || time.Since(start) > time.Minute, err
	})
	fmt.Printf("%v later, the data folder was down to %d MiB\n", time.Since(start).Round(time.Second), int(usage.allocated)>>10)
	return err
}
