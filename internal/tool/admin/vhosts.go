package admin

import (
	"context"
	"fmt"
	"net/http"
	"strings"
)

// ListVHosts prints the vhosts that the user sees.
func (c *Console) ListVHosts(ctx context.Context) error {
	type vhost struct {
		Name, Description string
		Tags              []string
		Messages          int64
		QueueType         string `json:"default_queue_type"`
		Protected         bool   `json:"protected_from_deletion"`
	}
	header := row{"NAME", "QUEUE TYPE", "MESSAGES", "PROTECTED", "TAGS", "DESCRIPTION"}
	return list(c, c.whole(ctx, route(http.MethodGet, "vhosts")), header, func(v vhost) row {
		protected := "no"
		if v.Protected {
			protected = "yes"
		}
		return row{v.Name, v.QueueType, v.Messages, protected, strings.Join(v.Tags, ","), v.Description}
	})
}

// VHostSettings describe a new vhost.
type VHostSettings struct {
	Description      string   `json:"description"`
	Tags             []string `json:"tags,omitempty"`
	DefaultQueueType string   `json:"default_queue_type,omitempty"`
	Shard            *int     `json:"shard,omitempty"`
}

// AddVHost creates a vhost, and refuses to replace one.
func (c *Console) AddVHost(ctx context.Context, name string, settings VHostSettings) error {
	if err := c.call(ctx, route(http.MethodGet, "vhosts", name), nil); err == nil {
		return fmt.Errorf("vhost '%s' exists", harmless(name))
	} else if !refusedWith(err, http.StatusNotFound) {
		return err
	}
	return c.change(ctx, route(http.MethodPut, "vhosts", name).with(settings), "Added vhost '%s'.", name)
}

// DeleteVHost deletes a vhost with all that is in it.
func (c *Console) DeleteVHost(ctx context.Context, name string) error {
	return c.change(ctx, route(http.MethodDelete, "vhosts", name), "Deleted vhost '%s'.", name)
}

// ProtectVHost makes the broker refuse to delete a vhost.
func (c *Console) ProtectVHost(ctx context.Context, name string) error {
	return c.change(ctx, route(http.MethodPost, "vhosts", name, "deletion", "protection"), "Protected vhost '%s' from deletion.", name)
}

// UnprotectVHost undoes ProtectVHost.
func (c *Console) UnprotectVHost(ctx context.Context, name string) error {
	return c.change(ctx, route(http.MethodDelete, "vhosts", name, "deletion", "protection"), "Vhost '%s' can be deleted again.", name)
}
