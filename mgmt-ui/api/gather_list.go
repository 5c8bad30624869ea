package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"

	"github.com/cairnmq/cairnmq/internal/base/fault"
)

// Each shard sends its part of a list in the order that the client wants, so the parts are merged as they
// are read, and one item of each is in memory at a time. A part is a row of JSON values: its paging or null,
// and then for each item its rank and the item itself.

// rank is an item's place in a list: the value that it is sorted by, and then its label.
type rank struct {
	Number float64 `json:"n,omitempty"`
	Text   string  `json:"t,omitempty"`
	VHost  string  `json:"v,omitempty"`
	Name   string  `json:"l,omitempty"`
}

func (r rank) compare(other rank) int {
	return cmp.Or(cmp.Compare(r.Number, other.Number), strings.Compare(r.Text, other.Text), strings.Compare(r.VHost, other.VHost), strings.Compare(r.Name, other.Name))
}

func (l listing[View]) writePart(w *jsonWriter, wanted columns) {
	w.encode(l.paging)
	for at, view := range l.views {
		w.raw("\n")
		w.encode(at)
		w.write(reflect.ValueOf(view), wanted)
		if w.err != nil {
			return
		}
	}
}

// mergedList is a reply.
type mergedList struct {
	wanted choice
	paging *paging
	heads  []*partHead
}

// partHead is the next item of a part.
type partHead struct {
	values *json.Decoder
	rank   rank
	item   json.RawMessage
}

// advance returns io.EOF after the last item.
func (h *partHead) advance() error {
	h.rank = rank{}
	if err := h.values.Decode(&h.rank); err != nil {
		return err
	}
	if err := h.values.Decode(&h.item); err != nil {
		return io.ErrUnexpectedEOF
	}
	return nil
}

func (c *call) mergeLists() (l mergedList, err error) {
	l.wanted, err = c.choice()
	if err := cmp.Or(err, c.reserve(writerCost*int64(1+len(c.parts)))); err != nil {
		return l, err
	}
	matching, total := 0, 0
	for _, p := range c.parts {
		var counts paging
		head := &partHead{values: json.NewDecoder(p.Body)}
		err := head.values.Decode(&counts)
		if err == nil {
			err = head.advance()
		}
		if err == nil {
			l.heads = append(l.heads, head)
		} else if !errors.Is(err, io.EOF) {
			return l, fault.Unavailable.Errorf("shard %d has not finished its answer: %v", p.shard, err)
		}
		matching, total = matching+counts.FilteredCount, total+counts.TotalCount
	}
	if l.wanted.page != 0 {
		l.paging, err = l.wanted.paging(matching, total)
	}
	return l, err
}

// writeJSON ignores the columns, which the shards have applied.
func (l mergedList) writeJSON(w *jsonWriter, _ columns) {
	compare := func(a, b *partHead) int { return a.rank.compare(b.rank) }
	if l.wanted.reverse {
		compare = func(a, b *partHead) int { return b.rank.compare(a.rank) }
	}
	from, to := l.wanted.bounds()
	l.paging.around(w, func() {
		w.raw("[")
		for place := 0; place < to && len(l.heads) > 0 && w.err == nil; place++ {
			next := slices.MinFunc(l.heads, compare)
			if place > from {
				w.raw(",")
			}
			if place >= from {
				w.raw(string(next.item))
			}
			if err := w.await(next.advance); errors.Is(err, io.EOF) {
				l.heads = slices.DeleteFunc(l.heads, func(h *partHead) bool { return h == next })
			} else if err != nil {
				w.err = err
			}
		}
		w.raw("]")
	})
}
