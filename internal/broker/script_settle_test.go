package broker

import (
	"strings"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/queue"
)

var outcomeOfKey = map[string]queue.Outcome{"ack": queue.Acked, "reject": queue.Discarded, "retry": queue.Failed, "defer": queue.Deferred}

// settleInDetail does what a publish to amq.settle does. With the word then-crash, the power fails at its confirm.
func (s *script) settleInDetail(t *testing.T, c *command) error {
	thenCrash := c.flag("then-crash")
	settlement := queue.Settlement{Outcome: outcomeOfKey[c.words[0]], Error: strings.Trim(c.take("error"), "'")}
	if text := c.take("in"); text != "" {
		var err error
		settlement.Wait, err = time.ParseDuration(text)
		s.must(err)
		settlement.HasWait = true
	}
	batch := s.NewBatch()
	defer batch.End()
	for _, id := range c.words[1:] {
		got := s.unacked[id]
		if got.From == nil {
			t.Fatalf("%s awaits no settlement. So far:\n%s", id, &s.out)
		}
		prepared, err := batch.Prepare(got.From, got.Ref, settlement)
		if err != nil {
			return err
		}
		delete(s.unacked, id)
		batch.Apply(got.From, got.Ref, &prepared)
	}
	s.must(batch.Commit())
	if thenCrash {
		s.restart(true, 0)
		s.consumers, s.unacked = map[string]*collector{}, map[string]Got{}
	}
	return nil
}
