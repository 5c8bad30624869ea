// Package attribute has a queue's SQS attributes and tags: which there are, what values they take,
// how they are stored, and what they ask of the queue.
//
// It reads no clock and does no I/O. Whatever depends on other queues or on rights is left to the broker.
package attribute

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cairnmq/cairnmq/queue"
)

// Set is the attributes and tags of one queue. It never changes, so it may be shared, and two
// that are == are the same. The zero Set is that of a queue for which nothing has been set.
type Set struct{ contents *contents }

type contents struct {
	// values has only the attributes that have been set, in the text that they were set with.
	values, tags map[string]string
	fair         bool
	// These are in Unix seconds, and 0 if unknown.
	createdAt, modifiedAt int64

	// The rest is derived from the fields above, since every send and receive asks for some of it.
	rules            queue.Rules
	visibility, wait time.Duration
	maxMessageSize   int
}

var unset = contents{}.seal()

func (s Set) get() *contents {
	if s.contents == nil {
		return unset.contents
	}
	return s.contents
}

// seal fills in the derived fields. The maps must not be changed afterwards.
func (c contents) seal() Set {
	seconds := func(name string) time.Duration { return time.Duration(c.number(name)) * time.Second }
	c.visibility, c.wait, c.maxMessageSize = seconds(visibilityTimeout), seconds(waitTime), int(c.number(maximumMessageSize))
	c.rules = queue.Rules{
		Delay: seconds(delaySeconds), Retention: seconds(retentionPeriod), FIFO: c.value(fifoQueue) == "true", Fair: c.fair,
		DeduplicateByGroup: c.value(deduplicationScope) == perGroupScope, DeduplicateByContent: c.value(contentBasedDeduplication) == "true",
	}
	if policy, problem := parseRedrivePolicy(c.values[redrivePolicy]); problem == "" {
		c.rules.DeadLetterQueue, c.rules.MaxReceives = policy.target, policy.maxReceives
	}
	return Set{&c}
}

// value returns an attribute as it was set, or else its default.
func (c *contents) value(name string) string {
	if text, isSet := c.values[name]; isSet {
		return text
	}
	return known[name].absent
}

func (c *contents) number(name string) int64 {
	n, _ := strconv.ParseInt(c.value(name), 10, 64) // It was checked when it was set.
	return n
}

const (
	longestName = 80
	fifoSuffix  = ".fifo"
)

var namePattern = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

func isName(text string) bool { return len(text) <= longestName && namePattern.MatchString(text) }

// New returns the Set of a queue that SQS creates. It checks the queue's name too.
func New(queueName string, given, tags map[string]string) (Set, error) {
	s, err := Import(queueName, given, tags, false)
	if err != nil {
		return Set{}, err
	}
	if !s.FIFO() && !isName(queueName) {
		return Set{}, Refuse(ErrParameter, "Can only include alphanumeric characters, hyphens, or underscores. 1 to %d in length", longestName)
	}
	if _, isSet := given[retentionPeriod]; isSet {
		return s, nil
	}
	return s.With(map[string]string{retentionPeriod: defaultRetention})
}

// Import returns the Set that has these Values, Tags and Rules.Fair. Only a FIFO queue's name has to be one that SQS takes.
func Import(queueName string, values, tags map[string]string, fair bool) (Set, error) {
	base := contents{fair: fair}
	if text, isSet := values[fifoQueue]; isSet && strings.EqualFold(text, "true") {
		if stem, found := strings.CutSuffix(queueName, fifoSuffix); !found || !isName(stem) || len(queueName) > longestName {
			return Set{}, Refuse(ErrParameter, "The name of a FIFO queue can only include alphanumeric characters, hyphens, or underscores, "+
				"must end with %s suffix and be 1 to %d in length.", fifoSuffix, longestName)
		}
		base = contents{values: map[string]string{fifoQueue: "true"}}
	}
	s, err := base.seal().With(values)
	if err != nil {
		return Set{}, err
	}
	return s.WithTags(tags)
}

// With sets some attributes. An empty text removes a policy or a KMS key.
func (s Set) With(changes map[string]string) (Set, error) {
	next := *s.get()
	next.values = cloned(next.values)
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		a, text := known[name], changes[name]
		if err := s.checkName(name); err != nil {
			return Set{}, err
		}
		if text == "" && a.removable {
			delete(next.values, name)
			continue
		}
		meaning, err := a.parse(name, text)
		if err != nil {
			return Set{}, err
		}
		if a.isFlag {
			text = meaning // Clients that send "True" get "true" back from SQS.
		}
		// Without the copies, the Set might keep a whole request in memory.
		next.values[strings.Clone(name)] = strings.Clone(text)
	}
	if err := next.checkTogether(changes); err != nil {
		return Set{}, err
	}
	if maps.Equal(next.values, s.get().values) {
		return s, nil
	}
	return next.seal(), nil
}

func cloned(texts map[string]string) map[string]string {
	clone := make(map[string]string, len(texts))
	maps.Copy(clone, texts)
	return clone
}

// checkName refuses the name of an attribute that this queue cannot be given.
func (s Set) checkName(name string) error {
	if a, exists := known[name]; !exists || a.fifoOnly && !s.FIFO() {
		return Refuse(ErrName, "Unknown Attribute %.80s.", name)
	}
	return nil
}

// checkTogether refuses attributes that are each valid, but not with the others.
func (c *contents) checkTogether(changes map[string]string) error {
	switch {
	case c.rules.FIFO && c.value(fifoQueue) != "true":
		return invalidValue(fifoQueue, "Modifying queue type is not supported")
	case c.value(throughputLimit) == perGroupLimit && c.value(deduplicationScope) != perGroupScope:
		return invalidValue(throughputLimit, "To set it to "+perGroupLimit+", "+deduplicationScope+" must be "+perGroupScope)
	case changes[kmsKey] != "" && strings.EqualFold(changes[managedEncryption], "true"):
		return Refuse(ErrValue, "You can use one type of server-side encryption (SSE) at one time. You can either enable KMS SSE or SQS SSE.")
	}
	// As in SQS, turning one kind of encryption on turns the other off.
	if changes[kmsKey] != "" && c.value(managedEncryption) == "true" {
		delete(c.values, managedEncryption)
	} else if strings.EqualFold(changes[managedEncryption], "true") {
		delete(c.values, kmsKey)
	}
	return nil
}

// CheckSame refuses, with ErrExists, attributes or tags that differ from the Set's. It compares only those that are given.
func (s Set) CheckSame(given, tags map[string]string) error {
	c := s.get()
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if a := known[name]; s.checkName(name) != nil || a.meaningOf(name, given[name]) != a.meaningOf(name, c.value(name)) {
			return Refuse(ErrExists, "A queue already exists with the same name and a different value for attribute %.80s", name)
		}
	}
	for key, value := range tags {
		if current, has := c.tags[key]; !has || current != value {
			return Refuse(ErrExists, "A queue already exists with the same name and different tags")
		}
	}
	return nil
}

// WithFairness has the groups of a standard queue take turns.
func (s Set) WithFairness() Set {
	if s.FIFO() || s.get().fair {
		return s
	}
	next := *s.get()
	next.fair = true
	return next.seal()
}

// Created returns the Set of a queue that is made now.
func (s Set) Created(now time.Time) Set {
	next := *s.get()
	next.createdAt, next.modifiedAt = now.Unix(), now.Unix()
	return Set{&next}
}

// Replacing returns the Set as it takes the place of another now. A change of tags is no modification.
func (s Set) Replacing(before Set, now time.Time) Set {
	if maps.Equal(s.get().values, before.get().values) {
		return s
	}
	next := *s.get()
	next.modifiedAt = now.Unix()
	return Set{&next}
}

// Values returns the attributes that have been set.
func (s Set) Values() map[string]string { return cloned(s.get().values) }

// All returns the attributes as GetQueueAttributes reports them, without the ARN, the times and the counts.
func (s Set) All() map[string]string {
	all := s.Values()
	for name, a := range known {
		_, isSet := all[name]
		bears := s.checkName(name) == nil && (name != kmsReusePeriod || s.get().values[kmsKey] != "")
		if !isSet && bears && a.absent != "" {
			all[name] = a.absent
		}
	}
	return all
}

// IsZero reports whether this is the zero Set.
func (s Set) IsZero() bool { return s.contents == nil }

// Rules returns what the attributes ask of the queue itself.
func (s Set) Rules() queue.Rules { return s.get().rules }

// FIFO reports whether the queue is one.
func (s Set) FIFO() bool { return s.get().rules.FIFO }

// VisibilityTimeout returns that of a receive which names none.
func (s Set) VisibilityTimeout() time.Duration { return s.get().visibility }

// Wait returns how long a receive waits if it does not say.
func (s Set) Wait() time.Duration { return s.get().wait }

// MaxMessageSize returns the most bytes that a send may have in one message.
func (s Set) MaxMessageSize() int { return s.get().maxMessageSize }

// CreatedAt returns when SQS or an import made the queue. For any other it is the start of Unix time.
func (s Set) CreatedAt() time.Time { return time.Unix(s.get().createdAt, 0) }

// ModifiedAt returns when an attribute last changed, or else CreatedAt.
func (s Set) ModifiedAt() time.Time { return time.Unix(s.get().modifiedAt, 0) }
