package amqp

import (
	"slices"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front/amqp/wire"
	"github.com/cairnmq/cairnmq/queue"
)

const (
	// maxTransaction bounds what one commit adds to the broker, all copies counted.
	maxTransaction = 128 << 20
	// settlementWeight is what a transaction is charged for each delivery that it settles.
	settlementWeight = 64
	// preparedWeight is that for one which it settles through amq.settle, beside the message.
	preparedWeight = 256
	publishBlock   = 1024
)

var errNotTransactional = preconditionFailed.because("channel is not transactional")

// transaction is what a channel has done since its last commit or rollback.
type transaction struct {
	// publishes are in blocks. Growing one long slice would hold the gate while the collector catches up.
	publishes [][]pendingPublish
	// settled have left the channel's unacked deliveries. Each has its outcome at the same index.
	// Invariant: the slice changes under the outbox's lock, and its elements never do, so that holders.go may read them.
	settled  []unackedEntry
	outcomes []queue.Outcome
	// prepared has, by their tags, those of them that were settled through amq.settle, whose outcomes above are unused.
	prepared map[uint64]*broker.Prepared
	weight   int64
}

type pendingPublish struct {
	message   message.Message
	mandatory bool
}

func (ch *channel) selectTransactions() error {
	if err := ch.finishArguments(); err != nil {
		return err
	}
	if ch.confirms != nil {
		return preconditionFailed.because("cannot switch from confirm to tx mode")
	}
	if ch.transaction == nil {
		ch.out.locked(func() { ch.transaction = &transaction{} })
	}
	ch.reply(false, wire.TxSelectOk, nil)
	return nil
}

func (ch *channel) checkTransactionWeight(weight int64) error {
	if limit := min(maxTransaction, ch.server.Partials.Budget/2); weight > limit {
		return preconditionFailed.because("the transaction is larger than %d bytes, counting each queue's copy: commit more often", limit)
	}
	return nil
}

func (ch *channel) growTransaction(weight int64) error {
	if err := ch.checkTransactionWeight(ch.transaction.weight + weight); err != nil {
		return err
	}
	ch.transaction.weight += weight
	ch.server.Partials.Add(ch.connection, weight)
	return nil
}

func (ch *channel) publishLater(m message.Message, mandatory bool) error {
	weight, err := ch.burst.Weigh(m)
	if err != nil {
		return err
	}
	tx := ch.transaction
	if n := len(tx.publishes); n == 0 || len(tx.publishes[n-1]) == publishBlock {
		tx.publishes = append(tx.publishes, nil)
	}
	last := &tx.publishes[len(tx.publishes)-1]
	*last = append(*last, pendingPublish{m, mandatory})
	return ch.growTransaction(weight)
}

func (ch *channel) settleLater(entries []unackedEntry, outcome queue.Outcome) error {
	tx := ch.transaction
	ch.out.locked(func() { tx.settled = append(tx.settled, entries...) })
	for range entries {
		tx.outcomes = append(tx.outcomes, outcome)
	}
	return ch.growTransaction(settlementWeight * int64(len(entries)))
}

// applyLater is settleLater for amq.settle. The transaction keeps the message, so that its commit needs no read.
func (ch *channel) applyLater(entry unackedEntry, prepared *broker.Prepared) error {
	tx := ch.transaction
	if tx.prepared == nil {
		tx.prepared = map[uint64]*broker.Prepared{}
	}
	prepared.Detach()
	tx.prepared[entry.tag] = prepared
	ch.out.locked(func() { tx.settled = append(tx.settled, entry) })
	tx.outcomes = append(tx.outcomes, 0)
	return ch.growTransaction(preparedWeight + prepared.Size())
}

func (ch *channel) checkTransactional() error {
	if err := ch.finishArguments(); err != nil || ch.transaction != nil {
		return err
	}
	return errNotTransactional
}

// commit does the whole transaction in one batch, so that it survives a crash whole or not at all.
func (ch *channel) commit() error {
	if err := ch.checkTransactional(); err != nil {
		return err
	}
	tx := ch.transaction
	publishes := slices.Concat(tx.publishes...)
	results := make([]broker.Published, len(publishes))
	if err := ch.burst.Pace(); err != nil {
		return err
	}
	messages := make([]message.Message, len(publishes))
	for i, p := range publishes {
		messages[i] = p.message
	}
	ch.burst.Screen(messages...)
	// The topology may have changed since they were published, and cannot while the batch is open.
	var total int64
	for _, p := range publishes {
		weight, err := ch.burst.Weigh(p.message)
		if err != nil {
			return err
		}
		total += weight
	}
	if err := ch.checkTransactionWeight(total); err != nil {
		return err
	}
	for i, p := range publishes {
		results[i], _ = ch.burst.Publish(p.message, p.mandatory) // Weigh has found no error
	}
	for i, entry := range tx.settled {
		if prepared := tx.prepared[entry.tag]; prepared != nil {
			ch.burst.Apply(entry.from, entry.ref, prepared)
		} else {
			ch.settleEntries(tx.settled[i:i+1], tx.outcomes[i])
		}
	}
	ch.freePrefetch(tx.settled)
	ch.resetTransaction()
	if err := ch.burst.Commit(); err != nil {
		return err
	}
	refused := false
	for i, p := range publishes {
		ch.report(p.message, p.mandatory, results[i])
		refused = refused || results[i].Refused
	}
	if refused {
		return preconditionFailed.because("partial tx completion")
	}
	ch.reply(false, wire.TxCommitOk, nil)
	return nil
}

func (ch *channel) rollback() error {
	if err := ch.checkTransactional(); err != nil {
		return err
	}
	ch.undoTransaction()
	ch.reply(false, wire.TxRollbackOk, nil)
	return nil
}

// undoTransaction drops the publishes, and leaves the deliveries unacked again.
func (ch *channel) undoTransaction() {
	ch.out.Lock()
	ch.unacked.restore(ch.transaction.settled)
	ch.chargeUnackedLocked()
	ch.watchTimeoutsLocked(ch.transaction.settled...)
	ch.out.Unlock()
	ch.resetTransaction()
}

func (ch *channel) resetTransaction() {
	ch.server.Partials.Add(ch.connection, -ch.transaction.weight)
	ch.out.locked(func() { *ch.transaction = transaction{} })
}
