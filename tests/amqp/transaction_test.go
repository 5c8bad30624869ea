package amqp

import (
	"strconv"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestPublishesTakeEffectAtCommit(t *testing.T) {
	c := harness.Connect(t)
	queue, tx := c.Queue(), c.Transaction()
	tx.Stage(queue, "a", "b")
	c.Send(queue, "outside")
	c.Must(tx.Tx()) // selecting again changes nothing
	c.Must(tx.TxCommit())
	tx.Stage(queue, "next transaction")
	c.WantQueue(queue, "outside", "a", "b")
	c.Must(tx.TxCommit())
	c.Must(tx.TxCommit())
	c.WantQueue(queue, "next transaction")
}

func TestSettlementsTakeEffectAtCommit(t *testing.T) {
	c := harness.Connect(t)
	dead, tx := c.Queue(), c.Transaction()
	queue := c.DyingQueue(dead, nil)
	c.Send(queue, "acked", "requeued", "rejected")
	acked, requeued, rejected := tx.MustGet(queue), tx.MustGet(queue), tx.MustGet(queue)
	c.Must(acked.Ack(false))
	c.Must(requeued.Nack(false, true))
	c.Must(rejected.Reject(false))
	tx.WantQueue(queue)
	tx.WantQueue(dead)
	c.Must(tx.TxCommit())
	c.WantQueue(dead, "rejected")
	c.WantReady(queue, 1)
	c.Must(tx.Close())
	c.WantQueue(queue, "requeued*")
}

func TestAckFreesItsPrefetchSlotAtCommit(t *testing.T) {
	c := harness.Connect(t)
	queue, tx := c.QueueOf("a", "b"), c.Transaction()
	tx.Prefetch(1)
	subscription := tx.MustConsume(queue)
	c.Must(subscription.Want("a").Ack(false))
	harness.Equal(t, "ready", tx.Inspect(queue).Messages, 1)
	c.Must(tx.TxCommit())
	subscription.Want("b")
}

func TestRollbackDropsPublishesAndLeavesDeliveriesUnacked(t *testing.T) {
	c := harness.Connect(t)
	queue, tx := c.QueueOf("acked again", "left"), c.Transaction()
	first := tx.MustGet(queue)
	c.Must(tx.MustGet(queue).Ack(true))
	tx.Stage(queue, "dropped")
	c.Must(tx.TxRollback())
	tx.WantQueue(queue)
	c.Must(first.Ack(false))
	c.Must(tx.TxCommit())
	c.Must(tx.Close())
	c.WantQueue(queue, "left*")
}

func TestEndOfTheChannelRollsBack(t *testing.T) {
	harness.Each(t, channelEndings(), func(t *testing.T, end func(*harness.Client) error) {
		c := harness.Connect(t)
		queue, tx := c.QueueOf("taken"), c.NewConnection().Transaction()
		c.Must(tx.MustGet(queue).Ack(false))
		tx.Stage(queue, "dropped")
		c.Must(end(tx))
		c.WantQueue(queue, "taken*")
	})
}

func TestChannelIsTransactionalOrConfirmingButNotBoth(t *testing.T) {
	c := harness.Connect(t)
	tx := c.Transaction()
	tx.WantRefused(tx.Confirm(false), 406, "cannot switch from tx to confirm mode")
	c.WantRefused(c.Tx(), 406, "cannot switch from confirm to tx mode")
}

func TestCommitAndRollbackNeedATransaction(t *testing.T) {
	harness.Each(t, map[string]func(*harness.Client) error{
		"commit":   (*harness.Client).TxCommit,
		"rollback": (*harness.Client).TxRollback,
	}, func(t *testing.T, finish func(*harness.Client) error) {
		c := harness.Connect(t).PlainChannel()
		c.WantRefused(finish(c), 406, "channel is not transactional")
	})
}

func TestCommitThatAFullQueueRefusesIsPartial(t *testing.T) {
	c := harness.Connect(t)
	full, roomy, tx := c.QueueWith(harness.Traits{Args: harness.Limit(1, "reject-publish")}), c.Queue(), c.Transaction()
	tx.Stage(full, "fits", "refused")
	tx.Stage(roomy, "unaffected")
	tx.WantRefused(tx.TxCommit(), 406, "partial tx completion")
	c.WantQueue(full, "fits")
	c.WantQueue(roomy, "unaffected")
}

func TestMandatoryMessageIsReturnedAtCommit(t *testing.T) {
	c := harness.Connect(t)
	exchange, tx := c.Exchange("direct"), c.Transaction()
	returns := tx.NotifyReturn(make(chan amqp.Return, 2))
	c.Must(harness.ErrOf(tx.PublishWithDeferredConfirm(exchange, "", true, false, harness.Persistent("rolled back"))))
	c.Must(tx.TxRollback())
	c.Must(harness.ErrOf(tx.PublishWithDeferredConfirm(exchange, "", true, false, harness.Persistent("committed"))))
	c.Must(tx.FindExchange(exchange))
	harness.Equal(t, "returns before the commit", len(returns), 0)
	c.Must(tx.TxCommit())
	returned := harness.Receive(t, returns)
	harness.Equal(t, "return", []any{int(returned.ReplyCode), string(returned.Body)}, []any{312, "committed"})
}

func TestTransactionOverTheSizeLimitIsRefusedWhole(t *testing.T) {
	c := harness.Private(t, "--memory-limit", "256MiB").Connect(t)
	queue, tx, large := c.Queue(), c.Transaction(), harness.Persistent(string(harness.Noise(0, 12<<20)))
	c.Must(tx.Post("", queue, large))
	c.Must(tx.Post("", queue, large))
	tx.WantRefused(tx.Post("", queue, large), 406, "the transaction is larger than 33554432 bytes...")
	c.WantQueue(queue)

	// Neither that transaction nor a committed one counts against the next.
	tx = c.Transaction()
	for range 3 {
		c.Must(tx.Post("", queue, large))
		c.Must(tx.TxCommit())
	}
	c.WantReady(queue, 3)
}

func TestKillKeepsCommittedTransactionsAndNoOpenOne(t *testing.T) {
	c := harness.Private(t).Connect(t)
	from, to, tx := c.QueueOf("a", "b"), c.Queue(), c.Transaction()
	c.Must(tx.MustGet(from).Ack(false))
	tx.Stage(to, "a")
	c.Must(tx.TxCommit())
	c.Must(tx.MustGet(from).Ack(false))
	tx.Stage(to, "b")
	c.Restart(syscall.SIGKILL)
	harness.Equal(t, "source", harness.Bodies(c.Drain(from)), []string{"b"})
	harness.Equal(t, "destination", harness.Bodies(c.Drain(to)), []string{"a"})
}

func TestKillAmidTransactionsSplitsNone(t *testing.T) {
	const total, killAfter = 200, 20
	c := harness.Private(t).Connect(t)
	from, to, tx := c.Queue(), c.Queue(), c.Transaction()
	var numbers []string
	for n := range total {
		numbers = append(numbers, strconv.Itoa(n))
	}
	tx.Stage(from, numbers...)
	c.Must(tx.TxCommit())

	commits := make(chan struct{}, total)
	go func(deliveries <-chan amqp.Delivery) {
		defer close(commits)
		for d := range deliveries {
			if d.Ack(false) != nil || tx.Post("", to, harness.Persistent(string(d.Body))) != nil || tx.TxCommit() != nil {
				return
			}
			commits <- struct{}{}
		}
	}(tx.MustConsume(from).Deliveries)
	for range killAfter {
		harness.Receive(t, commits)
	}
	c.Restart(syscall.SIGKILL)

	moved := c.Drain(to)
	if committed := killAfter + len(commits); len(moved) < committed {
		t.Fatalf("%d messages were moved by %d commits", len(moved), committed)
	}
	harness.Equal(t, "moved, then unmoved", harness.Bodies(append(moved, c.Drain(from)...)), numbers)
}
