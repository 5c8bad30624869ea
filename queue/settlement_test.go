package queue_test

import (
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/queue"
)

// A transaction recalls a message long before it commits, and the message may be paged out in between.
func TestASettlementIsStoredWithoutARead(t *testing.T) {
	for text, want := range map[string]string{"": "a (redelivered)", "timeout": "a [timeout] (redelivered)"} {
		r := newRig(t, scriptMemory)
		q := r.declare()
		r.publish(q, persistent, "a")
		d, _ := r.get(q, false)
		r.shed()
		r.change(q, func() {
			if _, resident := q.Recall(d.Ref); resident {
				t.Error("the message is still in memory")
			}
			q.Apply(nil, d.Ref, d.Message, queue.Settlement{Outcome: queue.Deferred, Wait: time.Hour, HasWait: true, Error: text}, r.now)
		})
		r.restart(false)
		r.wait(time.Hour - 1)
		if counts := q.Counts(); counts != (queue.Counts{Delayed: 1}) {
			t.Fatalf("with the error %q, just before its time the queue has %+v", text, counts)
		}
		r.wait(1)
		if d, _ = r.get(q, false); describe(d) != want {
			t.Errorf("got %s, want %s", describe(d), want)
		}
	}
}
