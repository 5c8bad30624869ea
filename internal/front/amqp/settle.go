package amqp

import (
	"cmp"

	"github.com/cairnmq/cairnmq/internal/front/amqp/wire"
	"github.com/cairnmq/cairnmq/queue"
)

// settleStep is how many deliveries are settled in one hold of a lock.
const settleStep = 64

func (ch *channel) ack() error {
	var multiple bool
	tag := ch.arguments.LongLong()
	ch.arguments.Bits(&multiple)
	return ch.settle(tag, multiple, queue.Acked)
}

func (ch *channel) nack() error {
	var multiple, requeue bool
	tag := ch.arguments.LongLong()
	ch.arguments.Bits(&multiple, &requeue)
	if requeue {
		return ch.settle(tag, multiple, queue.Returned)
	}
	return ch.settle(tag, multiple, queue.Discarded)
}

func (ch *channel) reject() error {
	var requeue bool
	tag := ch.arguments.LongLong()
	ch.arguments.Bits(&requeue)
	if requeue {
		return ch.settle(tag, false, queue.Failed)
	}
	return ch.settle(tag, false, queue.Discarded)
}

// recover handles basic.recover, and basic.recover-async, which has no answer.
func (ch *channel) recover() error {
	var requeue bool
	ch.arguments.Bits(&requeue)
	if err := ch.finishArguments(); err != nil {
		return err
	}
	if !requeue {
		return notImplemented.because("requeue=false")
	}
	ch.reply(ch.method == wire.BasicRecoverAsync, wire.BasicRecoverOk, nil)
	return ch.settleUpTo(0, queue.Returned, false)
}

func (ch *channel) settle(tag uint64, multiple bool, outcome queue.Outcome) error {
	if err := ch.finishArguments(); err != nil {
		return err
	}
	var one [1]unackedEntry
	ch.out.Lock()
	_, known := ch.unacked.find(tag)
	if known && !multiple {
		ch.unacked.take(one[:0], tag, tag)
	}
	ch.out.Unlock()
	switch {
	case !known && (!multiple || tag != 0):
		return preconditionFailed.because("unknown delivery tag %d", tag)
	case multiple:
		return ch.settleUpTo(tag, outcome, ch.transaction != nil)
	default:
		return ch.settleTaken(one[:], outcome, ch.transaction != nil)
	}
}

// settleUpTo settles every delivery up to a tag, or with 0 all that were made so far.
func (ch *channel) settleUpTo(last uint64, outcome queue.Outcome, atCommit bool) error {
	var step [settleStep]unackedEntry
	for {
		ch.out.Lock()
		last = cmp.Or(last, ch.lastTag)
		taken := ch.unacked.take(step[:0], 0, last)
		ch.out.Unlock()
		if err := ch.settleTaken(taken, outcome, atCommit); err != nil || len(taken) < settleStep {
			return err
		}
	}
}

func (ch *channel) settleTaken(entries []unackedEntry, outcome queue.Outcome, atCommit bool) error {
	if atCommit {
		return ch.settleLater(entries, outcome)
	}
	ch.freePrefetch(entries)
	ch.settleEntries(entries, outcome)
	return ch.burst.Pace()
}

// freePrefetch frees the places of settled deliveries under the channel's limit.
func (ch *channel) freePrefetch(settled []unackedEntry) {
	ch.out.Lock()
	for i := range settled {
		if c := settled[i].consumer; c != nil {
			ch.globalUnacked--
			c.settledLocked()
		}
	}
	ch.unacked.shrink(len(ch.channels))
	ch.chargeUnackedLocked()
	waiting := ch.takeOverLimitLocked()
	ch.out.Unlock()
	resumeAll(ch.burst.Batch, waiting)
}

// settleEntries settles at most settleStep entries, a run of one subscription at a time.
func (ch *channel) settleEntries(entries []unackedEntry, outcome queue.Outcome) {
	if len(entries) == 1 {
		ch.burst.Settle(entries[0].from, outcome, entries[0].ref)
		return
	}
	refs := make([]queue.Ref, 0, settleStep)
	for i := range entries {
		refs = append(refs, entries[i].ref)
		if i+1 == len(entries) || entries[i+1].from != entries[i].from {
			ch.burst.Settle(entries[i].from, outcome, refs...)
			refs = refs[:0]
		}
	}
}
