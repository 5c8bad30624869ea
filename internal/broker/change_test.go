package broker

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/mailbox"
	"github.com/cairnmq/cairnmq/internal/mqttsession"
	"github.com/cairnmq/cairnmq/internal/shard"
	"github.com/cairnmq/cairnmq/queue"
)

const smallSlice, many = 16, 50

// inSlices runs a change of many things, and a function at each of its pauses. It returns what a power cut at each would leave.
func (r *rig) inSlices(change func() error, atPause func()) (cuts []*disk) {
	r.t.Helper()
	b, nested := r.broker, false
	b.shard.SetBudget(smallSlice*shard.StepCost, func() {
		if !nested {
			nested, cuts = true, append(cuts, r.disk.afterPowerCut(0, 0))
			atPause()
			nested = false
		}
	})
	r.must(change())
	b.shard.SetBudget(smallSlice*shard.StepCost, nil)
	if len(cuts) < many/smallSlice {
		r.t.Fatalf("the change let go of the gate only %d times", len(cuts))
	}
	return cuts
}

func (r *rig) after(cut *disk) *rig { return openRig(r.t, cut, r.budget, r.clock.Load()) }

func (r *rig) declareExchange(name string, autoDelete bool, arguments ...any) {
	r.t.Helper()
	r.must(r.Topology.DeclareExchange(exchange.Spec{Name: name, Type: "direct", Durable: true, AutoDelete: autoDelete, Arguments: table(arguments...)}))
}

func (r *rig) bindMany(b Binding) {
	var d Definitions
	for i := range many {
		b.Key = fmt.Sprint(i)
		d.Bindings = append(d.Bindings, BindingDefinition{"/", b})
	}
	r.apply(d)
}

// wantDefinitions stops the broker, and counts those beside the first three.
func (r *rig) wantDefinitions(want int) {
	r.t.Helper()
	if got := strings.Count(r.storedKinds(), "d") - 3; got != want {
		r.t.Errorf("%d definitions are stored, want %d", got, want)
	}
}

func TestAnEndOfManyBindingsGoesAtOnceAndTheyInSlices(t *testing.T) {
	deleteQueue := func(r *rig) error { return errorOf(r.Topology.DeleteQueue("end", false, false)) }
	deleteExchange := func(r *rig) error { return r.Topology.DeleteExchange("end", false) }
	declareQueue, declareExchange := func(r *rig) { r.declare("end") }, func(r *rig) { r.declareExchange("end", false) }
	for name, c := range map[string]struct {
		bound   Binding
		declare func(*rig)
		delete  func(*rig) error
	}{
		"queue":       {Binding{Source: "x", Destination: "end"}, declareQueue, deleteQueue},
		"destination": {Binding{Source: "x", Destination: "end", ToExchange: true}, declareExchange, deleteExchange},
		"source":      {Binding{Source: "end", Destination: "other"}, declareExchange, deleteExchange},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, roomyBudget)
			r.declare("other")
			r.declareExchange("x", false, "alternate-exchange", "amq.fanout")
			kept := []BindingDefinition{{"/", Binding{Source: "amq.fanout", Destination: "other"}}}
			r.must(r.Topology.Bind(kept[0].Binding))
			c.declare(r)
			r.bindMany(c.bound)
			check := func(r *rig) {
				c.declare(r) // the new one of that name has none of them
				listed, err := r.broker.Bindings("/")
				to, toErr := r.broker.BindingsTo("/", "other", false)
				r.must(cmp.Or(err, toErr))
				if !slices.Equal(listed, kept) || !slices.Equal(to, kept) || !slices.Equal(r.broker.Export().Bindings, kept) {
					t.Fatalf("the bindings are %v, and to the other queue %v", listed, to)
				}
				r.send(message.New("x", "0", persistent, "by the alternate"), message.New(c.bound.Source, "0", persistent, "too, unless from the end"))
				if got := len(r.drain("other")); got != 1+strings.Count(c.bound.Source, "x") {
					t.Fatalf("the other queue got %d messages", got)
				}
			}
			for _, cut := range append(r.inSlices(func() error { return c.delete(r) }, func() { check(r) }), r.disk.afterPowerCut(0, 0)) {
				recovered := r.after(cut)
				check(recovered)
				recovered.wantDefinitions(4)
			}
		})
	}
}

func TestAutoDeleteExchangesFollowASlicedDeletionAcrossACrash(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.declare("q")
	r.declareExchange("near", true)
	r.declareExchange("far", true)
	r.bindMany(Binding{Source: "near", Destination: "q"})
	r.bindMany(Binding{Source: "far", Destination: "near", ToExchange: true})
	cuts := r.inSlices(func() error { return errorOf(r.Topology.DeleteQueue("q", false, false)) }, func() {})
	if r.broker.Shares().Topology.Used() != 0 {
		t.Error("something is left when the deletion is answered")
	}
	for _, cut := range cuts {
		r.after(cut).wantDefinitions(0)
	}
}

func (d *device) subscribeToMany(share string) {
	var wanted []*mailbox.Subscription
	for i := range many {
		wanted = append(wanted, &mailbox.Subscription{Filter: fmt.Sprint(i, ".#"), Share: share, QoS: 1})
	}
	d.r.must(errorOf(d.Subscribe(wanted)))
}

func TestAVHostIsEmptiedInSlices(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.declareExchange("x", false)
	for i := range many * shard.StepCost / shard.QueueCost {
		r.declare(fmt.Sprint(i), "x-queue-type", []string{"classic", "stream"}[i%2])
		r.send(message.New("", fmt.Sprint(i), persistent, "queued"))
	}
	r.bindMany(Binding{Source: "amq.direct", Destination: "x", ToExchange: true})
	away := r.arrive(lasting("away"))
	away.subscribeToMany("")
	away.publish(retainedOn("1", "retained", persistent), 7)
	r.send(message.New("x", "", withHeaders("x-deliver-in", 1000), "scheduled"))
	before, err := r.broker.VHost("/")
	r.must(err)
	cuts := r.inSlices(func() error { return r.broker.Delete(Key{Kind: KindVHost, VHost: "/"}) }, func() {
		_, err := r.publish(message.New("", "0", persistent, "late"))
		if totals := r.broker.DeletedVHosts(); err == nil || totals.Queues.Published != before.Totals.Queues.Published {
			t.Errorf("a publish gave %v, and the totals are %+v", err, totals)
		}
	})
	r.wantOnlyGuestStored()
	for _, cut := range cuts {
		recovered := &rig{t: t, disk: cut, budget: r.budget}
		recovered.start()
		recovered.apply(firstDefinitions(access.NewGuest()))
		if kinds := recovered.storedKinds(); kinds != "dddi" {
			t.Errorf("a new vhost of that name has keys of kinds %q", kinds)
		}
	}
}

func TestASessionEndsAtOnceAndItsSubscriptionsInSlices(t *testing.T) {
	for _, share := range []string{"", "group"} {
		r := newRig(t, roomyBudget)
		old, other := r.arrive(lasting("id")), r.arrive(mqttsession.Request{ClientID: "other"})
		old.subscribeToMany(share)
		other.subscribeToMany(share)
		fresh := func() error { r.arrive(mqttsession.Request{ClientID: "id", Fresh: true, Expiry: 1}); return nil }
		for _, cut := range r.inSlices(fresh, func() {
			for i := range 2 * many { // twice, since a share's members take turns
				r.send(message.New(mqttsession.TopicExchange, fmt.Sprint(i/2), persistent, ""))
			}
			received := other.take()
			old.want()
			if len(received) != 2*many {
				t.Errorf("the other session got %d messages", len(received))
			}
			for _, d := range received {
				other.use(func(box *mailbox.Mailbox) { box.Acknowledge(d.PacketID, 1) })
			}
		}) {
			r.after(cut).wantDefinitions(1)
		}
		r.wantDefinitions(1)
	}
}

func TestSessionsOfAUserWhoLostTheVHostDoNotOutliveACrash(t *testing.T) {
	r := newRig(t, roomyBudget)
	for i := range many * shard.StepCost / shard.QueueCost {
		r.arrive(lasting(fmt.Sprint(i)))
	}
	for _, cut := range r.inSlices(func() error { return r.broker.Delete(Key{KindPermission, "/", "guest", ""}) }, func() {}) {
		recovered := &rig{t: t, disk: cut, budget: r.budget}
		recovered.start()
		recovered.apply(firstDefinitions(access.NewGuest()))
		recovered.wantDefinitions(0)
	}
}

func TestExclusiveQueuesAndPoliciesGoInSlices(t *testing.T) {
	r := newRig(t, roomyBudget)
	for i := range many {
		r.must(errorOf(r.Topology.DeclareQueue(queue.Spec{Name: fmt.Sprint(i), Exclusive: true})))
	}
	r.inSlices(func() error { r.setPolicy("p", "", "max-length", 1); return nil }, func() {})
	queues, err := r.broker.Queues("/")
	r.must(err)
	if slices.ContainsFunc(queues, func(q QueueInfo) bool { return q.Policy != "p" }) {
		t.Error("the policy has missed a queue")
	}
	r.inSlices(r.Close, func() {})
	if _, err := r.Topology.InspectQueue("0"); !errors.Is(err, fault.NotFound) || r.vhost.plane.Sums().Queues > 0 {
		t.Errorf("%d queues are left", r.vhost.plane.Sums().Queues)
	}
}
