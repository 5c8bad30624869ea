package broker

import (
	"slices"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

func TestAStepBackOfTheClockHidesNothingFromABrowse(t *testing.T) {
	r := newRig(t, tinyBudget)
	r.declare("q")
	shortLived := persistent.WithText(message.Expiration, "1000")
	r.send(message.New("", "q", persistent, "head"))
	r.send(message.New("", "q", shortLived, "expired"))
	r.advance(time.Second)
	r.advance(-time.Minute)
	r.send(message.New("", "q", shortLived, "alive"))
	r.quiesce()
	r.wantReady("q", 10, "head", "alive")
}

func TestAStepBackOfTheClockHoldsUpNoStrandedLetter(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.declare("q", deadLettersTo("dead", "x-dead-letter-strategy", "at-least-once", "x-message-ttl", 0)...)
	r.send(message.New("", "q", persistent, "a"))
	r.declare("unrelated") // which starts a pass
	r.quiesce()
	r.advance(-time.Hour)
	r.declare("dead")
	if got := idsOf(r.drainAtRest("dead")); !slices.Equal(got, []string{"a"}) {
		t.Fatalf("the dead letters are %v", got)
	}
}
