package attribute

import (
	"regexp"
	"slices"
)

// This file edits the attribute Policy as AddPermission and RemovePermission do. That policy grants nothing here.

const mostActions = 7

// sharedActions are those that SQS lets the owner of a queue grant to other accounts.
var sharedActions = []string{
	"*", "SendMessage", "ReceiveMessage", "DeleteMessage", "ChangeMessageVisibility", "GetQueueAttributes", "GetQueueUrl",
	"ListDeadLetterSourceQueues", "PurgeQueue",
}

var accountPattern = regexp.MustCompile(`^[0-9]{12}$`)

func accessPolicyMeaning(name, text string) (string, error) {
	policy, problem := parseObject(text, longestAccessPolicy)
	if problem != "" {
		return "", invalidValue(name, problem)
	}
	return formatObject(policy), nil
}

// statements returns a copy of the policy, or nil if there is none, and its statements.
func (s Set) statements() (policy map[string]any, statements []any) {
	policy, _ = parseObject(s.get().values[accessPolicy], longestAccessPolicy)
	switch given := policy["Statement"].(type) {
	case nil:
		return policy, nil
	case []any:
		return policy, given
	default:
		return policy, []any{given}
	}
}

func labelled(label string) func(statement any) bool {
	return func(statement any) bool {
		object, _ := statement.(map[string]any)
		return object["Sid"] == label
	}
}

// WithPermission adds a statement that allows some accounts some actions on the queue.
func (s Set) WithPermission(label string, accounts, actions []string, queueARN string) (Set, error) {
	policy, statements := s.statements()
	if slices.ContainsFunc(statements, labelled(label)) {
		return Set{}, invalidParameter("Label", label, "Already exists")
	}
	if err := checkPermission(label, accounts, actions); err != nil {
		return Set{}, err
	}
	if policy == nil {
		policy = map[string]any{"Version": "2012-10-17", "Id": queueARN + "/SQSDefaultPolicy"}
	}
	policy["Statement"] = append(statements, map[string]any{
		"Sid": label, "Effect": "Allow", "Resource": queueARN,
		"Principal": map[string]any{"AWS": oneOrList("arn:aws:iam::", accounts, ":root")}, "Action": oneOrList("SQS:", actions, ""),
	})
	return s.With(map[string]string{accessPolicy: formatObject(policy)})
}

func checkPermission(label string, accounts, actions []string) error {
	switch {
	case !isName(label):
		return invalidParameter("Label", label, "It must have 1 to 80 letters, digits, hyphens or underscores")
	case len(accounts) == 0:
		return invalidParameter("PrincipalId", "[]", "Unable to verify")
	case len(actions) == 0:
		return invalidParameter("Actions", "[]", "It must name an action")
	case len(actions) > mostActions:
		return Refuse(ErrOverLimit, "%d Actions were found, maximum allowed is %d.", len(actions), mostActions)
	}
	for _, action := range actions {
		if !slices.Contains(sharedActions, action) {
			return invalidParameter("ActionName", "SQS:"+action, "Only the queue owner is allowed to invoke this action")
		}
	}
	for _, account := range accounts {
		if !accountPattern.MatchString(account) {
			return invalidParameter("PrincipalId", account, "An account has 12 digits")
		}
	}
	return nil
}

// oneOrList returns some items, each between a prefix and a suffix, as a policy has them: one alone is in no list.
func oneOrList(prefix string, items []string, suffix string) any {
	list := make([]string, len(items))
	for i, item := range items {
		list[i] = prefix + item + suffix
	}
	if len(list) == 1 {
		return list[0]
	}
	return list
}

// WithoutPermission removes the statement that has a label, and with the last one the policy.
func (s Set) WithoutPermission(label string) (Set, error) {
	policy, statements := s.statements()
	if !slices.ContainsFunc(statements, labelled(label)) {
		return Set{}, invalidParameter("Label", label, "can't find label on existing policy")
	}
	text := ""
	statements = slices.DeleteFunc(statements, labelled(label))
	if len(statements) > 0 {
		policy["Statement"] = statements
		text = formatObject(policy)
	}
	return s.With(map[string]string{accessPolicy: text})
}
