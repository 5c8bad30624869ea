package broker

import (
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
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

func (sub *subscriber) setWill(will *Will) {
	sub.vhost.weight += will.weight() - sub.will.weight()
	sub.will = will
}

func (sub *subscriber) takeWill(now int64, ending bool) (due *Will) {
	if ending || sub.nextDue() <= now {
		due = sub.will
		sub.setWill(nil)
	}
	return due
}

// publishWill needs the exclusive hold of the gate that took the will, so that a
// crash cannot fall between the two. The caller flushes the batch once outside.
func (b *Batch) publishWill(will *Will, now int64) {
	if will == nil {
		return
	}
	b.open, b.now = true, now
	_, err := b.publishTopic(will.Message, b.session.clientID)
	if b.finish(); err != nil {
		b.vhost.log.Warn().Str("client_id", b.session.clientID).Err(err).Msg("a will was not published")
	}
}
