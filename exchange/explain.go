package exchange

import (
	"slices"

	"github.com/cairnmq/cairnmq/binding"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

// StepKind says what happened to a message at an exchange.
type StepKind string

// The kinds of step.
const (
	// Followed is a binding that matched.
	Followed StepKind = "binding"
	// Unmatched is an exchange none of whose bindings matched.
	Unmatched StepKind = "no_match"
	// Alternate follows Unmatched if the exchange has one, and MissingAlternate if that does not exist.
	Alternate        StepKind = "alternate"
	MissingAlternate StepKind = "missing_alternate"
)

// Step is one part of a message's way.
type Step struct {
	Kind     StepKind
	Exchange string
	// Destination is a queue's name, or with ToExchange an exchange's. Unmatched has none.
	Destination string
	ToExchange  bool
	// Key and Arguments are those of the binding that was followed.
	Key       string
	Arguments message.Table
	// Bindings is how many an Unmatched exchange has.
	Bindings int
}

// Explain retraces what Router.Route does, without delays. Finding the steps may
// take long, so it is left to a function that may run while the graph changes.
func (g *Graph[Q]) Explain(from *Exchange[Q], m message.Message, keys []string) func() []Step {
	if from == g.defaultExchange {
		steps := g.explainDefault(keys)
		return func() []Step { return steps }
	}
	var stops []stop[Q]
	var work binding.Matches[*Exchange[Q]]
	work.Add(from)
	for i := 0; i < len(work.All()); i++ {
		x, found := work.All()[i], binding.Matches[target[Q]]{Absent: g.gone}
		x.matcher.Match(m, keys, &found)
		s, alternate := stop[Q]{x.Spec, g.BindingsFrom(x), found.All(), x.alternate, Alternate}, g.exchanges[x.alternate]
		for _, to := range s.reached {
			if to.exchange != nil {
				work.Add(to.exchange)
			}
		}
		if alternate == nil {
			s.alternateKind = MissingAlternate
		} else if len(s.reached) == 0 && x.alternate != "" {
			work.Add(alternate)
		}
		stops = append(stops, s)
	}
	keys = slices.Clone(keys)
	return func() (steps []Step) {
		for _, s := range stops {
			if len(s.reached) > 0 {
				steps = append(steps, s.followed(m, keys)...)
			} else {
				steps = append(steps, s.unmatched()...)
			}
		}
		return steps
	}
}

func (g *Graph[Q]) explainDefault(keys []string) (steps []Step) {
	for _, key := range keys {
		if _, ok := g.queueNamed(key); ok {
			steps = append(steps, Step{Kind: Followed, Destination: key, Key: key})
		}
	}
	if len(steps) == 0 {
		steps = append(steps, Step{Kind: Unmatched})
	}
	return steps
}

// stop is an exchange as a message found it.
type stop[Q comparable] struct {
	Spec
	bindings      Listing[Q]
	reached       []target[Q]
	alternate     string
	alternateKind StepKind
}

// followed finds the bindings that matched. A matcher tells only their
// destinations, so each binding to one of those is tried alone.
func (s stop[Q]) followed(m message.Message, keys []string) (steps []Step) {
	reached := map[target[Q]]bool{}
	for _, to := range s.reached {
		reached[to] = true
	}
	var found binding.Matches[target[Q]]
	for b := range s.bindings.All {
		if to := b.Destination; reached[to.target()] {
			alone, _ := newExchange[Q](s.Spec, "") // both were accepted before
			_ = alone.matcher.Add(b.forMatcher())
			found.Reset()
			if alone.matcher.Match(m, keys, &found) {
				steps = append(steps, Step{Followed, s.Name, to.Name, to.Exchange != nil, b.Key, b.Arguments, 0})
			}
		}
	}
	return steps
}

func (s stop[Q]) unmatched() []Step {
	step := Step{Kind: Unmatched, Exchange: s.Name}
	for range s.bindings.All {
		step.Bindings++
	}
	if s.alternate == "" {
		return []Step{step}
	}
	return []Step{step, {Kind: s.alternateKind, Exchange: s.Name, Destination: s.alternate, ToExchange: true}}
}
