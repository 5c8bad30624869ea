package broker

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

	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/base/stored"
	"github.com/cairnmq/cairnmq/internal/schedule"
	"github.com/cairnmq/cairnmq/queue"
)

// TestScripts runs the files in testdata; -rewrite updates their output. Every
// line above a "----" is a command, and the broker comes to rest after each.
// Output starts with the time on the clock. A message is named by its body.
//
//	reset                              a new, empty broker
//	queue NAME [dead-to=QUEUE] [ARGUMENT=VALUE...]
//	exchange NAME TYPE [ARGUMENT=VALUE...]
//	bind | unbind EXCHANGE QUEUE|exchange=NAME [key=KEY]
//	delete QUEUE [if-empty] | delete exchange=NAME
//	purge QUEUE | pause QUEUE | resume QUEUE | browse QUEUE | governance QUEUE
//	policy NAME PATTERN [operator] [apply-to=KIND] [priority=N] KEY=VALUE...
//	unpolicy NAME [operator] | default-type TYPE
//	publish MESSAGE... [to=KEY] [via=EXCHANGE] [ttl=MILLIS] [priority=N]
//	        [message-id=ID] [transient] [mandatory] [HEADER=VALUE...]
//	get QUEUE | drain QUEUE | counts QUEUE... | repeats QUEUE | replay QUEUE
//	watch QUEUE...                     a consumer that acks and shows all it gets
//	consume QUEUE as=NAME [prefetch=N] [exclusive] [ARGUMENT=VALUE...] | cancel NAME
//	ack | nack | reject MESSAGE...     the last two requeue
//	discard MESSAGE...                 a reject without requeue
//	settle retry|defer|reject|ack MESSAGE... [in=DURATION] [error=TEXT] [then-crash]
//	scheduled [FILTER...] [page=N] | unroutable
//	unschedule MESSAGE | unschedule FILTER... | release MESSAGE
//	                                   script_series_test.go has more, for names and series
//	attributes | send ...              in script_send_test.go, by SQS's rules
//	until TIME...                      also stops 1ns before each, to expose what is early
//	restart | crash [until=TIME]
//
// A FILTER is via=EXCHANGE, to=KEY, message-id=ID, name=NAME or recurring=BOOL.
// A VALUE is an integer, a float, true, 'text', text, timestamp:SECONDS or (a, list).
func TestScripts(t *testing.T) {
	for name, budget := range map[string]int64{"roomy": roomyBudget, "tiny": tinyBudget} {
		t.Run(name, func(t *testing.T) {
			datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
				s := &script{rig: newRig(t, budget)}
				s.forgetClients()
				datadriven.RunTest(t, path, s.run)
			})
		})
	}
}

type script struct {
	*rig
	out       strings.Builder
	consumers map[string]*collector
	unacked   map[string]Got
	ids       map[string]schedule.ID
}

// command is a line of a script. What is left of its options, once the known
// ones are taken, are arguments or headers.
type command struct {
	words   []string
	options []datadriven.CmdArg
}

func (c *command) flag(name string) bool {
	before := len(c.words)
	c.words = slices.DeleteFunc(c.words, func(word string) bool { return word == name })
	return len(c.words) < before
}

func (c *command) take(name string) string {
	i := slices.IndexFunc(c.options, func(option datadriven.CmdArg) bool { return option.Key == name })
	if i < 0 {
		return ""
	}
	value := c.options[i].Vals[0]
	c.options = slices.Delete(c.options, i, i+1)
	return value
}

func (c *command) number(name string) int {
	n, _ := strconv.Atoi(c.take(name))
	return n
}

func (c *command) rest() (fields message.Table) {
	for _, option := range c.options {
		var values []message.Value
		for _, text := range option.Vals {
			values = append(values, parseValue(text))
		}
		if len(values) > 1 {
			values[0] = message.Array(values...)
		}
		fields = fields.With(message.Field{Name: option.Key, Value: values[0]})
	}
	return fields
}

func parseValue(text string) message.Value {
	seconds, isTimestamp := strings.CutPrefix(text, "timestamp:")
	if n, err := strconv.ParseInt(seconds, 10, 64); err == nil && isTimestamp {
		return message.Timestamp(n)
	} else if err == nil {
		return message.Int(n)
	}
	if f, err := strconv.ParseFloat(text, 64); err == nil {
		return message.Float(f)
	}
	if text == "true" {
		return message.Bool(true)
	}
	return message.String(strings.Trim(text, "'"))
}

func (s *script) run(t *testing.T, d *datadriven.TestData) string {
	s.out.Reset()
	s.execute(t, d.Cmd, d.CmdArgs)
	for line := range strings.Lines(d.Input) {
		name, args, err := datadriven.ParseLine(line)
		s.must(err)
		s.execute(t, name, args)
	}
	return s.out.String()
}

var outcomes = map[string]queue.Outcome{"ack": queue.Acked, "nack": queue.Returned, "reject": queue.Failed, "discard": queue.Discarded}

func (s *script) execute(t *testing.T, name string, args []datadriven.CmdArg) {
	c := &command{}
	for _, arg := range args {
		if len(arg.Vals) == 0 {
			c.words = append(c.words, arg.Key)
		} else {
			c.options = append(c.options, arg)
		}
	}
	var err error
	switch name {
	case "reset":
		s.rig = newRig(s.t, s.budget)
		s.forgetClients()
	case "queue":
		var routing message.Table
		if target := c.take("dead-to"); target != "" {
			routing = table(deadLettersTo(target)...)
		}
		arguments := c.rest()
		for name, value := range routing.All() {
			arguments = arguments.With(message.Field{Name: name, Value: value})
		}
		_, err = s.Topology.DeclareQueue(queue.Spec{Name: c.words[0], Durable: true, Arguments: arguments})
	case "exchange":
		err = s.Topology.DeclareExchange(exchange.Spec{Name: c.words[0], Type: c.words[1], Durable: true, Arguments: c.rest()})
	case "bind":
		err = s.Topology.Bind(c.binding())
	case "unbind":
		err = s.Topology.Unbind(c.binding())
	case "delete":
		if x := c.take("exchange"); x != "" {
			err = s.Topology.DeleteExchange(x, false)
		} else {
			_, err = s.Topology.DeleteQueue(c.words[0], false, c.flag("if-empty"))
		}
	case "purge":
		var purged queue.Counts
		purged, err = s.Backlog.Purge(c.words[0])
		s.say("purged %d", purged.Ready)
	case "pause", "resume":
		err = s.Topology.PauseQueue(c.words[0], name == "pause")
	case "browse":
		err = s.sayReady(c.words[0])
	case "governance":
		var info QueueInfo
		info, _, err = s.broker.Queue("/", c.words[0])
		s.say("%s is %s, under '%s' and '%s'", info.Name, info.Type(), info.Policy, info.OperatorPolicy)
	case "policy":
		p := Policy{VHost: "/", Name: c.words[0], Pattern: c.words[1], ApplyTo: cmp.Or(c.take("apply-to"), applyToAll)}
		p.Operator, p.Priority, p.Definition = c.flag("operator"), int64(c.number("priority")), c.rest()
		_, err = s.broker.Apply(Definitions{Policies: []Policy{p}})
	case "unpolicy":
		err = s.broker.Delete(Policy{VHost: "/", Name: c.words[0], Operator: c.flag("operator")}.key())
	case "default-type":
		_, err = s.broker.Apply(Definitions{VHosts: []VHost{{Name: "/", DefaultQueueType: c.words[0]}}})
	case "publish":
		err = s.publishAll(c)
	case "attributes":
		err = s.setAttributes(c)
	case "send":
		err = s.sendAll(c)
	case "get":
		if got, ok := s.get(c.words[0]); ok {
			s.receive("got", got)
		} else {
			s.say("got nothing")
		}
	case "drain":
		s.say("%s had [%s]", c.words[0], strings.Join(describeAll(s.drainAtRest(c.words[0])), ", "))
	case "counts":
		for _, name := range c.words {
			s.sayCounts(name)
		}
	case "repeats":
		s.say("%s has dropped %d", c.words[0], s.info(c.words[0]).Totals.Repeats)
	case "replay":
		_, err = s.Backlog.Replay(t.Context(), c.words[0], Selection{})
	case "watch":
		for _, name := range c.words {
			s.consumers[name], err = s.consume(name, queue.Consumer{AutoAck: true})
			s.must(err)
		}
	case "consume":
		err = s.subscribe(c)
	case "cancel":
		err = s.Consumers.Cancel(s.consumers[c.words[0]].from)
	case "ack", "nack", "reject", "discard":
		var deliveries []Got
		for _, id := range c.words {
			deliveries = append(deliveries, s.unacked[id])
			if s.unacked[id].From == nil {
				t.Fatalf("%s awaits no settlement. So far:\n%s", id, &s.out)
			}
			delete(s.unacked, id)
		}
		s.settle(outcomes[name], deliveries...)
	case "settle":
		err = s.settleInDetail(t, c)
	case "scheduled":
		s.sayScheduled(c)
	case "unroutable":
		s.say("%d unroutable", s.vhost.plane.Sums().Totals.ReleasedUnroutable)
	case "unschedule":
		if len(c.words) > 0 {
			err = s.Scheduled.Cancel(ScheduledFilter{}, s.ids[c.words[0]])
		} else {
			var cancelled int
			cancelled, err = s.Scheduled.CancelAll(c.filter())
			s.say("cancelled %d", cancelled)
		}
	case "release":
		err = s.Scheduled.Release(s.ids[c.words[0]])
	case "until":
		for _, word := range c.words {
			s.advance(s.timeUntil(word) - 1)
			s.collect()
			s.advance(1)
			s.collect()
		}
	case "restart", "crash":
		s.restart(name == "crash", s.timeUntil(c.take("until")))
		s.consumers, s.unacked = map[string]*collector{}, map[string]Got{}
	default:
		err = s.steer(t, name, c)
	}
	if err != nil {
		text := err.Error()
		for body, id := range s.ids {
			text = strings.ReplaceAll(text, id.String(), body)
		}
		s.say("error: %s", text)
	}
	s.quiesce()
	s.collect()
}

func (s *script) forgetClients() {
	s.consumers, s.unacked, s.ids = map[string]*collector{}, map[string]Got{}, map[string]schedule.ID{}
}

func (s *script) say(format string, args ...any) {
	fmt.Fprintf(&s.out, "%v: %s\n", s.broker.Now().Sub(startOfTests), fmt.Sprintf(format, args...))
}

func (s *script) timeUntil(text string) time.Duration {
	if text == "" {
		return 0
	}
	sinceStart, err := time.ParseDuration(text)
	s.must(err)
	return startOfTests.Add(sinceStart).Sub(s.broker.Now())
}

func (c *command) binding() Binding {
	b := Binding{Source: c.words[0], Key: c.take("key"), Destination: c.take("exchange")}
	b.ToExchange = b.Destination != ""
	if !b.ToExchange {
		b.Destination = c.words[1]
	}
	return b
}

func (c *command) filter() ScheduledFilter {
	filter := ScheduledFilter{MessageID: c.take("message-id")}
	if via := c.take("via"); via != "" {
		filter.Exchange = new(strings.Trim(via, "'"))
	}
	if key := c.take("to"); key != "" {
		filter.RoutingKey = &key
	}
	if recurring := c.take("recurring"); recurring != "" {
		filter.Recurring = new(recurring == "true")
	}
	filter.Name = c.take("name")
	return filter
}

func (s *script) publishAll(c *command) error {
	via, key, mandatory := c.take("via"), c.take("to"), c.flag("mandatory")
	properties := persistent
	if c.flag("transient") {
		properties = message.Properties{}
	}
	for option, property := range map[string]message.Property{"ttl": message.Expiration, "message-id": message.MessageID} {
		if text := c.take(option); text != "" {
			properties = properties.WithText(property, text)
		}
	}
	properties = properties.WithOctet(message.Priority, byte(c.number("priority")))
	if headers := c.rest(); !headers.Empty() {
		properties = properties.WithHeaders(headers)
	}
	batch := s.NewBatch()
	defer batch.End()
	for _, id := range c.words {
		switch published, err := batch.Publish(message.New(via, key, properties, id), mandatory); {
		case err != nil:
			return err
		case !published.Routed:
			s.say("%s has no route", id)
		case published.Refused:
			s.say("%s is refused", id)
		case published.Repeat:
			s.say("%s is a repeat", id)
		case published.Kept:
			s.say("%s is dropped for one that is due at %v", id, published.Scheduled.Time().Sub(startOfTests))
		case published.Scheduled != schedule.ID{}:
			s.ids[id] = published.Scheduled
		}
	}
	return nil
}

func (s *script) subscribe(c *command) error {
	name, options := c.take("as"), queue.Consumer{Prefetch: c.number("prefetch"), Exclusive: c.flag("exclusive")}
	consumer, err := s.Consumers.New(c.words[0], options, c.rest())
	if err == nil {
		s.consumers[name], err = s.consume(c.words[0], *consumer)
	}
	return err
}

func (s *script) collect() {
	for _, name := range slices.Sorted(maps.Keys(s.consumers)) {
		for _, got := range s.consumers[name].take() {
			s.receive(name+" got", got)
		}
	}
}

func (s *script) receive(verb string, got Got) {
	s.unacked[idOf(got.Message)] = got
	s.say("%s %s", verb, describe(got))
}

func (s *script) sayCounts(name string) {
	counts, exists := s.counts(name)
	if !exists {
		s.say("%s does not exist", name)
		return
	}
	text := fmt.Sprint(counts.Ready, " ready")
	for i, n := range []int64{counts.Unacked, counts.Delayed, counts.Held, counts.Stranded} {
		if n != 0 {
			text += fmt.Sprintf(", %d %s", n, []string{"unacked", "delayed", "held", "stranded"}[i])
		}
	}
	s.say("%s has %s", name, text)
}

func (s *script) sayReady(name string) error {
	page, err := s.search(name, Query{Limit: 100})
	var ids []string
	for _, seen := range page {
		ids = append(ids, idOf(seen.Message))
	}
	if err == nil {
		s.say("%s shows %v", name, ids)
	}
	return err
}

func (s *script) sayScheduled(c *command) {
	filter, limit := c.filter(), c.number("page")
	if limit == 0 {
		limit = 100
	}
	var pages []string
	for page := (ScheduledPage{More: true}); page.More; {
		var err error
		page, err = s.Scheduled.List(filter, page.Last, limit)
		s.must(err)
		var items []string
		for _, w := range page.Items {
			items = append(items, fmt.Sprintf("%s at %v", idOf(w.Message), w.DueAt().Sub(startOfTests)))
		}
		pages = append(pages, "["+strings.Join(items, ", ")+"]")
	}
	s.say("scheduled %s", strings.Join(pages, " "))
	if counts := s.Scheduled.Count(); len(counts) > 0 && filter == (ScheduledFilter{}) {
		s.say("counted %s", strings.TrimPrefix(fmt.Sprintf("%#v", counts), "map[string]int64"))
	}
}

// describe shows a delivery with its headers, less those that repeat x-death.
func describe(got Got) string {
	parts := []string{idOf(got.Message)}
	if got.Redelivered {
		parts = append(parts, "redelivered")
	}
	for name, value := range got.Message.Headers().Sorted().All() {
		switch {
		case name == "x-death":
			for item := range value.Items() {
				death, _ := item.Table()
				d := stored.Fields{Table: death}
				count, _ := d.Get("count").Int()
				parts = append(parts, fmt.Sprintf("(%s in %s x%d)", d.Text("reason"), d.Text("queue"), count))
			}
		case name == schedule.ScheduledAtHeader:
			millis, _ := value.Int()
			parts = append(parts, fmt.Sprint("for ", time.UnixMilli(millis).Sub(startOfTests)))
		case value.Tag() == message.TagArray:
			parts = append(parts, name)
		case !strings.Contains(name, "-death-"):
			parts = append(parts, name+"="+strings.Trim(value.String(), "'"))
		}
	}
	return strings.Join(parts, " ")
}

func describeAll(deliveries []Got) (all []string) {
	for _, got := range deliveries {
		all = append(all, describe(got))
	}
	return all
}
