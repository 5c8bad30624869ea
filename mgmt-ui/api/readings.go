package api

import (
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/queue"
)

// measure is one of the numbers that are sampled.
type measure int

const (
	// These rise and fall.
	messages measure = iota
	ready
	unacked
	inStreams // of a vhost or the node: the part of ready that streams keep
	// From here on they count events. Of an exchange or a connection, flowIn and
	// flowOut are what enters and leaves; of the others, publishes and deliveries.
	flowIn
	flowOut
	delivered
	deliveredNoAck
	got
	gotNoAck
	gotEmpty
	redelivered
	acked
	deadLettered
	droppedRepeats
	confirmed
	droppedUnroutable
	returnedUnroutable
	measures
)

func (m measure) countsEvents() bool { return m >= flowIn }

// reading is an object's numbers at one moment.
type reading [measures]int64

func (r *reading) add(other reading, times int64) {
	for m, n := range other {
		r[m] += n * times
	}
}

func readQueue(c queue.Counts, t queue.Totals) reading {
	return reading{
		messages: c.Ready + c.Unacked + c.Delayed, ready: c.Ready, unacked: c.Unacked,
		flowIn: t.Published, flowOut: t.Delivered + t.DeliveredAutoAck + t.Got + t.GotAutoAck,
		delivered: t.Delivered, deliveredNoAck: t.DeliveredAutoAck, got: t.Got, gotNoAck: t.GotAutoAck, gotEmpty: t.GotEmpty,
		redelivered: t.Redelivered, acked: t.Acked, deadLettered: t.DeadLettered.Sum(), droppedRepeats: t.Repeats,
	}
}

func readVHost(v broker.VHostInfo) reading {
	r := readQueue(v.Counts, v.Totals.Queues)
	r[inStreams], r[flowIn], r[confirmed] = v.InStreams, v.Totals.Received, v.Totals.Confirmed
	r[droppedUnroutable], r[returnedUnroutable] = v.Totals.UnroutableDropped, v.Totals.UnroutableReturned
	return r
}

// subject is what a history is kept of.
type subject struct {
	kind        subjectKind
	vhost, name string
	number      uint64
}

type subjectKind byte

const (
	ofNode subjectKind = iota
	ofVHost
	ofQueue
	ofExchange
	ofConnection
	ofChannel
)

// isCharted is false for a subject of which only the latest rates are shown.
func (s subject) isCharted() bool { return s.kind <= ofQueue }

type observation struct {
	subject
	reading
}

func observeVHost(v broker.VHostInfo) observation {
	return observation{subject{kind: ofVHost, vhost: v.Name}, readVHost(v)}
}

// observeNode includes the vhosts that have gone, so that no count falls.
func observeNode(b *broker.Broker, vhosts []broker.VHostInfo) observation {
	node := observation{subject{kind: ofNode}, readVHost(broker.VHostInfo{Sums: broker.Sums{Totals: b.DeletedVHosts()}})}
	for _, v := range vhosts {
		node.add(readVHost(v), 1)
	}
	return node
}

func observeQueue(q *broker.QueueInfo) observation {
	return observation{subject{kind: ofQueue, number: q.ID}, readQueue(q.Counts, q.Totals)}
}

func observeExchange(x *broker.ExchangeInfo) observation {
	return observation{subject{ofExchange, x.VHost, x.Name, 0}, reading{flowIn: x.PublishedIn, flowOut: x.PublishedOut}}
}

func observeConnection(c *broker.ConnectionInfo) observation {
	return observation{subject{kind: ofConnection, name: c.Name}, reading{flowIn: c.BytesReceived, flowOut: c.BytesSent}}
}

func observeChannel(connection string, c broker.ChannelInfo) observation {
	return observation{subject{ofChannel, "", connection, uint64(c.Number)}, reading{flowIn: c.Published, flowOut: c.Delivered}}
}

// observeMQTTFlow keeps the messages of an MQTT connection, which has no channels, as its channel 0.
func observeMQTTFlow(c *broker.ConnectionInfo) observation {
	return observeChannel(c.Name, broker.ChannelInfo{Published: c.Published, Delivered: c.Delivered})
}

func inspectVHosts(b *broker.Broker, names []string) (vhosts []broker.VHostInfo) {
	for _, name := range names {
		if v, err := b.VHost(name); err == nil {
			vhosts = append(vhosts, v)
		}
	}
	return vhosts
}

func observeAll(b *broker.Broker, note func(observation)) {
	vhosts := inspectVHosts(b, b.VHostNames())
	note(observeNode(b, vhosts))
	for _, v := range vhosts {
		note(observeVHost(v))
		for q := range eachQueue(b, []string{v.Name}) {
			note(observeQueue(q))
		}
		exchanges, _ := b.Exchanges(v.Name) // a vhost that has just gone has none
		for i := range exchanges {
			note(observeExchange(&exchanges[i]))
		}
	}
	for _, client := range b.Clients() {
		info := client.Describe()
		note(observeConnection(&info))
		note(observeMQTTFlow(&info))
		for _, channel := range client.Channels() {
			note(observeChannel(client.Name(), channel))
		}
	}
}
