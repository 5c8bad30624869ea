//go:build linux

package main

// These parts of "jobs" give one queue millions of messages, keys or ids.

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

// probes is how many of the messages, keys or ids are tried afterwards.
const probes = 1000

func (c *jobsCommand) measureBacklog(ctx context.Context, l *launcher) (findings []finding, _ error) {
	const longestWait, mostResident = 50 * time.Millisecond, 150 << 20
	waiting := c.count(2_000_000)
	measure := func(workerFirst bool, work string) measurement {
		return func(ctx context.Context, b *broker) error {
			took, err := passBlockedKey(ctx, b, waiting, workerFirst)
			peak, memoryErr := b.peak()
			if err := errors.Join(err, memoryErr); err != nil {
				return err
			}
			findings = append(findings, finding{
				work, "Delivered within 50 ms; under 150 MiB resident",
				fmt.Sprintf("%.1f ms; %d MiB at the peak", took.Seconds()*1000, peak>>20), metIf(took <= longestWait && peak < mostResident),
			})
			return nil
		}
	}
	err := l.each(ctx,
		measure(true, fmt.Sprintf("One key with %s waiting and its first message unacked; then another key's message", grouped(waiting))),
		measure(false, "The same, but the worker comes only when all of them wait"))
	return findings, err
}

// passBlockedKey returns the time from the publish of the other key's message to its delivery.
func passBlockedKey(ctx context.Context, b *broker, waiting int, workerFirst bool) (time.Duration, error) {
	c, err := b.openJobs(ctx, len(kibibyte), oneAtATime)
	if err != nil {
		return 0, err
	}
	if workerFirst {
		c.work(jobsAtOnce)
	}
	blocked, other := ofKey(customer(0)), waiting+1
	if err := c.sendAll(0, other, func(int) message.Properties { return blocked }); err != nil {
		return 0, err
	}
	if !workerFirst {
		c.work(jobsAtOnce)
	}
	tag, err := c.want(0)
	if err != nil {
		return 0, err
	}
	start := time.Now()
	c.send(other, ofKey(customer(1)))
	if _, err := c.want(other); err != nil {
		return 0, err
	}
	took := time.Since(start)
	err = c.wantReady(waiting)
	for n := 1; n <= min(waiting, probes) && err == nil; n++ {
		c.Ack(tag)
		tag, err = c.want(n)
	}
	return took, err
}

// footprint is what so many keys or ids cost.
//
// The work is done twice, on a queue with the setting and on one without, each in a new
// broker. The difference leaves out the store's buffers and its cache, which both fill.
type footprint struct {
	work      string
	count     int
	mostBytes float64

	setting message.Field
	others  []message.Field
	load    func(*jobClient) error
	// resume returns when a restarted broker has shown that it still has the keys or the ids.
	resume func(*jobClient) error
}

// heapAndResident is a broker's memory, in bytes.
type heapAndResident struct{ heap, resident float64 }

func (f footprint) measure(ctx context.Context, l *launcher) ([]finding, error) {
	const longestRestart = 3 * time.Second
	var baseline, loaded, restarted heapAndResident
	var restart time.Duration
	load := func(ctx context.Context, b *broker, arguments ...message.Field) (heapAndResident, error) {
		c, err := b.openJobs(ctx, len(tinyBody), arguments...)
		if err == nil {
			err = f.load(c)
		}
		if err != nil {
			return heapAndResident{}, err
		}
		return b.liveMemory(ctx)
	}
	err := l.each(ctx, func(ctx context.Context, b *broker) (err error) {
		baseline, err = load(ctx, b, f.others...)
		return err
	}, func(ctx context.Context, b *broker) (err error) {
		loaded, err = load(ctx, b, append(f.others, f.setting)...)
		if err == nil {
			restart, err = f.timeRestart(ctx, b)
		}
		if err == nil {
			restarted, err = b.liveMemory(ctx)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	each := func(bytes, baseline float64) float64 { return (bytes - baseline) / float64(f.count) }
	heap := each(max(loaded.heap, restarted.heap), baseline.heap)
	return []finding{{
		f.work, fmt.Sprintf("Under %.0f bytes each; a restart in 3 s", f.mostBytes),
		fmt.Sprintf("%.1f bytes of live heap, %.1f resident; %.2f s", heap, each(loaded.resident, baseline.resident), restart.Seconds()),
		metIf(heap < f.mostBytes && restart <= longestRestart),
	}}, nil
}

func (f footprint) timeRestart(ctx context.Context, b *broker) (time.Duration, error) {
	b.kill()
	start := time.Now()
	if err := b.start(); err != nil {
		return 0, err
	}
	c, err := b.newJobClient(ctx, len(tinyBody))
	if err == nil {
		err = f.resume(c)
	}
	if err != nil {
		return 0, fmt.Errorf("after the restart: %w", err)
	}
	return time.Since(start), nil
}

// liveMemory scrapes the metrics until the garbage of that has caused three collections.
// The least heap that the Go runtime reports meanwhile is the live one.
func (b *broker) liveMemory(ctx context.Context) (heapAndResident, error) {
	const collections = 3
	least, first := math.Inf(1), math.Inf(1)
	for {
		page, err := b.metrics(ctx)
		if err != nil {
			return heapAndResident{}, err
		}
		heap, hasHeap := page.value("go_memstats_heap_alloc_bytes")
		count, hasCount := page.value("go_gc_duration_seconds_count")
		if !hasHeap || !hasCount {
			return heapAndResident{}, errors.New("the metrics lack the Go runtime's heap")
		}
		least, first = min(least, heap), min(first, count)
		if count >= first+collections {
			m, err := b.memory()
			return heapAndResident{least, float64(m.resident)}, err
		}
	}
}

func (c *jobsCommand) measureRetries(ctx context.Context, l *launcher) ([]finding, error) {
	keys := c.count(1_000_000)
	return footprint{
		work: grouped(keys) + " keys, each waiting for a retry", count: keys, mostBytes: 200, setting: oneAtATime, others: longRetry,
		load: func(c *jobClient) error {
			c.work(jobsAtOnce)
			for first := 0; first < keys; first += jobsAtOnce {
				if err := c.failOncePerKey(first, min(first+jobsAtOnce, keys)); err != nil {
					return err
				}
			}
			// The confirm of this shows that the rejections before it are on disk.
			c.send(keys, ofKey(customer(keys)))
			_, err := c.want(keys)
			return errors.Join(err, c.wantReady(0))
		},
		resume: func(c *jobClient) error {
			var behind int
			for key := 0; key < keys; key += keys/probes + 1 {
				c.send(key, ofKey(customer(key)))
				behind++
			}
			c.send(keys+1, ofKey(customer(keys+1)))
			c.work(jobsAtOnce)
			for _, n := range []int{keys, keys + 1} {
				if _, err := c.want(n); err != nil {
					return err
				}
			}
			return c.wantReady(behind)
		},
	}.measure(ctx, l)
}

// failOncePerKey sends a message of each of some new keys, and rejects it.
func (c *jobClient) failOncePerKey(first, end int) error {
	if err := c.sendAll(first, end, func(n int) message.Properties { return ofKey(customer(n)) }); err != nil {
		return err
	}
	for n := first; n < end; n++ {
		tag, err := c.want(n)
		if err != nil {
			return err
		}
		c.Requeue(tag)
	}
	return nil
}

func (c *jobsCommand) measureIDs(ctx context.Context, l *launcher) ([]finding, error) {
	ids := c.count(10_000_000)
	return footprint{
		work: grouped(ids) + " ids in a window", count: ids, mostBytes: 32, setting: longWindow,
		load: func(c *jobClient) error {
			if err := c.sendAll(0, ids, withID); err != nil {
				return err
			}
			return c.wantReady(ids)
		},
		resume: func(c *jobClient) error {
			for n := ids - 1; n >= 0; n -= ids/probes + 1 {
				c.send(n, withID(n))
			}
			c.send(ids, withID(ids))
			return c.wantReady(ids + 1)
		},
	}.measure(ctx, l)
}
