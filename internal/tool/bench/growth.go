package bench

import (
	"cmp"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

// These scenarios have a size, which Options.Scale changes, to show how cost grows with it.
const (
	busyQueues     = 1000
	headerBindings = 10_000
	digits         = "0000000"
)

func measureQueues(r *run) (Result, error) { return r.stream(r.spread(cmp.Or(r.Scale, busyQueues))) }

// spread returns a flow that sends each message to the next of so many queues.
func (r *run) spread(count uint64) flow {
	f := flow{workload: durable, exchange: r.topology.exchange("direct"), key: digits, placeholder: digits, partitioned: true}
	f.ackEvery = 10 // with more, most of the run would be the queues' first unacked messages
	key := []byte(digits)
	for i := range count {
		putDigits(key, i)
		f.queues = append(f.queues, r.topology.queue())
		r.topology.bind(f.queues[i], f.exchange, string(key))
	}
	f.vary = func(key []byte, seq uint64) time.Duration {
		putDigits(key, seq%count)
		return 0
	}
	return f
}

// measureHeaders is the topic scenario on a headers exchange. Each binding asks for two headers, one of which all share.
func measureHeaders(r *run) (Result, error) {
	headers := func(device string) message.Table {
		return message.NewTable(field("kind", message.String("reading")), field("device", message.String(device)))
	}
	f := flow{workload: transient, exchange: r.topology.exchange("headers"), placeholder: digits, partitioned: true}
	f.properties = f.properties.WithHeaders(headers(digits))
	for range topicQueues {
		f.queues = append(f.queues, r.topology.queue())
	}
	count, device := max(cmp.Or(r.Scale, headerBindings)/topicQueues, 1)*topicQueues, []byte(digits)
	for binding := range count {
		putDigits(device, binding)
		r.topology.bindBy(f.queues[binding%topicQueues], f.exchange, "", headers(string(device)))
	}
	f.vary = func(device []byte, seq uint64) time.Duration {
		putDigits(device, seq*topicStep%count)
		return 0
	}
	return r.stream(f)
}

// measureLarge is the durable scenario with large bodies, and as many bytes in flight whatever their size.
func measureLarge(r *run) (Result, error) {
	const inFlight = 16 << 20
	size := min(max(cmp.Or(r.Scale, hugeBody), largeBody), hugeBody)
	w := workload{bodySize: int(size), durable: true, window: inFlight / size, ackEvery: inFlight / size / 4, prefetch: uint16(inFlight / size)}
	return r.stream(w.toQueue(r.topology.queue()))
}
