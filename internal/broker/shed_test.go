package broker

import (
	"errors"
	"testing"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

func TestAMessageThatIsReadForAGetIsNotShedFirst(t *testing.T) {
	const count, turnsPerGet = 50, 10
	r := newRig(t, tinyBudget)
	r.declare("q")
	for range count {
		r.send(message.New("", "q", persistent, "a"))
	}
	r.quiesce()
	before := r.broker.shard.Tasks().Drain()
	for range count {
		r.get("q")
		r.quiesce()
	}
	if turns := r.broker.shard.Tasks().Drain() - before; turns > count*turnsPerGet {
		t.Fatalf("%d gets took %d turns in the background", count, turns)
	}
}

func TestSheddingComesToRestWhenTheStoreHasFailed(t *testing.T) {
	r := newRig(t, tinyBudget)
	r.declare("q")
	r.broker.shard.Store().Fail(errors.New("the disk is gone"))
	if _, err := r.publish(message.New("", "q", persistent, "a")); err == nil {
		t.Fatal("the publish was confirmed")
	}
	// The message can never be written, so never be freed. A shedder that kept trying would hang this.
	if err := r.broker.Quiesce(); err == nil {
		t.Fatal("the failure was not reported")
	}
}
