package storage

import (
	"bytes"
	"strconv"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

// backlogLength makes about 100 MiB, far more than the broker keeps in memory
// under its lowest limit.
const backlogLength = 20_000

// backlogEntry is a message's place in the backlog, from which all else about
// it follows. The divisors share no factor, so every combination occurs.
type backlogEntry int

func (e backlogEntry) isPersistent() bool { return e%3 != 0 }
func (e backlogEntry) isFannedOut() bool  { return e%5 == 0 }

func (e backlogEntry) body() []byte {
	if e%1999 == 0 {
		return harness.Noise(int(e), 1<<20+int(e)*100)
	}
	return harness.Noise(int(e), int(e)*31%8192)
}

func TestBacklogLargerThanMemoryComesBackWholeAndInOrder(t *testing.T) {
	harness.Each(t, map[string]bool{"at once": false, "after a restart": true}, func(t *testing.T, restart bool) {
		c := harness.Private(t, "--memory-limit", "128MiB").Connect(t)
		exchange := c.Exchange("direct")
		everything, second := c.BoundQueue(exchange, "one", "all"), c.BoundQueue(exchange, "all")
		fleeting := c.QueueWith(harness.Traits{Transient: true})
		c.Bind(fleeting, exchange, "all")
		fillBacklog(c, exchange)

		if restart {
			c.Restart(syscall.SIGTERM)
		} else {
			wantBacklog(c, fleeting, backlogEntry.isFannedOut)
		}
		kept := func(e backlogEntry) bool { return e.isPersistent() || !restart }
		wantBacklog(c, everything, kept)
		wantBacklog(c, second, func(e backlogEntry) bool { return kept(e) && e.isFannedOut() })
	})
}

func fillBacklog(c *harness.Client, exchange string) {
	const window = 500
	var confirms []*amqp.DeferredConfirmation
	for e := range backlogEntry(backlogLength) {
		key, msg := "one", amqp.Publishing{MessageId: strconv.Itoa(int(e)), Body: e.body()}
		if e.isFannedOut() {
			key = "all"
		}
		if e.isPersistent() {
			msg.DeliveryMode = amqp.Persistent
		}
		confirm, err := c.PublishWithDeferredConfirm(exchange, key, false, false, msg)
		c.Must(err)
		confirms = append(confirms, confirm)
		if len(confirms) > window {
			c.WantConfirmed(confirms[0])
			confirms = confirms[1:]
		}
	}
	for _, confirm := range confirms {
		c.WantConfirmed(confirm)
	}
}

func wantBacklog(c *harness.Client, queue string, holds func(backlogEntry) bool) {
	var want []backlogEntry
	for e := range backlogEntry(backlogLength) {
		if holds(e) {
			want = append(want, e)
		}
	}
	harness.Equal(c.T, "ready", c.Inspect(queue).Messages, len(want))
	c.Prefetch(200)
	subscription := c.MustConsume(queue)
	for _, e := range want {
		d := harness.Receive(c.T, subscription.Deliveries)
		if d.MessageId != strconv.Itoa(int(e)) || !bytes.Equal(d.Body, e.body()) {
			c.T.Fatalf("got message %s of %d bytes, want %d with the %d bytes sent", d.MessageId, len(d.Body), e, len(e.body()))
		}
		c.Must(d.Ack(false))
	}
	c.Send(queue, "end")
	subscription.Want("end")
}
