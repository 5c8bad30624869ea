package exchange

// Removed is what has been taken out of the graph, including the auto-delete
// exchanges that were left unused.
type Removed[Q comparable] struct {
	Exchanges []*Exchange[Q]
	Bindings  []*Binding[Q]
}

// Removal is a change that may have too many bindings to take out at once. From
// its start, none of them is followed or listed. Its owner must call Next until
// it is done, and may use and change the graph in between.
type Removal[Q comparable] struct {
	graph *Graph[Q]
	// ends have gone, and may still have bindings. A list takes the place of
	// recursion: a chain of auto-delete exchanges is as long as a client cares to make it.
	ends    []target[Q]
	removed Removed[Q]
}

// RemoveQueue begins to remove the bindings that lead to a queue.
func (g *Graph[Q]) RemoveQueue(q Q) *Removal[Q] {
	r := &Removal[Q]{graph: g}
	r.removeEnd(target[Q]{queue: q})
	return r
}

// RemoveExchange is Delete without its refusals. A built-in exchange loses only its bindings.
func (g *Graph[Q]) RemoveExchange(x *Exchange[Q]) *Removal[Q] {
	r := &Removal[Q]{graph: g}
	if x.Name == "" || isReserved(x.Name) {
		r.removeEnd(target[Q]{exchange: x})
	} else {
		r.removeExchange(x)
	}
	return r
}

// Next takes out up to so many more bindings, and returns all that has gone since the last call.
func (r *Removal[Q]) Next(limit int) (removed Removed[Q], done bool) {
	for len(r.ends) > 0 {
		end := r.ends[0]
		left := r.graph.incoming[end]
		if len(left) == 0 && end.exchange != nil {
			left = end.exchange.outgoing
		}
		if len(left) == 0 {
			delete(r.graph.gone, end)
			r.ends = r.ends[1:]
			continue
		}
		if limit <= 0 {
			break
		}
		limit--
		r.removeBinding(left[len(left)-1])
	}
	removed, r.removed = r.removed, Removed[Q]{}
	return removed, len(r.ends) == 0
}

func (r *Removal[Q]) removeEnd(end target[Q]) {
	r.graph.gone[end], r.ends = struct{}{}, append(r.ends, end)
}

// removeExchange takes the exchange out once, and leaves its bindings to Next.
func (r *Removal[Q]) removeExchange(x *Exchange[Q]) {
	if r.graph.exchanges[x.Name] == x {
		delete(r.graph.exchanges, x.Name)
		r.graph.weight -= x.weight()
		r.removed.Exchanges = append(r.removed.Exchanges, x)
		r.removeEnd(target[Q]{exchange: x})
	}
}

func (r *Removal[Q]) removeBinding(b *Binding[Q]) {
	b.Source.matcher.Remove(b.forMatcher())
	r.graph.unlink(b)
	r.removed.Bindings = append(r.removed.Bindings, b)
	if b.Source.AutoDelete && len(b.Source.outgoing) == 0 {
		r.removeExchange(b.Source)
	}
}

// LeftUnused returns the auto-delete exchanges that RemoveQueue would take with a queue, and changes nothing.
func (g *Graph[Q]) LeftUnused(q Q) (unused []*Exchange[Q]) {
	lost := map[*Exchange[Q]]int{}
	for ends := []target[Q]{{queue: q}}; len(ends) > 0; ends = ends[1:] {
		for _, b := range g.incoming[ends[0]] {
			x := b.Source
			lost[x]++
			if x.AutoDelete && lost[x] == len(x.outgoing) && g.exchanges[x.Name] == x {
				unused, ends = append(unused, x), append(ends, target[Q]{exchange: x})
			}
		}
	}
	return unused
}
