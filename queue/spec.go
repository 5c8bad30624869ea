package queue

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

// Spec is a queue as it was declared.
type Spec struct {
	Name                           string
	Durable, Exclusive, AutoDelete bool
	Arguments                      message.Table
	// rules are no part of a declaration, and are nil for most queues. See WithRules.
	rules *Rules
}

// WithRules returns a copy for the shard to take Settings from.
func (s Spec) WithRules(rules Rules) Spec {
	s.rules = nil
	if rules != (Rules{}) {
		s.rules = new(rules)
	}
	return s
}

// Rules returns those that WithRules was given.
func (s Spec) Rules() (rules Rules) {
	if s.rules != nil {
		rules = *s.rules
	}
	return rules
}

// Type returns the queue's type.
func (s Spec) Type() string { return s.text("x-queue-type", "") }

// WithType returns the spec with its type spelled out: the given one, unless it names its own.
func (s Spec) WithType(queueType string) Spec {
	if !s.Arguments.Get("x-queue-type").Present() {
		s.Arguments = s.Arguments.With(message.Field{Name: "x-queue-type", Value: message.String(queueType)})
	}
	return s
}

// WithDefaultType gives a spec its vhost's default type, if its flags allow that type.
func (s Spec) WithDefaultType(queueType string) Spec {
	if queueType == TypeClassic || s.classicOnly() != "" {
		return s
	}
	return s.WithType(queueType)
}

// value returns an argument, with the queue type's default filled in.
func (s Spec) value(name string) message.Value {
	value := s.Arguments.Get(name)
	switch {
	case value.Present():
	case name == "x-queue-type":
		return message.String(TypeClassic)
	case name == "x-stream-partitions" && s.Type() == TypeStream:
		return message.Int(1)
	case name == "x-stream-partition-by" && s.Type() == TypeStream:
		return message.String(partitionByHeader)
	}
	return value
}

func (s Spec) text(name, absent string) string {
	if text, ok := s.value(name).Text(); ok {
		return text
	}
	return absent
}

func (s Spec) number(name string, absent int64) int64 {
	if n, ok := s.value(name).Int(); ok {
		return n
	}
	return absent
}

func (s Spec) millis(name string, absent int64) time.Duration {
	return time.Duration(s.number(name, absent)) * time.Millisecond
}

// Check refuses a declaration whose flags or arguments are wrong.
func (s Spec) Check(vhost string) error {
	object, queueType := fault.Object("queue", s.Name, vhost), s.Type()
	for _, known := range arguments {
		value := s.value(known.name)
		if !value.Present() {
			continue
		}
		if problem := known.check(value); problem != "" {
			return fault.InvalidArgument(object, known.name, problem)
		}
		if !slices.Contains(known.types, queueType) {
			return fault.InvalidArgument(object, known.name, "a "+queueType+" queue does not take it")
		}
	}
	if s.value("x-dead-letter-routing-key").Present() && !s.value("x-dead-letter-exchange").Present() {
		return fault.InvalidArgument(object, "x-dead-letter-routing-key", "it needs x-dead-letter-exchange")
	}
	if name, problem := retryProblem(s.Arguments, "x-"); problem != "" {
		return fault.InvalidArgument(object, name, problem)
	}
	if name, problem := jobProblem(s.Arguments, "x-"); problem != "" {
		return fault.InvalidArgument(object, name, problem)
	}
	if property := s.classicOnly(); property != "" && queueType != TypeClassic {
		return fault.Precondition.Errorf("invalid property '%s' for %s", property, object)
	}
	return nil
}

// classicOnly names a property of the spec that no other type can have, or returns "".
func (s Spec) classicOnly() string {
	switch {
	case s.AutoDelete:
		return "auto-delete"
	case s.Exclusive:
		return "exclusive-owner"
	case !s.Durable:
		return "non-durable"
	case strings.HasPrefix(s.Name, GeneratedPrefix):
		return "server-named"
	default:
		return ""
	}
}

// GeneratedPrefix starts the name of a queue that was declared without one.
const GeneratedPrefix = "amq.gen-"

// CheckEquivalent refuses a redeclaration that differs in a flag or a known argument.
func (s Spec) CheckEquivalent(again Spec, vhost string) error {
	object := fault.Object("queue", s.Name, vhost)
	quoted := func(flag bool) string { return "'" + strconv.FormatBool(flag) + "'" }
	if again.Durable != s.Durable {
		return fault.Inequivalent(object, "durable", quoted(again.Durable), quoted(s.Durable))
	}
	if again.AutoDelete != s.AutoDelete {
		return fault.Inequivalent(object, "auto_delete", quoted(again.AutoDelete), quoted(s.AutoDelete))
	}
	for _, known := range arguments {
		received, current := again.value(known.name), s.value(known.name)
		// RabbitMQ does not compare its plugin's argument, so a consumer written for that may declare the queue without it.
		if known.name == messageDeduplication && !received.Present() {
			continue
		}
		if !received.Equal(current) {
			return fault.Inequivalent(object, known.name, received.String(), current.String())
		}
	}
	return nil
}
