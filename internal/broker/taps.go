package broker

import (
	"cmp"
	"context"
	"sync"

	"github.com/cairnmq/cairnmq/binding"
	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

// A Tap that holds so much drops what comes next.
const tapMessages, tapBytes = 8192, 4 << 20

// Tap sees the messages that pass an exchange. It is no destination: it holds
// nothing up, and a message that only it sees is unroutable.
type Tap struct {
	session  *Session
	exchange *exchangeNode
	pattern  string
	woken    chan struct{}
	closed   chan struct{}

	mu      sync.Mutex
	seen    []message.Message
	size    int
	dropped int64
}

// taps are those of one exchange. The gate guards them.
type taps struct {
	all     map[*Tap]struct{}
	matcher binding.Matcher[*Tap]
}

// Tap starts to see the messages whose keys match a topic pattern, or with "" all.
func (s *Session) Tap(exchangeName, pattern string) (*Tap, error) {
	v := s.vhost
	t := &Tap{session: s, pattern: cmp.Or(pattern, "#"), woken: make(chan struct{}, 1), closed: make(chan struct{})}
	if exchangeName == "" { // what passes it is only for those who may read each queue
		return nil, exchange.ErrDefault
	}
	return t, v.change(func() (err error) {
		if t.exchange, err = v.exchanges.Lookup(exchangeName); err != nil {
			return firstError(s.allow(read, "exchange", exchangeName), err)
		}
		if err := firstError(checkNames(pattern), s.allowListening(t.exchange, t.pattern)); err != nil {
			return err
		}
		if !t.exchange.Tapped {
			t.exchange.Tapped, v.taps[t.exchange] = true, taps{map[*Tap]struct{}{}, binding.NewTopic[*Tap]()}
		}
		v.taps[t.exchange].all[t] = struct{}{}
		return v.taps[t.exchange].matcher.Add(binding.Binding[*Tap]{Key: t.pattern, Destination: t})
	})
}

// Close ends the tap, if it has not ended.
func (t *Tap) Close() {
	gate := &t.session.vhost.store.Gate
	gate.Lock()
	defer gate.Unlock()
	t.remove()
}

func (t *Tap) remove() {
	v := t.session.vhost
	set := v.taps[t.exchange]
	if _, open := set.all[t]; !open {
		return
	}
	close(t.closed)
	set.matcher.Remove(binding.Binding[*Tap]{Key: t.pattern, Destination: t})
	if delete(set.all, t); len(set.all) == 0 {
		t.exchange.Tapped = false
		delete(v.taps, t.exchange)
	}
}

// enforceTaps ends those whose users may no longer have them.
func (v *vhost) enforceTaps() {
	for x, set := range v.taps {
		for t := range set.all {
			if t.session.allowListening(x, t.pattern) != nil {
				t.remove()
			}
		}
	}
}

// showTaps shows a message to the taps of the exchanges that it has just been routed through.
func (b *Batch) showTaps(m message.Message) {
	for _, x := range b.router.Tapped {
		b.vhost.taps[x].matcher.Match(m, b.keys, &b.taps)
	}
	for _, t := range b.taps.All() {
		t.mu.Lock()
		if len(t.seen) < tapMessages && t.size < tapBytes {
			t.seen, t.size = append(t.seen, m), t.size+m.Size()
		} else {
			t.dropped++
			b.vhost.counters.tapsMissed.Add(1)
		}
		t.mu.Unlock()
		select {
		case t.woken <- struct{}{}:
		default:
		}
	}
	b.taps.Reset()
}

// Next waits for messages or for ctx to end. It returns them, with how many it
// had no room for after them. It reports false once the tap has ended: its
// exchange was deleted, its user lost the right, or the broker is stopping.
func (t *Tap) Next(ctx context.Context) (seen []message.Message, dropped int64, open bool) {
	select {
	case <-t.woken:
	case <-ctx.Done():
	case <-t.closed:
		return nil, 0, false
	case <-t.session.vhost.stopBegun:
		return nil, 0, false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	seen, dropped = t.seen, t.dropped
	t.seen, t.size, t.dropped = nil, 0, 0
	return seen, dropped, true
}
