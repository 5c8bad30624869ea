package bench

import "time"

const (
	topicQueues   = 10
	topicBindings = 10_000
	// topicStep takes successive messages to distant bindings. It is prime to
	// topicBindings, so all are used, and is 1 mod topicQueues, so
	// message n reaches queue n mod topicQueues.
	topicStep = 7921

	// A key's first two words select one binding, and its last is the
	// sequence number, which defeats a cache of routes.
	topicPrefix = "site00.device00."
	topicKey    = topicPrefix + "0000000000"
)

func measureTopic(r *run) (Result, error) {
	f := flow{
		workload: transient, exchange: r.topology.exchange("topic"), key: topicKey,
		vary: varyTopicKey, placeholder: topicKey, partitioned: true,
	}
	for range topicQueues {
		f.queues = append(f.queues, r.topology.queue())
	}
	prefix := []byte(topicPrefix)
	for binding := range uint64(topicBindings) {
		putTopicPrefix(prefix, binding)
		wildcard := [...]string{"*", "#"}[binding/topicQueues%2]
		r.topology.bind(f.queues[binding%topicQueues], f.exchange, string(prefix)+wildcard)
		r.progress.update("%s bindings made", grouped(binding))
	}
	return r.stream(f)
}

func varyTopicKey(key []byte, seq uint64) time.Duration {
	putTopicPrefix(key, seq*topicStep%topicBindings)
	putDigits(key[len(topicPrefix):], seq)
	return 0
}

func putTopicPrefix(key []byte, binding uint64) {
	putDigits(key[len("site"):][:2], binding/100)
	putDigits(key[len("site00.device"):][:2], binding)
}

// putDigits fills dst with the last decimal digits of n.
func putDigits(dst []byte, n uint64) {
	for i := len(dst) - 1; i >= 0; i-- {
		dst[i], n = '0'+byte(n%10), n/10
	}
}
