package broker

import (
	"cmp"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/mailbox"
	"github.com/cairnmq/cairnmq/internal/mqttsession"
	"github.com/cairnmq/cairnmq/queue"
)

func TestPastItsBudgetTopologyGrowsOnlyAfterADeletion(t *testing.T) {
	for kind, declare := range map[string]func(s *Session, name string) error{
		"queue": func(s *Session, name string) error {
			_, err := s.Topology.DeclareQueue(queue.Spec{Name: name})
			return err
		},
		"exchange": func(s *Session, name string) error {
			return s.Topology.DeclareExchange(exchange.Spec{Name: name, Type: "fanout"})
		},
		"binding": func(s *Session, name string) error {
			return s.Topology.Bind(Binding{Source: "amq.topic", Destination: "q", Key: name})
		},
	} {
		t.Run(kind, func(t *testing.T) {
			r := newRig(t, tinyBudget)
			r.broker.Shares().Topology.Limit = 16 << 10
			fill := func() (count int) {
				r.declare("q")
				for ; count < 100; count++ {
					if err := declare(r.Session, fmt.Sprint(count)); errors.Is(err, fault.Precondition) {
						return count
					}
				}
				t.Fatal("nothing was refused")
				return 0
			}
			count := fill()
			r.must(declare(r.Session, "0")) // it exists, so a client that reconnects goes on
			for i := range count {
				_, err := r.Topology.DeleteQueue(fmt.Sprint(i), false, false)
				r.must(errors.Join(err, r.Topology.DeleteExchange(fmt.Sprint(i), false)))
			}
			_, err := r.Topology.DeleteQueue("q", false, false)
			r.must(err)
			if r.broker.Shares().Topology.Used() != 0 || fill() != count {
				t.Fatal("the deletions did not give all the room back")
			}
		})
	}
}

// untilNoRoom returns how many things could be added.
func untilNoRoom(t *testing.T, add func(name string) error) int {
	t.Helper()
	for count := range 1000 {
		if err := add(fmt.Sprint(count)); errors.Is(err, ErrNoRoom) && errors.Is(err, fault.Precondition) {
			return count
		} else if err != nil {
			t.Fatal(err)
		}
	}
	t.Fatal("nothing was refused")
	return 0
}

func TestPastTheirBudgetClientsAreRefusedUntilSomeLeave(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.broker.Shares().Clients.Limit = 3 * connectionWeight
	r.declare("q")
	var sessions []*Session
	var replies []*Subscription
	for kind, add := range map[string]func(string) error{
		"connection": func(name string) error {
			s, err := r.broker.Connect("guest", "/")
			sessions = append(sessions, s)
			return cmp.Or(err, s.Attach(&fakeClient{name: name}))
		},
		"channel":  func(string) error { return r.OpenChannel() },
		"consumer": func(string) error { return errorOf(r.consume("q", queue.Consumer{})) },
		"consumer of replies": func(string) error {
			return errorOf(r.Consumers.ConsumeReplies(&queue.Consumer{Sink: &collector{}}, func(s *Subscription) { replies = append(replies, s) }))
		},
	} {
		if untilNoRoom(t, add) < 3 {
			t.Errorf("a %s was refused too soon", kind)
		}
		for _, s := range append(sessions, r.Session) {
			r.must(s.Close())
		}
		for _, sub := range replies {
			r.must(r.Consumers.Cancel(sub))
		}
		r.must(errorOf(r.Topology.DeleteQueue("q", false, false)))
		r.declare("q")
		if r.broker.Shares().Clients.Used() != 0 {
			t.Fatalf("after each %s has gone, %d bytes are still counted", kind, r.broker.Shares().Clients.Used())
		}
	}
}

func TestARefusedConsumerOfRepliesLeavesNoQueue(t *testing.T) {
	r := newRig(t, roomyBudget)
	consumer, err := r.Consumers.New(DirectReplyTo, queue.Consumer{Sink: &collector{}}, table("x-stream-offset", "first"))
	r.must(err)
	if _, err := r.Consumers.ConsumeReplies(consumer, func(*Subscription) {}); err == nil || r.broker.Shares().Clients.Used() > 0 {
		t.Errorf("the error is %v, and %d bytes are counted", err, r.broker.Shares().Clients.Used())
	}
}

func TestPastTheBudgetMQTTClientsResumeAndAddNothing(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.broker.Shares().Topology.Limit = 16 << 10
	open := func(a mqttsession.Request) error { return errorOf(r.OpenMQTT(&device{r: r, session: r.Session}, a)) }
	will := &mqttsession.Will{Message: onTopic(padded("will", 4<<10), persistent), Delay: time.Minute}
	first := r.arrive(mqttsession.Request{ClientID: "first", Expiry: time.Hour, Will: will})
	subscribe := func(filter string) error {
		outcomes, err := first.Subscribe([]*mailbox.Subscription{{Filter: filter}})
		return cmp.Or(err, outcomes[0].Err)
	}
	r.must(subscribe("old"))
	if count := untilNoRoom(t, func(id string) error { return open(lasting(id)) }); count != 5 {
		t.Errorf("%d more sessions were admitted", count)
	}
	r.must(cmp.Or(subscribe("old"), open(lasting("0"))))
	weight := r.broker.Shares().Topology.Used()
	r.must(open(mqttsession.Request{ClientID: "passing"}))
	if !errors.Is(subscribe("new"), ErrNoRoom) || !errors.Is(open(mqttsession.Request{ClientID: "rich", Will: will}), ErrNoRoom) {
		t.Error("a new subscription or a large will was admitted")
	}
	r.restart(true, 0)
	if r.broker.Shares().Topology.Used() != weight {
		t.Errorf("a restart took the weight from %d to %d", weight, r.broker.Shares().Topology.Used())
	}
	r.advance(time.Hour)
	if r.broker.Shares().Topology.Used() != 0 {
		t.Errorf("%d bytes are counted after every session has ended", r.broker.Shares().Topology.Used())
	}
}
