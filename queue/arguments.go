package queue

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

// The queue types.
const (
	TypeClassic = "classic"
	TypeQuorum  = "quorum"
	TypeStream  = "stream"
)

const (
	dropHead         = "drop-head"
	rejectPublish    = "reject-publish"
	rejectPublishDLX = "reject-publish-dlx"

	atMostOnce  = "at-most-once"
	atLeastOnce = "at-least-once"

	retryDisabled = "disabled"
	retryAll      = "all"
	retryFailed   = "failed"
	retryReturned = "returned"

	linear      = "linear"
	exponential = "exponential"

	partitionByHeader = "header"
	// PartitionByRoutingKey is the other value of x-stream-partition-by.
	PartitionByRoutingKey = "routing-key"
	maxPartitions         = 1024

	unlimited = math.MaxInt64
)

// argument is a queue argument that CairnMQ knows. Others are kept and ignored.
type argument struct {
	name   string
	check  func(message.Value) (problem string)
	types  []string // that take it
	policy policyRule
}

// policyRule says whether a policy can set an argument, under its name less
// "x-", and which value holds if both do.
type policyRule byte

const (
	noPolicy policyRule = iota
	argumentWins
	lowerWins
)

var (
	anyType     = []string{TypeClassic, TypeQuorum, TypeStream}
	notStream   = []string{TypeClassic, TypeQuorum}
	onlyClassic = []string{TypeClassic}
	onlyQuorum  = []string{TypeQuorum}
	onlyStream  = []string{TypeStream}
)

var arguments = []argument{
	{"x-queue-type", oneOf(anyType...), anyType, noPolicy},
	{"x-message-ttl", integer(0, message.MaxMillis), notStream, lowerWins},
	{"x-expires", integer(1, message.MaxMillis), notStream, lowerWins},
	{"x-max-length", integer(0, unlimited), notStream, lowerWins},
	{"x-max-length-bytes", integer(0, unlimited), anyType, lowerWins},
	{"x-overflow", oneOf(dropHead, rejectPublish, rejectPublishDLX), notStream, argumentWins},
	{"x-max-priority", integer(0, math.MaxUint8), notStream, noPolicy},
	{"x-single-active-consumer", boolean, notStream, noPolicy},
	{"x-dead-letter-exchange", shortString, notStream, argumentWins},
	{"x-dead-letter-routing-key", shortString, notStream, argumentWins},
	{"x-dead-letter-strategy", oneOf(atMostOnce, atLeastOnce), notStream, argumentWins},
	{"x-delivery-limit", integer(math.MinInt64, unlimited), notStream, lowerWins},
	{"x-delayed-retry-type", oneOf(retryDisabled, retryAll, retryFailed, retryReturned), notStream, argumentWins},
	{"x-delayed-retry-min", integer(0, message.MaxMillis), notStream, argumentWins},
	{"x-delayed-retry-max", integer(0, message.MaxMillis), notStream, argumentWins},
	{"x-delayed-retry-backoff", oneOf(linear, exponential), notStream, argumentWins},
	{"x-delayed-retry-jitter", integer(0, 100), notStream, argumentWins},
	{keyConcurrency, integer(1, maxCount), notStream, lowerWins},
	{keyFair, boolean, notStream, argumentWins},
	{keyFrom, keySourceText, notStream, argumentWins},
	{keyRateLimit, integer(1, maxCount), notStream, lowerWins},
	{rateLimit, integer(1, maxCount), notStream, lowerWins},
	{ratePeriod, integer(1, message.MaxMillis), notStream, argumentWins},
	{rateBurst, integer(1, maxCount), notStream, lowerWins},
	{maxConcurrency, integer(1, maxCount), notStream, lowerWins},
	{deduplicationWindow, integer(1, message.MaxMillis), anyType, argumentWins},
	{messageDeduplication, boolean, notStream, argumentWins},
	{consumerTimeoutArgument, checkConsumerTimeout, anyType, lowerWins},
	{"x-max-age", age, onlyStream, argumentWins},
	{"x-stream-max-segment-size-bytes", integer(0, unlimited), onlyStream, argumentWins},
	{"x-stream-partitions", integer(1, maxPartitions), onlyStream, noPolicy},
	{"x-stream-partition-by", oneOf(partitionByHeader, PartitionByRoutingKey), onlyStream, noPolicy},
	{"x-stream-handover-timeout", integer(1, message.MaxMillis), onlyStream, argumentWins},
	// These mean nothing here, and are checked as RabbitMQ checks them.
	{"x-queue-mode", oneOf("default", "lazy"), onlyClassic, argumentWins},
	{"x-queue-version", integer(1, 2), onlyClassic, argumentWins},
	{"x-quorum-initial-group-size", integer(1, unlimited), onlyQuorum, noPolicy},
}

var agePattern = regexp.MustCompile(`^[1-9][0-9]{0,9}[YMDhms]$`)

const day = 24 * time.Hour

var ageUnits = map[byte]time.Duration{'Y': 365 * day, 'M': 30 * day, 'D': day, 'h': time.Hour, 'm': time.Minute, 's': time.Second}

// ParseAge reads an age such as 7D. One of more than a century counts as a century.
func ParseAge(text string) (time.Duration, bool) {
	if !agePattern.MatchString(text) {
		return 0, false
	}
	count, _ := strconv.ParseInt(text[:len(text)-1], 10, 64)
	unit := ageUnits[text[len(text)-1]]
	return min(time.Duration(count), 100*ageUnits['Y']/unit) * unit, true
}

func age(value message.Value) string {
	if text, _ := value.Text(); !agePattern.MatchString(text) {
		return fmt.Sprintf("expected a number and one of Y, M, D, h, m or s, got %s", value)
	}
	return ""
}

func integer(lowest, highest int64) func(message.Value) string {
	return func(value message.Value) string {
		switch n, ok := value.Int(); {
		case !ok:
			return fmt.Sprintf("expected an integer, got %s of field type '%c'", value, value.Tag())
		case n < lowest:
			return fmt.Sprintf("%d is below the minimum, %d", n, lowest)
		case n > highest:
			return fmt.Sprintf("%d is above the maximum, %d", n, highest)
		}
		return ""
	}
}

func oneOf(choices ...string) func(message.Value) string {
	return func(value message.Value) string {
		if text, _ := value.Text(); !slices.Contains(choices, text) {
			return fmt.Sprintf("expected one of %s, got %s", strings.Join(choices, ", "), value)
		}
		return ""
	}
}

func shortString(value message.Value) string {
	if text, ok := value.Text(); !ok || len(text) > math.MaxUint8 {
		return fmt.Sprintf("expected a string of at most 255 bytes, got %s", value)
	}
	return ""
}

func boolean(value message.Value) string {
	if _, ok := value.Bool(); !ok {
		return fmt.Sprintf("expected a boolean, got %s", value)
	}
	return ""
}
