package shovel

// A runner moves one batch at a time: all that has arrived while the last was on its way.
//
//	source --> inbox --> held --> target --confirm--> ack at the source
//
// So order needs no bookkeeping, and after any failure only the held batch is in doubt.
//
// When the target fails, the source stays connected and keeps what it has delivered. Giving that back
// would count as a failed delivery each time, and a quorum queue drops a message after twenty of those.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/broker"
)

const (
	// The wait before a new connection doubles from the shovel's reconnect-delay up to longestDelay.
	longestDelay = 30 * time.Second
	// So does the wait before a target is offered a message that it has refused.
	firstRefusalPause, longestRefusalPause = 20 * time.Millisecond, 2 * time.Second
	// stopGrace is how long a stop waits for the confirms of the batch under way. Without them it would be forwarded twice.
	stopGrace = 2 * time.Second
	// idleCheck is how long a shovel that is to empty a queue waits for a message before it asks whether any are left.
	idleCheck = time.Second
)

// errUnfit ends a shovel until it is restarted, since every attempt would meet the same message.
var errUnfit = errors.New("a message cannot be forwarded")

type runner struct {
	*Options
	stored broker.Shovel
	log    zerolog.Logger
	stop   context.CancelFunc
	ended  chan struct{}
	// evictions has the cause when the move of a vhost waits for a local side to close.
	evictions chan error

	// These belong to the runner's goroutine. A side is nil while it is not connected.
	config *Config
	source source
	inbox  *inbox
	target target
	held   []parcel
	// attempt chooses among a side's addresses.
	attempt int
	// most is the size of the next batch. After a refusal or a failure of the target it grows again from one
	// message, so that few can overtake one that is refused, or be sent again with one that closes the channel.
	most int
	// probe, unless nil, is a message that a blocked target must take before the source is opened again.
	probe []message.Message

	forwarded, remaining atomic.Int64
	blocked              atomic.Bool

	mu     sync.Mutex
	state  State
	reason string
	since  time.Time
}

func startRunner(ctx context.Context, options *Options, stored broker.Shovel) *runner {
	r := &runner{Options: options, stored: stored, ended: make(chan struct{}), evictions: make(chan error, 1), state: Starting, since: time.Now()}
	r.log = options.Log.With().Str("vhost", stored.VHost).Str("shovel", stored.Name).Logger()
	r.remaining.Store(unlimited)
	ctx, r.stop = context.WithCancel(ctx)
	go func() {
		defer close(r.ended)
		share := &r.Broker.Shares().Shovels
		share.Charge(runnerWeight)
		defer share.Refund(runnerWeight)
		if err := r.run(ctx); err == nil {
			r.deleteSelf()
		} else if ctx.Err() == nil {
			r.setState(Terminated, err.Error()+"; it does not try again until it is restarted")
		}
	}()
	return r
}

// run returns nil when the shovel has forwarded all that it was to.
func (r *runner) run(ctx context.Context) (err error) {
	r.config, _, err = Parse(r.stored.Value)
	if err != nil {
		return err
	} else if r.config.unsupported != nil {
		return r.config.unsupported
	}
	defer r.closeTarget()
	defer r.closeSource()
	r.remaining.Store(r.config.deleteAfter)
	r.most = r.config.prefetch
	for delay := r.config.reconnectDelay; ; delay = min(2*delay, max(longestDelay, r.config.reconnectDelay)) {
		before := r.forwarded.Load()
		err := r.untilEvicted(ctx, r.work)
		if err == nil || ctx.Err() != nil || delay == 0 || errors.Is(err, errUnfit) {
			return err
		}
		isNews := r.setState(Terminated, err.Error())
		if isNews && errors.Is(err, fault.AccessRefused) {
			r.Broker.AuditRefusal(r.caller(), r.stored.VHost, err)
		}
		if r.forwarded.Load() > before {
			delay = r.config.reconnectDelay
		}
		_ = r.untilEvicted(ctx, func(ctx context.Context) error { return sleep(ctx, delay) }) // an eviction only shortens the wait
		if err := ctx.Err(); err != nil {
			return err
		}
	}
}

func (r *runner) deleteSelf() {
	by := r.Broker.As(r.caller())
	if by.ReplaceShovel(r.stored, nil) == nil { // it fails if the shovel has been changed, or the broker is stopping
		r.log.Info().Int64("forwarded", r.forwarded.Load()).Msg("a shovel has finished")
	}
}

// work forwards until a side fails, or all is done.
func (r *runner) work(ctx context.Context) error {
	if err := r.connect(ctx); err != nil {
		r.attempt++
		return err
	}
	r.setState(Running, "")
	for pause := firstRefusalPause; r.remaining.Load() != 0; {
		if err := r.awaitParcels(ctx); err != nil {
			return err
		}
		allTaken, err := r.forward(ctx, min(r.most, len(r.held)))
		if err != nil {
			r.most = 1
			r.closeTarget()
			return fmt.Errorf("the target: %w", err)
		}
		r.blocked.Store(!allTaken)
		if allTaken {
			r.most, pause = min(2*r.most, r.config.prefetch), firstRefusalPause
			continue
		}
		if err := sleep(ctx, pause); err != nil {
			return err
		}
		r.most, pause = 1, min(2*pause, longestRefusalPause)
	}
	return nil
}

// awaitParcels returns when some are held, or none remain to be forwarded.
func (r *runner) awaitParcels(ctx context.Context) error {
	for {
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case r.inbox.life.Err() != nil:
			// The source has taken back what it delivered, or it may no longer be read.
			defer r.closeSource()
			r.keepProbe()
			return fmt.Errorf("the source: %w", context.Cause(r.inbox.life))
		case r.target.life().Err() != nil:
			defer r.closeTarget()
			return fmt.Errorf("the target: %w", context.Cause(r.target.life()))
		case len(r.held) == 0:
			r.held = r.inbox.take(r.remaining.Load())
		}
		if len(r.held) > 0 {
			return nil
		}
		var idle <-chan time.Time
		if r.config.emptiesQueue {
			idle = time.After(idleCheck)
		}
		select {
		case <-r.inbox.arrived:
		case <-idle:
			// Some of the backlog may have expired, or gone to other consumers.
			if r.source.isDrained(ctx) && r.inbox.isEmpty() {
				r.remaining.Store(0)
				return nil
			}
		case <-ctx.Done():
		case <-r.inbox.life.Done():
		case <-r.target.life().Done():
		}
	}
}

// forward sends the first of the held parcels, and acks those that the target has taken.
func (r *runner) forward(ctx context.Context, count int) (allTaken bool, _ error) {
	messages := make([]message.Message, count)
	for i := range messages {
		messages[i] = r.rewrite(r.held[i].Message)
	}
	grace, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, giveUp) })()
	taken, err := r.target.send(grace, messages)
	var safe, refused []parcel
	for i, isSafe := range taken {
		if isSafe {
			safe = append(safe, r.held[i])
		} else {
			refused = append(refused, r.held[i])
		}
	}
	r.held = append(refused, r.held[len(taken):]...)
	if len(safe) > 0 {
		r.inbox.release(safe)
		r.source.ack(safe, !slices.Contains(taken[:len(safe)], false))
		r.forwarded.Add(int64(len(safe)))
		if r.remaining.Load() > 0 {
			r.remaining.Add(-int64(len(safe)))
		}
	}
	return len(safe) == count, err
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
