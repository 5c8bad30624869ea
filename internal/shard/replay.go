package shard

import (
	"context"

	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

// Replay moves dead letters back to the queues where they last died, with the addresses that they had
// there. Publishing to a queue by its name needs write on the default exchange, and so does this.
//
// With TrustXDeath, a letter that this broker did not dead-letter goes by its x-death header too. Anybody
// may have written that, so it is moved only if the user could have published it with that address.
func (b Backlog) Replay(ctx context.Context, name string, which Selection) (Outcome, error) {
	j, err := b.startJob(name, which, new(""))
	if err != nil {
		return Outcome{}, err
	}
	j.act = j.startMover(nil).replay
	return j.run(ctx, "messages.replay", name)
}

// prepareReplay leaves toQueue empty for a message that is no dead letter.
func (m *mover) prepareReplay(one *pick, letter message.Message) {
	if death, died := dlx.ClaimedDeath(letter); died && (letter.DeadLettered() || m.TrustXDeath) {
		one.moved, one.toQueue = dlx.Revive(letter, death), death.Queue
	}
}

func (m *mover) replay(one *pick) Skip {
	if one.toQueue == "" {
		return Skip{Cause: SkipNotDeadLetter}
	}
	if !one.Message.DeadLettered() {
		if cause := m.mayPublish(one.moved, true); cause != "" {
			return Skip{Cause: cause}
		}
	}
	q := m.batch.vhost.queues[one.toQueue]
	if q == nil {
		return Skip{SkipQueueMissing, one.toQueue}
	}
	if _, isStream := q.engine.(*streamEngine); isStream {
		return Skip{SkipQueueIsStream, one.toQueue}
	}
	return m.transfer(one, q.Endpoint())
}
