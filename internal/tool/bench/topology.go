package bench

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/front/amqp/wire"
)

// topology declares the queues and exchanges of one run, all durable, and
// remembers them for removal. After an error it declares nothing more, so a
// scenario declares all that it needs and the run checks err once.
type topology struct {
	ctx       context.Context
	conn      *conn
	progress  *Progress
	queueType string
	prefix    string

	queues, exchanges []string
	err               error
}

func newTopology(ctx context.Context, c *conn, queueType string, progress *Progress) *topology {
	prefix := fmt.Sprintf("bench-%08x", rand.Uint32())
	return &topology{ctx: ctx, conn: c, progress: progress, queueType: queueType, prefix: prefix}
}

// usable is where an interruption takes effect. Abandoning a call instead would
// let a declaration overtake the removal.
func (t *topology) usable() bool {
	if t.err == nil {
		t.err = context.Cause(t.ctx)
	}
	return t.err == nil
}

func (t *topology) call(method wire.Encoder, reply wire.Method) {
	if err := t.conn.call(method.End(), reply); err != nil {
		t.err = fmt.Errorf("waiting for %v: %w", reply, err)
	}
}

func (t *topology) queue(arguments ...message.Field) string {
	name := fmt.Sprintf("%s-q%d", t.prefix, len(t.queues))
	if t.usable() {
		t.queues = append(t.queues, name)
		table := message.NewTable(arguments...).With(field("x-queue-type", message.String(t.queueType)))
		t.call(declareQueue(name, declareDurable, table), wire.QueueDeclareOk)
	}
	return name
}

func (t *topology) exchange(kind string, arguments ...message.Field) string {
	name := fmt.Sprintf("%s-x%d", t.prefix, len(t.exchanges))
	if t.usable() {
		t.exchanges = append(t.exchanges, name)
		t.call(declareExchange(name, kind, message.NewTable(arguments...)), wire.ExchangeDeclareOk)
	}
	return name
}

func (t *topology) bind(queue, exchange, key string) { t.bindBy(queue, exchange, key, message.Table{}) }

func (t *topology) bindBy(queue, exchange, key string, arguments message.Table) {
	if t.usable() {
		t.call(bindQueue(queue, exchange, key, arguments), wire.QueueBindOk)
	}
}

// count returns the number of messages that are ready in a queue.
func (t *topology) count(queue string) (uint64, error) {
	if t.usable() {
		t.call(declareQueue(queue, declarePassive, message.Table{}), wire.QueueDeclareOk)
	}
	t.conn.args.ShortBytes() // the queue's name
	return uint64(t.conn.args.Long()), t.err
}

// remove deletes what was declared, over a new connection because a failed run
// may have lost its own. Exchanges go first, and take their bindings with them.
func (t *topology) remove(broker Broker) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("queues and exchanges named %s-* may be left: %w", t.prefix, err)
		}
	}()
	t.progress.update("cleaning up")
	c, err := broker.dial(context.WithoutCancel(t.ctx))
	if err != nil {
		return err
	}
	defer c.close()
	for _, name := range t.exchanges {
		if err := c.call(request(mainChannel, wire.ExchangeDelete, name).Bits().End(), wire.ExchangeDeleteOk); err != nil {
			return err
		}
	}
	for _, name := range t.queues {
		if err := c.call(request(mainChannel, wire.QueueDelete, name).Bits().End(), wire.QueueDeleteOk); err != nil {
			return err
		}
	}
	return nil
}
