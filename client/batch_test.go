package client_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/cairnmqtest"
	"github.com/cairnmq/cairnmq/client"
)

func numbers(count int) (bodies []string) {
	for i := range count {
		bodies = append(bodies, strconv.Itoa(i))
	}
	return bodies
}

func (r *rig) batchOf(bodies ...string) (batch []client.Outgoing) {
	for _, body := range bodies {
		batch = append(batch, client.Outgoing{RoutingKey: r.queue, Message: text(body)})
	}
	return batch
}

// readyBodies takes and returns the bodies of all that is ready in the queue.
func (r *rig) readyBodies() (bodies []string) {
	r.t.Helper()
	for channel := r.raw(); ; {
		d, found, err := channel.Get(r.queue, true)
		must(r.t, err)
		if !found {
			return bodies
		}
		bodies = append(bodies, string(d.Body))
	}
}

func TestABatchArrivesInOrder(t *testing.T) {
	r := newRig(t, anyBroker(t), client.Queue{})
	results, err := r.PublishBatch(r.ctx, r.batchOf(numbers(1000)...))
	must(t, err)
	equal(t, "results", results, make([]error, 1000))
	must(t, errOf(r.PublishBatch(r.ctx, nil)))
	r.send("single") // on the channel that the batch had
	equal(t, "queued", r.readyBodies(), append(numbers(1000), "single"))
}

func TestEachMessageOfABatchHasItsOwnResult(t *testing.T) {
	r := newRig(t, cairnmqtest.Start(t).URL(), client.Queue{})
	full := client.Queue{Name: "full", Arguments: map[string]any{"x-max-length": 0, "x-overflow": "reject-publish"}}
	must(t, r.Declare(r.ctx, client.Topology{Queues: []client.Queue{full}}))
	batch, wanted := r.batchOf(numbers(600)...), make([]error, 600)
	var queued []string
	for i := range batch {
		switch {
		case i%7 == 1:
			batch[i].RoutingKey, wanted[i] = "nowhere", client.ErrUnroutable
		case i%100 == 49:
			batch[i].RoutingKey, wanted[i] = full.Name, client.ErrRefused
		case i%100 == 52, i%100 == 53, i == 599:
			batch[i].Exchange, wanted[i] = "missing", client.ErrNotFound
		default:
			queued = append(queued, string(batch[i].Body))
		}
	}
	results, err := r.PublishBatch(r.ctx, append(batch, client.Outgoing{Message: client.Message{TTL: -1}}))
	wantIs(t, err, client.ErrUnroutable)
	wantSays(t, err, fmt.Sprintf("%d of 601 messages failed, and the first has the index 1", 601-len(queued)))
	for i, want := range wanted {
		if !errors.Is(results[i], want) || errors.Is(results[i], client.ErrOutcomeUnknown) {
			t.Errorf("message %d: got %v, want %v", i, results[i], want)
		}
	}
	wantSays(t, results[600], "the TTL is negative")
	equal(t, "queued", r.readyBodies(), queued)
}

func TestAReturnIsToldApartByItsHeadersAlone(t *testing.T) {
	r := newRig(t, anyBroker(t), client.Queue{})
	must(t, r.raw().QueueBind(r.queue, "", "amq.headers", false, map[string]any{"wanted": r.queue}))
	var batch []client.Outgoing
	for _, wanted := range []string{r.queue, "no", r.queue, r.queue, "no"} {
		batch = append(batch, client.Outgoing{Exchange: "amq.headers", Message: client.Message{Headers: map[string]any{
			"wanted": wanted, "BCC": []any{"x"},
			"others": map[string]any{"at": time.Now(), "all": []any{nil, true, int8(1), uint8(2), int16(3), int32(4), 5, float32(0.1), []byte("x")}},
		}}})
	}
	results, _ := r.PublishBatch(r.ctx, batch)
	var returned []int
	for i, err := range results {
		if err != nil {
			wantIs(t, err, client.ErrUnroutable)
			returned = append(returned, i)
		}
	}
	equal(t, "returned", returned, []int{1, 4})
}

func TestABatchWhoseConfirmsAreLostIsInDoubtUnlessItMayBeSentAgain(t *testing.T) {
	for _, resend := range []bool{false, true} {
		p := newProxy(t, cairnmqtest.Start(t).URL(), "")
		r := newRig(t, p.url, client.Queue{DeduplicationWindow: time.Hour})
		batch := r.batchOf(numbers(500)...)
		for i := range batch {
			batch[i].ID, batch[i].Resend = string(batch[i].Body), resend
		}
		p.confirmsToLose.Store(1)
		results, err := r.PublishBatch(r.ctx, batch)
		queued := r.readyBodies()
		if resend {
			must(t, err)
			equal(t, "queued", queued, numbers(500))
			continue
		}
		wantIs(t, results[0], client.ErrOutcomeUnknown)
		for i, result := range results {
			if result != nil {
				wantIs(t, result, client.ErrOutcomeUnknown)
			} else if !slices.Contains(queued, strconv.Itoa(i)) {
				t.Errorf("message %d was confirmed, and is not in the queue", i)
			}
		}
	}
}

func TestABatchThatIsCutShortSaysWhatWasNeverSent(t *testing.T) {
	p := newProxy(t, cairnmqtest.Start(t).URL(), "")
	r := newRig(t, p.url, client.Queue{})
	batch := r.batchOf("stall", "", "never")
	batch[1].Body = make([]byte, 15<<20) // more than the sockets hold
	ctx, cancel := context.WithCancel(r.ctx)
	var results []error
	done := async(func() (err error) {
		results, err = r.PublishBatch(ctx, batch)
		return err
	})
	await(t, p.stalled)
	cancel()
	wantIs(t, await(t, done), context.Canceled)
	wantIs(t, results[0], client.ErrOutcomeUnknown)
	wantSays(t, results[2], "context canceled")
}

// Only CairnMQ answers all that came before the message for which it closes a channel.
func TestAnotherBrokersClosingOfTheChannelFailsNoMessageThatItMayHave(t *testing.T) {
	r := newRig(t, newProxy(t, anyBroker(t), "cairnmq_product").url, client.Queue{})
	batch := r.batchOf(numbers(20)...)
	batch[10].Exchange = "missing"
	results, _ := r.PublishBatch(r.ctx, batch)
	queued := r.readyBodies()
	for i, result := range results {
		if !errors.Is(result, client.ErrOutcomeUnknown) && (result == nil) != slices.Contains(queued, strconv.Itoa(i)) {
			t.Errorf("message %d has the result %v, and the queue has %v", i, result, queued)
		}
	}
	if results[10] == nil || !strings.Contains(results[10].Error(), "missing") {
		t.Errorf("the refused message has the result %v", results[10])
	}
}
