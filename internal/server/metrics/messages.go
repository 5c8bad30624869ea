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
	s.counter("rabbitmq_global_messages_delivered_total", "Deliveries of every kind.", q.Delivered+q.DeliveredAutoAck+q.Got+q.GotAutoAck)
	s.counter("rabbitmq_global_messages_delivered_consume_manual_ack_total", "Deliveries to consumers that ack.", q.Delivered)
	s.counter("rabbitmq_global_messages_delivered_consume_auto_ack_total", "Deliveries to consumers that do not ack.", q.DeliveredAutoAck)
	s.counter("rabbitmq_global_messages_delivered_get_manual_ack_total", "Gets that need an ack.", q.Got)
	s.counter("rabbitmq_global_messages_delivered_get_auto_ack_total", "Gets that need no ack.", q.GotAutoAck)
	s.counter("rabbitmq_global_messages_get_empty_total", "Gets that found nothing.", q.GotEmpty)
	s.counter("rabbitmq_global_messages_redelivered_total", "Deliveries that were not a message's first.", q.Redelivered)
	s.counter("rabbitmq_global_messages_acknowledged_total", "Deliveries that were acked.", q.Acked)
	s.counter("cairnmq_messages_refused_total", "Copies that a full queue refused.", q.Refused)
	s.counter("cairnmq_messages_retried_total", "Requeues that went to wait for a retry.", q.Retried)

	dropped := func(cause string, count int64) {
		s.counter("cairnmq_messages_dropped_total", "Messages that the broker discarded.", count, label{"cause", cause})
	}
	dropped("unroutable", t.UnroutableDropped)
	dropped("scheduled_unroutable", t.ReleasedUnroutable)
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

func (s scrape) vhosts(vhosts []broker.VHostInfo) {
	var queues, consumers int
	for _, v := range vhosts {
		queues, consumers = queues+v.Queues, consumers+v.Consumers
		s.gauge("cairnmq_messages_scheduled", "Messages that wait at an exchange until they are due.", v.Scheduled, label{"vhost", v.Name})
		s.gauge("cairnmq_mqtt_sessions", "MQTT sessions, connected or not.", int64(v.Sessions), label{"vhost", v.Name})
		s.gauge("cairnmq_mqtt_session_messages", "Messages that wait in MQTT sessions, or await their ack.", v.InSessions, label{"vhost", v.Name})
	}
	s.gauge("rabbitmq_queues", "Queues.", int64(queues))
	s.gauge("rabbitmq_consumers", "Consumers.", int64(consumers))
}

func (s scrape) queue(q *broker.QueueInfo) {
	labels := []label{{"vhost", q.VHost}, {"queue", q.Name}}
	s.gauge("rabbitmq_queue_messages", "Messages that are ready, unacked or waiting for a retry.", q.Ready+q.Unacked+q.Delayed, labels...)
	s.gauge("rabbitmq_queue_messages_ready", "Messages that can be delivered.", q.Ready, labels...)
	s.gauge("rabbitmq_queue_messages_ready_bytes", "Size of the ready messages' bodies.", q.ReadyBytes, labels...)
	s.gauge("rabbitmq_queue_messages_unacked", "Deliveries that await an ack.", q.Unacked, labels...)
	s.gauge("rabbitmq_queue_consumers", "Consumers of the queue.", int64(q.Consumers), labels...)
	s.counter("rabbitmq_queue_messages_published_total", "Messages that entered the queue.", q.Totals.Published, labels...)
	s.gauge("cairnmq_queue_messages_delayed", "Messages that wait for a retry.", q.Delayed, labels...)
	s.gauge("cairnmq_queue_messages_held", "Messages that wait for room in the queue.", q.Held, labels...)
	s.gauge("cairnmq_queue_messages_stranded", "Dead letters that wait for a route.", q.Stranded, labels...)
	s.gauge("cairnmq_queue_messages_dead_lettered", "Ready messages that the broker has dead-lettered.", q.DeadLetters, labels...)
	s.gauge("cairnmq_queue_paused", "1 while deliveries are paused.", oneIf(q.Paused), labels...)
}

func (s scrape) groups(q *broker.QueueInfo, groups []broker.GroupInfo) {
	for _, g := range groups {
		labels := []label{{"vhost", q.VHost}, {"queue", q.Name}, {"group", g.Name}}
		s.gauge("cairnmq_stream_group_lag", "Messages from the group's position on, over all partitions.", int64(g.Lag), labels...)
		s.gauge("cairnmq_stream_group_members", "Consumers in the group.", int64(len(g.Members)), labels...)
		s.counter("cairnmq_stream_group_missed_total", "Messages that retention took before the group got them.", int64(g.Missed), labels...)
	}
}
