package shovel

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

// source is a subscription. Its deliveries, and its failure, go to an inbox.
type source interface {
	// ack settles parcels. They are in order, and isPrefix says that none before them is unsettled.
	ack(parcels []parcel, isPrefix bool)
	// isDrained reports whether the queue has no ready message.
	isDrained(ctx context.Context) bool
	// close gives back what is unsettled.
	close(unsettled []parcel)
}

// target takes messages.
type target interface {
	// send returns which of the messages are safe. It may have left out or refused the others. That is good beside an error too.
	send(ctx context.Context, messages []message.Message) (taken []bool, _ error)
	// life ends, with the cause, if the target fails. It may do so between two sends.
	life() context.Context
	close()
}

func (r *runner) closeFailedSides() {
	if r.source != nil && r.inbox.life.Err() != nil {
		r.closeSource()
	}
	if r.target != nil && r.target.life().Err() != nil {
		r.closeTarget()
	}
}

// connect opens the target first, so that nothing is taken from the source while there is nowhere to put it.
func (r *runner) connect(ctx context.Context) error {
	r.closeFailedSides()
	if r.target == nil {
		opened, err := r.openTarget(ctx)
		if err != nil {
			return fmt.Errorf("the target: %w", err)
		}
		r.target = opened
	}
	if r.source != nil {
		return nil
	}
	if err := r.sendProbe(ctx); err != nil {
		return fmt.Errorf("the target: %w", err)
	}
	r.inbox = newInbox(&r.Broker.Shares().Shovels)
	opened, backlog, err := r.openSource(ctx)
	if err != nil {
		return fmt.Errorf("the source: %w", err)
	}
	r.source = opened
	if r.config.emptiesQueue {
		r.remaining.Store(backlog)
	}
	return nil
}

// keepProbe is for a source that has failed. Another broker drops a consumer that has long acked nothing, and counts a failed
// delivery for all that it held. To subscribe again and again while the target is blocked would use up their delivery limit.
func (r *runner) keepProbe() {
	if _, isRemote := r.source.(*remoteSource); isRemote && r.blocked.Load() && len(r.held) > 0 {
		r.probe = []message.Message{r.rewrite(r.held[0].Message)}
	}
}

// sendProbe returns once the target takes messages again. The source has the probe too, so the target gets it twice.
func (r *runner) sendProbe(ctx context.Context) error {
	for r.probe != nil {
		r.setState(Running, "")
		taken, err := r.target.send(ctx, r.probe)
		if err != nil {
			r.probe = nil // the source's copy shows whether the message is at fault
			r.closeTarget()
			return err
		}
		isRefused := !slices.Contains(taken, true)
		r.blocked.Store(isRefused)
		if !isRefused {
			r.probe = nil
		} else if err := sleep(ctx, longestRefusalPause); err != nil {
			return err
		}
	}
	return nil
}

func (r *runner) closeSource() {
	if r.source != nil {
		r.inbox.fail(errors.New("it is closed"))
		unsettled := append(r.held, r.inbox.take(unlimited)...)
		r.source.close(unsettled)
		r.inbox.release(unsettled)
		r.source, r.held = nil, nil
	}
}

func (r *runner) closeTarget() {
	if r.target != nil {
		r.target.close()
		r.target = nil
		r.blocked.Store(false)
	}
}

func (r *runner) openSource(ctx context.Context) (_ source, backlog int64, _ error) {
	at := r.config.Source.addressFor(r.attempt)
	if r.isInThisShard(at) {
		return r.openLocalSource(at)
	}
	return r.openRemoteSource(ctx, at)
}

func (r *runner) openTarget(ctx context.Context) (target, error) {
	at := r.config.Target.addressFor(r.attempt)
	if r.isInThisShard(at) {
		return r.openLocalTarget(at)
	}
	return r.openRemoteTarget(ctx, at)
}

// isInThisShard reports whether a side is a session of this broker. One in another shard is reached as a remote side is.
func (r *runner) isInThisShard(at address) bool {
	return at.isLocal() && (r.Dial == nil || r.Broker.CheckServed(at.vhost) == nil)
}
