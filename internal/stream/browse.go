package stream

import (
	"fmt"
	"math"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/store"
)

// Position is where a message is in its stream, and so names it. The zero Position is before all others.
type Position struct {
	Partition int
	Offset    uint64
}

func (p Position) String() string { return fmt.Sprintf("%d-%d", p.Partition, p.Offset) }

// ParsePosition reads what Position.String returned.
func ParsePosition(text string) (p Position, err error) {
	_, err = fmt.Sscanf(text, "%d-%d", &p.Partition, &p.Offset)
	if err != nil || p.String() != text || p.Partition < 0 || p.Offset > math.MaxInt64 {
		return Position{}, fault.Precondition.Errorf("%.40q is not the id of a message in a stream", text)
	}
	return p, nil
}

// Next returns the first position after this one.
func (p Position) Next() Position { return Position{p.Partition, p.Offset + 1} }

// Partitions returns how many the stream has.
func (s *Stream) Partitions() int { return s.settings.partitions }

// Look finds the first readable message from a position on, and returns a read that begins with it. It goes
// through the partitions in turn, up to a last one, and leaves out of each what comes before a located Start.
func (s *Stream) Look(from Position, lastPartition int, start Start) (at Position, look store.LogLook, found bool) {
	for at = from; at.Partition <= lastPartition; at = (Position{Partition: at.Partition + 1}) {
		at.Offset = max(at.Offset, start.offsetIn(s.log, at.Partition))
		if at.Offset < s.log.Readable(at.Partition) {
			return at, s.log.NewLook(at.Partition, at.Offset), true
		}
	}
	return at, look, false
}
