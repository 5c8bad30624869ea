package broker

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cairnmq/cairnmq/internal/shard"
)

// List returns in order the names of up to so many queues that start with a prefix and come after
// a name, and whether there are more. It has only the queues that Get would answer for.
func (a Attributes) List(prefix, after string, limit int) (names []string, more bool, err error) {
	return a.list(after, limit, func(q *shard.Queue) bool { return strings.HasPrefix(q.Spec().Name, prefix) })
}

// DeadLetterSources is List for the queues whose RedrivePolicy names a queue.
func (a Attributes) DeadLetterSources(name, after string, limit int) (names []string, more bool, err error) {
	if _, err := a.Get(name); err != nil {
		return nil, false, err
	}
	return a.list(after, limit, isSourceOf(name))
}

func isSourceOf(target string) func(*shard.Queue) bool {
	return func(q *shard.Queue) bool { return q.Attributes().Rules().DeadLetterQueue == target }
}

// queuesForSQS returns, in no order, the queues that answer over SQS and pass a test, which is made outside the gate.
func (v *vhost) queuesForSQS(passes func(*shard.Queue) bool) (queues []*shard.Queue) {
	v.plane.Shard().View(func() { queues = v.plane.AllQueues() })
	return slices.DeleteFunc(queues, func(q *shard.Queue) bool { return !passes(q) || !shard.CanHaveAttributes(q.Spec()) })
}

func (a Attributes) list(after string, limit int, passes func(*shard.Queue) bool) (names []string, more bool, _ error) {
	principal := a.topology.actor.Account().Principal()
	if err := principal.Admit(); err != nil {
		return nil, false, err
	}
	queues := a.topology.vhost.queuesForSQS(func(q *shard.Queue) bool { return q.Spec().Name > after && passes(q) })
	slices.SortFunc(queues, func(a, b *shard.Queue) int { return cmp.Compare(a.Spec().Name, b.Spec().Name) })
	for _, q := range queues {
		if allowLooking(principal, q.Spec().Name) != nil {
			continue
		}
		if len(names) == limit {
			return names, true, nil
		}
		names = append(names, q.Spec().Name)
	}
	return names, false, nil
}
