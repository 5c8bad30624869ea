package queue_test

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

// In a script, a message named ann:1 has the key ann, and ann:1..20 stands for twenty of them.
//
//	policy [KEY=VALUE...]   the queue's policy from now on
//	keys                    the keys with most waiting, and why
//	limits                  the limit that the queue is at, and the time spent at each
//	fill-keys | free-keys   other queues take all the share for keys, or give it back

func expandRanges(words []string) (expanded []string) {
	for _, word := range words {
		key, numbers, _ := strings.Cut(word, ":")
		from, to, isRange := strings.Cut(numbers, "..")
		if !isRange {
			expanded = append(expanded, word)
			continue
		}
		first, _ := strconv.Atoi(from)
		last, _ := strconv.Atoi(to)
		for n := first; n <= last; n++ {
			expanded = append(expanded, fmt.Sprintf("%s:%d", key, n))
		}
	}
	return expanded
}

func withKey(properties message.Properties, body string) message.Properties {
	key, _, keyed := strings.Cut(body, ":")
	if !keyed {
		return properties
	}
	headers := message.New("", "", properties, "").Headers()
	return properties.WithHeaders(headers.With(message.Field{Name: queue.PartitionKeyHeader, Value: message.String(key)}))
}

func (s *script) executeForKeys(c command) {
	q, share := s.queue, &s.store.Shares().Keys
	switch c.name {
	case "policy":
		policy := message.NewTable(c.fields...)
		s.must(queue.CheckPolicy(policy))
		q.settings = q.spec.Settings(policy)
		s.change(q, func() { q.Configure(q.spec, policy, s.now) })
	case "keys":
		s.change(q, func() {
			s.printf("%+v", q.JobStatus())
			for _, key := range q.TopKeys(s.now) {
				s.printf("%+v", key)
			}
		})
	case "limits":
		s.printf("at %q, %+v", q.JobStatus().AtLimit, q.TotalsAt(s.now).Limited)
	case "fill-keys":
		share.Charge(2 * share.Limit)
	case "free-keys":
		share.Refund(2 * share.Limit)
	}
}
