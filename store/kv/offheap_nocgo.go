//go:build !cgo

package kv

// OffHeap returns the memory that Pebble takes from C, which Go's memory limit does not see.
func (o Options) OffHeap() int64 { return 0 }
