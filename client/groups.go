package client

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

// Group is a stream's consumer group at one moment.
type Group struct {
	Name    string
	Members int
	// Lag is the sum over its partitions. Missed is how many messages retention took before the group got them.
	Lag, Missed int64
	Partitions  []Progress
}

// Progress is the lowest offset of a partition that a group has not acked, and the number of messages from there on.
type Progress struct{ Offset, Lag int64 }

// Groups lists a stream's groups by name. Like [Client.MoveGroup] and
// [Client.DeleteGroup] it needs CairnMQ, and a user with a tag for its HTTP API.
func (c *Client) Groups(ctx context.Context, stream string) ([]Group, error) {
	var reply []struct {
		Name        string
		Members     []struct{}
		Lag, Missed int64
		Positions   []Progress
	}
	if err := c.http.try(ctx, http.MethodGet, c.groupsPath(stream), 0, nil, &reply); err != nil {
		return nil, fmt.Errorf("list the groups of stream %q: %w", stream, err)
	}
	groups := make([]Group, len(reply))
	for i, g := range reply {
		groups[i] = Group{g.Name, len(g.Members), g.Lag, g.Missed, g.Positions}
	}
	return groups, nil
}

// MoveGroup replays or skips: it sets a group's position, also while that runs, and
// creates a group that does not exist. It moves all partitions, or the given ones one by one.
func (c *Client) MoveGroup(ctx context.Context, stream, group string, to Position, partitions ...int) error {
	for i := range max(len(partitions), 1) {
		move := map[string]any{"offset": to.encode()}
		if len(partitions) > 0 {
			move["partition"] = partitions[i]
		}
		if err := c.http.try(ctx, http.MethodPut, c.groupsPath(stream, group), 0, move, nil); err != nil {
			return fmt.Errorf("move group %q of stream %q: %w", group, stream, err)
		}
	}
	return nil
}

// DeleteGroup forgets a group's position. It fails while the group has members.
func (c *Client) DeleteGroup(ctx context.Context, stream, group string) error {
	if err := c.http.try(ctx, http.MethodDelete, c.groupsPath(stream, group), 0, nil, nil); err != nil {
		return fmt.Errorf("delete group %q of stream %q: %w", group, stream, err)
	}
	return nil
}

func (c *Client) groupsPath(stream string, group ...string) string {
	path := "/api/streams"
	for _, name := range append([]string{c.uri.Vhost, stream, "groups"}, group...) {
		path += "/" + strings.ReplaceAll(url.PathEscape(name), ".", "%2E") // a name may be ".."
	}
	return path
}
