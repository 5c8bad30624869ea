package binding

import "github.com/cairnmq/cairnmq/internal/base/message"

// NewFanout returns a matcher in which every binding matches every message.
func NewFanout[D comparable]() Matcher[D] { return new(fanout[D]) }

type fanout[D comparable] struct {
	destinations bag[D]
}

func (f *fanout[D]) Add(b Binding[D]) error {
	f.destinations.add(b.Destination)
	return nil
}

func (f *fanout[D]) Remove(b Binding[D]) { f.destinations.remove(b.Destination) }

func (f *fanout[D]) Match(_ message.Message, _ []string, found *Matches[D]) bool {
	return found.include(f.destinations.items)
}
