//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/cairnmq/cairnmq/internal/tool/bench"
)

// bystanderCommand is a bench.Bystander in a process of its own, where it does not
// wait behind a hard client's goroutines. It prints one bystanderReport as it begins
// to send, and another once its input has ended or it has failed.
type bystanderCommand struct {
	URL   string        `arg:""`
	Delay time.Duration `arg:""`
}

type bystanderReport struct {
	Result  bench.Result
	Failure string
}

func (c *bystanderCommand) Run(ctx context.Context) error {
	target, err := bench.ParseURL(c.URL)
	if err != nil {
		return err
	}
	stop, out := make(chan struct{}), json.NewEncoder(os.Stdout)
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		close(stop)
	}()
	started := func() { _ = out.Encode(bystanderReport{}) } // if this fails, so does the next
	var report bystanderReport
	report.Result, err = bench.Bystander{Delay: c.Delay, Started: started, Stop: stop}.Measure(ctx, target, bench.NoProgress())
	if err != nil {
		report.Failure = err.Error()
	}
	return out.Encode(report)
}

// bystander is that process, seen from outside.
type bystander struct {
	input io.Closer
	ended chan struct{}
	// These are set when ended is closed.
	result bench.Result
	err    error
}

// startBystander returns once the bystander is sending. With a delay, its latency is how late its messages are.
func (b *broker) startBystander(delay time.Duration) (*bystander, error) {
	cmd := exec.Command("/proc/self/exe", "bystander", b.amqpURL(), delay.String())
	cmd.Stderr = os.Stderr
	input, inputErr := cmd.StdinPipe()
	output, outputErr := cmd.StdoutPipe()
	if err := errors.Join(inputErr, outputErr); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	reports := json.NewDecoder(output)
	next := func() (bench.Result, error) {
		var report bystanderReport
		err := reports.Decode(&report)
		if report.Failure != "" {
			err = errors.New(report.Failure)
		}
		if err != nil {
			return bench.Result{}, fmt.Errorf("the bystander: %w", err)
		}
		return report.Result, nil
	}
	if _, err := next(); err != nil {
		return nil, errors.Join(err, cmd.Wait())
	}
	s := &bystander{input: input, ended: make(chan struct{})}
	go func() {
		defer close(s.ended)
		s.result, s.err = next()
		s.err = errors.Join(s.err, cmd.Wait())
	}()
	return s, nil
}

// waits is how long a bystander's messages took, in milliseconds: to be
// confirmed or to be delivered, whichever was slower.
type waits struct{ p99, longest float64 }

// stop waits until all that the bystander has sent is confirmed and delivered.
func (s *bystander) stop() (waits, error) {
	_ = s.input.Close() // it is closed already if the process has ended
	<-s.ended
	delivery, confirm := s.result.Latency, s.result.ConfirmLatency
	return waits{max(delivery.P99, confirm.P99), max(delivery.Max, confirm.Max)}, s.err
}
