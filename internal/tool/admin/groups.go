package admin

import (
	"context"
	"fmt"
	"net/http"
	"strings"
)

type group struct {
	Name        string
	Lag, Missed uint64
	Members     []struct{}
	Positions   []struct{ Offset uint64 }
}

// shownPositions is how many fit a table's row. The JSON has all.
const shownPositions = 8

func (c *Console) groupRoute(method, stream string, name ...string) request {
	return route(method, append([]string{"streams", c.VHost, stream, "groups"}, name...)...)
}

// ListGroups prints a stream's consumer groups.
func (c *Console) ListGroups(ctx context.Context, stream string) error {
	return list(c, c.numbered(ctx, c.groupRoute(http.MethodGet, stream)), row{"GROUP", "MEMBERS", "LAG", "MISSED", "POSITIONS"}, func(g group) row {
		var offsets []string
		for _, position := range g.Positions[:min(len(g.Positions), shownPositions)] {
			offsets = append(offsets, fmt.Sprint(position.Offset))
		}
		if len(g.Positions) > shownPositions {
			offsets = append(offsets, "...")
		}
		return row{g.Name, len(g.Members), g.Lag, g.Missed, strings.Join(offsets, " ")}
	})
}

// MoveGroup sets a group's position, in every partition if that is nil.
func (c *Console) MoveGroup(ctx context.Context, stream, name, offset string, partition *int) error {
	r := c.groupRoute(http.MethodPut, stream, name).with(object{"offset": offset, "partition": partition})
	return c.change(ctx, r, "Moved group '%s' to %s.", name, offset)
}

// DeleteGroup forgets a group's position.
func (c *Console) DeleteGroup(ctx context.Context, stream, name string) error {
	return c.change(ctx, c.groupRoute(http.MethodDelete, stream, name), "Deleted group '%s'.", name)
}
