package broker

import (
	"context"
	"errors"
	"sync"

	"github.com/cairnmq/cairnmq/internal/base/fault"
)

// A session of the long poll, of SQS or of the API is not attached, and needs no closing. So that a move
// can still wait for the last of them, whoever opens one in a cluster does so within a visit.

type visits struct {
	mu   sync.Mutex
	open map[*visit]struct{}
}

type visit struct {
	vhost  string
	cancel context.CancelCauseFunc
}

// Visit keeps a vhost from being copied to another shard until leave is called. The context ends if the move
// has waited long enough. The error is a fault.Unavailable if the vhost is closed, or is in another shard.
//
// A caller that cannot tell the vhost gives "", which stands for any.
func (b *Broker) Visit(ctx context.Context, vhost string) (_ context.Context, leave func(), _ error) {
	ctx, cancel := context.WithCancelCause(ctx)
	v, all := &visit{vhost, cancel}, &b.visits
	all.mu.Lock()
	if all.open == nil {
		all.open = map[*visit]struct{}{}
	}
	all.open[v] = struct{}{}
	all.mu.Unlock()
	leave = func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		delete(all.open, v)
		cancel(nil)
	}
	// A move closes the vhost and then looks for visits, so one of the two sees the other.
	if err := b.CheckServed(vhost); err != nil {
		leave()
		return nil, nil, err
	}
	return ctx, leave, nil
}

// CheckServed returns a fault.Unavailable if a vhost is closed, or is in another shard. One that does not exist passes.
func (b *Broker) CheckServed(vhost string) error {
	v, err := b.vhost(vhost)
	if errors.Is(err, fault.Unavailable) || err == nil && v.plane.Closed() {
		return errElsewhere(vhost)
	}
	return nil
}

// any reports whether a vhost may have a visit, and ends their contexts if asked to.
func (all *visits) any(vhost string, cancel bool) (found bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for v := range all.open {
		if v.vhost != vhost && v.vhost != "" {
			continue
		}
		found = true
		if cancel {
			v.cancel(errElsewhere(vhost))
		}
	}
	return found
}
