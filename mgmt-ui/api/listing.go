package api

import (
	"cmp"
	"iter"
	"reflect"
	"slices"
	"strings"
)

// listing is an array, or one page of it if the client asked for that. Its views are made
// one at a time, while the answer is written. choose.go says how its items are picked.
type listing[View any] struct {
	// views yields each view at the same address, with its place in the order.
	views  iter.Seq2[rank, *View]
	paging *paging
	isPart bool
}

type paging struct {
	Page          int `json:"page"`
	PageCount     int `json:"page_count"`
	PageSize      int `json:"page_size"`
	ItemCount     int `json:"item_count"`
	FilteredCount int `json:"filtered_count"`
	TotalCount    int `json:"total_count"`
}

// page is the form of a listing that has paging, for the OpenAPI document.
type page struct {
	Items any `json:"items"`
	paging
}

type anyListing interface{ itemType() reflect.Type }

func (listing[View]) itemType() reflect.Type { return reflect.TypeFor[View]() }

// writeJSON applies the columns to the items, and not to the page around them.
func (l listing[View]) writeJSON(w *jsonWriter, wanted columns) {
	if l.isPart {
		l.writePart(w, wanted)
		return
	}
	l.paging.around(w, func() {
		w.writeArray(func(yield func(reflect.Value) bool) {
			l.views(func(_ rank, view *View) bool { return yield(reflect.ValueOf(view)) })
		}, wanted)
	})
}

// around writes a page around some items, unless it is nil.
func (p *paging) around(w *jsonWriter, writeItems func()) {
	if p == nil {
		writeItems()
		return
	}
	w.raw(`{"items":`)
	writeItems()
	w.raw(",")
	w.writeFields(reflect.ValueOf(*p))
	w.raw("}")
}

// label is what a list is searched by, and its order unless the client asks for another.
type label struct{ vhost, name string }

// copyOf makes a source of what a function copies from the broker, in any order, and reserves memory for it.
func copyOf[Item any](c *call, find func() ([]Item, error), labelOf func(*Item) label) (source[Item], error) {
	type labelled struct {
		label
		index int
	}
	items, err := snapshot(c, find, func(items []Item) int64 {
		return sizeOf(items) + sizeOfParts(items) + int64(len(items))*sizeOfOne[labelled]()
	})
	order := make([]labelled, len(items))
	for i := range items {
		order[i] = labelled{labelOf(&items[i]), i}
	}
	slices.SortFunc(order, func(a, b labelled) int {
		return cmp.Or(strings.Compare(a.vhost, b.vhost), strings.Compare(a.name, b.name), a.index-b.index)
	})
	return source[Item]{func(yield func(*Item) bool) {
		for _, one := range order {
			if !yield(&items[one.index]) {
				return
			}
		}
	}, labelOf}, err
}

// list lists what a function copies from the broker.
func list[Item, View any](c *call, find func() ([]Item, error), labelOf func(*Item) label, view func(*Item) View) (listing[View], error) {
	s, err := copyOf(c, find, labelOf)
	if err != nil {
		return listing[View]{}, err
	}
	return listFrom(c, s, charts{}, func(item *Item, _ charts) View { return view(item) })
}

// listViews is list for items that are their own views.
func listViews[View interface{ label() label }](c *call, find func(*call) []View) (listing[View], error) {
	return list(c, func() ([]View, error) { return find(c), nil }, func(v *View) label { return (*v).label() }, func(v *View) View { return *v })
}

// listCharted lists items that have samples if the client asks for them.
func listCharted[Item, View any](c *call, s source[Item], view func(*Item, charts) View) (listing[View], error) {
	samples, err := c.charts()
	if err != nil {
		return listing[View]{}, err
	}
	return listFrom(c, s, samples, view)
}

// maxSamples bounds the size of one reply.
const maxSamples = 1_000_000

func listFrom[Item, View any](c *call, s source[Item], samples charts, view func(*Item, charts) View) (l listing[View], _ error) {
	wanted, err := c.choice()
	if err != nil {
		return l, err
	}
	if err := c.reserve(writerCost); err != nil {
		return l, err
	}
	wanted.mayFail = wanted.mayFail || samples != charts{}
	l.isPart = wanted.isPart
	chosen := func(yield func(entry[Item]) bool) {
		s.filtered(wanted)(func(item *Item) bool { return yield(entry[Item]{item: item}) })
	}
	if !wanted.passesThrough() {
		entries, paging, err := collect(c, s, wanted, func(item *Item) View { return view(item, charts{}) })
		if err != nil {
			return l, err
		}
		if len(entries)*samples.samples() > maxSamples {
			return l, invalid("%d items would have more than %d samples: ask for a page, a shorter age or a longer increment", len(entries), maxSamples)
		}
		l.paging = paging
		chosen = slices.Values(entries)
	}
	l.views = func(yield func(rank, *View) bool) {
		current := new(View)
		for e := range chosen {
			*current = view(e.item, samples)
			at := s.labelOf(e.item)
			if !yield(rank{e.number, e.text, at.vhost, at.name}, current) {
				return
			}
		}
	}
	return l, nil
}

// convert never returns nil, which JSON would show as null.
func convert[From, To any](items []From, one func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = one(item)
	}
	return converted
}

func orEmpty[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}

func orNull(text string) *string {
	if text == "" {
		return nil
	}
	return new(text)
}

// keep filters in place.
func keep[T any](items []T, wanted func(T) bool) []T {
	return orEmpty(slices.DeleteFunc(items, func(item T) bool { return !wanted(item) }))
}

// only returns the item that a path names.
func only[T any](items []T) (item T, err error) {
	if len(items) == 0 {
		return item, errNotFound
	}
	return items[0], nil
}

// listOf and oneOf make handlers of a function that finds what a path names.
func listOf[View interface{ label() label }](find func(*call) []View) func(*call) (listing[View], error) {
	return func(c *call) (listing[View], error) { return listViews(c, find) }
}

func oneOf[View any](find func(*call) []View) func(*call) (View, error) {
	return func(c *call) (View, error) { return only(find(c)) }
}
