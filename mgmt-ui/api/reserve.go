package api

import (
	"unsafe"

	"github.com/cairnmq/cairnmq/internal/broker"
)

// This file is how a handler reserves memory. call_memory.go says where that comes from.

// reserve adds to what the call holds until it ends.
func (c *call) reserve(bytes int64) error {
	if c.takesNoRoom {
		return nil
	}
	return c.reserved.resize(c.request.Context(), c.reserved.bytes+bytes)
}

// treatAsStranger is for a call that needs no login. Its body reserves memory apart, or anybody could lock the
// users out by sending bodies slowly. A body as short as most logins takes no more than its headers do, and reserves none.
func (c *call) treatAsStranger() {
	const shortBody = 1 << 10
	if length := c.request.ContentLength; length != 0 {
		c.reserved.of, c.takesNoRoom = c.strangers, 0 < length && length <= shortBody
	}
}

// snapshot reserves memory for a copy of something that the broker has, whose size is known only once
// it is made. If there is no room, it drops the copy while it waits, and then makes another. Few calls
// copy at once, so there are never many copies that are not counted.
func snapshot[T any](c *call, take func() (T, error), size func(T) int64) (none T, _ error) {
	before := c.reserved.bytes
	attempt := func() (copied T, missing int64, err error) {
		c.memory.copying <- struct{}{}
		defer func() { <-c.memory.copying }()
		copied, err = take()
		if needed := before + size(copied); err == nil && c.reserved.tryResize(needed, smallPool, overdraft) != nil {
			return none, needed, nil
		}
		return copied, 0, err
	}
	for {
		copied, needed, err := attempt()
		if needed == 0 {
			return copied, err
		}
		// With some to spare, or a list that keeps growing would be copied again and again.
		if err := c.reserved.resize(c.request.Context(), needed+needed/8); err != nil {
			return none, err
		}
	}
}

// sizeOf returns the bytes of a slice's own array. What its items point to is mostly the broker's.
func sizeOf[T any](items []T) int64 { return int64(cap(items)) * sizeOfOne[T]() }

// sizeOfParts returns the bytes of what was copied along with a slice's items. Only a stream's groups have much of that.
func sizeOfParts[T any](items []T) (bytes int64) {
	groups, _ := any(items).([]broker.GroupInfo)
	for _, g := range groups {
		bytes += sizeOf(g.Positions) + sizeOf(g.Members)
		for _, member := range g.Members {
			bytes += sizeOf(member.Partitions)
		}
	}
	return bytes
}

func sizeOfOne[T any]() int64 {
	var one T
	return int64(unsafe.Sizeof(one))
}
