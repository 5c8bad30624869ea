package queue

import (
	"time"

	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

const (
	quorumDeliveryLimit = 20
	// A quorum queue without x-max-priority has two levels, and this is the top of the lower.
	quorumNormalPriority = 4
)

// Settings is what a Spec's arguments mean.
type Settings struct {
	quorum bool

	messageTTL time.Duration // negative for none
	expires    time.Duration // 0 for never

	maxLength, maxBytes int64
	overflow            string
	maxPriority         uint8
	singleActive        bool

	deadLetters   bool
	deadLetterTo  dlx.Target
	deliveryLimit int64

	retryType string
	backoff   dlx.Backoff

	consumerTimeout time.Duration // 0 for none

	jobSettings
	rules Rules
}

// Settings returns the meaning of a declaration that has passed Check, under a policy.
func (s Spec) Settings(policy message.Table) Settings {
	s = s.withPolicy(policy)
	settings := Settings{
		quorum:      s.Type() == TypeQuorum,
		messageTTL:  s.millis("x-message-ttl", -1),
		expires:     s.millis("x-expires", 0),
		maxLength:   s.number("x-max-length", unlimited),
		maxBytes:    s.number("x-max-length-bytes", unlimited),
		overflow:    s.text("x-overflow", dropHead),
		maxPriority: uint8(s.number("x-max-priority", 0)),
		retryType:   s.text("x-delayed-retry-type", retryDisabled),
		backoff: dlx.Backoff{
			Min:           s.millis("x-delayed-retry-min", 0),
			Max:           s.millis("x-delayed-retry-max", message.MaxMillis),
			Exponential:   s.text("x-delayed-retry-backoff", linear) == exponential,
			JitterPercent: s.number("x-delayed-retry-jitter", 0),
		},
		consumerTimeout: s.millis(consumerTimeoutArgument, 0),
		jobSettings:     s.jobSettings(),
	}
	settings.deadLetterTo.AtLeastOnce = s.text("x-dead-letter-strategy", atMostOnce) == atLeastOnce
	settings.singleActive, _ = s.value("x-single-active-consumer").Bool()
	settings.deadLetterTo.Exchange, settings.deadLetters = s.value("x-dead-letter-exchange").Text()
	settings.deadLetterTo.Key, settings.deadLetterTo.HasKey = s.value("x-dead-letter-routing-key").Text()
	settings.deliveryLimit = unlimited
	if settings.quorum {
		settings.deliveryLimit = quorumDeliveryLimit
	}
	settings.deliveryLimit = s.number("x-delivery-limit", settings.deliveryLimit)
	if settings.deliveryLimit < 0 {
		settings.deliveryLimit = unlimited
	}
	// The minimum may come from an argument and the maximum from a policy, which were checked apart.
	settings.backoff.Max = max(settings.backoff.Max, settings.backoff.Min)
	settings.follow(s.Rules())
	return settings
}

// laneNumber returns the lane for a new message. Higher numbers are served first.
func (s *Settings) laneNumber(m message.Message) uint16 {
	switch {
	case s.maxPriority > 0:
		return uint16(min(m.Priority(), s.maxPriority)) * lanesPerPriority
	case s.quorum && m.Priority() > quorumNormalPriority:
		return lanesPerPriority
	default:
		return 0
	}
}

// topLane returns the lane for new messages of the highest priority that x-max-priority allows.
func (s *Settings) topLane() uint16 { return uint16(s.maxPriority) * lanesPerPriority }

// countsAttempts reports whether anything depends on how often a message came back.
func (s *Settings) countsAttempts() bool {
	return s.quorum || s.deliveryLimit != unlimited || s.retryType != retryDisabled
}

// delaysRetry reports whether a message that came back in this way waits before its next delivery.
func (s *Settings) delaysRetry(outcome Outcome) bool {
	return s.backoff.Min > 0 && outcome != Interrupted && (s.retryType == retryAll ||
		s.retryType == retryFailed && outcome == Failed || s.retryType == retryReturned && outcome == Returned)
}

// KeepsAll reports whether transient messages in a lane outlast a restart. Those of a quorum
// queue do. So do held, stranded and delayed ones, like all that the broker has undertaken to deliver later.
func (s Settings) KeepsAll(lane uint16) bool {
	return s.quorum || lane == heldLane || lane == strandedLane || lane == delayLane
}
