//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"
	"github.com/prometheus/procfs"
	amqp "github.com/rabbitmq/amqp091-go"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/cairnmq/cairnmq/internal/schedule"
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

var pollMeasurements = map[string]measurement{"wake": measureWakes, "parked": measureParked, "rate": measurePollRate}

// pollClient speaks gRPC over HTTP/2, or else JSON over HTTP/1.1.
func (b *broker) pollClient(protocol string) pb.QueueServiceClient {
	transport, option := &http.Transport{MaxIdleConnsPerHost: parkedCalls, Protocols: new(http.Protocols)}, connect.WithProtoJSON()
	if transport.Protocols.SetHTTP1(protocol != "gRPC"); protocol == "gRPC" {
		transport.Protocols.SetUnencryptedHTTP2(true)
		option = connect.WithGRPC()
	}
	return pb.NewQueueServiceClient(&http.Client{Transport: asGuest{transport}}, b.httpURL, option)
}

type asGuest struct{ http.RoundTripper }

func (t asGuest) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.SetBasicAuth("guest", "guest")
	return t.RoundTripper.RoundTrip(r)
}

// withQueue declares a durable queue for a function.
func (b *broker) withQueue(name string, use func(*amqp.Channel) error) error {
	conn, err := amqp.Dial(b.url)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	channel, err := conn.Channel()
	if err == nil {
		_, err = channel.QueueDeclare(name, true, false, false, false, nil)
	}
	if err != nil {
		return err
	}
	return use(channel)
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
	client := b.pollClient("gRPC")
	return b.withQueue(queue, func(channel *amqp.Channel) error {
		for _, cause := range []string{"a publish", "a due time"} {
			var late []time.Duration
			for range wakes {
				m, from := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: make([]byte, 1024)}, make(chan time.Time, 1)
				time.AfterFunc(parkingTime, func() {
					start := time.Now()
					if cause == "a due time" {
						start = start.Add(2 * parkingTime).Truncate(time.Millisecond)
						m.Headers = amqp.Table{schedule.DeliverAt: start.UnixMilli()}
					}
					from <- start
					_ = channel.Publish("", queue, false, false, m) // a failure shows as an empty reply
				})
				count, err := receiveAndAck(ctx, client, &pb.ReceiveRequest{Queue: queue}, func(*pb.ReceivedMessage) {
					late = append(late, time.Since(<-from))
				})
				if count != 1 || err != nil {
					return errors.Join(err, errors.New("a call did not get its message"))
				}
			}
			slices.Sort(late)
			fmt.Printf("after %s: least %v, p50 %v, p99 %v, most %v\n", cause, late[0], late[wakes/2], late[wakes*99/100], late[wakes-1])
		}
		return nil
	})
}

// measureParked reads the broker's CPU time while calls are parked, and then while they also end and begin again.
func measureParked(ctx context.Context, b *broker) error {
	const queue = "parked"
	process, err := procfs.NewProc(b.cmd.Process.Pid)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	report := func(what string, period time.Duration) error {
		before, beforeErr := process.Stat()
		time.Sleep(period)
		after, err := process.Stat()
		fmt.Printf("%s: %.2f%% of a core, %d MiB resident\n", what, 100*(after.CPUTime()-before.CPUTime())/period.Seconds(), after.ResidentMemory()>>20)
		return errors.Join(beforeErr, err, context.Cause(ctx))
	}
	return b.withQueue(queue, func(channel *amqp.Channel) error {
		if err := report("no calls", 5*time.Second); err != nil {
			return err
		}
		client := b.pollClient("JSON") // each call has a connection of its own
		for range parkedCalls {
			go func() {
				for ctx.Err() == nil {
					if _, err := client.Receive(ctx, &pb.ReceiveRequest{Queue: queue, Wait: durationpb.New(parkedWait)}); err != nil {
						cancel(err)
					}
				}
			}()
		}
		for status := (amqp.Queue{}); status.Consumers < parkedCalls; time.Sleep(100 * time.Millisecond) {
			if status, err = channel.QueueDeclarePassive(queue, true, false, false, false, nil); err != nil || ctx.Err() != nil {
				return errors.Join(err, context.Cause(ctx))
			}
		}
		return errors.Join(report(fmt.Sprint(parkedCalls, " parked calls"), parkedWait*3/4), report("the same, each made again once", parkedWait))
	})
}

// measurePollRate compares durable with workers that empty a backlog, in turns.
func measurePollRate(ctx context.Context, b *broker) error {
	for _, way := range []struct {
		protocol string
		workers  int
		backlog  uint64
	}{{"gRPC", 8, 500_000}, {"gRPC", 1, 100_000}, {"JSON", 8, 100_000}} {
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
			for count := 1; count > 0 && errs[i] == nil; acked.Add(uint64(count)) {
				count, errs[i] = receiveAndAck(ctx, client, request, func(*pb.ReceivedMessage) {})
			}
		})
	}
	if working.Wait(); acked.Load() != backlog {
		errs = append(errs, fmt.Errorf("%d of %d messages were acked", acked.Load(), backlog))
	}
	return float64(backlog) / time.Since(start).Seconds(), errors.Join(errs...)
}
