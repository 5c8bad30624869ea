package api

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/queue"
)

const (
	maxMessagesPerPage = 1000
	// maxPageBytes is where the broker ends a page of messages, after one more.
	maxPageBytes = 4 << 20
	// messageViewCost is what each message of an answer takes beside itself.
	messageViewCost = 512
	// scanCost is the messages that a search, a move or the like has read and not yet dropped.
	scanCost = 512 << 10
)

// reserveForMessages comes before messages are read, and so can only guess at what they will take.
// It keeps many calls from reading large pages at once. holdMessages corrects the guess.
func (c *call) reserveForMessages(count int, size, byteLimit int64) error {
	return c.reserve(min(int64(count)*(size+messageViewCost), byteLimit+size))
}

// meanBodySize is that of the ready messages in the path's queue, or 0 if there are none.
func (c *call) meanBodySize() int64 {
	q, _, _ := c.broker.Queue(c.vhost, c.path("queue")) // reading the messages reports a missing queue
	return q.ReadyBytes / max(q.Ready, 1)
}

// holdMessages makes the call's reservation what the messages that it has read take while the client receives them.
func holdMessages[Item any](c *call, items []Item, messageOf func(Item) message.Message) error {
	bytes := int64(writerCost)
	for _, item := range items {
		bytes += int64(messageOf(item).Size()) + messageViewCost
	}
	return c.reserved.resizeNow(bytes)
}

func (c *call) pageLimit() (int, error) {
	limit, err := c.number("limit", defaultPageSize, 1, 1<<30)
	return min(limit, maxMessagesPerPage), err
}

type queuedMessage struct {
	ID string `json:"id"`
	messageView
	State        string `json:"state" jsonschema:"ready, retrying, held, stranded or unacked"`
	Attempts     uint32 `json:"attempts"`
	DeadLettered bool   `json:"dead_lettered"`
	EnteredAt    string `json:"entered_at"`
	DueAt        string `json:"due_at,omitempty" jsonschema:"when a message that is retrying becomes ready"`
	// These are for an unacked message.
	DeliveredAt string      `json:"delivered_at,omitempty"`
	Holder      *holderView `json:"holder,omitempty"`
	// These are for a stream's.
	Partition *int    `json:"partition,omitempty"`
	Offset    *uint64 `json:"offset,omitempty"`
}

type holderView struct {
	Kind        string `json:"kind" jsonschema:"consumer, get or lease"`
	User        string `json:"user,omitempty"`
	Connection  string `json:"connection,omitempty"`
	Channel     int    `json:"channel,omitempty"`
	ConsumerTag string `json:"consumer_tag,omitempty"`
}

type queuedPage struct {
	Items   []queuedMessage `json:"items"`
	Next    *string         `json:"next" jsonschema:"null after the last page; any other may be short or empty"`
	Scanned int             `json:"scanned" jsonschema:"how many messages were looked at for this page"`
}

func (queuedPage) isLarge() {}

// stateUnacked is no queue.State, since a queue does not know its unacked messages.
const stateUnacked = "unacked"

func parseState(text string) (queue.State, error) {
	state, known := queue.ParseState(text)
	if !known {
		return 0, invalid("state is %.40q, and must be ready, retrying, held, stranded or unacked", text)
	}
	return state, nil
}

func timeOf(nanos int64) string { return time.Unix(0, nanos).UTC().Format(millisecondTime) }

var (
	streamParameters = []string{"partition", "offset", "since"}
	browseParameters = slices.Concat([]string{
		"state", "limit", "after", "truncate", "encoding",
		"message_id", "routing_key", "header", "contains", "reason", "older_than", "newer_than", "dead_lettered",
	}, streamParameters)

	// browseDescriptions has the parameters that other routes lack, or take in another sense.
	browseDescriptions = map[string]queryParameter{
		"state":       {"string", "ready, unless it is retrying, held, stranded or unacked"},
		"routing_key": {"string", "Only messages with exactly this routing key"},
		"header":      {"string", "NAME:VALUE; only messages with that header. It may be repeated"},
		"contains":    {"string", "Only messages that have this text in their body"},
		"reason":      {"string", "Only letters that last died of this: rejected, expired, maxlen or delivery_limit"},
		"older_than":  {"integer", "Only messages that entered the queue at least so many milliseconds ago"},
		"newer_than":  {"integer", "Only messages that entered the queue less than so many milliseconds ago"},
		"partition":   {"integer", "Only this partition of a stream"},
		"offset":      {"integer", "Begin at this offset in each partition of a stream"},
		"since":       {"string", "Begin at this time in a stream, in RFC 3339"},
	}
)

// browsing is a call to browse, with the parameters that all queues take.
type browsing struct {
	*call
	session *broker.Session
	state   string
	filter  queue.Filter
	limit   int
	format  payloadFormat
}

func browse(c *call) (page queuedPage, err error) {
	b, err := startBrowsing(c)
	if err != nil {
		return page, err
	}
	// The broker reports a missing queue or a missing right, whichever of the three calls is made.
	q, _, _ := c.broker.Queue(c.vhost, c.path("queue"))
	switch {
	case q.Type() == queue.TypeStream || slices.ContainsFunc(streamParameters, c.query.Has):
		page, err = b.inStream()
	case b.state == stateUnacked:
		page, err = b.amongUnacked()
	default:
		page, err = b.inQueue()
	}
	if err != nil {
		return page, err
	}
	return page, holdMessages(c, page.Items, func(one queuedMessage) message.Message { return one.Properties.of })
}

func startBrowsing(c *call) (b browsing, err error) {
	b = browsing{call: c, state: cmp.Or(c.query.Get("state"), queue.StateReady.String())}
	var errs [5]error
	var filter messageFilter
	b.session, errs[0] = c.session()
	b.limit, errs[1] = c.pageLimit()
	b.format, errs[2] = c.payloadFormat()
	filter, errs[3] = c.filterInQuery()
	b.filter, errs[4] = filter.check()
	if err := cmp.Or(c.takeOnly(browseParameters), cmp.Or(errs[:]...)); err != nil {
		return b, err
	}
	if !filter.isEmpty() || b.state != queue.StateReady.String() {
		if err := c.reserve(scanCost); err != nil {
			return b, err
		}
	}
	return b, c.reserveForMessages(b.limit, c.meanBodySize(), maxPageBytes)
}

// after returns where the page before has ended, or nil for the first page.
func after[Position any](c *call, parse func(string) (Position, error)) (*Position, error) {
	if c.query.Get("after") == "" {
		return nil, nil
	}
	position, err := parse(c.query.Get("after"))
	return &position, err
}

func viewPage[Item any, Position fmt.Stringer](items []Item, next *Position, scanned int, view func(Item) queuedMessage) queuedPage {
	page := queuedPage{Items: convert(items, view), Scanned: scanned}
	if next != nil {
		page.Next = new((*next).String())
	}
	return page
}

func (b browsing) view(one queue.Seen) queuedMessage {
	view := queuedMessage{
		ID: one.Position.String(), messageView: b.format.view(one.Message, one.Redelivered), State: b.state,
		Attempts: one.Attempts, DeadLettered: one.Message.DeadLettered(), EnteredAt: timeOf(one.EnteredAt),
	}
	if one.DueAt != 0 {
		view.DueAt = timeOf(one.DueAt)
	}
	return view
}

func (b browsing) inQueue() (queuedPage, error) {
	state, stateErr := parseState(b.state)
	last, err := after(b.call, queue.ParsePosition)
	if err := cmp.Or(stateErr, err); err != nil {
		return queuedPage{}, err
	}
	page, err := b.session.Backlog.Browse(b.request.Context(), b.path("queue"), broker.Query{State: state, Filter: b.filter, After: last, Limit: b.limit})
	return viewPage(page.Items, page.Next, page.Scanned, b.view), err
}

func (b browsing) amongUnacked() (queuedPage, error) {
	last, err := after(b.call, queue.ParsePosition)
	if err != nil {
		return queuedPage{}, err
	}
	page, err := b.session.BrowseUnacked(b.request.Context(), b.path("queue"), broker.Query{Filter: b.filter, After: last, Limit: b.limit})
	return viewPage(page.Items, page.Next, page.Scanned, func(one broker.UnackedItem) queuedMessage {
		view := b.view(one.Seen)
		view.DeliveredAt, view.Holder = timeOf(one.DeliveredAt), b.viewHolder(one.Holder)
		return view
	}), err
}

// viewHolder shows no more than the lists of consumers and connections do. The first has every
// consumer of the vhost until it is cancelled, and the second only what the user may watch.
func (c *call) viewHolder(h broker.Holder) *holderView {
	if !h.Subscribed && !c.mayWatch(h.User) {
		return &holderView{Kind: string(h.Kind)}
	}
	return &holderView{string(h.Kind), h.User, h.Connection, h.Channel, h.ConsumerTag}
}
