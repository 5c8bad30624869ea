package broker

import "github.com/cairnmq/cairnmq/internal/shard"

// These are the data plane's, and are named here so that a front needs no other package. Package shard documents them.
//
//nolint:revive // see above
type (
	Ticket       = shard.Ticket
	Batch        = shard.Batch
	Published    = shard.Published
	Subscription = shard.Subscription
	Prepared     = shard.Prepared
	Got          = shard.Got
	Tap          = shard.Tap
	Deed         = shard.Deed

	Poll          = shard.Poll
	Leased        = shard.Leased
	FailedReceipt = shard.FailedReceipt

	Outgoing         = shard.Outgoing
	Sent             = shard.Sent
	ReceiveCall      = shard.ReceiveCall
	Received         = shard.Received
	VisibilityChange = shard.VisibilityChange

	Scheduled       = shard.Scheduled
	ScheduledFilter = shard.ScheduledFilter
	ScheduledPage   = shard.ScheduledPage

	StreamQuery = shard.StreamQuery
	StreamItem  = shard.StreamItem
	Unsettled   = shard.Unsettled
	UnackedPage = shard.UnackedPage
	UnackedItem = shard.UnackedItem
	Holder      = shard.Holder

	Backlog    = shard.Backlog
	Query      = shard.Query
	Page       = shard.Page
	Selection  = shard.Selection
	MoveTarget = shard.MoveTarget
	Outcome    = shard.Outcome
	Skip       = shard.Skip
	SkipCause  = shard.SkipCause

	QueueStatus  = shard.QueueStatus
	QueueInfo    = shard.QueueInfo
	ConsumerInfo = shard.ConsumerInfo
	GroupInfo    = shard.GroupInfo
	MemberInfo   = shard.MemberInfo
	Governance   = shard.Governance
	Sums         = shard.Sums
	Totals       = shard.Totals
)

// The data plane's constants, likewise.
const (
	DirectReplyTo = shard.DirectReplyTo

	SkipNotFound      = shard.SkipNotFound
	SkipNotDeadLetter = shard.SkipNotDeadLetter
	SkipQueueMissing  = shard.SkipQueueMissing
	SkipQueueIsStream = shard.SkipQueueIsStream
	SkipQueueFull     = shard.SkipQueueFull
	SkipNoRoute       = shard.SkipNoRoute
	SkipNotAllowed    = shard.SkipNotAllowed
	SkipUserID        = shard.SkipUserID
)

// ErrNoRoom matches a refusal for want of memory, which is also a fault.Precondition.
var ErrNoRoom = shard.ErrNoRoom

// These are refusals of a session's Visibility.
var (
	ErrUnknownHandle   = shard.ErrUnknownHandle
	ErrTooManyInFlight = shard.ErrTooManyInFlight
)
