//go:build linux

package main

// These hard clients use the HTTP listener: the long poll, the API and the metrics.

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/cairnmq/cairnmq/internal/tool/bench"
	pb "github.com/cairnmq/cairnmq/proto/cairnmq/v1"
)

const (
	leasedMessages = 1_500_000
	listedQueues   = 30_000
)

// calls counts how many concurrent calls were refused at a limit, and keeps the first other failure.
type calls struct {
	mu               sync.Mutex
	served, refused  int
	refusal, failure error
}

func (c *calls) ended(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if refusedAtLimit(err) {
		c.refused++
		c.refusal = err
	} else if err == nil {
		c.served++
	} else if c.failure == nil {
		c.failure = err
	}
}

// outcome fails if every call was refused: a limit must leave room for some.
func (c *calls) outcome(total int, what string) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	outcome := fmt.Sprintf("%d of %d %s", total-c.refused, total, what)
	if c.refused == total {
		return outcome, c.refusal
	}
	if c.refused > 0 {
		outcome += fmt.Sprint(", and the rest got ", c.refusal)
	}
	return outcome, c.failure
}

func leaseWithoutAck(ctx context.Context, b *broker) (string, error) {
	client := b.pollClient(overGRPC)
	request := &pb.ReceiveRequest{
		Queue: backlogQueue, MaxMessages: new(int32(1000)),
		InvisibleDuration: durationpb.New(time.Hour), Wait: durationpb.New(time.Second),
	}
	for leased := 0; ; {
		reply, err := client.Receive(ctx, request)
		leased += len(reply.GetMessages())
		if err == nil && leased == 0 {
			err = errors.New("it got no message")
		}
		if len(reply.GetMessages()) == 0 || leased == leasedMessages {
			return orRefusal(fmt.Sprintf("It was given %d of %d messages", leased, leasedMessages), err)
		}
	}
}

// parkCalls makes 4,000 calls a second over gRPC, where each costs no file descriptor.
func parkCalls(ctx context.Context, b *broker) (string, error) {
	const connections, callsOnEach, callsAtOnce, interval = 60, 500, 20, 5 * time.Millisecond
	var all calls
	request := &pb.ReceiveRequest{Queue: backlogQueue, Wait: durationpb.New(time.Minute)}
	for range connections {
		client := b.pollClient(overGRPC)
		for i := range callsOnEach {
			go func() {
				_, err := client.Receive(ctx, request)
				all.ended(err)
			}()
			if i%callsAtOnce == 0 {
				time.Sleep(interval)
			}
		}
	}
	if err := sleep(ctx, holdTime); err != nil {
		return "", err
	}
	all.ended(b.checkCallsWait(ctx))
	return all.outcome(connections*callsOnEach, "calls waited")
}

// checkCallsWait tells calls that wait, which are consumers, from calls that hang.
func (b *broker) checkCallsWait(ctx context.Context) error {
	queue, err := b.get(ctx, "/api/queues/%2F/"+backlogQueue+"?columns=consumers")
	if err == nil && bytes.Contains(queue, []byte(`"consumers":0`)) {
		err = errors.New("no call is waiting at the queue")
	}
	return err
}

// listQueues asks several times at once for an answer that has all the queues.
func listQueues(path string, times int) hardRun {
	lastQueue := fmt.Appendf(nil, "%q", queueName(listedQueues-1))
	return func(ctx context.Context, b *broker) (string, error) {
		var all calls
		start := time.Now()
		_, _ = inParallel(times, times, func(int) error {
			answer, err := b.get(ctx, path)
			if err == nil && !bytes.Contains(answer, lastQueue) {
				err = errors.New("the answer lacks a queue")
			}
			all.ended(err)
			return nil
		})
		return all.outcome(times, fmt.Sprint("were answered within ", time.Since(start).Round(100*time.Millisecond)))
	}
}

// slowReader is for answers that are left unread.
var slowReader = &http.Client{Transport: asGuest{&http.Transport{DialContext: slowLink.DialContext, DisableCompression: true}}}

// prepareLargeAnswers makes megabytes of both the list of queues and a page of messages.
func prepareLargeAnswers(ctx context.Context, b *broker) error {
	return errors.Join(b.declareQueues(ctx, 2000), b.fillWith(ctx, backlogQueue, 100, make([]byte, 100<<10)))
}

func leaveAnswersUnread(ctx context.Context, b *broker) (string, error) {
	const readers, interval = 100, 30 * time.Millisecond
	paths := []string{"/api/queues", "/api/queues/%2F/" + backlogQueue + "/messages?encoding=base64"}
	var all calls
	for i := range readers {
		go func() {
			_, err := b.open(ctx, slowReader, http.MethodGet, paths[i%len(paths)], nil) // the end of ctx closes it
			all.ended(err)
		}()
		time.Sleep(interval)
	}
	if err := sleep(ctx, holdTime); err != nil {
		return "", err
	}
	all.mu.Lock()
	unanswered := readers - all.served - all.refused
	all.mu.Unlock()
	if unanswered > 0 {
		all.ended(fmt.Errorf("%d calls have had no answer", unanswered))
	}
	return all.outcome(readers, "calls were left unread")
}

// leaveTailsUnread sends each tail messages of its own, a little more than one may fall behind.
func leaveTailsUnread(ctx context.Context, b *broker) (string, error) {
	const tails, messagesEach, size = 100, 72, 64 << 10
	var all calls
	for i := range tails {
		_, err := b.open(ctx, slowReader, http.MethodGet, fmt.Sprint("/api/exchanges/%2F/amq.topic/tail?routing_key=", i), nil)
		all.ended(err)
	}
	body := make([]byte, size)
	all.ended(b.withClient(ctx, func(c *bench.Client) error {
		_, err := inBatches(c, tails*messagesEach, 8, func(i int) {
			c.Publish(bench.Message{Exchange: "amq.topic", Key: fmt.Sprint(i % tails), Body: body})
		})
		return err
	}))
	return all.outcome(tails, "tails were left unread")
}
