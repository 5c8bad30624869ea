package mailbox

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/cairnmq/cairnmq/binding"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/enginetest"
	"github.com/cairnmq/cairnmq/store"
)

// TestScripts runs the files in testdata. Beside those of package enginetest, the commands are:
//
//	session [limit=MESSAGES]             a new, durable session
//	connect [window=N] | disconnect
//	subscribe FILTER [qos=N] [id=N] [share=NAME] [no-local=1] | unsubscribe FILTER [share=NAME]
//	post MESSAGE... [key=KEY] [qos=N] [ttl=SECONDS] [local=1] [share=NAME]
//	puback | pubrec | pubcomp ID...      the client's answers
//	receive ID | release ID              its own PUBLISH at QoS 2, and its PUBREL
//	backlog | hand-over | end | drop
//
// A message is named by its body. The key and the filter are "t" and the QoS is 1, unless given.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		s := newScript(t)
		s.RunScript(path, s.do)
	})
}

type script struct {
	*enginetest.Rig
	box   *Mailbox
	id    uint64
	limit Limit
}

func newScript(t *testing.T) *script {
	s := &script{}
	s.Rig = enginetest.New(t, s.recover)
	s.Hold(func() { s.create(1000) })
	return s
}

func (s *script) create(limit int) {
	s.id, s.limit = s.Store.NewID(), Limit{Messages: int64(limit), Bytes: 1 << 20}
	s.box = New(s.Store, s.id, true, s.limit, nil, enginetest.Nobody)
	s.Engine = s.box
}

// recover restores the subscriptions, which the broker stores and the mailbox does not.
func (s *script) recover(recovered *store.Recovered) {
	before := s.box
	s.box = New(s.Store, s.id, true, s.limit, recovered, enginetest.Nobody)
	s.Engine = s.box
	for subscription := range before.Subscriptions() {
		s.box.Restore(new(*subscription), false)
	}
}

func (s *script) Deliver(d Delivery) Verdict {
	line := fmt.Sprintf("PUBLISH %s qos=%d", d.Message.Body(), d.QoS)
	if d.QoS > 0 {
		line += fmt.Sprint(" id=", d.PacketID)
	}
	if d.Manner == Again {
		line += " dup"
	}
	if d.Expiry >= 0 {
		line += fmt.Sprint(" expiry=", d.Expiry)
	}
	if len(d.Identifiers) > 0 {
		line += fmt.Sprint(" for=", slices.Sorted(slices.Values(d.Identifiers)))
	}
	s.Say("%s", line)
	return Sent
}

func (s *script) Release(packetID uint16) { s.Say("PUBREL %d", packetID) }

func (s *script) Flush() {}

func (s *script) do(c enginetest.Command) {
	switch c.Name {
	case "session":
		s.create(s.Int(c, "limit", 1000))
	case "connect":
		s.box.Attach(s, s.Int(c, "window", 100))
	case "disconnect":
		s.box.Detach()
	case "subscribe":
		s.box.Subscribe(&Subscription{
			Filter: c.Words[0], Share: c.Options["share"], QoS: byte(s.Int(c, "qos", 1)),
			Identifier: uint32(s.Int(c, "id", 0)), NoLocal: s.Int(c, "no-local", 0) == 1,
		})
	case "unsubscribe":
		s.box.Unsubscribe(s.box.Subscription(c.Options["share"], c.Words[0]))
	case "post":
		for _, body := range c.Words {
			s.post(body, c)
		}
	case "puback", "pubrec", "pubcomp", "receive", "release":
		for _, word := range c.Words {
			id, err := strconv.ParseUint(word, 10, 16)
			s.Must(err)
			s.answer(c.Name, uint16(id))
		}
	case "backlog":
		s.Say("%d in all, %d of them unacked", s.box.Backlog(), s.box.Unacked())
	case "hand-over":
		passed, _ := s.box.HandOver(s.Now, func(*Subscription) bool { return true })
		for _, h := range passed {
			s.Say("%s goes back to %s", h.Message.Body(), h.From.Share)
		}
	case "end":
		s.box.End()
	case "drop":
		s.box.Drop()
	default:
		s.T.Fatalf("there is no command %q", c.Name)
	}
	for s.box.HasSpent() {
		s.Say("the subscription to %s is no longer needed", s.box.TakeSpent().Filter)
	}
}

func (s *script) post(body string, c enginetest.Command) {
	key, given := c.Options["key"]
	if !given {
		key = "t"
	}
	properties, marks := message.Properties{}, message.FromMQTT
	qos := s.Int(c, "qos", 1)
	if qos > 0 {
		properties = properties.WithPersistence()
	}
	if qos == 2 {
		marks |= message.ExactlyOnce
	}
	var builder message.Builder
	builder.Start(nil, []byte(key))
	builder.UseProperties(properties, marks)
	entry := store.Entry{Message: builder.Finish(nil, []byte(body)), Deadline: store.Never}
	if ttl := s.Int(c, "ttl", -1); ttl >= 0 {
		entry.Deadline = s.Now + int64(ttl)*int64(time.Second)
	}
	var shared *Subscription
	if share := c.Options["share"]; share != "" {
		shared = s.box.Subscription(share, key)
	}
	if taken, _ := s.box.Post(entry, shared, s.Int(c, "local", 0) == 1, s.Now); !taken {
		s.Say("%s is not taken", body)
	}
}

func (s *script) answer(packet string, id uint16) {
	switch packet {
	case "puback":
		s.box.Acknowledge(id, 1)
	case "pubrec":
		if answer, _ := s.box.Received(id); answer {
			s.Say("PUBREL %d follows the commit", id)
		}
	case "pubcomp":
		s.box.Completed(id)
	case "receive":
		again, _ := s.box.HasReceived(id)
		s.Say("%d is %s", id, map[bool]string{false: "new", true: "a repeat"}[again])
		s.box.Receive(id)
	case "release":
		s.box.Release(id)
	}
}

func TestManySubscriptionsMatchAsFewDo(t *testing.T) {
	s, random := newScript(t), rand.New(rand.NewPCG(1, 0))
	join := func(words ...string) string {
		picked := make([]string, 1+random.IntN(3))
		for i := range picked {
			picked[i] = words[random.IntN(len(words))]
		}
		return strings.Join(picked, ".")
	}
	filters, withTrie := map[string]bool{}, 0
	for step := range 3000 {
		// The session grows and shrinks by turns, across both thresholds.
		filter, growing := join("a", "b", "$c", "+")+[]string{"", ".#"}[random.IntN(2)], step/500%2 == 0
		if growing && !filters[filter] {
			filters[filter] = true
			s.box.Subscribe(&Subscription{Filter: filter})
		} else if !growing && len(filters) > 0 {
			filter = slices.Sorted(maps.Keys(filters))[random.IntN(len(filters))]
			delete(filters, filter)
			s.box.Unsubscribe(s.box.Subscription("", filter))
		}
		key := join("a", "b", "$c")
		var got []string
		for found := range s.box.matching(key) {
			got = append(got, found.Filter)
		}
		slices.Sort(got)
		want := slices.DeleteFunc(slices.Sorted(maps.Keys(filters)), func(filter string) bool { return !binding.FilterMatches(filter, key) })
		if !slices.Equal(got, want) {
			t.Fatalf("%q matches %q, want %q", key, got, want)
		}
		if len(s.box.index.candidates(key)) < len(s.box.index.all) {
			withTrie++
		}
	}
	if used := s.Store.Shares().Topology.Used(); withTrie == 0 || used != 0 {
		t.Errorf("the trie has spared work %d times, and %d bytes are still charged for it", withTrie, used)
	}
}

func TestManyFormerSubscriptionsShortenASlice(t *testing.T) {
	const count = 1000
	s := newScript(t)
	s.Hold(func() {
		for n := range count {
			subscription := &Subscription{Filter: fmt.Sprint(n), QoS: 1, Identifier: 1}
			s.box.Subscribe(subscription)
			s.post("m", enginetest.Command{Options: map[string]string{"key": subscription.Filter}})
			s.box.Unsubscribe(subscription)
		}
	})
	s.Rest()
	for range 2 { // the second connection is sent them all again
		start := s.box.Totals().Delivered
		s.Hold(func() { s.box.Attach(s, count) })
		s.Must(s.Store.Sync())
		s.Hold(func() {})
		if sent := s.box.Totals().Delivered - start; sent == 0 || sent > count/2 {
			t.Errorf("two calls have sent %d", sent)
		}
		s.Rest()
		if sent := s.box.Totals().Delivered - start; sent != count {
			t.Fatalf("%d were sent in the end", sent)
		}
		s.Hold(s.box.Detach)
	}
}
