package broker

import (
	"errors"
	"time"

	"github.com/cairnmq/cairnmq/internal/attribute"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

// These are the scripts' commands for sending by SQS's rules:
//
//	attributes QUEUE [NAME=VALUE...]    creates the queue with those, or changes them
//	send MESSAGE... to=QUEUE [delay=DURATION] [then-crash] [HEADER=VALUE...]

func (s *script) setAttributes(c *command) error {
	given := map[string]string{}
	for _, option := range c.options {
		given[option.Key] = option.Vals[0]
	}
	err := s.Attributes.Update(c.words[0], func(set attribute.Set) (attribute.Set, error) { return set.With(given) })
	if errors.Is(err, fault.NotFound) {
		return s.Attributes.Create(c.words[0], given, nil)
	}
	return err
}

// sendAll cuts the power for then-crash as soon as the call has returned, with no rest between.
func (s *script) sendAll(c *command) error {
	name, delayText, crashes := c.take("to"), c.take("delay"), c.flag("then-crash")
	var delay time.Duration
	if delayText != "" {
		var err error
		delay, err = time.ParseDuration(delayText)
		s.must(err)
	}
	var messages []Outgoing
	for _, id := range c.words {
		messages = append(messages, Outgoing{Message: message.New("", name, persistent.WithHeaders(c.rest()), id), Delay: delay, HasDelay: delayText != ""})
	}
	results, err := s.Sender.Send(name, messages)
	if crashes {
		s.restart(true, 0)
		s.forgetClients()
	}
	for i, sent := range results {
		if sent.Err != nil {
			s.say("%s is refused: %v", c.words[i], sent.Err)
		} else if sent.Repeat {
			s.say("%s is a repeat", c.words[i])
		}
	}
	return err
}
