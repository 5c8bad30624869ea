//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/tool/bench"
	pb "github.com/cairnmq/cairnmq/proto/cairnmq/v1"
)

const (
	wakes       = 2000
	parkedCalls = 5000
	// parkedWait is the default wait, so the time that is measured has each call end and begin once.
	parkedWait = 20 * time.Second
	pollBatch  = 100
)

type pollCommand struct {
	What string `arg:"" enum:"wake,parked,rate" help:"How soon a call wakes, what parked calls cost, or the rate of workers: wake, parked or rate."`
}

func (c *pollCommand) Run(ctx context.Context, l *launcher) error {
	return l.each(ctx, map[string]measurement{"wake": measureWakes, "parked": measureParked, "rate": measurePollRate}[c.What])
}

type pollProtocol string

const (
	overGRPC pollProtocol = "gRPC" // all calls share one connection of HTTP/2
	overJSON pollProtocol = "JSON" // each call has a connection of HTTP/1.1 to itself
)

func (b *broker) pollClient(protocol pollProtocol) pb.QueueServiceClient {
	transport, option := &http.Transport{MaxIdleConnsPerHost: parkedCalls}, connect.WithProtoJSON()
	if protocol == overGRPC {
		transport.Protocols, transport.MaxConnsPerHost, option = new(http.Protocols), 1, connect.WithGRPC()
		transport.Protocols.SetUnencryptedHTTP2(true)
	}
	return pb.NewQueueServiceClient(&http.Client{Transport: asGuest{transport}}, "http://"+b.httpAddress, option)
}

func receiveAndAck(ctx context.Context, client pb.QueueServiceClient, request *pb.ReceiveRequest, use func(*pb.ReceivedMessage)) (int, error) {
	reply, err := client.Receive(ctx, request)
	if err != nil || len(reply.Messages) == 0 {
		return 0, err
	}
	ack := &pb.AckRequest{Queue: request.Queue}
	for _, m := range reply.Messages {
		use(m)
		ack.Receipts = append(ack.Receipts, m.Receipt)
	}
	acked, err := client.Ack(ctx, ack)
	if len(acked.GetFailed()) > 0 {
		err = fmt.Errorf("an ack failed: %s", acked.Failed[0].Reason)
	}
	return len(ack.Receipts), err
}

// measureWakes times from a publish over AMQP, or from its due time, until a parked call has returned the message.
func measureWakes(ctx context.Context, b *broker) error {
	const queue, parkingTime = "wakes", 3 * time.Millisecond
	client := b.pollClient(overGRPC)
	publisher, err := b.amqp.Dial(ctx)
	if err := errors.Join(err, b.declareQueue(ctx, queue)); err != nil {
		return err
	}
	for _, cause := range []string{"a publish", "a due time"} {
		var late []time.Duration
		for range wakes {
			from, sent := make(chan time.Time, 1), make(chan struct{})
			time.AfterFunc(parkingTime, func() {
				defer close(sent)
				m, start := toQueue(queue, kibibyte), time.Now()
				if cause == "a due time" {
					start = start.Add(2 * parkingTime).Truncate(time.Millisecond)
					m.Properties = m.Properties.WithHeaders(message.NewTable(message.Field{Name: "x-deliver-at", Value: message.Int(start.UnixMilli())}))
				}
				from <- start
				publisher.Publish(m)
				publisher.Flush() // a failure shows as an empty reply
			})
			count, err := receiveAndAck(ctx, client, &pb.ReceiveRequest{Queue: queue}, func(*pb.ReceivedMessage) {
				late = append(late, time.Since(<-from))
			})
			<-sent
			if count != 1 || err != nil {
				return errors.Join(err, errors.New("a call did not get its message"))
			}
		}
		slices.Sort(late)
		fmt.Printf("After %s: p50 %.1f ms, p99 %.1f ms\n", cause, late[wakes/2].Seconds()*1000, late[wakes*99/100].Seconds()*1000)
	}
	return nil
}

// measureParked reads the broker's CPU time while calls are parked, and then while they also end and begin again.
func measureParked(ctx context.Context, b *broker) error {
	const queue = "parked"
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	report := func(what string, period time.Duration) error {
		cpu := meter{process: b.process}
		stop := cpu.start()
		m, err := b.memoryAfter(ctx, period)
		stop()
		if err := errors.Join(err, cpu.err); err != nil {
			return err
		}
		fmt.Printf("%s: %.2f%% of a core, %d MiB resident\n", what, 100*cpu.spent.Seconds()/period.Seconds(), m.resident>>20)
		return nil
	}
	if err := errors.Join(b.declareQueue(ctx, queue), report("No calls", 5*time.Second)); err != nil {
		return err
	}
	client := b.pollClient(overJSON)
	for range parkedCalls {
		repeat(ctx, fail, 0, func() error {
			_, err := client.Receive(ctx, &pb.ReceiveRequest{Queue: queue, Wait: durationpb.New(parkedWait)})
			return err
		})
	}
	err := await(ctx, func() (bool, error) {
		var status struct{ Consumers int }
		answer, err := b.get(ctx, "/api/queues/%2F/"+queue)
		if err == nil {
			err = json.Unmarshal(answer, &status)
		}
		return status.Consumers >= parkedCalls, err
	})
	if err != nil {
		return err
	}
	return errors.Join(report(grouped(parkedCalls)+" parked calls", parkedWait*3/4), report("The same, each made again once", parkedWait))
}

// measurePollRate compares durable with workers that empty a backlog, alternating between the two.
func measurePollRate(ctx context.Context, b *broker) error {
	for _, way := range []struct {
		protocol pollProtocol
		workers  int
		backlog  uint64
	}{{overGRPC, 8, 500_000}, {overGRPC, 1, 100_000}, {overJSON, 8, 100_000}} {
		for range 3 {
			durable, err := b.bench(ctx, "durable", bench.Options{Duration: 2 * time.Second})
			if err != nil {
				return err
			}
			queue, err := b.fill(ctx, way.backlog)
			if err != nil {
				return err
			}
			rate, err := drainByPolling(ctx, b.pollClient(way.protocol), queue, way.workers, way.backlog)
			if err != nil {
				return err
			}
			fmt.Printf("%s, %d at once: %.0f/s, %.2f of durable's %.0f/s\n", way.protocol, way.workers, rate, rate/durable.Rate, durable.Rate)
		}
	}
	return nil
}

func drainByPolling(ctx context.Context, client pb.QueueServiceClient, queue string, workers int, backlog uint64) (rate float64, _ error) {
	var acked atomic.Uint64
	var working sync.WaitGroup
	errs, start := make([]error, workers), time.Now()
	for i := range workers {
		working.Go(func() {
			request := &pb.ReceiveRequest{Queue: queue, MaxMessages: new(int32(pollBatch)), Wait: durationpb.New(0)}
			for count := 1; count > 0 && errs[i] == nil; {
				count, errs[i] = receiveAndAck(ctx, client, request, func(*pb.ReceivedMessage) {})
				acked.Add(uint64(count))
			}
		})
	}
	working.Wait()
	if acked.Load() != backlog {
		errs = append(errs, fmt.Errorf("%d of %d messages were acked", acked.Load(), backlog))
	}
	return float64(backlog) / time.Since(start).Seconds(), errors.Join(errs...)
}
