package metrics

import "github.com/cairnmq/cairnmq/internal/broker"

func (s scrape) totals(t broker.Totals) {
	q := t.Queues
	s.counter("rabbitmq_connections_opened_total", "Connections that were opened.", t.ConnectionsOpened)
	s.counter("rabbitmq_global_messages_received_total", "Messages that were published.", t.Received)
	s.counter("rabbitmq_global_messages_confirmed_total", "Publishes that were confirmed.", t.Confirmed)
	s.counter("rabbitmq_global_messages_routed_total", "Copies that entered a queue.", q.Published)
	s.counter("rabbitmq_global_messages_unroutable_dropped_total", "Publishes that matched no queue and were dropped.", t.UnroutableDropped)
	s.counter("rabbitmq_global_messages_unroutable_returned_total", "Mandatory publishes that matched no queue.", t.UnroutableReturned)
	// RabbitMQ's alerts go by the older names of those two.
	s.counter("rabbitmq_channel_messages_unroutable_dropped_total", "Publishes that matched no queue and were dropped.", t.UnroutableDropped)
	s.counter("rabbitmq_channel_messages_unroutable_returned_total", "Mandatory publishes that matched no queue.", t.UnroutableReturned)
	s.counter("rabbitmq_global_messages_delivered_total", "Deliveries of every kind.", q.Delivered+q.DeliveredAutoAck+q.Got+q.GotAutoAck)
	s.counter("rabbitmq_global_messages_delivered_consume_manual_ack_total", "Deliveries to consumers that ack.", q.Delivered)
	s.counter("rabbitmq_global_messages_delivered_consume_auto_ack_total", "Deliveries to consumers that do not ack.", q.DeliveredAutoAck)
	s.counter("rabbitmq_global_messages_delivered_get_manual_ack_total", "Gets that need an ack.", q.Got)
	s.counter("rabbitmq_global_messages_delivered_get_auto_ack_total", "Gets that need no ack.", q.GotAutoAck)
	s.counter("rabbitmq_global_messages_get_empty_total", "Gets that found nothing.", q.GotEmpty)
	s.counter("rabbitmq_global_messages_redelivered_total", "Deliveries that were not a message's first.", q.Redelivered)
	s.counter("rabbitmq_global_messages_acknowledged_total", "Deliveries that were acked.", q.Acked)
	s.counter("cairnmq_messages_refused_total", "Copies that a full queue refused.", q.Refused)
	s.counter("cairnmq_repeats_dropped_total", "Copies that were not queued, because their id had been seen.", q.Repeats)
	s.counter("cairnmq_messages_retried_total", "Requeues that went to wait for a retry.", q.Retried)
	s.counter("cairnmq_scheduled_replaced_total", "Publishes that replaced or renewed the message that waited under their name.", t.Names.Replaced)
	s.counter("cairnmq_scheduled_kept_total", "Publishes that were dropped to keep the message that waited under their name.", t.Names.Kept)
	s.counter("cairnmq_scheduled_runs_total", "Runs of recurring messages, with or without a route.", t.Names.Runs)
	s.counter("cairnmq_scheduled_misses_total", "Times that a recurring message passed over one or more runs.", t.Names.Missed)

	dropped := func(cause string, count int64) {
		s.counter("cairnmq_messages_dropped_total", "Messages that the broker discarded.", count, label{"cause", cause})
	}
	dropped("unroutable", t.UnroutableDropped)
	dropped("scheduled_unroutable", t.ReleasedUnroutable)
	dropped("run_unroutable", t.Names.RunsUnroutable)
	dropped("dead_letter_undeliverable", t.DeadLettersDropped)
	dropped("slow_subscriber", q.Missed)
	dropped("absent_subscriber", q.Absent)
	dropped("session_ended", q.Abandoned)
	dropped("slow_tail", t.TapsMissed)
	// RabbitMQ counts a death as dead-lettering even if there is no exchange for it.
	died := func(reason string, withExchange, without int64) {
		s.counter("rabbitmq_global_messages_dead_lettered_"+reason+"_total", "Messages that a queue gave up on for this reason.", withExchange+without)
		dropped(reason, without)
	}
	died("rejected", q.DeadLettered.Rejected, q.Dropped.Rejected)
	died("expired", q.DeadLettered.Expired, q.Dropped.Expired)
	died("maxlen", q.DeadLettered.MaxLen, q.Dropped.MaxLen)
	died("delivery_limit", q.DeadLettered.DeliveryLimit, q.Dropped.DeliveryLimit)
}

func (s scrape) churn(c broker.Churn, sum broker.VHostInfo) {
	s.counter("rabbitmq_connections_closed_total", "Connections that were closed.", c.ConnectionsClosed)
	s.counter("rabbitmq_channels_opened_total", "Channels that were opened.", c.ChannelsOpened)
	s.counter("rabbitmq_channels_closed_total", "Channels that were closed.", c.ChannelsClosed)
	s.counter("rabbitmq_queues_declared_total", "Declarations of queues, new or not.", c.QueuesDeclared)
	s.counter("rabbitmq_queues_created_total", "Queues that were created, or found at the start.", int64(sum.Queues)+sum.Totals.QueuesDeleted)
	s.counter("rabbitmq_queues_deleted_total", "Queues that were deleted.", sum.Totals.QueuesDeleted)
}
