package demo

import (
	"context"
	"errors"

	amqp "github.com/rabbitmq/amqp091-go"
)

// seed leaves on the broker what some hours of trade would have. It must be
// the only client, so that the messages it takes are those it sent.
func (s *storefront) seed(_ context.Context, ch *amqp.Channel) error {
	past := recurringJobs()
	for _, customer := range regulars {
		past = append(past, reminder(customer))
	}
	for range 120 {
		o := s.nextOrder()
		past = append(past, o.timeout(), o.message("", "analytics", "placed"), o.eventFor("order-history", "placed"))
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
			failAll(ch, "payments", "reject", cardDeclined),
			failAll(ch, "webhooks", "retry", receiverDown))
		if err != nil {
			return err
		}
	}
	return send(ch, s.rush()...)
}

// rush leaves one customer's webhooks waiting for each other, and emails waiting for their rate.
func (s *storefront) rush() (messages []message) {
	for i := range 60 {
		o := s.nextOrder()
		messages = append(messages, o.eventFor("emails", "paid"))
		if i%3 == 0 {
			o.Customer = regulars[0]
			messages = append(messages, o.eventFor("webhooks", "paid"))
		}
	}
	return messages
}

// failAll fails on a queue's messages until it has none.
func failAll(ch *amqp.Channel, queue, outcome, reason string) error {
	for {
		d, found, err := ch.Get(queue, false)
		if err != nil || !found {
			return err
		}
		failure := settlement(d, outcome, reason)
		if outcome == "retry" {
			failure.Headers["x-retry-in"] = 0 // in place of the queue's back-off
		}
		if err := send(ch, failure); err != nil {
			return err
		}
	}
}
