package queue

import (
	"slices"
	"strings"
	"time"

	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

// This file tells an operator what a queue's settings come to. Nothing here decides a message's fate.

// A stream's defaults.
const (
	DefaultHandoverTimeout = 30 * time.Second
	DefaultSegmentBytes    = 64 << 20
)

// inert are the known arguments that mean nothing here.
var inert = []string{"x-queue-mode", "x-queue-version", "x-quorum-initial-group-size"}

// Defaults returns the settings that bear on a queue though neither its declaration nor a policy gives them.
func (s Spec) Defaults(policy message.Table) (defaults []Setting) {
	settings, given := s.Settings(policy), s.withPolicy(policy).Arguments
	stream := s.Type() == TypeStream
	limited := settings.maxLength != unlimited || settings.maxBytes != unlimited
	for _, d := range []struct {
		name  string
		value message.Value
		bears bool
	}{
		{"overflow", message.String(dropHead), limited && !stream},
		{"dead-letter-strategy", message.String(atMostOnce), settings.deadLetters},
		{"delivery-limit", message.Int(quorumDeliveryLimit), settings.quorum},
		{"delayed-retry-backoff", message.String(linear), settings.retryType != retryDisabled},
		{"key-from", message.String(headerPrefix + PartitionKeyHeader), settings.hasKeys()},
		{"rate-period", message.Int(defaultRatePeriod), settings.hasRate()},
		{"rate-burst", message.Int(1), settings.hasRate()},
		{"stream-max-segment-size-bytes", message.Int(DefaultSegmentBytes), stream && (limited || given.Get("x-max-age").Present())},
		{"stream-partitions", message.Int(1), stream},
		{"stream-partition-by", message.String(partitionByHeader), s.number("x-stream-partitions", 1) > 1},
		{"stream-handover-timeout", message.Int(DefaultHandoverTimeout.Milliseconds()), stream},
	} {
		if d.bears && !given.Get("x-"+d.name).Present() && !s.Rules().overrule(d.name) {
			defaults = append(defaults, Setting{Name: d.name, Value: d.value})
		}
	}
	return defaults
}

// Ignored is an argument, or a key of a policy, that has no effect on a queue. Its Name is as it was written.
type Ignored struct {
	Setting
	Reason string
}

// Ignored returns what the declaration or a policy says in vain.
func (s Spec) Ignored(policy message.Table) (ignored []Ignored) {
	for name, value := range s.Arguments.All() {
		if problem := s.unusable(name, value); problem != "" {
			ignored = append(ignored, Ignored{Setting{name, value, false}, problem})
		} else if !slices.ContainsFunc(arguments, func(a argument) bool { return a.name == name }) {
			ignored = append(ignored, Ignored{Setting{name, value, false}, "no such argument is known"})
		}
	}
	for key, value := range policy.All() {
		if known, _ := argumentFor(key); !slices.Contains(known.types, s.Type()) {
			ignored = append(ignored, Ignored{Setting{key, value, true}, "it has no effect on a " + s.Type() + " queue"})
		}
	}
	settings := s.Settings(policy)
	for _, setting := range s.Effective(policy) {
		if reason := settings.whyIgnored(setting.Name); reason != "" {
			if !setting.FromPolicy {
				setting.Name = "x-" + setting.Name
			}
			ignored = append(ignored, Ignored{setting, reason})
		}
	}
	return ignored
}

func (s Settings) whyIgnored(key string) string {
	switch {
	case slices.Contains(inert, "x-"+key):
		return "it has no effect in CairnMQ"
	case s.rules.overrule(key):
		return "the queue's SQS attributes overrule it"
	case key == "overflow" && s.maxLength == unlimited && s.maxBytes == unlimited:
		return "the queue has no length limit"
	case strings.HasPrefix(key, "dead-letter-") && !s.deadLetters:
		return "the queue has no dead-letter exchange"
	case strings.HasPrefix(key, "delayed-retry-") && key != "delayed-retry-type" && s.retryType == retryDisabled:
		return "retries are not turned on"
	case "x-"+key == keyFrom && !s.hasKeys():
		return "no setting of the queue goes by keys"
	case ("x-"+key == ratePeriod || "x-"+key == rateBurst) && !s.hasRate():
		return "the queue has no rate limit"
	}
	return ""
}

// Lost returns the names of the settings that a queue has under one policy, and not under another.
func (s Spec) Lost(before, after message.Table) (names []string) {
	kept := s.withPolicy(after).Arguments
	for _, setting := range s.Effective(before) {
		if setting.FromPolicy && !kept.Get("x-"+setting.Name).Present() && !s.Rules().overrule(setting.Name) {
			names = append(names, setting.Name)
		}
	}
	return names
}

// DeadLetterTarget returns where dead letters go, and false if they are dropped.
func (s Settings) DeadLetterTarget() (dlx.Target, bool) { return s.deadLetterTo, s.deadLetters }

// ExpiresSooner reports whether an unused queue is deleted sooner than under other settings.
func (s Settings) ExpiresSooner(than Settings) bool {
	return s.expires > 0 && (than.expires == 0 || s.expires < than.expires)
}

// Excess is what a queue or a stream has beyond some limits.
type Excess struct {
	Messages int64
	// Estimated says that the messages were taken to be of one size, since their sizes are on disk.
	Estimated bool
}

// Excess returns what the queue would give up at once if Configure gave it this policy.
func (q *Queue) Excess(spec Spec, policy message.Table, _ int64) Excess {
	settings := spec.Settings(policy)
	if settings.overflow != dropHead {
		return Excess{}
	}
	count, bytes := q.Ready()
	if q.held != nil { // a queue that drops its head lets them all in
		count, bytes = count+q.held.Count(), bytes+q.held.Bytes()
	}
	kept, estimated := min(count, settings.maxLength), false
	if bytes > settings.maxBytes {
		kept, estimated = min(kept, int64(float64(count)*float64(settings.maxBytes)/float64(bytes))), true
	}
	return Excess{count - kept, estimated}
}
