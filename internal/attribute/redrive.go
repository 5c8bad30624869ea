package attribute

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// This file has the two policies for dead letters: RedrivePolicy on a source, and RedriveAllowPolicy on its target.

const mostReceives, mostAllowedSources = 1000, 10

// QueueOfARN returns the queue's name in arn:PARTITION:sqs:REGION:ACCOUNT:NAME. The other parts name nothing here.
func QueueOfARN(arn string) (name string, ok bool) {
	const fields = 6
	parts := strings.SplitN(arn, ":", fields)
	if len(parts) != fields || parts[0] != "arn" || parts[2] != "sqs" || parts[5] == "" {
		return "", false
	}
	return parts[5], true
}

type redrive struct {
	target      string
	maxReceives int64
}

func parseRedrivePolicy(text string) (policy redrive, problem string) {
	const targetKey, countKey = "deadLetterTargetArn", "maxReceiveCount"
	object, problem := parseObject(text, longestRedrivePolicy)
	if problem != "" {
		return policy, problem
	}
	for _, key := range []string{targetKey, countKey} {
		if object[key] == nil {
			return policy, "Redrive policy does not contain mandatory attribute: " + key
		}
	}
	if problem := checkKeys(object, targetKey, countKey); problem != "" {
		return policy, problem
	}
	arn, _ := object[targetKey].(string)
	target, isARN := QueueOfARN(arn)
	if !isARN {
		return policy, "Invalid value for " + targetKey + ": it is not the ARN of a queue"
	}
	digits, _ := object[countKey].(string)
	if number, isNumber := object[countKey].(json.Number); isNumber {
		digits = number.String()
	}
	count, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || count < 1 || count > mostReceives {
		return policy, fmt.Sprintf("Invalid value for %s: %.40s, valid values are from 1 to %d both inclusive", countKey, fmt.Sprint(object[countKey]), mostReceives)
	}
	return redrive{target, count}, ""
}

func checkKeys(object map[string]any, supported ...string) (problem string) {
	for _, key := range slices.Sorted(maps.Keys(object)) {
		if !slices.Contains(supported, key) {
			return fmt.Sprintf("Only %s are supported, and not %.40s", strings.Join(supported, " and "), key)
		}
	}
	return ""
}

func redrivePolicyMeaning(name, text string) (string, error) {
	policy, problem := parseRedrivePolicy(text)
	if problem != "" {
		return "", invalidParameter(name, text, problem)
	}
	return fmt.Sprint(policy), nil
}

const allowAll, denyAll, byQueue = "allowAll", "denyAll", "byQueue"

type allowance struct {
	permission string
	sources    []string
}

func parseAllowPolicy(text string) (policy allowance, problem string) {
	const permissionKey, sourcesKey = "redrivePermission", "sourceQueueArns"
	object, problem := parseObject(text, longestRedrivePolicy)
	if problem == "" {
		problem = checkKeys(object, permissionKey, sourcesKey)
	}
	policy.permission, _ = object[permissionKey].(string)
	arns, isList := object[sourcesKey].([]any)
	switch {
	case problem != "":
		return policy, problem
	case !slices.Contains([]string{allowAll, denyAll, byQueue}, policy.permission):
		return policy, fmt.Sprintf("%s must be %s, %s or %s", permissionKey, allowAll, denyAll, byQueue)
	case !isList && object[sourcesKey] != nil, policy.permission == byQueue && (len(arns) == 0 || len(arns) > mostAllowedSources):
		return policy, fmt.Sprintf("%s must be a list of 1 to %d ARNs", sourcesKey, mostAllowedSources)
	case policy.permission != byQueue && len(arns) > 0:
		return policy, fmt.Sprintf("%s needs the %s %s", sourcesKey, permissionKey, byQueue)
	}
	for _, item := range arns {
		arn, _ := item.(string)
		source, isARN := QueueOfARN(arn)
		if !isARN {
			return policy, "One of " + sourcesKey + " is not the ARN of a queue"
		}
		policy.sources = append(policy.sources, source)
	}
	slices.Sort(policy.sources)
	return policy, ""
}

func allowPolicyMeaning(name, text string) (string, error) {
	policy, problem := parseAllowPolicy(text)
	if problem != "" {
		return "", invalidParameter(name, text, problem)
	}
	return fmt.Sprintf("%s %q", policy.permission, policy.sources), nil
}

// CheckTarget refuses the RedrivePolicy of a queue, given the Set of the queue that it names and whether that exists.
func (s Set) CheckTarget(queueName string, target Set, exists bool) error {
	allowed, _ := parseAllowPolicy(target.get().values[redriveAllowPolicy]) // Without one, all are allowed.
	var problem string
	switch {
	case s.Rules().DeadLetterQueue == queueName:
		problem = "A queue cannot be its own dead-letter queue"
	case !exists:
		problem = "Dead letter target does not exist"
	case target.FIFO() != s.FIFO():
		problem = "Dead-letter queue must be same type of queue as the source"
	case allowed.permission == denyAll, allowed.permission == byQueue && !slices.Contains(allowed.sources, queueName):
		problem = "The RedriveAllowPolicy of the dead-letter queue does not allow this source"
	default:
		return nil
	}
	return invalidParameter(redrivePolicy, s.get().values[redrivePolicy], problem)
}
