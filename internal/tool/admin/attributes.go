package admin

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
)

// AttributeChange is a change of a queue's SQS attributes and tags.
type AttributeChange struct {
	Attributes, Tags map[string]string
	// Untag has the keys of the tags to remove.
	Untag []string
}

// SetQueueAttributes makes all of a change, or none of it.
func (c *Console) SetQueueAttributes(ctx context.Context, name string, change AttributeChange) error {
	if len(change.Attributes)+len(change.Tags)+len(change.Untag) == 0 {
		return errors.New("give --attribute, --tag or --untag")
	}
	body := object{"attributes": change.Attributes, "tags": change.Tags, "untag": change.Untag}
	return c.change(ctx, c.queueRoute(http.MethodPost, name, "sqs").with(body), "Changed queue '%s'.", name)
}

// sqsDetail is empty for a queue for which nothing has been set.
type sqsDetail struct{ Attributes, Tags map[string]string }

func (s sqsDetail) rows() []row {
	return append(pairRows("Attribute", s.Attributes), pairRows("Tag", s.Tags)...)
}

func pairRows(title string, texts map[string]string) (rows []row) {
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		rows = append(rows, row{title, name + "=" + texts[name]})
	}
	return rows
}
