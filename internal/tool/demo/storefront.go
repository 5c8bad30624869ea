package demo

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// storefront makes up the orders.
type storefront struct {
	opened    time.Time
	lastOrder int
}

func newStorefront() *storefront { return &storefront{opened: time.Now(), lastOrder: 1000} }

func (s *storefront) nextOrder() order {
	s.lastOrder++
	return newOrder(s.lastOrder)
}

func (s *storefront) sell(ctx context.Context, ch *amqp.Channel) error {
	if err := ch.Confirm(false); err != nil {
		return err
	}
	for ctx.Err() == nil {
		o := s.nextOrder()
		messages := []message{o.event("placed")}
		if slices.Contains(regulars, o.Customer) {
			messages = append(messages, reminder(o.Customer))
		}
		if o.Number%12 == 0 {
			messages = append(messages, o.timeout())
		}
		if o.Number%30 == 0 { // the customer has clicked twice
			messages = append(messages, o.eventFor("payments", "placed"))
		}
		if o.Number%40 == 0 {
			messages = append(messages, o.label())
		}
		if o.Number%150 == 0 {
			messages = append(messages, o.misspelt())
		}
		if err := send(ch, messages...); err != nil {
			return err
		}
		pause(ctx, around(time.Duration(float64(time.Second)/s.ordersPerSecond())))
	}
	return nil
}

// ordersPerSecond swings between 1 and 11, in a short wave on top of a long one.
func (s *storefront) ordersPerSecond() float64 {
	wave := func(period time.Duration) float64 {
		return math.Sin(2 * math.Pi * float64(time.Since(s.opened)) / float64(period))
	}
	return 6 + 3*wave(50*time.Second) + 2*wave(7*time.Minute)
}

// around returns between a half and one and a half times d.
func around(d time.Duration) time.Duration { return d/2 + rand.N(d) }
