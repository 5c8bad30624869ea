package client_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/cairnmqtest"
	"github.com/cairnmq/cairnmq/client"
)

// newStreamRig returns a rig whose queue is a stream.
func newStreamRig(t *testing.T, url string, stream client.Stream) *rig {
	r := newRig(t, url, client.Queue{})
	r.queue += "/stream"
	stream.Name = r.queue
	must(t, r.Declare(r.ctx, client.Topology{
		Streams:  []client.Stream{stream},
		Bindings: []client.Binding{{Exchange: "amq.direct", Queue: r.queue, Key: r.queue}},
	}))
	return r
}

// read returns the next deliveries, as body@offset.
func (r *rig) read(group string, from client.Position, count int) (got []string) {
	r.t.Helper()
	ctx, stop := context.WithCancel(r.ctx)
	defer stop()
	must(r.t, r.ConsumeStream(ctx, r.queue, group, from, func(_ context.Context, d *client.Delivery) error {
		got = append(got, fmt.Sprintf("%s@%d", d.Body, d.Offset))
		if len(got) == count {
			stop()
		}
		return nil
	}))
	return got
}

func TestAStreamIsReadFromAPositionAndKeptForItsAge(t *testing.T) {
	b := cairnmqtest.Start(t)
	r := newStreamRig(t, b.URL(), client.Stream{MaxAge: time.Hour, MaxBytes: 1 << 20})
	r.send("a", "b")
	b.Advance(40 * time.Minute)
	later := b.Now()
	r.send("c")
	equal(t, "from the first", r.read("", client.First(), 3), []string{"a@0", "b@1", "c@2"})
	equal(t, "from before 1970", r.read("", client.AtTime(time.Time{}), 1), []string{"a@0"})
	equal(t, "from an offset", r.read("", client.AtOffset(1), 2), []string{"b@1", "c@2"})
	equal(t, "from a time", r.read("", client.AtTime(later), 1), []string{"c@2"})
	b.Advance(40 * time.Minute)
	equal(t, "what is kept", r.read("", client.First(), 1), []string{"c@2"})
}

func TestAGroupKeepsEachKeysOrderThroughFailures(t *testing.T) {
	const keys, rounds, members = 8, 3, 3
	r := newStreamRig(t, cairnmqtest.Start(t).URL(), client.Stream{Partitions: 4})
	for i := range keys * rounds {
		must(t, r.Publish(r.ctx, "amq.direct", r.queue, client.Message{PartitionKey: fmt.Sprint(i % keys), Body: []byte{byte(i / keys)}}))
	}
	ctx, stop := context.WithCancel(r.ctx)
	defer stop()
	var mu sync.Mutex
	var arrived sync.WaitGroup
	arrived.Add(members)
	calls, settled, seen, partitions := 0, 0, map[string][]byte{}, map[int]bool{}
	must(t, r.ConsumeStream(ctx, r.queue, "g", client.First(), func(_ context.Context, d *client.Delivery) (err error) {
		mu.Lock()
		defer mu.Unlock()
		calls++
		if calls <= members { // the first wait for each other, so they do run at once
			mu.Unlock()
			arrived.Done()
			arrived.Wait()
			mu.Lock()
		}
		seen[d.PartitionKey], partitions[d.Partition] = append(seen[d.PartitionKey], d.Body...), true
		if d.PartitionKey == "0" && d.Body[0] == 0 && d.DeliveryCount == 1 {
			return errBusy
		} else if d.PartitionKey == "1" {
			err = client.Permanent(errBusy)
		}
		settled++
		if settled == keys*rounds {
			stop()
		}
		return err
	}, client.WithConcurrency(members)))
	for key := range keys {
		want := []byte{0, 1, 2}
		if key == 0 {
			want = slices.Insert(want, 0, 0)
		}
		equal(t, fmt.Sprint("key ", key), seen[fmt.Sprint(key)], want)
	}
	equal(t, "partitions", len(partitions), 4)
}

func TestAKeyThatAlwaysFailsHoldsUpOnlyItsPartition(t *testing.T) {
	const good = 100
	r := newStreamRig(t, cairnmqtest.Start(t).URL(), client.Stream{Partitions: 2})
	for i := range 2 * good { // without keys they alternate between the partitions
		r.send(fmt.Sprint(i))
	}
	ctx, stop := context.WithCancel(r.ctx)
	defer stop()
	handled, failures := 0, 0
	must(t, r.ConsumeStream(ctx, r.queue, "g", client.First(), func(_ context.Context, d *client.Delivery) error {
		if d.Partition == 1 {
			handled++
			return nil
		}
		failures++
		if d.Offset != 0 || d.DeliveryCount != failures {
			t.Errorf("try %d has the offset %d and the count %d", failures, d.Offset, d.DeliveryCount)
		}
		if handled == good && failures >= 3 {
			stop()
		}
		return errBusy
	}))
	must(t, r.ctx.Err())
	// If the member itself waited, or nobody did, the two partitions would take turns.
	if failures > good/2 {
		t.Errorf("%d messages had to wait for %d failures", good, failures)
	}
}

func TestAGroupsHandlerSaysHowLongItsPartitionWaits(t *testing.T) {
	b := cairnmqtest.Start(t)
	r := newStreamRig(t, b.URL(), client.Stream{Partitions: 2})
	r.send("later", "other", "behind", "last")
	ctx, stop := context.WithCancel(r.ctx)
	defer stop()
	bodies, due := make(chan string, 8), b.Now().Add(time.Hour)
	ended := async(func() error {
		return r.ConsumeStream(ctx, r.queue, "g", client.First(), func(_ context.Context, d *client.Delivery) error {
			if d.Partition == 0 && b.Now().Before(due) {
				bodies <- "deferred"
				return client.Defer(time.Hour)
			}
			bodies <- string(d.Body)
			return nil
		})
	})
	equal(t, "at once", []string{await(t, bodies), await(t, bodies), await(t, bodies)}, []string{"deferred", "other", "last"})
	b.Advance(time.Hour)
	equal(t, "an hour later", []string{await(t, bodies), await(t, bodies)}, []string{"later", "behind"})
	stop()
	must(t, await(t, ended))
}

func TestOnlyAGroupGoesOnAfterARestart(t *testing.T) {
	b := cairnmqtest.Start(t)
	r := newStreamRig(t, b.URL(), client.Stream{})
	r.send("before")
	ctx, stop := context.WithCancel(r.ctx)
	defer stop()
	follow := func(group string) (<-chan string, <-chan error) {
		bodies := make(chan string, 8)
		return bodies, async(func() error {
			return r.ConsumeStream(ctx, r.queue, group, client.First(), func(_ context.Context, d *client.Delivery) error {
				bodies <- string(d.Body)
				return nil
			})
		})
	}
	inGroup, memberEnded := follow("g")
	alone, lonerEnded := follow("")
	equal(t, "first", []string{await(t, inGroup), await(t, alone)}, []string{"before", "before"})
	b.Restart()
	wantIs(t, await(t, lonerEnded), client.ErrInterrupted)
	for r.Publish(r.ctx, "", r.queue, text("after")) != nil {
		must(t, r.ctx.Err())
	}
	for await(t, inGroup) != "after" { // the restart may have cut off the ack
	}
	stop()
	must(t, await(t, memberEnded))
}

func TestWithoutAGroupAFailureEndsTheReading(t *testing.T) {
	r := newStreamRig(t, anyBroker(t), client.Stream{})
	r.send("skipped", "fails", "never")
	var got []string
	wantIs(t, r.ConsumeStream(r.ctx, r.queue, "", client.First(), func(_ context.Context, d *client.Delivery) error {
		got = append(got, string(d.Body))
		if d.Offset == 0 {
			return client.Permanent(client.ErrRefused)
		}
		return errBusy
	}), errBusy)
	equal(t, "handled", got, []string{"skipped", "fails"})
}

func TestGroupsAreListedMovedAndDeleted(t *testing.T) {
	r := newStreamRig(t, cairnmqtest.Start(t).URL(), client.Stream{Partitions: 2})
	r.send("a", "b", "c")
	wantGroups := func(want ...client.Group) {
		t.Helper()
		groups, err := r.Groups(r.ctx, r.queue)
		must(t, err)
		equal(t, "groups", groups, append([]client.Group{}, want...))
	}
	for _, name := range []string{"..", "a/b %2F?"} {
		must(t, r.MoveGroup(r.ctx, r.queue, name, client.AtTime(time.Time{})))
		must(t, r.MoveGroup(r.ctx, r.queue, name, client.Next(), 1))
		wantGroups(client.Group{Name: name, Lag: 2, Partitions: []client.Progress{{Lag: 2}, {Offset: 1}}})
		must(t, r.MoveGroup(r.ctx, r.queue, name, client.AtOffset(1), 0, 1))
		equal(t, "read", r.read(name, client.First(), 1), []string{"c@1"})
		wantGroups(client.Group{Name: name, Partitions: []client.Progress{{Offset: 2}, {Offset: 1}}})
		must(t, r.DeleteGroup(r.ctx, r.queue, name))
		wantGroups()
	}
	wantIs(t, r.DeleteGroup(r.ctx, r.queue, "g"), client.ErrNotFound)
	wantIs(t, errOf(r.Groups(r.ctx, "absent")), client.ErrNotFound)
	wantSays(t, r.MoveGroup(r.ctx, r.queue, "g", client.First(), 2), "no partition 2")
}

func TestStreamCallsSayWhatIsWrong(t *testing.T) {
	url := cairnmqtest.Start(t).URL()
	r, foreign := newStreamRig(t, url, client.Stream{}), newStreamRig(t, newProxy(t, url, "cairnmq_product").url, client.Stream{})
	never := func(context.Context, *client.Delivery) error { panic("a delivery") }
	declare := func(r *rig, s client.Stream) error {
		return r.Declare(r.ctx, client.Topology{Streams: []client.Stream{s}})
	}
	wantSays(t, declare(r, client.Stream{Name: "s", MaxAge: -1}), "MaxAge is negative")
	wantSays(t, declare(r, client.Stream{Name: "s", Partitions: 1025}), "x-stream-partitions")
	wantSays(t, r.ConsumeStream(r.ctx, r.queue, "", client.First(), never, client.WithConcurrency(2)), "concurrency")
	wantSays(t, r.ConsumeStream(r.ctx, r.dead, "g", client.First(), never), "only a stream")
	wantIs(t, r.ConsumeStream(r.ctx, "absent", "g", client.First(), never, client.WithConcurrency(2)), client.ErrNotFound)
	wantIs(t, declare(foreign, client.Stream{Name: "s", Partitions: 2}), client.ErrNeedsCairnMQ)
	wantIs(t, foreign.ConsumeStream(r.ctx, foreign.queue, "g", client.First(), never), client.ErrNeedsCairnMQ)
}
