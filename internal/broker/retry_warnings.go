package broker

import (
	"fmt"
	"strings"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

// A setting for retries does nothing while retries are not turned on. Earlier releases accepted
// that, and their clients must go on working, so it gets a warning where a newer setting is refused.

// RetryWarnings names the arguments for retries that have no effect on a queue under a policy.
func RetryWarnings(vhost string, spec queue.Spec, policy message.Table) (warnings []string) {
	for _, name := range idleRetrySettings(spec, policy, "x-") {
		warnings = append(warnings, fmt.Sprintf("%s: '%s' has no effect unless x-delayed-retry-type, or a policy, turns retries on",
			fault.Object("queue", spec.Name, vhost), name))
	}
	return warnings
}

// RetryWarnings names the keys for retries that have no effect on a queue without arguments.
func (p Policy) RetryWarnings() (warnings []string) {
	for _, key := range idleRetrySettings(queue.Spec{}, p.Definition, "") {
		warnings = append(warnings, fmt.Sprintf("%v: '%s' has no effect unless delayed-retry-type, or a queue's argument, turns retries on", p.key(), key))
	}
	return warnings
}

// logIdleRetries follows the declaration of a new queue, since AMQP has no way to warn a client.
func (t Topology) logIdleRetries(spec queue.Spec) {
	if idleRetrySettings(spec, message.Table{}, "x-") == nil {
		return // without matching the policies again
	}
	if names := idleRetrySettings(spec, t.vhost.policies.Load().forQueue(spec).Definition, "x-"); names != nil {
		t.broker.log.Warn().Str("vhost", t.vhost.plane.Name()).Str("queue", spec.Name).Strs("arguments", names).
			Msg("a queue's settings for retries have no effect: x-delayed-retry-type or a policy must turn retries on")
	}
}

// idleRetrySettings returns those whose names, as they were written, start with the prefix.
func idleRetrySettings(spec queue.Spec, policy message.Table, prefix string) (names []string) {
	if spec.Arguments.Empty() && policy.Empty() {
		return nil
	}
	for _, ignored := range spec.Ignored(policy) {
		if strings.HasPrefix(ignored.Name, prefix+"delayed-retry-") && queue.IsPolicyKey(strings.TrimPrefix(ignored.Name, prefix)) {
			names = append(names, ignored.Name)
		}
	}
	return names
}
