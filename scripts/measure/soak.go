//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	samplesPerQuarter = 60
	// allowedGrowth is how far a gauge's median may rise from the second quarter of a soak to the last.
	allowedGrowth = 1.2
)

var soakGauges = []struct {
	label, metric string
	unit          float64
}{
	{"resident MiB", "process_resident_memory_bytes", 1 << 20},
	{"goroutines", "go_goroutines", 1},
	{"open files", "process_open_fds", 1},
	{"disk MiB", "cairnmq_disk_used_bytes", 1 << 20},
}

type soakCommand struct {
	Duration time.Duration `arg:"" help:"For how long, such as 20m."`
}

func (c *soakCommand) Run(ctx context.Context, l *launcher) error { return l.each(ctx, c.measure) }

// measure fails if a gauge grows under steady traffic, or if a message does not arrive.
func (c *soakCommand) measure(ctx context.Context, b *broker) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	producing, stopProducing := context.WithCancel(ctx)
	defer stopProducing()
	t := &traffic{broker: b, fail: fail}
	if err := t.startConsumers(ctx); err != nil {
		return err
	}
	if err := t.startProducers(ctx, producing); err != nil {
		return err
	}
	var medians [4][]float64
	for quarter := range medians {
		fmt.Printf("quarter %d, median (least to most):", quarter+1)
		samples, err := b.sampleGauges(ctx, c.Duration/4)
		if err != nil {
			return err
		}
		for i, values := range samples {
			medians[quarter] = append(medians[quarter], median(values))
			fmt.Printf("  %s %.0f (%.0f to %.0f)", soakGauges[i].label, medians[quarter][i], values[0], values[len(values)-1])
		}
		fmt.Println()
	}
	stopProducing()
	err := sleep(ctx, 2*longestWait)
	fmt.Printf("%d messages sent to consumers, %d taken\n", t.sent.Load(), t.taken.Load())
	if t.sent.Load() != t.taken.Load() {
		err = errors.Join(err, errors.New("the counts differ"))
	}
	for i, gauge := range soakGauges {
		if medians[3][i] > allowedGrowth*medians[1][i] {
			err = errors.Join(err, fmt.Errorf("%s grew from %.0f to %.0f", gauge.label, medians[1][i], medians[3][i]))
		}
	}
	return err
}

// sampleGauges returns the readings of each of soakGauges over a period.
func (b *broker) sampleGauges(ctx context.Context, period time.Duration) ([][]float64, error) {
	samples := make([][]float64, len(soakGauges))
	for range samplesPerQuarter {
		if err := sleep(ctx, period/samplesPerQuarter); err != nil {
			return nil, err
		}
		page, err := b.metrics(ctx)
		if err != nil {
			return nil, err
		}
		for i, gauge := range soakGauges {
			value, found := page.value(gauge.metric)
			if !found {
				return nil, fmt.Errorf("the broker has no metric %s", gauge.metric)
			}
			samples[i] = append(samples[i], value/gauge.unit)
		}
	}
	return samples, nil
}
