package api

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/cairnmq/cairnmq/internal/access/pattern"
)

const (
	defaultPageSize = 100
	maxPageSize     = 500
)

// listing is an array, or one page of it if the client asked for that.
type listing[View any] struct {
	items  []View
	paging *paging
}

type paging struct {
	Page          int `json:"page"`
	PageCount     int `json:"page_count"`
	PageSize      int `json:"page_size"`
	ItemCount     int `json:"item_count"`
	FilteredCount int `json:"filtered_count"`
	TotalCount    int `json:"total_count"`
}

type page struct {
	Items any `json:"items"`
	paging
}

type anyListing interface {
	body(columns) any
	itemType() reflect.Type
}

func (listing[View]) itemType() reflect.Type { return reflect.TypeFor[View]() }

func (l listing[View]) body(wanted columns) any {
	items := wanted.of(reflect.ValueOf(l.items))
	if l.paging == nil {
		return items
	}
	return page{items, *l.paging}
}

// label is what a list is searched by, and its order unless the client asks for another.
type label struct{ vhost, name string }

// entry stands for an item while a list is sorted: items are too large to move.
type entry struct {
	label
	index  int
	number float64
	text   string
}

// list keeps the views of one page only.
func list[Item, View any](c *call, items []Item, labelOf func(*Item) label, view func(*Item) View) (listing[View], error) {
	chosen, err := choose(c, items, labelOf, view)
	return listing[View]{convert(chosen.items, view), chosen.paging}, err
}

// maxSamples bounds the memory that one reply takes.
const maxSamples = 1_000_000

// listCharted is list for items that have samples if the client asks for them.
func listCharted[Item, View any](c *call, items []Item, labelOf func(*Item) label, view func(*Item, charts) View) (l listing[View], _ error) {
	wanted, chartsErr := c.charts()
	chosen, err := choose(c, items, labelOf, func(item *Item) View { return view(item, charts{}) })
	if err = cmp.Or(err, chartsErr); err != nil {
		return l, err
	}
	if len(chosen.items)*wanted.samples() > maxSamples {
		return l, invalid("%d items would have more than %d samples: ask for a page, a shorter age or a longer increment", len(chosen.items), maxSamples)
	}
	return listing[View]{convert(chosen.items, func(item *Item) View { return view(item, wanted) }), chosen.paging}, nil
}

// choose filters, sorts and pages items. It needs their views only to sort by a field.
func choose[Item, View any](c *call, items []Item, labelOf func(*Item) label, view func(*Item) View) (l listing[*Item], err error) {
	matches, err := c.nameFilter()
	if err != nil {
		return l, err
	}
	entries := make([]entry, 0, len(items))
	for i := range items {
		label := labelOf(&items[i])
		if matched, err := matches(label.name); err != nil {
			return l, err
		} else if matched {
			entries = append(entries, entry{label: label, index: i})
		}
	}
	switch by := c.query.Get("sort"); by {
	case "":
	case "name":
		for i := range entries {
			entries[i].text = entries[i].name
		}
	default:
		path, current := strings.Split(by, "."), new(View)
		for i := range entries {
			*current = view(&items[entries[i].index])
			entries[i].number, entries[i].text = sortKey(reflect.ValueOf(current), path)
		}
	}
	if slices.SortFunc(entries, compareEntries); c.isSet("sort_reverse") {
		slices.Reverse(entries)
	}
	if c.query.Has("page") {
		entries, l.paging, err = c.cutPage(entries, len(items))
	}
	l.items = convert(entries, func(e entry) *Item { return &items[e.index] })
	return l, err
}

// listViews is list for items that are cheap to show.
func listViews[View interface{ label() label }](c *call, views []View) (listing[View], error) {
	return list(c, views, func(v *View) label { return (*v).label() }, func(v *View) View { return *v })
}

func compareEntries(a, b entry) int {
	switch {
	case a.number != b.number:
		return cmp.Compare(a.number, b.number)
	case a.text != b.text:
		return strings.Compare(a.text, b.text)
	case a.vhost != b.vhost:
		return strings.Compare(a.vhost, b.vhost)
	default:
		return cmp.Or(strings.Compare(a.name, b.name), a.index-b.index)
	}
}

func sortKey(value reflect.Value, path []string) (number float64, text string) {
	for _, name := range path {
		value = memberOf(value, name)
	}
	switch value = indirect(value); {
	case value.CanInt():
		return float64(value.Int()), ""
	case value.CanUint():
		return float64(value.Uint()), ""
	case value.CanFloat():
		return value.Float(), ""
	case value.Kind() == reflect.String:
		return 0, value.String()
	case value.Kind() == reflect.Bool && value.Bool():
		return 1, ""
	default:
		return 0, ""
	}
}

// nameFilter ignores case, as RabbitMQ's does.
func (c *call) nameFilter() (func(name string) (bool, error), error) {
	wanted := c.query.Get("name")
	if !c.isSet("use_regex") {
		wanted = strings.ToLower(wanted)
		return func(name string) (bool, error) {
			return wanted == "" || strings.Contains(strings.ToLower(name), wanted), nil
		}, nil
	}
	compiled, err := pattern.Compile("(?i)" + wanted)
	return func(name string) (bool, error) {
		// A pattern just inside its time limit, on every name, must not outlive its client.
		if err := c.request.Context().Err(); err != nil {
			return false, err
		}
		return compiled.Match(name)
	}, err
}

func (c *call) cutPage(entries []entry, total int) ([]entry, *paging, error) {
	number, numberErr := c.number("page", 1, 1, math.MaxInt32)
	size, sizeErr := c.number("page_size", defaultPageSize, 1, maxPageSize)
	if err := cmp.Or(numberErr, sizeErr); err != nil {
		return nil, nil, refusal{http.StatusBadRequest, "invalid_pagination_parameters", err.Error()}
	}
	filtered := len(entries)
	pages := (filtered + size - 1) / size
	if number > max(pages, 1) {
		return nil, nil, refusal{http.StatusBadRequest, "page_out_of_range", fmt.Sprintf("There is no page %d: %d items make %d pages of %d", number, filtered, pages, size)}
	}
	entries = entries[(number-1)*size : min(number*size, filtered)]
	return entries, &paging{number, pages, size, len(entries), filtered, total}, nil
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
	return func(c *call) (listing[View], error) { return listViews(c, find(c)) }
}

func oneOf[View any](find func(*call) []View) func(*call) (View, error) {
	return func(c *call) (View, error) { return only(find(c)) }
}
