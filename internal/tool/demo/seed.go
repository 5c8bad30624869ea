package demo

import (
	"context"
	"errors"

	amqp "github.com/rabbitmq/amqp091-go"
)

// seed leaves on the broker what some hours of trade would have. It must be
// the only client, so that the messages it takes are those it sent.
func (s *storefront) seed(_ context.Context, ch *amqp.Channel) error {
	var past []message
	for range 120 {
		o := s.nextOrder()
		history := o.event("placed")
		history.exchange, history.key = "", "order-history"
		past = append(past, o.timeout(), o.message("", "analytics", "placed"), history)
		if o.Number%20 == 0 {
			past = append(past, o.label())
		}
	}
	if err := send(ch, append(past, s.nextOrder().misspelt())...); err != nil {
		return err
	}
	for range 4 {
		email := s.nextOrder().message("", "emails", "paid")
		email.Expiration = "0"
		err := errors.Join(
			send(ch, email, s.nextOrder().event("placed"), s.nextOrder().message("", "webhooks", "paid")),
			refuseAll(ch, "payments", false),
			// A nack counts towards the delivery limit, but this queue delays only a reject.
			refuseAll(ch, "webhooks", true))
		if err != nil {
			return err
		}
	}
	return nil
}

// refuseAll nacks a queue's messages until it has none.
func refuseAll(ch *amqp.Channel, queue string, requeue bool) error {
	for {
		d, found, err := ch.Get(queue, false)
		if err != nil || !found {
			return err
		}
		if err := d.Nack(false, requeue); err != nil {
			return err
		}
	}
}
