package footprint_test

import (
	"fmt"
	"testing"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

// amongKeys deals messages out to so many keys.
func amongKeys(keys int) func(int) message.Properties {
	return func(i int) message.Properties {
		return persistent.WithHeaders(message.NewTable(text(queue.PartitionKeyHeader, fmt.Sprintf("customer-%d", i%keys))))
	}
}

func TestKeysAreCountedWhereverTheirMessagesWait(t *testing.T) {
	const keys = 20_000
	r := newRig(t)
	r.declare("q", number("x-key-concurrency", 1), text("x-delayed-retry-type", "all"), number("x-delayed-retry-min", 60_000))
	c := r.consume("q", 0)
	r.publish("", "q", keys, 16, amongKeys(keys))
	r.compare("with a message of each key out")
	r.settle(c, queue.Failed, c.takeRefs())
	if heap := r.compare("with each waiting for a retry"); heap > keys*200+fixedTolerance {
		t.Errorf("%d keys take %d KiB", keys, heap>>10)
	}
	r.publish("", "q", 15_000, 16, amongKeys(1500))
	r.compare("with 1,500 of them parked")
	r.purge("q")
	r.compare("after a purge")
}

func TestAFairQueueOfEndlessKeysKeepsToItsShare(t *testing.T) {
	const count = 80_000
	r := newRig(t)
	r.declare("q", message.Field{Name: "x-key-fair", Value: message.Bool(true)})
	r.publish("", "q", count, 16, amongKeys(count))
	r.compare("with more keys than fit")
	if share := &r.broker.Shares().Keys; share.Used() > share.Limit || share.Used() < share.Limit/2 {
		t.Errorf("the keys take %d KiB of %d", share.Used()>>10, share.Limit>>10)
	}
	c := r.consume("q", 0)
	for delivered := 0; delivered < count; {
		r.advance(0)
		refs := c.takeRefs()
		if len(refs) == 0 {
			t.Fatalf("the queue has stopped after %d messages", delivered)
		}
		r.settle(c, queue.Acked, refs)
		delivered += len(refs)
	}
	r.compare("when it has been drained")
}
