package harness

import amqp "github.com/rabbitmq/amqp091-go"

// SendKeyed publishes messages that all have one key.
func (c *Client) SendKeyed(queue, key string, bodies ...string) {
	c.T.Helper()
	for _, body := range bodies {
		c.MustPublish("", queue, Headed(body, amqp.Table{"x-partition-key": key}))
	}
}

// RejectWithError dead-letters a queue's next message by amq.settle, with the cause of its failure.
func (c *Client) RejectWithError(queue, cause string) {
	c.T.Helper()
	tag := int64(c.MustGet(queue).DeliveryTag)
	c.MustPublish("amq.settle", "reject", amqp.Publishing{Headers: amqp.Table{"x-delivery-tag": tag, "x-error": cause}})
}

// BlockKeys declares a queue in which one key waits for a retry, with 3 messages behind it, and another for an ack, with 2.
func (c *Client) BlockKeys(queue, failing, busy string) {
	c.T.Helper()
	c.Must(c.DeclareQueue(queue, Traits{Args: amqp.Table{"x-key-concurrency": 1, "x-delayed-retry-type": "all", "x-delayed-retry-min": HourMillis}}))
	c.SendKeyed(queue, failing, "f1", "f2", "f3", "f4")
	c.SendKeyed(queue, busy, "b1", "b2", "b3")
	consumer := c.MustConsume(queue)
	c.Must(consumer.Want("f1").Reject(true))
	consumer.Want("b1")
}
