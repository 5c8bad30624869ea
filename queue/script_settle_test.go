package queue_test

import (
	"time"

	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

var outcomeOfKey = map[string]queue.Outcome{"ack": queue.Acked, "reject": queue.Discarded, "retry": queue.Failed, "defer": queue.Deferred}

// settleInDetail applies a settlement to a delivery or a lease, and reads its message first if it has to.
func (s *script) settleInDetail(c command) {
	q, name := s.queue, c.words[1]
	settlement := queue.Settlement{Outcome: outcomeOfKey[c.words[0]], HasWait: c.has("in"), Error: c.options["error"]}
	if settlement.HasWait {
		var err error
		settlement.Wait, err = time.ParseDuration(c.options["in"])
		s.must(err)
	}
	for progress := queue.AwaitDisk; progress == queue.AwaitDisk; s.work(q) {
		s.change(q, func() {
			if id, leased := s.leases[name]; leased {
				progress = q.ApplyToLease(id, settlement, s.now)
			} else if m, resident := q.Recall(s.unacked[name].ref); resident {
				q.Apply(s.unacked[name].consumer, s.unacked[name].ref, m, settlement, s.now)
				progress = queue.GoOn
			}
		})
		if progress == queue.Finished {
			s.printf("the lease of %s is over", name)
		}
	}
}

// withLastError shows a message by its body, and its last error if it has one.
func withLastError(m message.Message) string {
	if text, found := m.Headers().Get(dlx.LastErrorHeader).Text(); found {
		return m.Body() + " [" + text + "]"
	}
	return m.Body()
}
