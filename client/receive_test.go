package client_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/cairnmqtest"
	"github.com/cairnmq/cairnmq/client"
)

// lease takes what is ready, which must be so many messages, for a minute.
func (r *rig) lease(want int) []*client.Lease {
	r.t.Helper()
	leases, err := r.Receive(r.ctx, r.queue, 10, time.Minute, client.WithWait(0))
	must(r.t, err)
	equal(r.t, "leases", len(leases), want)
	return leases
}

func TestLongPollAndAMQPShareTheirQueues(t *testing.T) {
	r := newRig(t, cairnmqtest.Start(t).URL(), client.Queue{})
	raw := r.raw()
	must(t, raw.Publish("", r.queue, false, false, amqp.Publishing{Body: []byte("from AMQP")}))
	leases, err := r.Receive(r.ctx, r.queue, 10, 0)
	must(t, err)
	equal(t, "received", string(leases[0].Body), "from AMQP")
	must(t, leases[0].Ack(r.ctx))

	r.send("from the client")
	d, _, err := raw.Get(r.queue, true)
	must(t, err)
	equal(t, "got", string(d.Body), "from the client")

	m := fullMessage()
	must(t, r.Publish(r.ctx, "", r.queue, m))
	m.Timestamp = m.Timestamp.UTC()
	equal(t, "delivery", r.lease(1)[0].Delivery, client.Delivery{Message: m, RoutingKey: r.queue, DeliveryCount: 1})
}

func TestALeaseIsSettledExtendedOrLost(t *testing.T) {
	b := cairnmqtest.Start(t)
	r := newRig(t, b.URL(), client.Queue{})
	r.send("acked", "rejected", "extended", "lapsed")
	first := r.lease(4)
	must(t, first[0].Ack(r.ctx))
	must(t, first[1].Reject(r.ctx))
	must(t, first[2].Extend(r.ctx, time.Hour))
	equal(t, "dead letter", string(r.next(r.dead).Body), "rejected")

	b.Advance(2 * time.Minute)
	again := r.lease(1)[0]
	equal(t, "redelivery", []any{string(again.Body), again.DeliveryCount}, []any{"lapsed", 2})
	wantIs(t, first[3].Ack(r.ctx), client.ErrLeaseLost)
	must(t, again.Ack(r.ctx))
	must(t, first[2].Extend(r.ctx, 0))
	equal(t, "given back", string(r.lease(1)[0].Body), "extended")
}

func TestReceiveWaitsThroughARestart(t *testing.T) {
	b := cairnmqtest.Start(t)
	r := newRig(t, b.URL(), client.Queue{})
	r.send("leased")
	old := r.lease(1)[0]
	var leases []*client.Lease
	result := async(func() (err error) { leases, err = r.Receive(r.ctx, r.queue, 1, 0); return err })
	b.Restart()
	must(t, await(t, result))
	wantIs(t, old.Ack(r.ctx), client.ErrLeaseLost)
	must(t, leases[0].Ack(r.ctx))
}

func TestReceiveEndsAsItIsTold(t *testing.T) {
	r := newRig(t, cairnmqtest.Start(t).URL(), client.Queue{})
	leases, err := r.Receive(r.ctx, r.queue, 1, 0, client.WithWait(time.Millisecond))
	must(t, err)
	equal(t, "leases", len(leases), 0)
	brief, cancel := context.WithTimeout(r.ctx, time.Millisecond)
	defer cancel()
	wantIs(t, errOf(r.Receive(brief, r.queue, 1, 0)), context.DeadlineExceeded)
	wantIs(t, errOf(r.Receive(r.ctx, "missing", 1, 0)), client.ErrNotFound)
	wantSays(t, errOf(r.Receive(r.ctx, r.queue, 0, 0)), "limit is 0")
	wantSays(t, errOf(r.Receive(r.ctx, r.queue, 1, 13*time.Hour)), "invisibleDuration")
}

func TestCancelRemovesOnlyScheduledMessagesOfThatID(t *testing.T) {
	b := cairnmqtest.Start(t)
	r := newRig(t, b.URL(), client.Queue{})
	for _, id := range []string{"paid", "paid", "unpaid"} {
		must(t, r.Publish(r.ctx, "", r.queue, client.Message{ID: id, Delay: time.Hour}))
	}
	for _, want := range []int{2, 0} {
		n, err := r.Cancel(r.ctx, "", "paid")
		must(t, err)
		equal(t, "cancelled", n, want)
	}
	b.Advance(time.Hour)
	equal(t, "left", r.lease(1)[0].ID, "unpaid")
}

func TestTheHTTPURLCanBeGiven(t *testing.T) {
	b := cairnmqtest.Start(t)
	url := newProxy(t, b.URL(), "cairnmq_http_port").url
	r := newRig(t, url, client.Queue{})
	wantSays(t, errOf(r.Receive(r.ctx, r.queue, 1, 0)), "no http listener")
	r = newRig(t, url, client.Queue{}, client.WithHTTPURL(b.HTTPURL()+"/"))
	r.send("found")
	r.lease(1)
}

func TestReceiveTriesAgainOnlyWhenARefusalAsksForIt(t *testing.T) {
	var calls atomic.Int64
	refusing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		reason := "too large"
		if calls.Add(1) == 1 {
			reason = "no memory"
			w.Header().Set("Retry-After", "1")
		}
		w.WriteHeader(http.StatusTooManyRequests)
		_, _ = fmt.Fprintf(w, `{"code": "resource_exhausted", "message": %q}`, reason)
	}))
	defer refusing.Close()
	r := newRig(t, cairnmqtest.Start(t).URL(), client.Queue{}, client.WithHTTPURL(refusing.URL))
	wantSays(t, errOf(r.Receive(r.ctx, r.queue, 1, 0)), "too large")
	equal(t, "calls", calls.Load(), 2)
}
