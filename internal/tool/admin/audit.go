package admin

import (
	"context"
	"encoding/json"
	"net/http"
)

// ListAudit prints up to limit entries of the audit trail that mention a text, the newest first. With the limit 0 it prints all.
func (c *Console) ListAudit(ctx context.Context, text string, limit uint) error {
	type entry struct {
		Time, Action, User, Address, Protocol, VHost, Object, Detail string
		Token                                                        bool
	}
	latest := func(yield func([]json.RawMessage, error) bool) {
		// The trail comes in one answer, since its pages shift as entries are added.
		for all, err := range c.whole(ctx, route(http.MethodGet, "audit").where("name", text)) {
			if limit > 0 && uint(len(all)) > limit {
				all = all[:limit]
				defer c.note("Stopped after %d; --limit 0 shows all.", limit)
			}
			yield(all, err)
		}
	}
	return list(c, latest, row{"TIME", "USER", "PROTOCOL", "ADDRESS", "ACTION", "VHOST", "OBJECT", "DETAIL"}, func(e entry) row {
		if e.Token {
			e.User += " (token)"
		}
		return row{e.Time, e.User, e.Protocol, e.Address, e.Action, e.VHost, e.Object, e.Detail}
	})
}
