package shard

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/cairnmq/cairnmq/binding"
	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

const (
	// A Tap that holds so much drops what comes next.
	tapMessages, tapBytes = 8192, 4 << 20
	// Taps fill only half of the share of memory for calls, or slow ones would have the long poll
	// refuse its workers. tapFreeBytes is what each may hold even beyond that.
	tapFreeBytes = 16 << 10
)

// Tap sees the messages that pass an exchange. It holds nothing up,
// and a message that only it sees is unroutable.
type Tap struct {
	actor    *Actor
	exchange *Exchange
	pattern  string
	woken    chan struct{}
	closed   chan struct{}

	mu      sync.Mutex
	seen    []message.Message
	size    int
	dropped int64
	// lent is the size of what Next last returned, which is still being written.
	lent int
}

// taps are those of one exchange. The gate guards them.
type taps struct {
	all     map[*Tap]struct{}
	matcher binding.Matcher[*Tap]
}

// Tap starts to see the messages whose keys match a topic pattern, or with "" all.
func (a *Actor) Tap(exchangeName, pattern string) (*Tap, error) {
	v := a.vhost
	t := &Tap{actor: a, pattern: cmp.Or(pattern, "#"), woken: make(chan struct{}, 1), closed: make(chan struct{})}
	if exchangeName == "" { // what passes it is only for those who may read each queue
		return nil, exchange.ErrDefault
	}
	listening, badPattern := a.JudgeListening(exchangeName, t.pattern), fault.CheckNames(pattern)
	return t, v.shard.Change(func(*Change) error {
		x, err := v.exchanges.Lookup(exchangeName)
		if err != nil {
			return cmp.Or(listening.ExchangeErr(), err)
		}
		if err := cmp.Or(badPattern, listening.Err(x)); err != nil {
			return err
		}
		if !x.Tapped {
			x.Tapped, v.taps[x] = true, taps{map[*Tap]struct{}{}, binding.NewTopic[*Tap]()}
		}
		t.exchange, v.taps[x].all[t] = x, struct{}{}
		return v.taps[x].matcher.Add(binding.Binding[*Tap]{Key: t.pattern, Destination: t})
	})
}

// Close ends the tap, if it has not ended.
func (t *Tap) Close() { t.actor.vhost.shard.Exclusively(func(*Change) { t.remove() }) }

// remove needs the gate exclusively.
func (t *Tap) remove() {
	v := t.actor.vhost
	set := v.taps[t.exchange]
	if _, open := set.all[t]; !open {
		return
	}
	close(t.closed)
	set.matcher.Remove(binding.Binding[*Tap]{Key: t.pattern, Destination: t})
	delete(set.all, t)
	if len(set.all) == 0 {
		t.exchange.Tapped = false
		delete(v.taps, t.exchange)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	v.shard.shares.Calls.Refund(int64(t.size + t.lent))
	t.seen, t.size, t.lent = nil, 0, 0
}

// CloseBarredTaps ends those whose users may no longer have them.
func (v *VHost) CloseBarredTaps() {
	var all []*Tap
	v.shard.View(func() {
		for _, set := range v.taps {
			all = slices.AppendSeq(all, maps.Keys(set.all))
		}
	})
	for _, t := range all {
		if t.actor.JudgeListening(t.exchange.Name, t.pattern).Err(t.exchange) != nil {
			t.Close()
		}
	}
}

// showTaps shows a message to the taps of the exchanges that it has just been routed through.
func (b *Batch) showTaps(a queue.Arrival) {
	for _, x := range b.router.Tapped {
		b.vhost.taps[x].matcher.Match(a.Message, b.keys, &b.taps)
	}
	for _, t := range b.taps.All() {
		t.Accept(b, a)
	}
	b.taps.Reset()
}

// Accept keeps a message for Next, or counts it as dropped. To the publisher it is as if there were no tap.
func (t *Tap) Accept(b *Batch, a queue.Arrival) Acceptance {
	share, size := &b.vhost.shard.shares.Calls, a.Message.Size()
	b.work++
	t.mu.Lock()
	if len(t.seen) < tapMessages && t.size < tapBytes && (t.size+size <= tapFreeBytes || share.Limit == 0 || share.Used() < share.Limit/2) {
		t.seen, t.size = append(t.seen, a.Message), t.size+size
		share.Charge(int64(size))
	} else {
		t.dropped++
		b.vhost.counters.tapsMissed.Add(1)
	}
	t.mu.Unlock()
	select {
	case t.woken <- struct{}{}:
	default:
	}
	return Acceptance{}
}

// Next waits for messages or for ctx to end. It returns them, with how many it
// had no room for after them. It reports false once the tap has ended: its
// exchange was deleted, its user lost the right, or the broker is stopping.
func (t *Tap) Next(ctx context.Context) (seen []message.Message, dropped int64, open bool) {
	t.mu.Lock()
	t.actor.vhost.shard.shares.Calls.Refund(int64(t.lent))
	t.lent = 0
	t.mu.Unlock()
	select {
	case <-t.woken:
	case <-ctx.Done():
	case <-t.closed:
		return nil, 0, false
	case <-*t.actor.vhost.closing.Load():
		return nil, 0, false
	case <-t.actor.vhost.shard.stopBegun:
		return nil, 0, false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	seen, dropped = t.seen, t.dropped
	t.seen, t.size, t.lent, t.dropped = nil, 0, t.size, 0
	return seen, dropped, true
}
