package stream

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/enginetest"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

// TestScripts runs the files in testdata. Beside those of package enginetest, the commands are:
//
//	stream [ARGUMENT=VALUE...]           a new, empty stream; an argument has no x-
//	append MESSAGE... [key=KEY]          a message is named by its body
//	join READER [group=NAME] [from=START] [prefetch=N] | leave READER
//	ack | nack | discard | defer READER MESSAGE...|all
//	retry READER MESSAGE in-ms=N         a nack that delays the partition
//	move GROUP [to=START] [partition=N] | delete-group GROUP | groups
//	count | delete
//
// A START is first, last, next or an offset.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		s := newScript(t)
		s.RunScript(path, s.do)
	})
}

type script struct {
	*enginetest.Rig
	stream  *Stream
	id      uint64
	spec    queue.Spec
	clients map[string]*client
}

func newScript(t *testing.T) *script {
	s := &script{}
	s.Rig = enginetest.New(t, s.open)
	return s
}

func (s *script) open(recovered *store.Recovered) {
	s.stream = New(s.Store, s.id, s.spec, message.Table{}, recovered, enginetest.Nobody, s.Now)
	s.Engine, s.clients = s.stream, map[string]*client{}
}

func (s *script) create(arguments map[string]string) {
	var fields []message.Field
	for _, name := range slices.Sorted(maps.Keys(arguments)) {
		value := message.String(arguments[name])
		if n, err := strconv.ParseInt(arguments[name], 10, 64); err == nil {
			value = message.Int(n)
		}
		fields = append(fields, message.Field{Name: "x-" + name, Value: value})
	}
	s.id, s.spec = s.Store.NewID(), queue.Spec{Name: "s", Durable: true, Arguments: message.NewTable(fields...)}.WithType(queue.TypeStream)
	s.Must(s.spec.Check("/"))
	s.open(nil)
}

// client is a consumer that shows what it gets, as MESSAGE@PARTITION:OFFSET.
type client struct {
	queue.Consumer
	script    *script
	unsettled []queue.Delivery
}

func (c *client) Deliver(d queue.Delivery) bool {
	c.unsettled = append(c.unsettled, d)
	remark := map[bool]string{true: " again"}[d.Redelivered]
	if count, counted := d.Message.Headers().Get("x-delivery-count").Int(); counted {
		remark += fmt.Sprintf(", with the count %d", count)
	}
	c.script.Say("%s gets %s@%d:%d%s", c.Tag, d.Message.Body(), d.Partition, d.Offset, remark)
	return true
}

func (*client) Flush()     {}
func (*client) Cancelled() {}

func (s *script) start(text string) Start {
	if start, known := Named(cmp.Or(text, "next")); known {
		return start
	}
	offset, err := strconv.ParseInt(text, 10, 64)
	s.Must(err)
	return AtOffset(offset)
}

func (s *script) report(err error) {
	if err != nil {
		s.Say("refused: %v", err)
	}
}

func (s *script) do(c enginetest.Command) {
	outcomes := map[string]queue.Outcome{"ack": queue.Acked, "nack": queue.Returned, "discard": queue.Discarded, "defer": queue.Deferred}
	switch c.Name {
	case "stream":
		s.create(c.Options)
	case "append":
		for _, body := range c.Words {
			s.append(body, c.Options["key"])
		}
	case "join":
		s.join(c.Words[0], c.Options["group"], s.start(c.Options["from"]), s.Int(c, "prefetch", 100))
	case "leave":
		s.stream.RemoveConsumer(&s.clients[c.Words[0]].Consumer, s.Now)
	case "ack", "nack", "discard", "defer":
		s.settle(s.clients[c.Words[0]], c.Words[1:], outcomes[c.Name])
	case "retry":
		s.retry(s.clients[c.Words[0]], c.Words[1], time.Duration(s.Int(c, "in-ms", 0))*time.Millisecond)
	case "move":
		_, err := s.stream.MoveGroup(c.Words[0], s.Int(c, "partition", AllPartitions), s.start(c.Options["to"]), s.Now)
		s.report(err)
	case "delete-group":
		s.report(s.stream.DeleteGroup(c.Words[0]))
	case "groups":
		s.showGroups()
	case "count":
		s.Say("%d messages", s.stream.Counts().Ready)
	case "delete":
		s.Say("%d consumers are cancelled", len(s.stream.Delete()))
	default:
		s.T.Fatalf("there is no command %q", c.Name)
	}
}

func (s *script) append(body, key string) {
	m := message.New("", "", message.Properties{}, body)
	if key != "" {
		m = m.WithHeaders(message.Field{Name: queue.PartitionKeyHeader, Value: message.String(key)})
	}
	s.stream.Enqueue(queue.Arrival{Message: m}, s.Now, nil)
}

func (s *script) join(name, group string, from Start, prefetch int) {
	c := &client{script: s}
	c.Consumer = queue.Consumer{Sink: c, Tag: name, Prefetch: prefetch}
	s.clients[name] = c
	await, err := s.stream.AddConsumer(&c.Consumer, group, from, s.Now)
	s.report(err)
	if await != 0 {
		s.Say("%s must wait until the new group is on disk, and join again", name)
	}
}

func (s *script) settle(c *client, bodies []string, outcome queue.Outcome) {
	before := len(c.unsettled)
	c.unsettled = slices.DeleteFunc(c.unsettled, func(d queue.Delivery) bool {
		named := bodies[0] == "all" || slices.Contains(bodies, d.Message.Body())
		if named {
			s.stream.Settle(&c.Consumer, d.Ref, outcome, s.Now)
		}
		return named
	})
	if bodies[0] != "all" && before-len(c.unsettled) != len(bodies) {
		s.T.Fatalf("%s does not hold each of %v", c.Tag, bodies)
	}
}

func (s *script) retry(c *client, body string, delay time.Duration) {
	for _, d := range c.unsettled {
		if d.Message.Body() == body {
			s.stream.DelayPartition(&c.Consumer, d.Ref, s.Now+int64(delay))
		}
	}
	s.settle(c, []string{body}, queue.Returned)
}

func (s *script) showGroups() {
	groups := s.stream.Groups()
	slices.SortFunc(groups, func(a, b GroupState) int { return strings.Compare(a.Name, b.Name) })
	for _, g := range groups {
		line := fmt.Sprintf("%s is at %v", g.Name, g.Positions)
		if len(g.Members) > 0 {
			var owners []string
			for _, owner := range g.Owners {
				owners = append(owners, owner.Tag)
			}
			line += fmt.Sprintf(", owned by %v of %d members", owners, len(g.Members))
		}
		if g.Missed > 0 {
			line += fmt.Sprintf(", and has missed %d", g.Missed)
		}
		s.Say("%s", line)
	}
	if len(groups) == 0 {
		s.Say("no groups")
	}
}
