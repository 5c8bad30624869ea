package shard

import (
	"errors"

	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/queue"
)

// Queues and consumers cannot be paged out, so without a limit they would end by
// blocking every publisher. A weight is about the memory that an idle one takes.

func queueWeight(spec queue.Spec) int64 {
	const bare, perPartition = 2560, 256
	partitions, _ := spec.Arguments.Get("x-stream-partitions").Int()
	return bare + perPartition*partitions + int64(len(spec.Name)+len(spec.Arguments.Encoded()))
}

func consumerWeight(c *queue.Consumer) int64 {
	const bare = 512
	return int64(bare + len(c.Tag) + len(c.Arguments().Encoded()))
}

// ErrNoRoom matches a refusal for want of memory, which is also a fault.Precondition.
var ErrNoRoom = errors.New("no room")

type noRoom struct{ error }

func (e noRoom) Unwrap() []error { return []error{e.error, ErrNoRoom} }

// NoRoom returns a refusal that matches ErrNoRoom.
func NoRoom(format string, args ...any) error {
	return noRoom{fault.Precondition.Errorf(format, args...)}
}

func checkShare(share *budget.Share, remedy string) error {
	if !share.Full() {
		return nil
	}
	return NoRoom("%s take all their %d bytes of memory: %s some, or raise --memory-limit", share.Name, share.Limit, remedy)
}

// CheckTopologyRoom refuses one more queue, exchange, binding, MQTT session or subscription.
func (s *Shard) CheckTopologyRoom() error { return checkShare(&s.shares.Topology, "delete") }

// CheckClientRoom refuses one more connection, channel or consumer.
func (s *Shard) CheckClientRoom() error { return checkShare(&s.shares.Clients, "close") }
