package attribute

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// The attributes that can be set.
const (
	visibilityTimeout  = "VisibilityTimeout"
	delaySeconds       = "DelaySeconds"
	waitTime           = "ReceiveMessageWaitTimeSeconds"
	retentionPeriod    = "MessageRetentionPeriod"
	maximumMessageSize = "MaximumMessageSize"

	redrivePolicy      = "RedrivePolicy"
	redriveAllowPolicy = "RedriveAllowPolicy"

	fifoQueue                 = "FifoQueue"
	contentBasedDeduplication = "ContentBasedDeduplication"
	deduplicationScope        = "DeduplicationScope"
	throughputLimit           = "FifoThroughputLimit"

	accessPolicy      = "Policy"
	managedEncryption = "SqsManagedSseEnabled"
	kmsKey            = "KmsMasterKeyId"
	kmsReusePeriod    = "KmsDataKeyReusePeriodSeconds"
)

const (
	perGroupScope = "messageGroup"
	perGroupLimit = "perMessageGroupId"

	// defaultRetention is set when SQS creates a queue. Any other queue must not begin to lose messages unasked.
	defaultRetention = "345600"

	secondsPerYear = 365 * 24 * 60 * 60
	longestDelay   = 10 * secondsPerYear
	// A longer retention would not fit a time.Duration beside the date.
	longestRetention = 100 * secondsPerYear

	// These are in bytes.
	longestNumber, longestKMSKey, longestRedrivePolicy, longestAccessPolicy = 20, 2 << 10, 4 << 10, 20 << 10
)

// parser checks a value, and returns a text that is the same for all ways to write it.
type parser func(name, text string) (meaning string, _ error)

// attribute is one that can be set.
type attribute struct {
	parse parser
	// absent is its default, or "" if it has none.
	absent           string
	isFlag, fifoOnly bool
	// removable is set if an empty text unsets it.
	removable bool
}

var known = map[string]attribute{
	visibilityTimeout:  {parse: integer(0, 43_200), absent: "30"},
	delaySeconds:       {parse: integer(0, longestDelay), absent: "0"},
	waitTime:           {parse: integer(0, 20), absent: "0"},
	retentionPeriod:    {parse: retention, absent: "0"},
	maximumMessageSize: {parse: integer(1<<10, 1<<20), absent: "1048576"},

	redrivePolicy:      {parse: redrivePolicyMeaning, removable: true},
	redriveAllowPolicy: {parse: allowPolicyMeaning, removable: true},

	fifoQueue:                 {parse: flag, absent: "false", isFlag: true, fifoOnly: true},
	contentBasedDeduplication: {parse: flag, absent: "false", isFlag: true, fifoOnly: true},
	deduplicationScope:        {parse: oneOf("queue", perGroupScope), absent: "queue", fifoOnly: true},

	// These are stored and returned, and do nothing.
	throughputLimit:   {parse: oneOf("perQueue", perGroupLimit), absent: "perQueue", fifoOnly: true},
	accessPolicy:      {parse: accessPolicyMeaning, removable: true},
	managedEncryption: {parse: flag, absent: "false", isFlag: true},
	kmsKey:            {parse: keyID, removable: true},
	kmsReusePeriod:    {parse: integer(60, 86_400), absent: "300"},
}

// IsKnown reports whether some queue can be given an attribute of that name.
func IsKnown(name string) bool {
	_, exists := known[name]
	return exists
}

// meaningOf takes a text that is not valid, such as the empty one of an attribute that is not set, for its own meaning.
func (a attribute) meaningOf(name, text string) string {
	if meaning, err := a.parse(name, text); err == nil {
		return meaning
	}
	return text
}

func integer(lowest, highest int64) parser {
	return func(name, text string) (string, error) {
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil || len(text) > longestNumber || n < lowest || n > highest {
			return "", invalidValue(name, fmt.Sprintf("It must be a whole number from %d to %d", lowest, highest))
		}
		return strconv.FormatInt(n, 10), nil
	}
}

func retention(name, text string) (string, error) {
	const shortest = 60
	if text == "0" {
		return text, nil
	}
	meaning, err := integer(shortest, longestRetention)(name, text)
	if err != nil {
		return "", invalidValue(name, fmt.Sprintf("It must be a whole number from %d to %d, or 0 to keep messages without end", shortest, int64(longestRetention)))
	}
	return meaning, nil
}

func oneOf(choices ...string) parser {
	return func(name, text string) (string, error) {
		if !slices.Contains(choices, text) {
			return "", invalidValue(name, "It must be "+strings.Join(choices, " or "))
		}
		return text, nil
	}
}

func flag(name, text string) (string, error) {
	for _, meaning := range []string{"true", "false"} {
		if strings.EqualFold(text, meaning) {
			return meaning, nil
		}
	}
	return "", invalidValue(name, "It must be true or false")
}

func keyID(name, text string) (string, error) {
	if len(text) > longestKMSKey {
		return "", invalidValue(name, fmt.Sprintf("It may have at most %d bytes", longestKMSKey))
	}
	return text, nil
}

// parseObject reads a policy of at most so many bytes. Its numbers keep their digits.
func parseObject(text string, longest int) (object map[string]any, problem string) {
	if len(text) > longest {
		return nil, fmt.Sprintf("It may have at most %d bytes", longest)
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if !json.Valid([]byte(text)) || decoder.Decode(&object) != nil || object == nil {
		return nil, "It is not a JSON object"
	}
	return object, ""
}

// formatObject writes an object without spaces, and with its keys in order.
func formatObject(object map[string]any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(object) // It has only what JSON can have.
	return strings.TrimSuffix(text.String(), "\n")
}
