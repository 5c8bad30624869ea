//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/tool/bench"
)

// A hard client is one way to treat the broker badly. Whatever becomes of it, the
// others must not notice. Each gets a new broker with a memory limit, and a bystander
// that stands for those others:
//
//	hard client   |-- prepare --|-- run --|-- still connected ------|
//	bystander                   |---------|-- aftermath --|-- last confirms --|
//	peak memory   |-----------------------------------------------------------|
//
// The client stays connected to the end, since hanging up would free what it holds.
// The aftermath shows what is put off to the background, and an alarm that does not
// clear: under one, the bystander's last confirms never come.
type hardClient struct {
	name     string
	limitMiB uint64
	// prepare, unless nil, sets the scene.
	prepare measurement
	// run returns what became of the client, or an error if the broker broke a promise to it.
	run hardRun
}

type hardRun func(context.Context, *broker) (outcome string, _ error)

const (
	promisedP99 = 50.0 // milliseconds
	aftermath   = time.Second
	holdMetric  = "cairnmq_gate_longest_hold_seconds"
)

var hardClients = []hardClient{
	{"none", 256, nil, func(ctx context.Context, _ *broker) (string, error) { return "", sleep(ctx, aftermath) }},

	{"never-reads", 256, nil, neverRead},
	{"never-acks", 256, backlogOf(neverAckedMessages, tinyBody[:10]), neverAck},
	{"cancels-at-prefetch", 256, backlogOf(2, kibibyte), cancelAtPrefetch},
	{"cancels-unread", 256, backlogOf(64<<10, kibibyte), cancelUnread},
	{"slow-large", 256, backlogOf(2*slowLargeConsumers, make([]byte, 8<<20)), consumeLargeSlowly},
	{"slow-fanout", 256, fanOutLargeMessages, consumeFanoutSlowly},

	{"half-open", 256, nil, leaveHalfOpen},
	{"half-sent-amqp", 256, nil, sendHalvesOverAMQP(largestMessage / 2)},
	{"half-sent-frames", 256, nil, sendHalvesOverAMQP(100 << 10)},
	{"half-sent-mqtt", 256, nil, sendHalvesOverMQTT},
	{"transaction", 256, nil, neverCommit},
	{"churn", 256, nil, churn},
	{"full-log", 256, nil, failWhileLogIsFull},
	{"logins", 256, addUsers, logInAtOnce},

	{"dead-letter-loop", 256, bindDeadLetterLoop, publishIntoLoop},
	{"expiring-queues", 256, queuesOf(expiringQueues), expireTogether},
	{"priorities-255", 256, queuesOf(1200, number("x-max-priority", 255)), useEachPriority(1200, 255)},
	{"priorities-10", 256, queuesOf(22_000, number("x-max-priority", 10)), useEachPriority(22_000, 10)},
	{"purged-queues", 256, queuesOf(purgedQueues), purgeAndRefill},
	{"priority-restart", 256, restartWithLargeHeads, countLargeHeads},

	{"endless-keys", 256, nil, sendEndlessKeys},
	{"endless-retries", 256, nil, failEndlessKeys},
	{"endless-ids", 256, nil, sendEndlessIDs},
	{"long-keys", 256, nil, sendLongKeys},
	{"purged-keys", 1024, parkManyKeys, dropParkedKeys((*bench.Client).Purge)},
	{"deleted-keys", 1024, parkManyKeys, dropParkedKeys((*bench.Client).DeleteQueue)},

	{"endless-names", 256, nil, sendEndlessNames},
	{"endless-series", 256, nil, sendEndlessSeries},
	{"searches", 256, backlogOf(searchedMessages, kibibyte), searchAtOnce},

	{"queues", 1024, nil, defineQueues(100_000)},
	{"bindings", 2048, nil, defineBindings(1_000_000)},
	{"endless-queues", 256, nil, defineQueues(endless)},
	{"endless-bindings", 256, nil, defineBindings(endless)},
	{"import", 256, nil, importManyDefinitions},
	{"stream-deletion", 256, addManyGroups, deleteStream},
	{"stream-cursors", 256, nil, addManyCursors},
	{"slow-policy", 256, nil, matchSlowPolicy},
	{"slow-permission", 256, nil, matchSlowPermission},

	{"leases", 128, backlogOf(leasedMessages, tinyBody), leaseWithoutAck},
	{"parked-calls", 256, backlogOf(0, nil), parkCalls},
	{"metrics", 256, queuesOf(listedQueues), listQueues("/metrics", 1)},
	{"metrics-4", 256, queuesOf(listedQueues), listQueues("/metrics", 4)},
	{"api-queues", 256, queuesOf(listedQueues), listQueues("/api/queues", 1)},
	{"api-queues-4", 256, queuesOf(listedQueues), listQueues("/api/queues", 4)},
	{"slow-api-readers", 256, prepareLargeAnswers, leaveAnswersUnread},
	{"tails", 256, nil, leaveTailsUnread},

	{"sqs-in-flight", 256, backlogOf(inFlightMessages, kibibyte), receiveWithoutDelete},
	{"sqs-unsigned", 256, backlogOf(0, nil), sendBadlySigned},
	{"sqs-parked", 256, backlogOf(0, nil), parkReceives},
}

type hardCommand struct {
	Names   []string      `arg:"" optional:"" help:"The clients to run. By default all. An unknown name lists them."`
	Timeout time.Duration `default:"3m" help:"How long one client may take."`
}

func (c *hardCommand) Run(ctx context.Context, l *launcher) error {
	clients, err := selectHardClients(c.Names)
	if err != nil {
		return err
	}
	fmt.Print(verdictHeader)
	var failed []string
	for _, client := range clients {
		b, err := l.newBroker(ctx, "--memory-limit", fmt.Sprint(client.limitMiB, "MiB"))
		if err != nil {
			return err
		}
		v, start := verdict{name: client.name, limit: client.limitMiB << 20}, time.Now()
		v.err = b.use(ctx, func(ctx context.Context, b *broker) error {
			ctx, cancel := context.WithTimeoutCause(ctx, c.Timeout, fmt.Errorf("not done after %v", c.Timeout))
			defer cancel()
			return client.try(ctx, b, &v)
		})
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		v.took = time.Since(start)
		fmt.Print(v.row())
		if len(v.failures()) > 0 {
			failed = append(failed, client.name)
		}
	}
	if len(failed) > 0 {
		return fmt.Errorf("%d of %d failed: %s", len(failed), len(clients), strings.Join(failed, " "))
	}
	return nil
}

func selectHardClients(names []string) (selected []hardClient, _ error) {
	if len(names) == 0 {
		return hardClients, nil
	}
	var known []string
	for _, client := range hardClients {
		known = append(known, client.name)
	}
	for _, name := range names {
		i := slices.Index(known, name)
		if i < 0 {
			return nil, fmt.Errorf("there is no hard client %q: choose from %s", name, strings.Join(known, " "))
		}
		selected = append(selected, hardClients[i])
	}
	return selected, nil
}

// try fills in the verdict's figures, also if it fails.
func (h hardClient) try(ctx context.Context, b *broker, v *verdict) error {
	clientCtx, hangUp := context.WithCancelCause(ctx)
	err := h.runBesideBystander(clientCtx, hangUp, b, v)
	var memoryErr error
	v.peak, memoryErr = b.peak()
	hangUp(nil)
	if err == nil {
		// Only now, since a scrape takes memory and a place among the calls.
		v.longestHold = b.longestHold(ctx)
	}
	return errors.Join(err, memoryErr)
}

func (h hardClient) runBesideBystander(ctx context.Context, abort context.CancelCauseFunc, b *broker, v *verdict) error {
	if h.prepare != nil {
		if err := h.prepare(ctx, b); err != nil {
			return fmt.Errorf("while preparing: %w", err)
		}
	}
	s, err := b.startBystander(0)
	if err != nil {
		return err
	}
	go func() {
		// What has stopped the bystander has most likely stopped the client, which would wait for long.
		<-s.ended
		if s.err != nil {
			abort(s.err)
		}
	}()
	v.outcome, err = h.run(ctx, b)
	_ = sleep(ctx, aftermath) // whatever cuts it short also shows below
	waited, bystanderErr := s.stop()
	if bystanderErr != nil {
		return bystanderErr
	}
	v.waits = &waited
	return err
}

// longestHold returns nil for a broker that does not tell.
func (b *broker) longestHold(ctx context.Context) *float64 {
	var page metricsPage
	// The client's calls may take a moment to end, and until then a scrape may be refused.
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	_ = await(ctx, func() (done bool, err error) {
		page, err = b.metrics(ctx)
		return err == nil, nil
	})
	if seconds, found := page.value(holdMetric); found {
		return &seconds
	}
	return nil
}

// backlogQueue is the queue that backlogOf fills.
const backlogQueue = "backlog"

func backlogOf(count int, body []byte) measurement {
	return func(ctx context.Context, b *broker) error { return b.fillWith(ctx, backlogQueue, count, body) }
}

func queuesOf(count int, arguments ...message.Field) measurement {
	return func(ctx context.Context, b *broker) error { return b.declareQueues(ctx, count, arguments...) }
}
