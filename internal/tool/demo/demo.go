// Package demo is a small shop that gives a broker something to show. It is an
// ordinary AMQP client, and all that it leaves on the broker is bounded: every
// queue has a length limit, every delay an end, and every series a name.
package demo

import (
	"context"
	_ "embed"
	"fmt"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Definitions has the shop's topology and policies. The broker must import it before Open.
//
//go:embed definitions.json
var Definitions []byte

const (
	reconnectAfter = 5 * time.Second
	closeTimeout   = time.Second
)

// Shop is a storefront and its workers, each on a connection of its own.
type Shop struct {
	url      string
	stop     context.CancelFunc
	services sync.WaitGroup
}

// A service works on one channel, until that fails or the context ends.
type service func(context.Context, *amqp.Channel) error

// Open fills the broker at url with what some hours of trade would leave, and then keeps it busy until Close.
func Open(url string) (*Shop, error) {
	ctx, stop := context.WithCancel(context.Background())
	s := &Shop{url: url, stop: stop}
	front := newStorefront()
	if err := s.connect(ctx, "seed", front.seed); err != nil {
		stop()
		return nil, fmt.Errorf("cannot open the demo's shop: %w", err)
	}
	s.keepRunning(ctx, "storefront", front.sell)
	for _, w := range workers {
		s.keepRunning(ctx, w.name, w.work)
	}
	return s, nil
}

// Close returns when the shop has no connection left.
func (s *Shop) Close() {
	s.stop()
	s.services.Wait()
}

func (s *Shop) keepRunning(ctx context.Context, name string, run service) {
	s.services.Go(func() {
		for ctx.Err() == nil {
			// Visitors are meant to close connections and delete queues, so a failure is no news.
			_ = s.connect(ctx, name, run)
			pause(ctx, reconnectAfter)
		}
	})
}

func (s *Shop) connect(ctx context.Context, name string, run service) error {
	properties := amqp.NewConnectionProperties()
	properties.SetClientConnectionName(name)
	conn, err := amqp.DialConfig(s.url, amqp.Config{Properties: properties})
	if err != nil {
		return err
	}
	hangUp := func() { _ = conn.CloseDeadline(time.Now().Add(closeTimeout)) }
	defer hangUp()
	// This also frees a service that waits for the broker.
	defer context.AfterFunc(ctx, hangUp)()
	ch, err := conn.Channel()
	if err != nil {
		return err
	}
	return run(ctx, ch)
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
