package mqttsession

import (
	"time"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/schedule"
	"github.com/cairnmq/cairnmq/internal/shard"
)

// Will is a message to publish for a client that has gone without a word.
type Will struct {
	Message message.Message
	Delay   time.Duration
}

func (w *Will) weight() int64 {
	if w == nil {
		return 0
	}
	return int64(w.Message.Size())
}

// checkWill refuses a will that could not be published now.
func checkWill(b *shard.Batch, will *Will) error {
	if will == nil {
		return nil
	}
	// A will is published inside a change, where what waits under a name cannot be read.
	if schedule.NameIn(will.Message) != "" {
		return fault.Precondition.Errorf("a will cannot have the property '%s'", schedule.NameHeader)
	}
	defer b.End()
	b.Screen(will.Message)
	return b.Check(will.Message)
}

// screenWill readies a batch to publish the will that a client id has now, without matching a slow pattern inside the gate.
func (r *Registry) screenWill(b *shard.Batch, clientID string) {
	var will *Will
	r.shard.View(func() {
		if s := r.sessions[clientID]; s != nil {
			will = s.will
		}
	})
	if will != nil {
		b.Screen(will.Message)
		b.End() // The caller is about to take the gate exclusively.
	}
}

func (s *session) setWill(will *Will) {
	s.registry.charge(will.weight() - s.will.weight())
	s.will = will
}

func (s *session) takeWill(now int64, ending bool) (due *Will) {
	if ending || s.nextDue() <= now {
		due = s.will
		s.setWill(nil)
	}
	return due
}

// publishWill is a part of the change that took the will, so that a crash cannot fall between the two.
func (s *session) publishWill(c *shard.Change, b *shard.Batch, will *Will) {
	if will == nil {
		return
	}
	c.Within(b, func() {
		if _, err := s.publish(b, will.Message); err != nil {
			c.Outside(func() { s.registry.log.Warn().Str("client_id", s.clientID()).Err(err).Msg("a will was not published") })
		}
	})
}
