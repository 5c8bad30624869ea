package api

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/cairnmq/cairnmq/internal/access/pattern"
)

// This file picks the items of a list that a client asked for, and holds no more of them than that takes:
//
//	all of them, in their own order    none: they pass through as the answer is written
//	a page in their own order          that page
//	a page of a sorted list            twice the items up to the end of that page
//	all of them, sorted                all
//
// What is held is reserved first. Whatever may still lead to a refusal, such as a pattern that takes
// too long, is done before the answer begins, since its status cannot be taken back.

const (
	defaultPageSize = 100
	maxPageSize     = 500
	// entriesPerReservation is how many items memory is reserved for at a time.
	entriesPerReservation = 32
)

// choice is what a client asks of a list.
type choice struct {
	matches func(name string) (bool, error)
	// sortBy is the path to a field, or nil for the order of labels.
	sortBy  []string
	reverse bool
	// page counts from 1, and is 0 for the whole list.
	page, pageSize int
	// mayFail is set if the items themselves can lead to a refusal.
	mayFail bool
	// isPart is set for one shard's part of a list. It has all the pages up to the one that is wanted, since any of their items may end up there.
	isPart bool
}

func (c *call) choice() (choice, error) {
	matches, err := c.nameFilter()
	if err != nil {
		return choice{}, err
	}
	wanted := choice{matches: matches, reverse: c.isSet("sort_reverse"), mayFail: c.isSet("use_regex"), isPart: c.partFor() != nil && c.path("connection") == ""}
	if by := c.query.Get("sort"); by != "" {
		wanted.sortBy = strings.Split(by, ".")
	}
	if !c.query.Has("page") {
		return wanted, nil
	}
	page, pageErr := c.number("page", 1, 1, math.MaxInt32)
	size, sizeErr := c.number("page_size", defaultPageSize, 1, maxPageSize)
	if err := cmp.Or(pageErr, sizeErr); err != nil {
		return choice{}, refusal{http.StatusBadRequest, "invalid_pagination_parameters", err.Error()}
	}
	wanted.page, wanted.pageSize = page, size
	return wanted, nil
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
		// A pattern that stays just inside its time limit on every name must not run on after its client has left.
		if err := c.request.Context().Err(); err != nil {
			return false, err
		}
		return compiled.Match(name)
	}, err
}

func (wanted choice) isSorted() bool { return wanted.sortBy != nil || wanted.reverse }

func (wanted choice) passesThrough() bool {
	return !wanted.isSorted() && wanted.page == 0 && !wanted.mayFail
}

// bounds returns the places of the first item that is wanted, and of the first that no longer is.
func (wanted choice) bounds() (from, to int) {
	if wanted.page == 0 {
		return 0, math.MaxInt
	} else if wanted.isPart {
		return 0, wanted.page * wanted.pageSize
	}
	return (wanted.page - 1) * wanted.pageSize, wanted.page * wanted.pageSize
}

// source is the items of a list.
type source[Item any] struct {
	// items yields them in order of label. Each is valid only until the next.
	items   iter.Seq[*Item]
	labelOf func(*Item) label
}

// filtered is for a choice that passes through, whose filter cannot fail.
func (s source[Item]) filtered(wanted choice) iter.Seq[*Item] {
	return func(yield func(*Item) bool) {
		for item := range s.items {
			if matched, _ := wanted.matches(s.labelOf(item).name); matched && !yield(item) {
				return
			}
		}
	}
}

// entry stands for an item while a list is sorted, since items are too large to move.
type entry[Item any] struct {
	number float64
	text   string
	// place is the item's in its source, and decides between equals.
	place int
	item  *Item
}

func compareEntries[Item any](a, b entry[Item]) int {
	return cmp.Or(cmp.Compare(a.number, b.number), strings.Compare(a.text, b.text), a.place-b.place)
}

// collect filters, sorts and pages the items. It needs their views only to sort by a field.
func collect[Item, View any](c *call, s source[Item], wanted choice, view func(*Item) View) ([]entry[Item], *paging, error) {
	from, to := wanted.bounds()
	best := shortlist[Item]{call: c, length: to, compare: compareEntries[Item]}
	if wanted.reverse {
		best.compare = func(a, b entry[Item]) int { return compareEntries(b, a) }
	}
	total, matching, current := 0, 0, new(View)
	for item := range s.items {
		total++
		name := s.labelOf(item).name
		if matched, err := wanted.matches(name); err != nil {
			return nil, nil, err
		} else if !matched {
			continue
		}
		e := entry[Item]{place: matching, item: item}
		matching++
		switch {
		case !wanted.isSorted() && (e.place < from || e.place >= to):
			continue
		case len(wanted.sortBy) == 1 && wanted.sortBy[0] == "name":
			e.text = name
		case wanted.sortBy != nil:
			*current = view(item)
			e.number, e.text = sortKey(reflect.ValueOf(current), wanted.sortBy)
		}
		if err := best.offer(e); err != nil {
			return nil, nil, err
		}
	}
	best.trim()
	if wanted.page == 0 {
		return best.entries, nil, nil
	}
	counted, err := wanted.paging(matching, total)
	if err != nil {
		return nil, nil, err
	}
	if wanted.isSorted() {
		best.entries = best.entries[from:]
	}
	return best.entries, counted, nil
}

// paging describes the page that is wanted, of a list with so many items.
func (wanted choice) paging(matching, total int) (*paging, error) {
	pages := (matching + wanted.pageSize - 1) / wanted.pageSize
	if wanted.page > max(pages, 1) && !wanted.isPart {
		return nil, refusal{http.StatusBadRequest, "page_out_of_range",
			fmt.Sprintf("There is no page %d: %d items make %d pages of %d", wanted.page, matching, pages, wanted.pageSize)}
	}
	from, to := wanted.bounds()
	return &paging{wanted.page, pages, wanted.pageSize, min(matching, to) - from, matching, total}, nil
}

// shortlist keeps the first so many, by some order, of the entries that it is offered.
type shortlist[Item any] struct {
	call    *call
	length  int
	compare func(a, b entry[Item]) int
	entries []entry[Item]
	// reserved is how many entries memory has been reserved for.
	reserved int
	// isFull says that the first length entries are in order, so that whatever comes after the last of them is out.
	isFull bool
}

// offer copies the entry's item, if it may be needed.
func (l *shortlist[Item]) offer(e entry[Item]) error {
	if len(l.entries)/2 >= l.length {
		l.trim()
	}
	if l.isFull && l.compare(e, l.entries[l.length-1]) > 0 {
		return nil
	}
	if len(l.entries) == l.reserved {
		// An entry counts twice, for the slack of a growing slice.
		if err := l.call.reserve(entriesPerReservation * (sizeOfOne[Item]() + 2*sizeOfOne[entry[Item]]())); err != nil {
			return err
		}
		l.reserved += entriesPerReservation
	}
	e.item = new(*e.item)
	l.entries = append(l.entries, e)
	return nil
}

func (l *shortlist[Item]) trim() {
	slices.SortFunc(l.entries, l.compare)
	if len(l.entries) >= l.length {
		l.entries, l.isFull = slices.Delete(l.entries, l.length, len(l.entries)), true
	}
}

func sortKey(value reflect.Value, path []string) (number float64, text string) {
	for _, name := range path {
		value = memberOf(value, name)
	}
	value = indirect(value)
	switch {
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
