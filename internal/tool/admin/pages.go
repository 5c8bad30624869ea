package admin

import (
	"context"
	"encoding/json"
	"iter"
)

// pageSize is the most that the API gives at once.
const pageSize = 500

// pages is a listing that is fetched as it is read. An error is its last element.
type pages = iter.Seq2[[]json.RawMessage, error]

// whole fetches a listing that has no pages.
func (c *Console) whole(ctx context.Context, r request) pages {
	return func(yield func([]json.RawMessage, error) bool) {
		var items []json.RawMessage
		err := c.call(ctx, r, &items)
		yield(items, err)
	}
}

func (c *Console) numbered(ctx context.Context, r request) pages {
	return func(yield func([]json.RawMessage, error) bool) {
		for number := 1; ; number++ {
			var page struct {
				Items []json.RawMessage
				Count int `json:"page_count"`
			}
			err := c.call(ctx, r.where("page", number).where("page_size", pageSize), &page)
			if !yield(page.Items, err) || err != nil || number >= page.Count {
				return
			}
		}
	}
}

// messages follows a cursor until it has limit items, or with 0 to the end.
func (c *Console) messages(ctx context.Context, r request, limit uint) pages {
	if !c.JSON {
		r = r.where("truncate", previewBytes)
	}
	return func(yield func([]json.RawMessage, error) bool) {
		for count := uint(0); limit == 0 || count < limit; {
			size := uint(pageSize)
			if limit > 0 {
				size = min(size, limit-count)
			}
			var page struct {
				Items []json.RawMessage
				Next  string
			}
			err := c.call(ctx, r.where("limit", size), &page)
			if !yield(page.Items, err) || err != nil || page.Next == "" {
				return
			}
			r, count = r.where("after", page.Next), count+uint(len(page.Items))
		}
		c.note("Stopped after %d; --limit 0 shows all.", limit)
	}
}
