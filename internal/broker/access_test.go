package broker

import (
	"errors"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/base/stored"
	"github.com/cairnmq/cairnmq/queue"
)

func (r *rig) permit(user, configure, write, read string) {
	r.t.Helper()
	r.apply(Definitions{Permissions: []Permission{{"/", user, configure, write, read}}})
}

// login returns a session of a new user, who may do everything.
func (r *rig) login(user string, tags ...string) *Session {
	r.t.Helper()
	r.apply(Definitions{Users: []access.User{passwordless(user, tags...)}})
	r.permit(user, Everything, Everything, Everything)
	s, err := r.broker.Connect(user, "/")
	r.must(err)
	return s
}

func errorOf[T any](_ T, err error) error { return err }

func publishBy(batch *Batch, m message.Message) error {
	defer batch.End()
	return errorOf(batch.Publish(m, false))
}

func TestEachOperationNeedsExactlyItsRights(t *testing.T) {
	r := newRig(t, roomyBudget)
	s := r.login("ann")
	batch := s.NewBatch()
	toX, atX := message.New("x", "", persistent, ""), ScheduledFilter{Exchange: new("x"), MessageID: "id"}
	later := func() Published { return r.send(message.New("x", "", withHeaders("x-deliver-in", 1000), ""))[0] }
	toQueue, toExchange := Binding{Source: "x", Destination: "q"}, Binding{Source: "x", Destination: "amq.topic", ToExchange: true}
	for name, c := range map[string]struct {
		needs string // the first letter of each right, and what it is on
		do    func() error
	}{
		"declare queue": {"c:new", func() error { return errorOf(s.Topology.DeclareQueue(queue.Spec{Name: "new"})) }},
		"dead-letter": {"c:dl r:dl w:x", func() error {
			return errorOf(s.Topology.DeclareQueue(queue.Spec{Name: "dl", Arguments: table("x-dead-letter-exchange", "x")}))
		}},
		"declare exchange": {"c:new", func() error { return s.Topology.DeclareExchange(exchange.Spec{Name: "new", Type: "topic"}) }},
		"alternate": {"c:ae r:ae w:x", func() error {
			return s.Topology.DeclareExchange(exchange.Spec{Name: "ae", Type: "topic", Arguments: table("alternate-exchange", "x")})
		}},
		"delete queue":    {"c:q", func() error { return errorOf(s.Topology.DeleteQueue("q", false, false)) }},
		"delete exchange": {"c:x", func() error { return s.Topology.DeleteExchange("x", false) }},
		"pause":           {"c:q", func() error { return s.Topology.PauseQueue("q", false) }},
		"bind":            {"r:x w:q", func() error { return s.Topology.Bind(toQueue) }},
		"unbind":          {"r:x w:q", func() error { return s.Topology.Unbind(toQueue) }},
		"bind exchange":   {"r:x w:amq.topic", func() error { return s.Topology.Bind(toExchange) }},
		"get":             {"r:q", func() error { return errorOf(s.Consumers.Get("q", true)) }},
		"purge":           {"r:q", func() error { return errorOf(s.Backlog.Purge("q")) }},
		"consume": {"r:q", func() error {
			return s.Consumers.Consume("q", &queue.Consumer{Sink: &collector{}}, func(*Subscription) {})
		}},
		"browse":          {"r:q", func() error { return errorOf(s.Backlog.Browse(t.Context(), "q", Query{Limit: 1})) }},
		"replay":          {"r:q w:amq.default", func() error { return errorOf(s.Backlog.Replay(t.Context(), "q", Selection{})) }},
		"explain":         {"r:x", func() error { _, _, err := s.Topology.Explain(toX); return err }},
		"publish":         {"w:x", func() error { return publishBy(batch, toX) }},
		"publish by name": {"w:amq.default", func() error { return publishBy(batch, message.New("", "none", persistent, "")) }},
		"weigh":           {"w:x", func() error { defer batch.End(); return errorOf(batch.Weigh(toX)) }},
		"list":            {"w:x", func() error { return errorOf(s.Scheduled.List(atX, later().Scheduled, 1)) }},
		"forecast":        {"w:x", func() error { return errorOf(s.Scheduled.Forecast(atX, startOfTests, time.Second, 1)) }},
		"cancel":          {"w:x", func() error { return s.Scheduled.Cancel(ScheduledFilter{}, later().Scheduled) }},
		"cancel by id":    {"w:x", func() error { return errorOf(s.Scheduled.CancelAll(atX)) }},
		"release": {"w:x", func() error {
			r.must(r.Topology.Bind(toQueue))
			return s.Scheduled.Release(later().Scheduled)
		}},
	} {
		r.declare("q")
		r.must(r.Topology.DeclareExchange(exchange.Spec{Name: "x", Type: "topic"}))
		needs, exact := strings.Fields(c.needs), map[byte]string{}
		for _, need := range needs {
			exact[need[0]] = "^" + need[2:] + "$"
			allBut := map[byte]string{'c': Everything, 'w': Everything, 'r': Everything}
			allBut[need[0]] = "^(?!" + need[2:] + "$)"
			r.permit("ann", allBut['c'], allBut['w'], allBut['r'])
			if err := c.do(); !errors.Is(err, fault.AccessRefused) {
				t.Errorf("%s without %s: %v", name, need, err)
			}
		}
		r.permit("ann", exact['c'], exact['w'], exact['r'])
		if err := c.do(); err != nil {
			t.Errorf("%s with %s: %v", name, c.needs, err)
		}
	}
}

func TestScheduledMessagesOfOtherExchangesAreHidden(t *testing.T) {
	r := newRig(t, roomyBudget)
	s, properties := r.login("ann"), withHeaders("x-deliver-in", 1500).WithText(message.MessageID, "id")
	r.permit("ann", "", "topic", "")
	sent := r.send(message.New("amq.topic", "", properties, "hers"), message.New("amq.direct", "", properties, "not hers"))
	before := sent[0].Scheduled
	before.Due--
	page, err := s.Scheduled.List(ScheduledFilter{}, before, 9)
	r.must(err)
	forecast, err := s.Scheduled.Forecast(ScheduledFilter{}, startOfTests, time.Second, 2)
	r.must(err)
	if counts := s.Scheduled.Count(); len(page.Items) != 1 || forecast[0] != 0 || forecast[1] != 1 || !maps.Equal(counts, map[string]int64{"amq.topic": 1}) {
		t.Errorf("%+v, %v, %v", page, forecast, counts)
	}
	if cancelled, err := s.Scheduled.CancelAll(ScheduledFilter{MessageID: "id"}); cancelled != 1 || err != nil {
		t.Errorf("cancelled %d: %v", cancelled, err)
	}
}

func TestTopicPermissionsCoverEveryKey(t *testing.T) {
	r := newRig(t, roomyBudget)
	s := r.login("a.n")
	batch := s.NewBatch()
	r.must(publishBy(batch, message.New("amq.topic", "any", persistent, "")))
	r.declare("q")
	r.apply(Definitions{TopicPermissions: []TopicPermission{
		{"/", "a.n", "amq.topic", "^{vhost}{username}$", "^public"}, {"/", "a.n", "amq.direct", "", ""},
	}})
	publish := func(via, key, header, copyTo string) error {
		return publishBy(batch, message.New(via, key, persistent.WithHeaders(message.NewTable(stored.Texts(header, []string{copyTo}))), ""))
	}
	bind := func(key string) error {
		return s.Topology.Bind(Binding{Source: "amq.topic", Destination: "q", Key: key})
	}
	for range 2 { // the second time the batch remembers both exchanges
		r.must(errors.Join(publish("amq.topic", "/a.n", "CC", "/a.n"), publish("amq.direct", "any", "CC", "any"), bind("public.#")))
		for i, err := range []error{
			publish("amq.topic", "/ann", "CC", "/a.n"), publish("amq.topic", "/a.n", "CC", "any"), publish("amq.topic", "/a.n", "BCC", "any"), bind("#"),
		} {
			if !errors.Is(err, fault.AccessRefused) {
				t.Errorf("case %d: %v", i, err)
			}
		}
	}
	r.must(r.broker.Delete(Key{KindTopicPermission, "/", "a.n", "amq.topic"}))
	r.must(publish("amq.topic", "any", "CC", "any"))
}

func TestOnlyAnImpersonatorPublishesAsAnother(t *testing.T) {
	r := newRig(t, roomyBudget)
	m := message.New("", "", persistent.WithText(message.UserID, "bob"), "")
	r.must(errors.Join(publishBy(r.login("bob").NewBatch(), m), publishBy(r.login("ann", access.Impersonator).NewBatch(), m)))
	if err := publishBy(r.login("ann", access.Administrator).NewBatch(), m); !errors.Is(err, fault.Precondition) {
		t.Fatal(err)
	}
}

func TestALostRightEndsAConsumerAndItsAutoDeleteQueue(t *testing.T) {
	r := newRig(t, roomyBudget)
	s, hers := r.login("ann"), &collector{}
	r.declare("q", "x-single-active-consumer", true)
	r.must(errorOf(s.Topology.DeclareQueue(queue.Spec{Name: "auto", AutoDelete: true})))
	for _, name := range []string{"q", "auto"} {
		r.must(s.Consumers.Consume(name, &queue.Consumer{Sink: hers}, func(*Subscription) {}))
	}
	next, err := r.consume("q", queue.Consumer{})
	r.must(err)
	r.apply(Definitions{
		Permissions: []Permission{{"/", "ann", Everything, Everything, ""}},
		Bindings:    []BindingDefinition{{"/", Binding{Source: "amq.topic", Destination: "auto"}}},
	})
	r.send(message.New("", "q", persistent, "a"))
	r.quiesce()
	if _, exists := r.counts("auto"); exists || len(hers.take()) != 0 || len(next.take()) != 1 {
		t.Fatalf("the consumers go on, or the auto-delete queue exists (%t)", exists)
	}
}

type fakeClient struct {
	Client
	name, reason string
}

func (c *fakeClient) Name() string             { return c.name }
func (c *fakeClient) Disconnect(reason string) { c.reason = reason }

func (r *rig) attach(s *Session, name string) *fakeClient {
	r.t.Helper()
	c := &fakeClient{name: name}
	r.must(s.Attach(c))
	return c
}

func TestLimitsCountWhatIsOpen(t *testing.T) {
	r := newRig(t, roomyBudget)
	ann, annAgain, bob := r.login("ann"), r.login("ann"), r.login("bob")
	r.apply(Definitions{Limits: []Limit{
		{"/", "", MaxConnections, 2}, {"/", "", MaxQueues, 1}, {"", "ann", MaxConnections, 1}, {"", "ann", MaxChannels, 1}, {"", "bob", MaxChannels, -1},
	}})
	wantRefusal := func(err error) {
		t.Helper()
		if !errors.Is(err, fault.Precondition) {
			t.Errorf("past a limit: %v", err)
		}
	}
	r.attach(ann, "1")
	wantRefusal(annAgain.Attach(&fakeClient{name: "2"}))
	r.attach(bob, "3")
	wantRefusal(r.Attach(&fakeClient{name: "4"}))
	r.must(errors.Join(ann.OpenChannel(), bob.OpenChannel()))
	wantRefusal(ann.OpenChannel())
	ann.CloseChannel()
	r.must(ann.OpenChannel())
	r.declare("q")
	r.declare("q")
	wantRefusal(errorOf(r.Topology.DeclareQueue(queue.Spec{Name: "second"})))

	r.must(errors.Join(ann.Close(), ann.Close(), annAgain.OpenChannel()))
	r.attach(annAgain, "2")
	r.must(errors.Join(annAgain.Close(), bob.Close()))
	if usage := r.broker.clients.usage; len(usage) > 0 || len(r.broker.Clients()) > 0 {
		t.Errorf("still counted: %v", usage)
	}
}
