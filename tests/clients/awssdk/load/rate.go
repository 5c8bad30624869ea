package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	workers, batch = 32, 10
	bodySize       = 1024
	// A body is its number, in so many digits, and then a piece of noise that depends on the number.
	digits = 12
)

var noise = func() string {
	var text strings.Builder
	for text.Len() < 1<<20 {
		text.WriteString(rand.Text())
	}
	return text.String()
}()

func noiseOf(number int) string {
	return noise[number*bodySize%(len(noise)-bodySize):][:bodySize-digits]
}

func bodyOf(number int) string { return fmt.Sprintf("%0*d%s", digits, number, noiseOf(number)) }

// tally numbers the messages, and checks those that come back.
type tally struct {
	mu      sync.Mutex
	arrived []bool // by number
	repeats int
}

func (t *tally) newBatch() []string {
	t.mu.Lock()
	first := len(t.arrived)
	t.arrived = append(t.arrived, make([]bool, batch)...)
	t.mu.Unlock()
	bodies := make([]string, batch)
	for i := range bodies {
		bodies[i] = bodyOf(first + i)
	}
	return bodies
}

// check returns how many of the bodies have come for the first time.
func (t *tally) check(bodies []string) (fresh int, _ error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, body := range bodies {
		number, err := strconv.Atoi(body[:min(digits, len(body))])
		switch {
		case err != nil || len(body) != bodySize || number < 0 || number >= len(t.arrived) || body[digits:] != noiseOf(number):
			return 0, fmt.Errorf("a message came that was never sent: %.40q", body)
		case t.arrived[number]:
			t.repeats++
		default:
			t.arrived[number] = true
			fresh++
		}
	}
	return fresh, nil
}

// rate is the result of a run. A message counts once, when it has been sent, received and deleted.
type rate struct {
	Messages, Repeats int
	Seconds           float64
}

// measureRate has each worker send a batch, and then receive and delete as many messages, over and over. So the
// queue always has what a worker asks for, and is empty at the end. A worker that finds nothing has found a loss.
func measureRate(ctx context.Context, q queue, duration time.Duration) (rate, error) {
	var t tally
	start := time.Now()
	group, ctx := errgroup.WithContext(ctx)
	for range workers {
		group.Go(func() (err error) {
			for err == nil && time.Since(start) < duration {
				err = t.round(ctx, q)
			}
			return err
		})
	}
	err := group.Wait()
	return rate{len(t.arrived), t.repeats, time.Since(start).Seconds()}, err
}

func (t *tally) round(ctx context.Context, q queue) error {
	if err := q.send(ctx, t.newBatch()); err != nil {
		return err
	}
	for missing := batch; missing > 0; {
		bodies, handles, err := q.receive(ctx, missing)
		if err != nil {
			return err
		}
		if len(bodies) == 0 {
			return errors.New("a message that was sent never came")
		}
		fresh, err := t.check(bodies)
		if err != nil {
			return err
		}
		if err := q.remove(ctx, handles); err != nil {
			return err
		}
		missing -= fresh
	}
	return nil
}
