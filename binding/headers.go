package binding

import (
	"math"
	"slices"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

// NewHeaders returns a matcher that compares a binding's arguments with a
// message's headers, in the way that the argument x-match names.
func NewHeaders[D comparable]() Matcher[D] {
	return &headers[D]{rules: map[message.Table]*headerRule[D]{}, index: bags[term, *headerRule[D]]{}}
}

type headers[D comparable] struct {
	rules map[message.Table]*headerRule[D]
	// Invariant: a message that satisfies a rule has a term that the rule is
	// filed under, so Match tries no other rules.
	index bags[term, *headerRule[D]]
}

// headerRule is shared by the bindings that have the same arguments.
type headerRule[D comparable] struct {
	predicate
	filedUnder   []term
	destinations bag[D]
}

func (h *headers[D]) Add(b Binding[D]) error {
	rule := h.rules[b.Arguments]
	if rule == nil {
		p, err := parsePredicate(b.Arguments)
		if err != nil {
			return err
		}
		rule = &headerRule[D]{predicate: p, filedUnder: h.termsFor(p)}
		h.rules[b.Arguments] = rule
		for _, t := range rule.filedUnder {
			h.index.add(t, rule)
		}
	}
	rule.destinations.add(b.Destination)
	return nil
}

// termsFor chooses where to file a predicate. One that needs all its conditions
// can be found by any of them, and takes the least crowded: a header that
// thousands of bindings share then brings up few of them.
func (h *headers[D]) termsFor(p predicate) []term {
	var terms []term
	for _, condition := range p.conditions {
		terms = append(terms, termOf(condition.Name, condition.Value))
	}
	switch {
	case !p.needsAll:
		return terms
	case len(terms) == 0:
		return []term{everyMessage}
	default:
		return []term{slices.MinFunc(terms, func(a, b term) int {
			return len(h.index.under(a)) - len(h.index.under(b))
		})}
	}
}

func (h *headers[D]) Remove(b Binding[D]) {
	rule := h.rules[b.Arguments]
	rule.destinations.remove(b.Destination)
	if rule.destinations.empty() {
		delete(h.rules, b.Arguments)
		for _, t := range rule.filedUnder {
			h.index.remove(t, rule)
		}
	}
}

func (h *headers[D]) Match(m message.Message, _ []string, found *Matches[D]) (matched bool) {
	fields := m.Headers()
	try := func(t term) {
		for _, rule := range h.index.under(t) {
			if found.tried.add(rule) && rule.holds(fields) {
				matched = found.include(rule.destinations.items) || matched
			}
		}
	}
	try(everyMessage)
	for name, value := range fields.All() {
		try(termOf(name, value))
		try(termOf(name, message.Void()))
	}
	found.tried.reset()
	return matched
}

// term is a header as a map key: values that are Equal give the same term.
// Unequal ones may too, which costs only a look at the predicate.
type term struct {
	name   string
	number uint64
	other  message.Value
}

// everyMessage is a term that all messages count as having.
var everyMessage term

func termOf(name string, value message.Value) term {
	if n, ok := value.Int(); ok {
		return term{name: name, number: uint64(n)}
	}
	if f, ok := value.Float(); ok {
		if f == 0 { // of either sign
			return term{name: name}
		}
		return term{name: name, number: math.Float64bits(f)}
	}
	if text, ok := value.Text(); ok {
		value = message.String(text)
	} else if truth, ok := value.Bool(); ok {
		value = message.Bool(truth)
	}
	return term{name: name, other: value}
}
