package client_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/cairnmqtest"
	"github.com/cairnmq/cairnmq/client"
)

func fullMessage() client.Message {
	return client.Message{
		Body: []byte{0, 255}, ID: "id", TTL: time.Hour + time.Millisecond, Transient: true, Priority: 3,
		ContentType: "a/b", ContentEncoding: "gzip", CorrelationID: "c", ReplyTo: "r", Type: "t", AppID: "a", UserID: "guest",
		Timestamp: time.Unix(1_700_000_000, 0),
		Headers:   map[string]any{"n": int64(1 << 40), "in": map[string]any{"list": []any{"a", 1.5, true, nil}}},
	}
}

func TestMessageArrivesAsPublished(t *testing.T) {
	r := newRig(t, anyBroker(t), client.Queue{})
	m := fullMessage()
	m.Headers["n"] = math.MaxInt
	must(t, r.Publish(r.ctx, "", r.queue, m))
	m.Headers["n"] = int64(math.MaxInt)
	equal(t, "delivery", *r.next(r.queue), client.Delivery{Message: m, RoutingKey: r.queue, DeliveryCount: 1})
	r.send("plain")
	equal(t, "transient by default", r.next(r.queue).Transient, false)
}

func TestEachOfManyPublishesGetsItsOwnOutcome(t *testing.T) {
	r := newRig(t, anyBroker(t), client.Queue{})
	full := client.Queue{Name: r.queue + "full", Arguments: map[string]any{"x-max-length": 0, "x-overflow": "reject-publish"}}
	must(t, r.Declare(r.ctx, client.Topology{Queues: []client.Queue{full}}))
	const rounds = 100
	var calls sync.WaitGroup
	for range rounds {
		m := client.Message{ID: "the same for all"}
		calls.Go(func() { wantIs(t, r.Publish(r.ctx, "", r.queue, m), nil) })
		calls.Go(func() { wantIs(t, r.Publish(r.ctx, "", "nowhere", m), client.ErrUnroutable) })
		calls.Go(func() { wantIs(t, r.Publish(r.ctx, "missing", r.queue, m), client.ErrNotFound) })
		calls.Go(func() { wantIs(t, r.Publish(r.ctx, "", full.Name, m), client.ErrRefused) })
		calls.Go(func() { wantSays(t, r.Publish(r.ctx, "", r.queue, client.Message{UserID: "other"}), "user_id") })
	}
	calls.Wait()
	equal(t, "messages", r.ready(r.queue), rounds)
}

func TestWhatCannotBeSentIsRefusedByName(t *testing.T) {
	r := newRig(t, cairnmqtest.Start(t).URL(), client.Queue{})
	long, cycle := strings.Repeat("x", 256), map[string]any{}
	cycle["again"] = cycle
	for want, m := range map[string]client.Message{
		"ID has 256 bytes":       {ID: long},
		"the name has 256 bytes": {Headers: map[string]any{long: 1}},
		"[]string":               {Headers: map[string]any{"h": []string{}}},
		"does not fit":           {Headers: map[string]any{"h": uint64(1 << 63)}},
		"nested":                 {Headers: cycle},
		"the headers take":       {Headers: map[string]any{"h": make([]byte, 200<<10)}},
		"TTL is negative":        {TTL: -1},
		"both Delay and":         {Delay: 1, DeliverAt: time.Now()},
		"x-deliver-in":           {Delay: 20 * 365 * 24 * time.Hour},
		"larger than":            {Body: make([]byte, 16<<20+1)},
	} {
		wantSays(t, r.Publish(r.ctx, "", r.queue, m), want)
	}
	wantSays(t, r.Publish(r.ctx, "\xff", "", client.Message{}), "UTF-8")
	wantSays(t, r.Publish(r.ctx, "", long, client.Message{}), "the key has 256 bytes")
	equal(t, "messages", r.ready(r.queue), 0)
}

func TestDelaysFollowTheBrokersClock(t *testing.T) {
	b := cairnmqtest.Start(t)
	r := newRig(t, b.URL(), client.Queue{TTL: time.Hour})
	b.Advance(24 * time.Hour)
	headers := map[string]any{}
	must(t, r.Publish(r.ctx, "", r.queue, client.Message{ID: "in", Delay: 30 * time.Minute, Headers: headers}))
	must(t, r.Publish(r.ctx, "", r.queue, client.Message{ID: "at", DeliverAt: b.Now().Add(40 * time.Minute)}))
	equal(t, "the caller's headers", headers, map[string]any{})
	for _, step := range []struct{ minutes, ready, dead int }{{29, 0, 0}, {1, 1, 0}, {9, 1, 0}, {2, 2, 0}, {50, 1, 1}} {
		b.Advance(time.Duration(step.minutes) * time.Minute)
		equal(t, "ready and dead", [2]int{r.ready(r.queue), r.ready(r.dead)}, [2]int{step.ready, step.dead})
	}
}

func TestABlockedSocketHoldsUpNeitherCallersNorConsumers(t *testing.T) {
	p := newProxy(t, anyBroker(t), "")
	r := newRig(t, p.url, client.Queue{})
	r.send("before")
	ctx, cancel := context.WithCancel(r.ctx)
	huge := client.Message{ID: "stall", Body: make([]byte, 15<<20)} // more than the sockets buffer
	stuck := async(func() error { return r.Publish(ctx, "", r.queue, huge) })
	socket := await(t, p.stalled)
	equal(t, "consumed meanwhile", string(r.next(r.queue).Body), "before")
	cancel()
	err := await(t, stuck)
	wantIs(t, err, client.ErrOutcomeUnknown)
	wantIs(t, err, context.Canceled)

	// This one needs a new channel, so it cannot even start.
	brief, cancel := context.WithTimeout(r.ctx, time.Millisecond)
	defer cancel()
	wantSays(t, r.Publish(brief, "", r.queue, text("abandoned")), "deadline exceeded")

	waiting := async(func() error { return r.Publish(r.ctx, "", r.queue, text("after")) })
	must(t, socket.Close())
	must(t, await(t, waiting))
	equal(t, "next", string(r.next(r.queue).Body), "after")
	equal(t, "left", r.ready(r.queue), 0)
}

func TestAnUnansweredPublishHasAnUnknownOutcome(t *testing.T) {
	p := newProxy(t, anyBroker(t), "")
	r := newRig(t, p.url, client.Queue{})
	publish := func() error { return r.Publish(r.ctx, "", r.queue, text("stall")) }
	cutOff := async(publish)
	must(t, await(t, p.stalled).Close())
	wantIs(t, await(t, cutOff), client.ErrOutcomeUnknown)

	closed := async(publish)
	await(t, p.stalled)
	must(t, r.Close())
	wantIs(t, await(t, closed), client.ErrOutcomeUnknown)
}

func TestEachRequestGetsItsOwnReply(t *testing.T) {
	r := newRig(t, anyBroker(t), client.Queue{})
	stop := r.consume(func(ctx context.Context, d *client.Delivery) error {
		// The second reply is there to be mistaken for that to a later request.
		return errors.Join(r.Reply(ctx, d, text("re "+string(d.Body))), r.Reply(ctx, d, text("again")))
	}, client.WithConcurrency(8))
	var calls sync.WaitGroup
	for i := range 400 {
		calls.Go(func() {
			reply, err := r.Request(r.ctx, "", r.queue, text(strconv.Itoa(i)))
			if err != nil || string(reply.Body) != fmt.Sprint("re ", i) {
				t.Errorf("request %d got %+v, %v", i, reply, err)
			}
		})
	}
	calls.Wait()
	must(t, stop())
	wantIs(t, errOf(r.Request(r.ctx, "", "nowhere", text(""))), client.ErrUnroutable)

	ctx, cancel := context.WithCancel(r.ctx)
	abandoned := async(func() error { return errOf(r.Request(ctx, "", r.queue, text(""))) })
	request := r.next(r.queue)
	cancel()
	wantIs(t, await(t, abandoned), context.Canceled)
	must(t, r.Reply(r.ctx, request, text("late")))
	wantSays(t, r.Reply(r.ctx, &client.Delivery{}, text("")), "no ReplyTo")
}
