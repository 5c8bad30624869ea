package shard

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/store"
)

// Most tests of the data plane are in package broker, where there are definitions and restarts.

func newVHost(t *testing.T) (v *VHost) {
	s, _, err := Open(Options{Store: store.Options{Dir: "data", FS: store.NewMemoryFS(), PagingBudget: 1 << 20, MemTableSize: 1 << 20}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(func(*Change) {}); err != nil {
			t.Error(err)
		}
	})
	s.Exclusively(func(c *Change) { v = c.NewVHost(c.NewID(), "/", nil) })
	return v
}

func TestTheLongestHoldOfAnyKindIsKeptForAMinuteOrSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := newVHost(t)
		s := v.shard
		want := func(longest time.Duration) {
			t.Helper()
			if got := s.LongestHold(); got != longest {
				t.Fatalf("the longest hold is %v, want %v", got, longest)
			}
		}
		s.View(func() { time.Sleep(time.Millisecond) })
		want(time.Millisecond)
		batch := v.NewBatch()
		batch.Enter()
		time.Sleep(2 * time.Millisecond)
		batch.End()
		want(2 * time.Millisecond)
		s.Exclusively(func(*Change) { time.Sleep(3 * time.Millisecond) })
		time.Sleep(time.Minute)
		s.View(func() { time.Sleep(time.Millisecond) })
		want(3 * time.Millisecond)
		time.Sleep(30 * time.Second)
		want(time.Millisecond)
	})
}

func TestEffectsRunWhenTheGateIsFree(t *testing.T) {
	s := newVHost(t).shard
	ran := false
	s.Exclusively(func(c *Change) {
		c.Outside(func() { s.View(func() { ran = true }) })
	})
	if !ran {
		t.Error("the effect has not run")
	}
}

func TestScreenLeavesTheGateOnlyToBacktrack(t *testing.T) {
	v := newVHost(t)
	directory := access.NewDirectory()
	edit := directory.Edit()
	edit.Grant("plain", "/", access.Patterns{access.Write: "^amq"})
	edit.Grant("names", "/", access.Patterns{access.Write: "^(?!secret)"})
	edit.Grant("keys", "/", access.Patterns{access.Write: ".*"})
	edit.Narrow("keys", "/", "amq.topic", access.Patterns{access.Write: "^(?!secret)"})
	edit.Finish()(func() {})

	first, second := message.New("amq.topic", "a", message.Properties{}, ""), message.New("amq.topic", "b", message.Properties{}, "")
	for user, want := range map[string][3]bool{"plain": {}, "names": {true, false, false}, "keys": {true, false, true}} {
		batch := v.NewActor(directory.Account(user, "/")).NewBatch()
		var left [3]bool
		for i, m := range []message.Message{first, first, second} {
			batch.Enter()
			batch.Screen(m)
			left[i] = !batch.open
			if _, err := batch.Publish(m, false); err != nil {
				t.Error(err)
			}
		}
		batch.End()
		if left != want {
			t.Errorf("%s left the gate %v, want %v", user, left, want)
		}
	}
}
