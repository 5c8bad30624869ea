package queue_test

import (
	"flag"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

var walkSeeds = flag.Int("walk.seeds", 16, "how many seeds of walks beside parking to run")

// racingWalk has a queue sort, park, deliver, page out and take new messages between the holds of one Iterator.
type racingWalk struct {
	*rig
	random *rand.Rand
	queue  *rigQueue
	keys   int
	// published is the last id. A message's key is its id modulo keys.
	published int
	delivered map[int]bool
}

func TestAnIteratorComesToEachMessageOnceWhileTheQueueParks(t *testing.T) {
	for seed := range uint64(*walkSeeds) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			w := &racingWalk{rig: newRig(t, 256<<20), random: rand.New(rand.NewPCG(seed, 1)), delivered: map[int]bool{}}
			w.keys, w.queue = pick(w.random, 1, 5, 40, 300), w.declare()
			w.publishSome(pick(w.random, 400, 3000))
			if seed%4 == 3 {
				w.turnKeysOn()
				w.rest()
				w.restart(false)
			}
			w.check(seed%8 != 0)
		})
	}
}

func (w *racingWalk) publishSome(count int) {
	w.change(w.queue, func() {
		for range count {
			w.published++
			key := message.Field{Name: queue.PartitionKeyHeader, Value: message.Int(int64(w.published % w.keys))}
			body := strconv.Itoa(w.published) + strings.Repeat(" ", pick(w.random, 0, 600))
			w.queue.Enqueue(queue.Arrival{Message: message.New("", "q", persistent.WithHeaders(message.NewTable(key)), body)}, w.now, &w.queue.effects)
		}
	})
}

func (w *racingWalk) turnKeysOn() {
	q, policy := w.queue, message.NewTable(number("key-concurrency", 1))
	q.settings = q.spec.Settings(policy)
	w.change(q, func() { q.Configure(q.spec, policy, w.now) })
}

func (w *racingWalk) disturb() {
	switch n := w.random.IntN(100); {
	case n < 15:
		w.turnKeysOn()
	case n < 30:
		w.work(w.queue)
	case n < 35:
		w.shed()
	case n < 40:
		w.publishSome(20)
	case n < 50:
		for range pick(w.random, 1, 60) {
			if d, found := w.get(w.queue, false); found {
				w.delivered[idOf(d.Message)] = true
			}
		}
	}
}

// check removes two of every three messages, or without toChange only looks.
func (w *racingWalk) check(toChange bool) {
	q, count := w.queue, w.published
	seen, removed, lastOfKey := map[int]bool{}, map[int]bool{}, map[int]int{}
	note := func(one *queue.Seen) (id int) {
		id = idOf(one.Message)
		if seen[id] || id > count || toChange && id < lastOfKey[id%w.keys] {
			w.t.Fatalf("came to %d of %d after %d; seen before: %t", id, count, lastOfKey[id%w.keys], seen[id])
		}
		seen[id], lastOfKey[id%w.keys] = true, id
		return id
	}
	w.walk(q, queue.Walk{ToChange: toChange}, func(iterator *queue.Iterator, run []queue.Seen) {
		w.disturb()
		if !toChange {
			for i := range run {
				note(&run[i])
			}
			return
		}
		w.ifPresent(q, iterator, run, func(one *queue.Seen) {
			if id := note(one); id%3 != 0 {
				q.Remove(iterator, one)
				removed[id] = true
			}
		})
		w.disturb()
	})
	var want, left []int
	for id := 1; id <= w.published; id++ {
		if id <= count && !seen[id] && !w.delivered[id] || removed[id] && w.delivered[id] {
			w.t.Fatalf("%d was seen: %t, removed: %t, delivered: %t", id, seen[id], removed[id], w.delivered[id])
		}
		if !removed[id] {
			want = append(want, id)
		}
	}
	w.restart(false)
	for _, one := range w.browse(q) {
		left = append(left, idOf(one.Message))
	}
	slices.Sort(left)
	if !slices.Equal(left, want) {
		w.t.Fatalf("a restart has %d messages, want %d", len(left), len(want))
	}
}
