package queue

import (
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/store"
)

// ids is what a queue remembers to tell a repeat.
type ids struct{}

// recoverIDs ends New.
func (q *Queue) recoverIDs(_ *store.Recovered, _ int64) {}

// configureIDs follows a change of the settings.
func (q *Queue) configureIDs(_ int64) {}

// advanceIDs is part of each Advance, and returns when it next has to be called, or store.Never.
func (q *Queue) advanceIDs(_ int64, _ *Effects) int64 { return store.Never }

// noteTaken says that a message is known by a Ref from now on, until noteEnded or noteMoved.
func (q *Queue) noteTaken(_ message.Message, _ Ref) {}

// noteEnded says that a taken message has left the queue for good.
func (q *Queue) noteEnded(_ Ref) {}

// noteMoved says that a taken message now waits elsewhere in the queue, without a Ref.
func (q *Queue) noteMoved(_ Ref) {}

// noteLeft says that a message without a Ref has left the queue for good.
func (q *Queue) noteLeft(_ message.Message) {}

// purgeIDs follows a purge, which has left only the taken and the held messages.
func (q *Queue) purgeIDs() {}

// dropIDs is part of Delete.
func (q *Queue) dropIDs() {}
