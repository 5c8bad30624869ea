package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// parkingTime is how long a receive is given to reach the queue, before its message is published.
const parkingTime = 3 * time.Millisecond

// timeWakes returns, for each of so many messages, the time from its publish until a parked receive has returned it.
// They are published over AMQP, so that the way in is the same for both protocols.
func timeWakes(ctx context.Context, q queue, amqpURL, name string, count int) (late []time.Duration, _ error) {
	conn, err := amqp.Dial(amqpURL)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	channel, err := conn.Channel()
	if err != nil {
		return nil, err
	}
	for number := range count {
		var start time.Time
		body, published := bodyOf(number), make(chan error, 1)
		time.AfterFunc(parkingTime, func() {
			start = time.Now()
			published <- channel.Publish("", name, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(body)})
		})
		bodies, handles, err := q.receive(ctx, 1)
		end := time.Now()
		if err := errors.Join(err, <-published); err != nil {
			return nil, err
		}
		if !slices.Equal(bodies, []string{body}) {
			return nil, fmt.Errorf("a receive got %.40q in place of message %d", bodies, number)
		}
		if err := q.remove(ctx, handles); err != nil {
			return nil, err
		}
		late = append(late, end.Sub(start))
	}
	return late, nil
}
