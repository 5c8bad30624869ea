package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/cairnmqtest"
	"github.com/cairnmq/cairnmq/client"
)

// jobsCapability is what a proxy hides, to pass for an older CairnMQ.
const jobsCapability = "cairnmq.settle"

// answer consumes one message, and returns once the broker has read the result.
func (r *rig) answer(result error) (got *client.Delivery) {
	r.t.Helper()
	ctx, stop := context.WithCancel(r.ctx)
	defer stop()
	must(r.t, r.Consume(ctx, r.queue, func(_ context.Context, d *client.Delivery) error {
		got = d
		stop()
		return result
	}))
	must(r.t, r.ctx.Err())
	return got
}

func argumentsOf(t *testing.T, b *cairnmqtest.Broker, queue string) map[string]any {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, b.HTTPURL()+"/api/queues/%2F/"+url.PathEscape(queue), nil)
	must(t, err)
	request.Close = true
	request.SetBasicAuth("guest", "guest")
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer func() { _ = response.Body.Close() }()
	var reply struct{ Arguments map[string]any }
	must(t, json.NewDecoder(response.Body).Decode(&reply))
	return reply.Arguments
}

func TestEachFieldForJobsIsItsArgumentAndNeedsABrokerThatHasIt(t *testing.T) {
	b := cairnmqtest.Start(t)
	r, older := newRig(t, b.URL(), client.Queue{}), newRig(t, newProxy(t, b.URL(), jobsCapability).url, client.Queue{})
	for name, row := range map[string]struct {
		queue client.Queue
		want  any
	}{
		"x-key-concurrency":       {client.Queue{KeyConcurrency: 2}, 2.0},
		"x-key-fair":              {client.Queue{KeyFair: true}, true},
		"x-key-from":              {client.Queue{KeyFair: true, KeyFrom: "routing-key"}, "routing-key"},
		"x-key-rate-limit":        {client.Queue{KeyRateLimit: 3}, 3.0},
		"x-rate-limit":            {client.Queue{RateLimit: 4}, 4.0},
		"x-rate-period":           {client.Queue{RateLimit: 1, RatePeriod: time.Minute}, 60_000.0},
		"x-rate-burst":            {client.Queue{RateLimit: 1, RateBurst: 5}, 5.0},
		"x-max-concurrency":       {client.Queue{MaxConcurrency: 6}, 6.0},
		"x-deduplication-window":  {client.Queue{DeduplicationWindow: time.Microsecond}, 1.0},
		"x-message-deduplication": {client.Queue{MessageDeduplication: true}, true},
	} {
		row.queue.Name = name
		topology := client.Topology{Queues: []client.Queue{row.queue}}
		wantIs(t, older.Declare(r.ctx, topology), client.ErrNeedsCairnMQ)
		wantIs(t, r.Publish(r.ctx, "", name, client.Message{}), client.ErrUnroutable)
		must(t, r.Declare(r.ctx, topology))
		equal(t, name, argumentsOf(t, b, name)[name], row.want)
	}
	stream := client.Topology{Streams: []client.Stream{{Name: "s", DeduplicationWindow: time.Second}}}
	wantIs(t, older.Declare(r.ctx, stream), client.ErrNeedsCairnMQ)
	must(t, r.Declare(r.ctx, stream))
	equal(t, "a stream's window", argumentsOf(t, b, "s")["x-deduplication-window"], any(1000.0))

	declare := func(r *rig, q client.Queue) error {
		q.Name = "q"
		return r.Declare(r.ctx, client.Topology{Queues: []client.Queue{q}})
	}
	wantSays(t, declare(r, client.Queue{RateLimit: -1}), "x-rate-limit")
	wantSays(t, declare(r, client.Queue{RateBurst: 2}), "x-rate-burst")
	wantSays(t, declare(r, client.Queue{DeduplicationWindow: -time.Second}), "x-deduplication-window")
	// As an argument it may be meant for RabbitMQ's plugin.
	must(t, declare(older, client.Queue{Arguments: map[string]any{"x-message-deduplication": true}}))
}

// settleLease is answer by the long poll.
func (r *rig) settleLease(result error) *client.Delivery {
	r.t.Helper()
	leases, err := r.Receive(r.ctx, r.queue, 1, 0)
	must(r.t, err)
	must(r.t, leases[0].Settle(r.ctx, result))
	return &leases[0].Delivery
}

func TestRetryAfterCountsAndDeferDoesNot(t *testing.T) {
	t.Run("handler", func(t *testing.T) { testRetryAfterAndDefer(t, (*rig).answer) })
	t.Run("lease", func(t *testing.T) { testRetryAfterAndDefer(t, (*rig).settleLease) })
}

func testRetryAfterAndDefer(t *testing.T, answer func(*rig, error) *client.Delivery) {
	b := cairnmqtest.Start(t)
	r := newRig(t, b.URL(), client.Queue{Retry: client.Retry{Min: time.Hour}, MaxDeliveries: 4})
	r.send("job")
	for i, step := range []struct {
		count     int
		lastError string
		result    error
		hours     time.Duration
	}{
		{1, "", client.Defer(5 * time.Hour), 5},
		{1, "", errBusy, 1},
		{2, "busy", fmt.Errorf("call: %w", client.RetryAfter(7*time.Hour, errors.New("503"))), 7},
		{3, "call: 503", fmt.Errorf("wrapped: %w", client.Defer(2*time.Hour)), 2},
		{3, "call: 503", client.RetryAfter(3*time.Hour, nil), 3},
		{4, "call: 503", client.Defer(-time.Hour), 0},
		{4, "call: 503", client.RetryAfter(100*365*24*time.Hour, client.Permanent(errBusy)), 0},
	} {
		d := answer(r, step.result)
		equal(t, fmt.Sprint("delivery ", i), []any{d.DeliveryCount, d.LastError}, []any{step.count, step.lastError})
		if step.hours > 0 {
			b.Advance(step.hours*time.Hour - time.Minute)
			equal(t, "ready early", r.ready(r.queue), 0)
			b.Advance(time.Minute)
		}
	}
	equal(t, "the dead letter's error", r.next(r.dead).LastError, "busy")

	r.send("joined")
	answer(r, errors.Join(errBusy, client.RetryAfter(0, nil)))
	if d := answer(r, nil); !strings.HasPrefix(d.LastError, "busy") {
		t.Errorf("an error that was joined to a result came back as %q", d.LastError)
	}

	r.send("bad", "good")
	answer(r, client.Permanent(errors.New("malformed")))
	equal(t, "a permanent error", r.next(r.dead).LastError, "malformed")
	answer(r, nil)
	b.Advance(24 * time.Hour)
	equal(t, "left", r.ready(r.queue)+r.ready(r.dead), 0)
}

func TestAnErrorsTextIsCutToWhatTheBrokerTakes(t *testing.T) {
	r := newRig(t, cairnmqtest.Start(t).URL(), client.Queue{})
	r.send("a nil pointer as an error must not crash the consumer")
	r.answer((*url.Error)(nil))
	equal(t, "its text", strings.HasPrefix(r.answer(nil).LastError, "panic: "), true)
	for _, row := range []struct {
		err  error
		want string
	}{
		{errors.New(strings.Repeat("é", 512)), strings.Repeat("é", 512)},
		{errors.New(strings.Repeat("€", 1<<16)), strings.Repeat("€", 341)},
		{errors.New("a\xffb"), "a\uFFFDb"},
		{client.RetryAfter(time.Hour, errBusy), "busy"},
	} {
		r.send("job")
		r.answer(client.Permanent(row.err))
		leases, err := r.Receive(r.ctx, r.dead, 1, 0)
		must(t, err)
		equal(t, "text", leases[0].LastError, row.want)
		must(t, leases[0].Ack(r.ctx))
	}
}

func TestWithoutABackOffAFailedMessageStaysFirst(t *testing.T) {
	r := newRig(t, anyBroker(t), client.Queue{})
	r.send("a", "b", "c")
	bodies, tries := make(chan string, 8), 0
	r.consume(func(_ context.Context, d *client.Delivery) error {
		bodies <- string(d.Body)
		tries++
		if tries < 3 {
			return errBusy
		}
		return nil
	})
	for _, want := range []string{"a", "a", "a", "b", "c"} {
		equal(t, "next", await(t, bodies), want)
	}
}

func TestABrokerWithoutJobsSettlesPlainErrorsAndRefusesTheRest(t *testing.T) {
	r := newRig(t, newProxy(t, anyBroker(t), jobsCapability).url, client.Queue{})
	wantIs(t, r.Publish(r.ctx, "", r.queue, client.Message{DeduplicationID: "1"}), client.ErrNeedsCairnMQ)
	wantIs(t, r.Publish(r.ctx, "", r.queue, client.Message{ID: "1", Resend: true}), client.ErrNeedsCairnMQ)
	wantIs(t, r.Declare(r.ctx, client.Topology{Queues: []client.Queue{{Name: r.queue + "keys", KeyConcurrency: 1}}}), client.ErrNeedsCairnMQ)
	r.send("job")
	for _, result := range []error{client.Defer(time.Hour), client.RetryAfter(time.Hour, errBusy)} {
		wantIs(t, r.Consume(r.ctx, r.queue, func(context.Context, *client.Delivery) error { return result }), client.ErrNeedsCairnMQ)
	}
	r.answer(errBusy)
	r.answer(client.Permanent(errBusy))
	dead := r.next(r.dead)
	equal(t, "dead letter", []string{string(dead.Body), dead.LastError}, []string{"job", ""})
	equal(t, "left", r.ready(r.queue), 0)
}

func TestALeaseOfAnOlderBrokerTakesOnlyPlainResults(t *testing.T) {
	r := newRig(t, newProxy(t, cairnmqtest.Start(t).URL(), jobsCapability).url, client.Queue{})
	r.send("job")
	leases, err := r.Receive(r.ctx, r.queue, 1, 0)
	must(t, err)
	wantIs(t, leases[0].Settle(r.ctx, client.Defer(time.Hour)), client.ErrNeedsCairnMQ)
	must(t, leases[0].Settle(r.ctx, errBusy))
	equal(t, "deliveries", r.settleLease(client.Permanent(errBusy)).DeliveryCount, 2)
	equal(t, "the dead letter's error", r.next(r.dead).LastError, "")
}

func TestAMessageIsResentAfterALostConfirmOnlyIfItSaysSo(t *testing.T) {
	p := newProxy(t, cairnmqtest.Start(t).URL(), "")
	r := newRig(t, p.url, client.Queue{DeduplicationWindow: time.Hour})
	publish := func(losses int32, queue string, m client.Message) error {
		p.confirmsToLose.Store(losses)
		return r.Publish(r.ctx, "", queue, m)
	}
	must(t, publish(2, r.queue, client.Message{ID: "1", Resend: true}))
	equal(t, "copies with a window", r.ready(r.queue), 1)
	must(t, publish(1, r.queue, client.Message{ID: "1", DeduplicationID: "2", Resend: true}))
	equal(t, "with another DeduplicationID", r.ready(r.queue), 2)
	must(t, publish(2, r.dead, client.Message{ID: "1", Resend: true}))
	equal(t, "copies without a window", r.ready(r.dead), 3)
	wantIs(t, publish(1, r.dead, client.Message{ID: "1"}), client.ErrOutcomeUnknown)
	equal(t, "without Resend", r.ready(r.dead), 4)

	wantSays(t, publish(0, r.queue, client.Message{Resend: true}), "Resend needs an ID")
	wantSays(t, errOf(r.Request(r.ctx, "", r.queue, client.Message{ID: "1", Resend: true})), "cannot have Resend")
	wantIs(t, publish(0, "nowhere", client.Message{ID: "1", Resend: true}), client.ErrUnroutable)
}

func TestAResendThatGivesUpHasAnUnknownOutcome(t *testing.T) {
	p := newProxy(t, cairnmqtest.Start(t).URL(), "")
	r := newRig(t, p.url, client.Queue{})
	ctx, cancel := context.WithCancel(r.ctx)
	result := async(func() error { return r.Publish(ctx, "", r.queue, client.Message{ID: "stall", Resend: true}) })
	for range 2 {
		must(t, await(t, p.stalled).Close())
	}
	cancel()
	err := await(t, result)
	wantIs(t, err, client.ErrOutcomeUnknown)
	wantIs(t, err, context.Canceled)
}
