package metrics

import (
	dto "github.com/prometheus/client_model/go"

	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/queue"
)

const gauge, counter = dto.MetricType_GAUGE, dto.MetricType_COUNTER

var vhostFamilies = []family[broker.VHostInfo]{
	{"cairnmq_messages_scheduled", "Messages that wait at an exchange until they are due.", gauge,
		func(v *broker.VHostInfo) int64 { return v.Scheduled }},
	{"cairnmq_scheduled_names", "Scheduled messages that have a name.", gauge,
		func(v *broker.VHostInfo) int64 { return v.Census.Named }},
	{"cairnmq_scheduled_series", "Scheduled messages that recur.", gauge,
		func(v *broker.VHostInfo) int64 { return v.Census.Series }},
	{"cairnmq_scheduled_series_paused", "Recurring messages that are paused.", gauge,
		func(v *broker.VHostInfo) int64 { return v.Census.Paused }},
	{"cairnmq_mqtt_sessions", "MQTT sessions, connected or not.", gauge,
		func(v *broker.VHostInfo) int64 { return int64(v.Sessions) }},
	{"cairnmq_mqtt_session_messages", "Messages that wait in MQTT sessions, or await their ack.", gauge,
		func(v *broker.VHostInfo) int64 { return v.InSessions }},
}

var queueFamilies = []family[broker.QueueInfo]{
	{"rabbitmq_queue_messages", "Messages that are ready, unacked or waiting for a retry.", gauge,
		func(q *broker.QueueInfo) int64 { return q.Ready + q.Unacked + q.Delayed }},
	{"rabbitmq_queue_messages_ready", "Messages that can be delivered.", gauge,
		func(q *broker.QueueInfo) int64 { return q.Ready }},
	{"rabbitmq_queue_messages_ready_bytes", "Size of the ready messages' bodies.", gauge,
		func(q *broker.QueueInfo) int64 { return q.ReadyBytes }},
	{"rabbitmq_queue_messages_unacked", "Deliveries that await an ack.", gauge,
		func(q *broker.QueueInfo) int64 { return q.Unacked }},
	{"rabbitmq_queue_consumers", "Consumers of the queue.", gauge,
		func(q *broker.QueueInfo) int64 { return int64(q.Consumers) }},
	{"rabbitmq_queue_messages_published_total", "Messages that entered the queue.", counter,
		func(q *broker.QueueInfo) int64 { return q.Totals.Published }},
	{"cairnmq_queue_messages_acked_total", "Deliveries that were acked.", counter,
		func(q *broker.QueueInfo) int64 { return q.Totals.Acked }},
	{"cairnmq_queue_messages_retried_total", "Requeues that went to wait for a retry.", counter,
		func(q *broker.QueueInfo) int64 { return q.Totals.Retried }},
	{"cairnmq_queue_dead_letters_total", "Messages that the queue gave up on, with or without a dead-letter exchange.", counter,
		func(q *broker.QueueInfo) int64 { return q.Totals.DeadLettered.Sum() + q.Totals.Dropped.Sum() }},
	{"cairnmq_queue_messages_delayed", "Messages that wait for a retry, or for the end of the queue's delay.", gauge,
		func(q *broker.QueueInfo) int64 { return q.Delayed }},
	{"cairnmq_queue_messages_held", "Messages that wait for room in the queue.", gauge,
		func(q *broker.QueueInfo) int64 { return q.Held }},
	{"cairnmq_queue_messages_scheduled", "Messages that wait at the default exchange until they are due for the queue.", gauge,
		func(q *broker.QueueInfo) int64 { return q.Scheduled }},
	{"cairnmq_queue_messages_stranded", "Dead letters that wait for a route.", gauge,
		func(q *broker.QueueInfo) int64 { return q.Stranded }},
	{"cairnmq_queue_messages_dead_lettered", "Ready messages that the broker has dead-lettered.", gauge,
		func(q *broker.QueueInfo) int64 { return q.DeadLetters }},
	{"cairnmq_queue_oldest_message_age_seconds", "Time since the oldest message entered the queue, whatever its state. 0 for a stream.", gauge,
		func(q *broker.QueueInfo) int64 { return q.OldestAge.Milliseconds() }},
	{"cairnmq_queue_paused", "1 while deliveries are paused.", gauge,
		func(q *broker.QueueInfo) int64 { return oneIf(q.Paused) }},
}

var groupFamilies = []family[broker.GroupInfo]{
	{"cairnmq_stream_group_lag", "Messages from the group's position on, over all partitions.", gauge,
		func(g *broker.GroupInfo) int64 { return int64(g.Lag) }},
	{"cairnmq_stream_group_members", "Consumers in the group.", gauge,
		func(g *broker.GroupInfo) int64 { return int64(len(g.Members)) }},
	{"cairnmq_stream_group_missed_total", "Messages that retention took before the group got them.", counter,
		func(g *broker.GroupInfo) int64 { return int64(g.Missed) }},
}

// objects has the samples of all that clients can make many of.
type objects struct {
	vhosts *table[broker.VHostInfo]
	queues *table[broker.QueueInfo]
	groups *table[broker.GroupInfo]
	jobs   *jobs
}

func newObjects() objects {
	return objects{newTable(vhostFamilies, "vhost"), newTable(queueFamilies, "queue", "vhost"), newTable(groupFamilies, "group", "queue", "vhost"), newJobs()}
}

// readObjects passes over a vhost or a stream that is deleted meanwhile.
func readObjects(b *broker.Broker) objects {
	o := newObjects()
	o.vhosts.startSection()
	for _, name := range b.VHostNames() {
		v, vhostErr := b.VHost(name)
		queues, queuesErr := b.EachQueue(name)
		if vhostErr != nil || queuesErr != nil {
			continue
		}
		o.vhosts.add(name, &v)
		o.queues.startSection(name)
		o.jobs.startVHost(name)
		var q broker.QueueInfo // one for all, since its address escapes
		for q = range queues {
			o.queues.add(q.Name, &q)
			if q.HasJobs() {
				o.jobs.add(&q)
			}
			if q.Type() == queue.TypeStream {
				o.addGroups(b, &q)
			}
		}
	}
	o.jobs.rankKeys(b)
	return o
}

func (o objects) addGroups(b *broker.Broker, stream *broker.QueueInfo) {
	groups, _ := b.GroupSums(stream.VHost, stream.Name)
	o.groups.startSection(stream.Name, stream.VHost)
	for i := range groups {
		o.groups.add(groups[i].Name, &groups[i])
	}
}

// anyTable is a table of whichever kind of object.
type anyTable interface {
	size() int64
	contents() tableContents
	extend(tableContents)
	writeTo(e encoder, wanted func(name string) bool) error
}

func (o objects) tables() []anyTable {
	return []anyTable{o.vhosts, o.queues, o.groups, o.jobs.queues, o.jobs.limits, o.jobs.keys, o.jobs.ranks}
}

func (o objects) size() (bytes int64) {
	for _, t := range o.tables() {
		bytes += t.size()
	}
	return bytes
}

func (o objects) writeTo(e encoder, wanted func(name string) bool) error {
	for _, t := range o.tables() {
		if err := t.writeTo(e, wanted); err != nil {
			return err
		}
	}
	return nil
}
