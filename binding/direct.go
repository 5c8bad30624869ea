package binding

import "github.com/cairnmq/cairnmq/internal/base/message"

// NewDirect returns a matcher of the bindings whose key equals a routing key.
func NewDirect[D comparable]() Matcher[D] { return &direct[D]{byKey: bags[string, D]{}} }

type direct[D comparable] struct {
	byKey bags[string, D]
}

func (d *direct[D]) Add(b Binding[D]) error {
	d.byKey.add(b.Key, b.Destination)
	return nil
}

func (d *direct[D]) Remove(b Binding[D]) { d.byKey.remove(b.Key, b.Destination) }

func (d *direct[D]) Match(_ message.Message, keys []string, found *Matches[D]) (matched bool) {
	for _, key := range keys {
		matched = found.include(d.byKey.under(key)) || matched
	}
	return matched
}
