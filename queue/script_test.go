package queue_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

// TestScripts runs the files in testdata, which are the specification of one
// queue; -rewrite updates their output. Every line above a "----" is a command,
// and the queue comes to rest after each. A message is named by its body.
//
//	declare [ARGUMENT=VALUE...]          a new queue in a new store
//	publish MESSAGE... [priority=N] [ttl=MILLIS] [transient] [insist]
//	consume NAME [prefetch=N] | cancel NAME
//	get | drain | browse | counts | purge
//	ack | nack | reject | discard MESSAGE...
//	settle retry|defer|reject|ack MESSAGE [in=DURATION] [error=TEXT]
//	lease DURATION | extend MESSAGE DURATION | ack-lease MESSAGE
//	wait DURATION
//	restart [unclean]
//	crowd                                other queues take all the share for lanes
//
// ids_test.go has the commands and options for de-duplication, and keyed_script_test.go those for keys and limits.
// browse_script_test.go has those that show, delete and hurry waiting messages, and send_script_test.go those for delays, retention and FIFO ids.
// receive_script_test.go has those for receipts.
//
// Each script runs twice: with its messages in memory, and with all of them
// paged out after every command. The output must be the same.
func TestScripts(t *testing.T) {
	for name, pagedOut := range map[string]bool{"in memory": false, "paged out": true} {
		t.Run(name, func(t *testing.T) {
			datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
				s := &script{rig: newRig(t, scriptMemory), pagedOut: pagedOut}
				datadriven.RunTest(t, path, s.run)
			})
		})
	}
}

const scriptMemory = 256 << 20

type script struct {
	*rig
	pagedOut bool
	out      strings.Builder

	queue     *rigQueue
	consumers map[string]*queue.Consumer
	unacked   map[string]unacked
	leases    map[string]uint64
}

type unacked struct {
	consumer *queue.Consumer
	ref      queue.Ref
}

type command struct {
	name    string
	words   []string
	options map[string]string
	fields  []message.Field
}

func parseCommand(name string, args []datadriven.CmdArg) command {
	c := command{name: name, options: map[string]string{}}
	for _, arg := range args {
		switch {
		case len(arg.Vals) > 0:
			c.options[arg.Key] = arg.Vals[0]
			c.fields = append(c.fields, message.Field{Name: arg.Key, Value: parseValue(arg.Vals[0])})
		case arg.Key == "transient", arg.Key == "insist", arg.Key == "unclean":
			c.options[arg.Key] = "true"
		default:
			c.words = append(c.words, arg.Key)
		}
	}
	return c
}

func parseValue(text string) message.Value {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return message.Int(n)
	}
	if text == "true" {
		return message.Bool(true)
	}
	return message.String(text)
}

func (c command) number(option string) int {
	n, _ := strconv.Atoi(c.options[option])
	return n
}

func (c command) has(option string) bool { return c.options[option] != "" }

func (s *script) run(t *testing.T, d *datadriven.TestData) string {
	s.out.Reset()
	commands := []command{parseCommand(d.Cmd, d.CmdArgs)}
	for line := range strings.Lines(d.Input) {
		name, args, err := datadriven.ParseLine(line)
		if err != nil {
			t.Fatal(err)
		}
		commands = append(commands, parseCommand(name, args))
	}
	for _, c := range commands {
		s.execute(c)
		s.rest()
		for _, letter := range s.queue.dead {
			s.printf("dead letter %s: %s", withReceives(withLastError(letter.Message), letter.Message), letter.Reason)
		}
		s.queue.dead = nil
		if s.pagedOut {
			s.shed()
		}
	}
	return s.out.String()
}

func (s *script) printf(format string, args ...any) { fmt.Fprintf(&s.out, format+"\n", args...) }

func (s *script) forgetClients() {
	s.consumers, s.unacked, s.leases = map[string]*queue.Consumer{}, map[string]unacked{}, map[string]uint64{}
}

var outcomes = map[string]queue.Outcome{"ack": queue.Acked, "nack": queue.Returned, "reject": queue.Failed, "discard": queue.Discarded}

func (s *script) execute(c command) {
	q := s.queue
	switch c.name {
	case "declare":
		s.rig = newRig(s.t, scriptMemory)
		s.queue = s.declare(c.fields...)
		s.forgetClients()
	case "publish":
		s.publishAll(c)
	case "consume":
		s.consume(c.words[0], c.number("prefetch"))
	case "cancel":
		s.change(q, func() { q.RemoveConsumer(s.consumers[c.words[0]], s.now) })
	case "get":
		if d, found := s.get(q, false); found {
			s.noteDelivery("got", nil, d)
		}
	case "drain":
		s.drain()
	case "browse":
		for _, seen := range s.browse(q) {
			s.printf("%s at %s", seen.Message.Body(), seen.Position)
		}
	case "counts":
		s.printf("%+v", q.Counts())
	case "purge":
		s.change(q, func() { s.printf("purged %+v", q.Purge()) })
	case "ack", "nack", "reject", "discard":
		s.change(q, func() {
			for _, name := range c.words {
				q.Settle(s.unacked[name].consumer, s.unacked[name].ref, outcomes[c.name], s.now)
			}
		})
	case "settle":
		s.settleInDetail(c)
	case "lease", "extend", "ack-lease":
		s.executeLease(c)
	case "wait":
		s.wait(s.duration(c))
	case "restart":
		s.restart(!c.has("unclean"))
		s.forgetClients()
	case "ids", "fill-ids", "step-back":
		s.executeForIDs(c)
	case "policy", "keys", "limits", "fill-keys", "free-keys":
		s.executeForKeys(c)
	case "show", "delete", "hurry":
		s.executeForBacklog(c)
	case "rules", "send", "purge-all", "stats":
		s.executeForRules(c)
	case "receive", "remove", "hide", "unreceive", "max-receives", "step":
		s.executeForReceipts(c)
	case "crowd":
		s.store.Shares().Lanes.Charge(s.store.Shares().Lanes.Limit)
	default:
		s.t.Fatalf("unknown command %q", c.name)
	}
}

// duration returns the command's last word.
func (s *script) duration(c command) time.Duration {
	d, err := time.ParseDuration(c.words[len(c.words)-1])
	s.must(err)
	return d
}

func (s *script) publishAll(c command) {
	properties := message.Properties{}.WithOctet(message.Priority, byte(c.number("priority")))
	if !c.has("transient") {
		properties = properties.WithPersistence()
	}
	if c.has("ttl") {
		properties = properties.WithText(message.Expiration, c.options["ttl"])
	}
	s.change(s.queue, func() {
		for _, body := range expandRanges(c.words) {
			arrival := queue.Arrival{Message: message.New("", "q", withKey(withID(properties, c), body), body), Insist: c.has("insist")}
			if admission := s.queue.Enqueue(arrival, s.now, &s.queue.effects); admission != queue.Admitted {
				s.printf(turnedAway[admission], body)
			}
		}
	})
}

func (s *script) consume(name string, prefetch int) {
	consumer := &queue.Consumer{Prefetch: prefetch}
	consumer.Sink = sink(func(d queue.Delivery) bool {
		s.noteDelivery(name+" gets", consumer, d)
		return true
	})
	s.consumers[name] = consumer
	s.change(s.queue, func() { s.must(s.queue.AddConsumer(consumer)) })
}

func describe(d queue.Delivery) string {
	if d.Redelivered {
		return withLastError(d.Message) + " (redelivered)"
	}
	return d.Message.Body()
}

func (s *script) noteDelivery(how string, to *queue.Consumer, d queue.Delivery) {
	s.unacked[d.Message.Body()] = unacked{to, d.Ref}
	s.printf("%s: %s %s", time.Duration(s.now-startOfTests), how, describe(d))
}

func (s *script) drain() {
	var all []string
	for {
		d, found := s.get(s.queue, true)
		if !found {
			break
		}
		all = append(all, describe(d))
		s.rest()
	}
	s.printf("drained [%s]", strings.Join(all, ", "))
}

func (s *script) executeLease(c command) {
	q, held := s.queue, true
	switch c.name {
	case "lease":
		d, found := s.get(q, false)
		if !found {
			s.printf("nothing to lease")
			return
		}
		s.change(q, func() {
			id, count := q.Lease(d, new(queue.Holder), s.now+int64(s.duration(c)))
			s.leases[d.Message.Body()] = id
			s.printf("leased %s, delivery %d", d.Message.Body(), count)
		})
	case "extend":
		s.change(q, func() { held = q.MoveLease(s.leases[c.words[0]], s.now+int64(s.duration(c)), s.now) })
	case "ack-lease":
		s.change(q, func() { held = q.SettleLease(s.leases[c.words[0]], queue.Acked, s.now) })
	}
	if !held {
		s.printf("the lease of %s is over", c.words[0])
	}
}
