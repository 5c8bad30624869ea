package queue

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/store"
)

// The arguments for jobs: keys, limits and de-duplication.
const (
	keyConcurrency       = "x-key-concurrency"
	keyFair              = "x-key-fair"
	keyFrom              = "x-key-from"
	keyRateLimit         = "x-key-rate-limit"
	rateLimit            = "x-rate-limit"
	ratePeriod           = "x-rate-period"
	rateBurst            = "x-rate-burst"
	maxConcurrency       = "x-max-concurrency"
	deduplicationWindow  = "x-deduplication-window"
	messageDeduplication = "x-message-deduplication"
)

var jobArguments = []string{
	keyConcurrency, keyFair, keyFrom, keyRateLimit, rateLimit, ratePeriod, rateBurst, maxConcurrency, deduplicationWindow, messageDeduplication,
}

const (
	maxCount          = 1_000_000_000
	defaultRatePeriod = 1000 // milliseconds

	// PartitionKeyHeader has a message's key, unless its queue or stream says otherwise.
	PartitionKeyHeader = "x-partition-key"
	headerPrefix       = "header:"
)

// jobSettings is what those arguments mean. Its zero value has them all off.
type jobSettings struct {
	keySettings
	rate           rate
	maxConcurrency int64 // 0 for no limit

	deduplicationWindow  time.Duration
	messageDeduplication bool
}

type keySettings struct {
	keyConcurrency int64 // 0 for no limit
	keyFair        bool
	keyHeader      string // empty for the routing key
	keyRate        rate
	// inRuns lets one Receive take several messages of a key. See key_run.go.
	inRuns bool
}

// rate is a limit on deliveries. The zero rate is none.
type rate struct {
	// interval is the time between two deliveries, in nanoseconds.
	interval int64
	// tolerance is how much earlier than its turn a delivery may go, as part of a burst.
	tolerance int64
}

func (s Spec) jobSettings() jobSettings {
	settings := jobSettings{
		keySettings:         keySettings{keyConcurrency: s.number(keyConcurrency, 0), keyRate: s.rate(keyRateLimit)},
		rate:                s.rate(rateLimit),
		maxConcurrency:      s.number(maxConcurrency, 0),
		deduplicationWindow: s.millis(deduplicationWindow, 0),
	}
	settings.keyFair, _ = s.value(keyFair).Bool()
	settings.messageDeduplication, _ = s.value(messageDeduplication).Bool()
	if header, found := strings.CutPrefix(s.text(keyFrom, headerPrefix+PartitionKeyHeader), headerPrefix); found && settings.hasKeys() {
		settings.keyHeader = header
	}
	return settings
}

func (s Spec) rate(limitName string) rate {
	const longestTolerance = math.MaxInt64 / 4
	limit := s.number(limitName, 0)
	if limit == 0 {
		return rate{}
	}
	// It is rounded up, so that the limit is never passed.
	interval := (int64(s.millis(ratePeriod, defaultRatePeriod))-1)/limit + 1
	return rate{interval, min(s.number(rateBurst, 1)-1, longestTolerance/interval) * interval}
}

func (s *jobSettings) hasKeys() bool {
	return s.keyConcurrency > 0 || s.keyFair || s.keyRate.interval > 0
}

func (s *jobSettings) hasRate() bool { return s.rate.interval > 0 || s.keyRate.interval > 0 }

func (s *jobSettings) limitsConcurrency() bool { return s.keyConcurrency > 0 || s.maxConcurrency > 0 }

func (s *jobSettings) deduplicates() bool { return s.deduplicationWindow > 0 || s.messageDeduplication }

// within returns the settings less those that a store of this format cannot have.
func (s Settings) within(format store.Format) Settings {
	if format < store.JobsFormat {
		s.jobSettings, s.rules = jobSettings{}, Rules{}
	}
	return s
}

// IsJobSetting reports whether an argument, or a key of a policy, needs store.JobsFormat.
func IsJobSetting(name string) bool {
	return slices.Contains(jobArguments, name) || slices.Contains(jobArguments, "x-"+name)
}

func keySourceText(value message.Value) string {
	text, _ := value.Text()
	if header, found := strings.CutPrefix(text, headerPrefix); text == PartitionByRoutingKey || found && header != "" && len(header) <= math.MaxUint8 {
		return ""
	}
	return fmt.Sprintf("expected %sNAME or %s, got %s", headerPrefix, PartitionByRoutingKey, value)
}

// jobProblem finds a setting that can have no effect without another. Their names start with the prefix.
func jobProblem(settings message.Table, prefix string) (name, problem string) {
	named := func(argument string) string { return prefix + strings.TrimPrefix(argument, "x-") }
	has := func(argument string) bool { return settings.Get(named(argument)).Present() }
	fair, _ := settings.Get(named(keyFair)).Bool()
	if has(keyFrom) && !has(keyConcurrency) && !fair && !has(keyRateLimit) {
		return named(keyFrom), fmt.Sprintf("it needs %s, %s or %s", named(keyConcurrency), named(keyFair), named(keyRateLimit))
	}
	for _, argument := range []string{ratePeriod, rateBurst} {
		if has(argument) && !has(rateLimit) && !has(keyRateLimit) {
			return named(argument), fmt.Sprintf("it needs %s or %s", named(rateLimit), named(keyRateLimit))
		}
	}
	return "", ""
}

// unusable says what is wrong with a job's argument. A declaration is refused for that,
// but an older release did not know the argument, and may have stored any value.
func (s Spec) unusable(name string, value message.Value) (problem string) {
	if !slices.Contains(jobArguments, name) {
		return ""
	}
	known, _ := argumentFor(strings.TrimPrefix(name, "x-"))
	if !slices.Contains(known.types, s.Type()) {
		return "a " + s.Type() + " queue does not take it"
	}
	return known.check(value)
}

// usableArguments returns the arguments less the unusable.
func (s Spec) usableArguments() message.Table {
	usable := s.Arguments
	for name, value := range s.Arguments.All() {
		if s.unusable(name, value) != "" {
			usable = usable.With(message.Field{Name: name})
		}
	}
	return usable
}

// inOnePeriod states the rate limits of two sets of settings for the longer of their periods, so
// that the lower number is the lower rate. The first set's names start with the prefix.
func inOnePeriod(first message.Table, prefix string, second message.Table) (message.Table, message.Table) {
	a, b := periodOf(first, prefix), periodOf(second, "")
	switch {
	case a == 0 || b == 0 || a == b:
		return first, second
	case a < b:
		return withPeriod(first, prefix, a, b), second
	default:
		return first, withPeriod(second, "", b, a)
	}
}

// periodOf returns the period of the rate limits among some settings, or 0 if they have none.
func periodOf(settings message.Table, prefix string) int64 {
	if !settings.Get(prefix+"rate-limit").Present() && !settings.Get(prefix+"key-rate-limit").Present() {
		return 0
	}
	if period, given := settings.Get(prefix + "rate-period").Int(); given {
		return period
	}
	return defaultRatePeriod
}

func withPeriod(settings message.Table, prefix string, from, to int64) message.Table {
	for _, name := range []string{prefix + "rate-limit", prefix + "key-rate-limit"} {
		if limit, given := settings.Get(name).Int(); given {
			scaled := min(float64(limit)*float64(to)/float64(from), math.MaxInt64/2)
			settings = settings.With(message.Field{Name: name, Value: message.Int(int64(scaled))})
		}
	}
	return settings.With(message.Field{Name: prefix + "rate-period", Value: message.Int(to)})
}
