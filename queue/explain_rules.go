package queue

import (
	"slices"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

// Settings returns those that the rules put in force, by the names of the arguments that they overrule.
func (r Rules) Settings() (settings []Setting) {
	deadLetters := r.DeadLetterQueue != ""
	for _, s := range []struct {
		name  string
		value message.Value
		bears bool
	}{
		{"dead-letter-exchange", message.String(""), deadLetters},
		{"dead-letter-routing-key", message.String(r.DeadLetterQueue), deadLetters},
		{"dead-letter-strategy", message.String(atLeastOnce), deadLetters},
		{"delivery-limit", message.Int(r.MaxReceives - 1), deadLetters},
		{"key-concurrency", message.Int(1), r.FIFO},
		{"key-fair", message.Bool(true), r.Fair},
		{"key-from", message.String(headerPrefix + PartitionKeyHeader), r.FIFO},
		{"deduplication-window", message.Int(FIFOWindow.Milliseconds()), r.FIFO},
	} {
		if s.bears {
			settings = append(settings, Setting{Name: s.name, Value: s.value})
		}
	}
	return settings
}

// overrule reports whether the rules decide a setting, whatever an argument or a policy says.
func (r Rules) overrule(key string) bool {
	return slices.ContainsFunc(r.Settings(), func(s Setting) bool { return s.Name == key })
}
