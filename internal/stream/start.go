package stream

import (
	"math"
	"time"
	"unicode/utf8"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

const groupArgument = "x-consumer-group"

// Start is a place in a stream. The zero Start is the next message to come.
type Start struct {
	kind startKind
	// number is an offset, or a time in Unix nanoseconds.
	number int64
	// found has the offsets of a time, once it has been searched for.
	found []uint64
}

type startKind byte

const (
	atNext startKind = iota
	atLast
	atOffset
	atTime
)

// AtOffset returns the place of an offset in each partition. One that is gone, or negative, stands for the first.
func AtOffset(offset int64) Start { return Start{kind: atOffset, number: max(offset, 0)} }

// AtTime returns the place of the first message that was appended at or after a time.
func AtTime(t time.Time) Start {
	return Start{kind: atTime, number: int64(max(t.Sub(time.Unix(0, 0)), 0))} // Sub saturates, where UnixNano wraps
}

// Named returns the place that is called first, last or next.
func Named(name string) (Start, bool) {
	start, known := map[string]Start{"first": AtOffset(0), "last": {kind: atLast}, "next": {}}[name]
	return start, known
}

func (s Start) offsetIn(log *store.Log, partition int) uint64 {
	offset := log.Next(partition)
	switch s.kind {
	case atLast:
		offset = log.Last(partition)
	case atOffset:
		offset = uint64(s.number)
	case atTime:
		offset = s.found[partition]
	}
	return max(offset, log.First(partition))
}

// Locate returns nil if a Start can be used as it is. If not, the caller runs the
// function, with no lock held, and uses the Start that it returns on this stream.
func (s *Stream) Locate(start Start) func() (Start, error) {
	if start.kind != atTime || start.found != nil {
		return nil
	}
	search := s.log.NewSearch(start.number)
	return func() (_ Start, err error) {
		start.found, err = search.Run()
		return start, err
	}
}

// CheckGroupName refuses a name that a group cannot have.
func CheckGroupName(name string) error {
	if name == "" || len(name) > math.MaxUint8 || !utf8.ValidString(name) {
		return fault.Precondition.Errorf("a group's name is 1 to 255 bytes of UTF-8")
	}
	return nil
}

// ParseArguments reads those of a subscription to the described stream.
func ParseArguments(arguments message.Table, object string, now time.Time) (group string, start Start, err error) {
	if value := arguments.Get(groupArgument); value.Present() {
		group, _ = value.Text()
		if err := CheckGroupName(group); err != nil {
			return "", start, fault.InvalidArgument(object, groupArgument, err.Error()+", got "+value.String())
		}
	}
	value := arguments.Get(OffsetHeader)
	text, _ := value.Text()
	start, known := Named(text)
	if offset, ok := value.Int(); ok {
		start = AtOffset(offset)
	} else if seconds, ok := value.Timestamp(); ok {
		start = AtTime(time.Unix(int64(min(uint64(seconds), math.MaxUint32<<4)), 0))
	} else if age, ok := queue.ParseAge(text); ok {
		start = AtTime(now.Add(-age))
	} else if value.Present() && !known {
		err = fault.InvalidArgument(object, OffsetHeader, "expected first, last, next, an integer, a timestamp or an age such as 1h, got "+value.String())
	}
	return group, start, err
}

// RefuseArguments checks that a subscription to the described queue has none that only a stream takes.
func RefuseArguments(arguments message.Table, object string) error {
	for _, name := range []string{OffsetHeader, groupArgument} {
		if arguments.Get(name).Present() {
			return fault.InvalidArgument(object, name, "only a stream takes it")
		}
	}
	return nil
}
