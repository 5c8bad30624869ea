package api

import (
	"github.com/cairnmq/cairnmq/internal/attribute"
	"github.com/cairnmq/cairnmq/internal/broker"
)

// sqsView is a queue's SQS attributes and tags. Those may be large, so a list has only what they come to.
type sqsView struct {
	FIFO            bool              `json:"fifo"`
	Fair            bool              `json:"fair" jsonschema:"set for good once a message has been sent to a standard queue with a group"`
	DeadLetterQueue string            `json:"dead_letter_queue,omitempty" jsonschema:"the target of its RedrivePolicy"`
	Attributes      map[string]string `json:"attributes,omitzero" jsonschema:"as GetQueueAttributes has them, with their defaults; not in a list"`
	Tags            map[string]string `json:"tags,omitzero" jsonschema:"not in a list"`
}

// viewSQS returns nil for a queue for which nothing has been set.
func viewSQS(set attribute.Set) *sqsView {
	if set.IsZero() {
		return nil
	}
	rules := set.Rules()
	return &sqsView{FIFO: rules.FIFO, Fair: rules.Fair, DeadLetterQueue: rules.DeadLetterQueue}
}

func (v queueView) withAttributes(set attribute.Set) queueView {
	if v.SQS != nil {
		v.SQS.Attributes, v.SQS.Tags = set.All(), set.Tags()
	}
	return v
}

type sqsChange struct {
	Attributes map[string]string `json:"attributes" jsonschema:"as for SetQueueAttributes; the others stay"`
	Tags       map[string]string `json:"tags" jsonschema:"to add or replace"`
	Untag      []string          `json:"untag" jsonschema:"the keys of tags to remove"`
}

func (s *sqsChange) UnmarshalJSON(text []byte) error {
	type plain sqsChange
	return decodeStrictly(text, (*plain)(s))
}

func (s sqsChange) apply(set attribute.Set) (attribute.Set, error) {
	changed, err := set.WithoutTags(s.Untag).With(s.Attributes)
	if err != nil {
		return set, err
	}
	return changed.WithTags(s.Tags)
}

func changeSQS(c *call, change sqsChange) (done, error) {
	if len(change.Attributes)+len(change.Tags)+len(change.Untag) == 0 {
		return done{}, invalid("give attributes, tags or untag")
	}
	return c.act(func(s *broker.Session) error { return s.Attributes.Update(c.path("queue"), change.apply) })
}

// sqsDefinition is what an export has of a queue's attributes: only those that have been set.
type sqsDefinition struct {
	Attributes map[string]string `json:"attributes,omitempty"`
	Tags       map[string]string `json:"tags,omitempty"`
	Fair       flag              `json:"fair,omitempty"`
}

func (s *sqsDefinition) UnmarshalJSON(text []byte) error {
	type plain sqsDefinition
	return decodeStrictly(text, (*plain)(s))
}

func defineSQS(set attribute.Set) *sqsDefinition {
	if set.IsZero() {
		return nil
	}
	return &sqsDefinition{set.Values(), set.Tags(), flag(set.Rules().Fair)}
}

func (s *sqsDefinition) set(queueName string) (attribute.Set, error) {
	if s == nil {
		return attribute.Set{}, nil
	}
	return attribute.Import(queueName, s.Attributes, s.Tags, bool(s.Fair))
}

// size is about the memory of its maps. Their texts are the queue's own.
func (s *sqsDefinition) size() int64 {
	const bare, perEntry = 512, 64
	if s == nil {
		return 0
	}
	return bare + perEntry*int64(len(s.Attributes)+len(s.Tags))
}

// importedSQSCost is what the attributes and tags in a list of queues take beside their strings, once decoded and once more as Sets.
func importedSQSCost(queues []byte) (cost int64) {
	const bare, perEntry = 2048, 192
	for item := range parts(queues) {
		for key, sqs := range members(item) {
			if key != "sqs" {
				continue
			}
			cost += bare + int64(len(sqs))
			for _, texts := range members(sqs) {
				for range members(texts) {
					cost += perEntry
				}
			}
		}
	}
	return cost
}
