package exchange

import "github.com/cairnmq/cairnmq/binding"

// AddFilter routes to a destination what matches a filter of binding.NewFilters.
// It is no binding: nothing lists or stores it, and only RemoveFilter ends it.
func (x *Exchange[Q]) AddFilter(filter string, to Q) {
	x.filterCount++
	if x.filters == nil {
		x.filters = binding.NewFilters[target[Q]]()
	}
	_ = x.filters.Add(binding.Binding[target[Q]]{Key: filter, Destination: target[Q]{queue: to}}) // it refuses none
}

// RemoveFilter undoes one AddFilter.
func (x *Exchange[Q]) RemoveFilter(filter string, to Q) {
	x.filters.Remove(binding.Binding[target[Q]]{Key: filter, Destination: target[Q]{queue: to}})
	x.filterCount--
	if x.filterCount == 0 {
		x.filters = nil
	}
}
