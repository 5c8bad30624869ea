package sqs

import (
	"slices"
	"strconv"

	"github.com/cairnmq/cairnmq/internal/attribute"
)

type getQueueAttributes struct {
	onQueue
	AttributeNames []string
}

func (r *getQueueAttributes) run(c *call) (any, error) {
	name, _, err := r.find(c)
	if err != nil {
		return nil, err
	}
	all, err := c.describe(name)
	if err != nil {
		return nil, err
	}
	wanted := map[string]string{}
	for _, asked := range r.AttributeNames {
		if value, has := all[asked]; has {
			wanted[asked] = value
		} else if !isAll(asked) && !attribute.IsKnown(asked) {
			return nil, invalidAttributeName.errorf("Unknown Attribute %.100s.", asked)
		}
	}
	if slices.ContainsFunc(r.AttributeNames, isAll) {
		wanted = all
	}
	return struct {
		Attributes map[string]string `json:",omitempty"`
	}{wanted}, c.chargeTexts(wanted)
}

func (c *call) describe(name string) (map[string]string, error) {
	described, err := c.session.Attributes.Describe(name)
	if err != nil {
		return nil, err
	}
	all := described.Set.All()
	all["QueueArn"] = c.arnOf(name)
	for name, number := range map[string]int64{
		"CreatedTimestamp":                      max(described.Set.CreatedAt().Unix(), 0),
		"LastModifiedTimestamp":                 max(described.Set.ModifiedAt().Unix(), 0),
		"ApproximateNumberOfMessages":           described.Visible,
		"ApproximateNumberOfMessagesNotVisible": described.NotVisible,
		"ApproximateNumberOfMessagesDelayed":    described.Delayed,
	} {
		all[name] = strconv.FormatInt(number, 10)
	}
	return all, nil
}

// chargeTexts is for a reply that has them.
func (c *call) chargeTexts(texts map[string]string) error {
	size := 0
	for name, text := range texts {
		size += len(name) + len(text)
	}
	return c.memory.Grow(int64(size))
}

// update runs an action that changes a queue's attributes or tags.
func (q onQueue) update(c *call, change func(name string, old attribute.Set) (attribute.Set, error)) (any, error) {
	name, _, err := q.find(c)
	if err != nil {
		return nil, err
	}
	return emptyReply{}, c.session.Attributes.Update(name, func(old attribute.Set) (attribute.Set, error) { return change(name, old) })
}

type setQueueAttributes struct {
	onQueue
	Attributes map[string]string
}

func (r *setQueueAttributes) run(c *call) (any, error) {
	return r.update(c, func(_ string, old attribute.Set) (attribute.Set, error) {
		if r.Attributes == nil {
			return old, missing("Attributes")
		}
		return old.With(r.Attributes)
	})
}

type tagQueue struct {
	onQueue
	Tags map[string]string
}

func (r *tagQueue) run(c *call) (any, error) {
	return r.update(c, func(_ string, old attribute.Set) (attribute.Set, error) {
		if len(r.Tags) == 0 {
			return old, missing("Tags")
		}
		return old.WithTags(r.Tags)
	})
}

type untagQueue struct {
	onQueue
	TagKeys []string
}

func (r *untagQueue) run(c *call) (any, error) {
	return r.update(c, func(_ string, old attribute.Set) (attribute.Set, error) {
		if len(r.TagKeys) == 0 {
			return old, invalidParameter.errorf("Tag keys must be between 1 and 128 characters in length.")
		}
		return old.WithoutTags(r.TagKeys), nil
	})
}

type listQueueTags struct{ onQueue }

func (r *listQueueTags) run(c *call) (any, error) {
	_, set, err := r.find(c)
	if err != nil {
		return nil, err
	}
	tags := set.Tags()
	return struct {
		Tags map[string]string `json:",omitempty"`
	}{tags}, c.chargeTexts(tags)
}

type addPermission struct {
	onQueue
	Label    string
	Accounts []string `json:"AWSAccountIds"`
	Actions  []string
}

func (r *addPermission) run(c *call) (any, error) {
	return r.update(c, func(name string, old attribute.Set) (attribute.Set, error) {
		switch {
		case r.Label == "":
			return old, missing("Label")
		case len(r.Actions) == 0:
			return old, missing("Actions")
		default:
			return old.WithPermission(r.Label, r.Accounts, r.Actions, c.arnOf(name))
		}
	})
}

type removePermission struct {
	onQueue
	Label string
}

func (r *removePermission) run(c *call) (any, error) {
	return r.update(c, func(_ string, old attribute.Set) (attribute.Set, error) {
		if r.Label == "" {
			return old, missing("Label")
		}
		return old.WithoutPermission(r.Label)
	})
}
