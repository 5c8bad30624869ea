package metrics

import (
	"bytes"
	"strconv"

	"github.com/prometheus/common/expfmt"

	"github.com/cairnmq/cairnmq/internal/cluster"
)

// TextFormat is the content type of what WithoutBroker returns.
const TextFormat = "text/plain; version=0.0.4; charset=utf-8"

// WithoutBroker returns the metrics of a node that does not lead: those of its process, its disk and its standing.
func WithoutBroker(options Options) ([]byte, error) {
	families, err := newRegistry(options).Gather()
	var text bytes.Buffer
	for i := 0; err == nil && i < len(families); i++ {
		_, err = expfmt.MetricFamilyToText(&text, families[i])
	}
	return text.Bytes(), err
}

func (c collector) collectStanding(s scrape) {
	if c.Standing == nil {
		return
	}
	standing := c.Standing()
	for _, role := range []string{cluster.Leader, cluster.Voter, cluster.Learner, cluster.Joining} {
		s.gauge("cairnmq_node_role", "1 for the role that this node has.", oneIf(role == standing.Role), label{"role", role})
	}
	s.gauge("cairnmq_node_has_leader", "1 while this node leads, or hears from a leader.", oneIf(standing.HasLeader))
	s.gauge("cairnmq_node_lag", "Commits that this node has heard of, and lacks.", int64(standing.Lag))
	if c.Shards == nil {
		return
	}
	for _, one := range c.Shards() {
		shard := label{"shard", strconv.Itoa(one.ID)}
		s.gauge("cairnmq_shard_has_leader", "1 while this node hears from a leader that serves the shard.", oneIf(one.Serving), shard)
		if one.Leader == c.Node {
			s.gauge("cairnmq_shard_has_spare", "1 if the shard, which this node leads, could go on without any one more node.", oneIf(one.Spare), shard)
		}
	}
}
