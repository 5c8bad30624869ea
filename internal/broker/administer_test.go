package broker

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/schedule"
	"github.com/cairnmq/cairnmq/queue"
)

func (r *rig) apply(d Definitions) {
	r.t.Helper()
	_, err := r.broker.Apply(d)
	r.must(err)
}

// storedKinds closes the broker, and returns the first byte of each of its keys.
func (r *rig) storedKinds() string {
	r.t.Helper()
	r.quiesce()
	r.must(r.broker.Close())
	db, err := pebble.Open("data", &pebble.Options{FS: r.disk, ReadOnly: true, Logger: quietLogger{pebble.DefaultLogger}})
	r.must(err)
	keys, err := db.NewIter(nil)
	r.must(err)
	var kinds []byte
	for ok := keys.First(); ok; ok = keys.Next() {
		kinds = append(kinds, keys.Key()[0])
	}
	r.must(errors.Join(keys.Close(), db.Close()))
	return string(kinds)
}

func (r *rig) wantOnlyGuestStored() {
	r.t.Helper()
	if kinds := r.storedKinds(); kinds != "di" && kinds != "dfi" { // one definition, the format if it was raised, and the last id
		r.t.Fatalf("keys of kinds %q are left", kinds)
	}
}

type quietLogger struct{ pebble.Logger }

func (quietLogger) Infof(string, ...any) {}

func passwordless(name string, tags ...string) access.User {
	return access.User{Name: name, Password: access.Password{Algorithm: access.SHA256}, Tags: tags}
}

func oneOfEach() Definitions {
	return Definitions{
		VHosts:           []VHost{{"v", "a vhost", []string{"tag"}, queue.TypeQuorum, true}},
		Users:            []access.User{passwordless("ann", access.Monitoring)},
		Permissions:      []Permission{{"v", "ann", ".*", ".*", "^(?!secret)"}},
		TopicPermissions: []TopicPermission{{"v", "ann", "x", "^{username}", ""}},
		Limits:           []Limit{{"v", "", MaxQueues, 2}, {"", "ann", MaxChannels, 5}},
		Parameters:       []Parameter{{"cluster_name", `"c"`}},
		Policies: []Policy{
			{"v", "p", false, "^q", applyToQueues, 3, table("message-ttl", 5000)},
			{"v", "p", true, "", applyToQueues, -1, table("max-length", 9)},
		},
		Exchanges: []ExchangeDefinition{{"v", exchange.Spec{Name: "x", Type: "topic", Durable: true}}},
		Queues:    []QueueDefinition{{VHost: "v", Spec: queue.Spec{Name: "q", Durable: true, Arguments: table("x-queue-type", "stream")}}},
		Bindings:  []BindingDefinition{{"v", Binding{"amq.topic", "x", true, "#", table()}}, {"v", Binding{"x", "q", false, "a.*", table("k", 1)}}},
	}
}

func (r *rig) wantExport(want Definitions) {
	r.t.Helper()
	if got := r.broker.Export(); !reflect.DeepEqual(got, want) {
		r.t.Fatalf("exported %+v\nwant %+v", got, want)
	}
}

func TestAnExportGivesBackWhatWasApplied(t *testing.T) {
	r, want := newRig(t, roomyBudget), oneOfEach()
	first := r.broker.Export()
	for _, wantCreated := range []int{9, 0} {
		if created, err := r.broker.Apply(want); created != wantCreated || err != nil {
			t.Fatalf("created %d: %v", created, err)
		}
	}
	want.VHosts, want.Users = append(first.VHosts, want.VHosts...), append(first.Users, want.Users...)
	want.Permissions = append(first.Permissions, want.Permissions...)
	r.wantExport(want)
	r.restart(true, 0)
	r.wantExport(want)
	other := newRig(t, roomyBudget)
	other.apply(r.broker.Export())
	other.wantExport(want)
}

func TestAPowerCutLeavesAllOfAnImportOrNone(t *testing.T) {
	r := newRig(t, roomyBudget)
	before := r.broker.Export()
	for _, d := range r.cutsDuring(func() { r.apply(oneOfEach()) }) {
		if after := openRig(t, d, roomyBudget, 0); !reflect.DeepEqual(after.broker.Export(), before) {
			after.wantExport(r.broker.Export())
		}
	}
}

func nested(levels int) (t message.Table) {
	for range levels - 1 {
		t = message.NewTable(message.Field{Name: "target-group-size", Value: message.Nested(t)})
	}
	return t
}

func TestARefusedImportNamesTheObjectAndChangesNothing(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.declare("old", "x-max-length", 1)
	_, err := r.Topology.DeclareQueue(queue.Spec{Name: "mine", Exclusive: true})
	r.must(err)
	before, tooDeep := r.broker.Export(), nested(message.MaxNesting)
	for want, spoil := range map[string]func(*Definitions){
		"vhost '': it has no name":       func(d *Definitions) { d.VHosts[0].Name = "" },
		"vhost 'v': default_queue_type":  func(d *Definitions) { d.VHosts[0].DefaultQueueType = "lazy" },
		"user 'ann': the password hash":  func(d *Definitions) { d.Users[0].Password.Hash = "x" },
		"there is no user 'bob'":         func(d *Definitions) { d.Permissions[0].User = "bob" },
		"'v': read: invalid regular":     func(d *Definitions) { d.Permissions[0].Read = "(" },
		"there is no vhost 'w'":          func(d *Definitions) { d.TopicPermissions[0].VHost = "w" },
		"limit 'max-queues' of user":     func(d *Definitions) { d.Limits[1].Name = MaxQueues },
		"not both":                       func(d *Definitions) { d.Limits[1].VHost = "nowhere" },
		"(0) is reached":                 func(d *Definitions) { d.Limits[0].Value = 0 },
		"'ha-mode' is not":               func(d *Definitions) { d.Policies[0].Definition = table("ha-mode", "all") },
		"invalid value of 'message-ttl'": func(d *Definitions) { d.Policies[0].Definition = table("message-ttl", -1) },
		"operator policy 'p'":            func(d *Definitions) { d.Policies[1].Definition = table("dead-letter-exchange", "x") },
		"'p' in vhost 'v': arguments":    func(d *Definitions) { d.Policies[0].Definition = tooDeep },
		"exchange 'x' in vhost 'v': arg": func(d *Definitions) { d.Exchanges[0].Arguments = tooDeep },
		"queue 'q' in vhost 'v': arg":    func(d *Definitions) { d.Queues[0].Arguments = tooDeep },
		"to 'q' in vhost 'v': arguments": func(d *Definitions) { d.Bindings[1].Arguments = tooDeep },
		"'amq.x' contains reserved":      func(d *Definitions) { d.Exchanges[0].Name = "amq.x" },
		"inequivalent arg 'type'":        func(d *Definitions) { d.Exchanges[0].Name = "amq.direct" },
		"x\r' in vhost 'v': its name":    func(d *Definitions) { d.Exchanges[0].Name = "x\r" },
		"q\n' in vhost 'v': its name":    func(d *Definitions) { d.Queues[0].Name = "q\n" },
		"must be UTF-8":                  func(d *Definitions) { d.Queues[0].Name = "\xff" },
		"reply-to' contains reserved":    func(d *Definitions) { d.Queues[0].Name = DirectReplyTo },
		"'non-durable'":                  func(d *Definitions) { d.Queues[0].Durable = false },
		"inequivalent arg 'x-queue-type": func(d *Definitions) {
			d.Queues = append(d.Queues, QueueDefinition{VHost: "v", Spec: queue.Spec{Name: "q", Durable: true}})
		},
		"inequivalent arg 'x-max-length": func(d *Definitions) {
			d.Queues[0] = QueueDefinition{VHost: "/", Spec: queue.Spec{Name: "old", Durable: true}}
		},
		"belongs to its connection": func(d *Definitions) { d.Queues[0] = QueueDefinition{VHost: "/", Spec: queue.Spec{Name: "mine"}} },
		"no queue 'mine'": func(d *Definitions) {
			d.Bindings[1] = BindingDefinition{"/", Binding{Source: "amq.topic", Destination: "mine"}}
		},
		"binding from '' to 'q'":  func(d *Definitions) { d.Bindings[1].Source = "" },
		"from 'amq.topic' to ''":  func(d *Definitions) { d.Bindings[0].Destination = "" },
		"no exchange 'y'":         func(d *Definitions) { d.Bindings[1].Source = "y" },
		"binding from 'x' to 'q'": func(d *Definitions) { d.Exchanges[0].Type = "x-consistent-hash" },
	} {
		d := oneOfEach()
		spoil(&d)
		if _, err := r.broker.Apply(d); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		r.must(r.broker.shard.Store().Err())
		r.wantExport(before)
	}
}

func TestAnImportPassesOverWhatDiffersAndATrialChangesNothing(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.declare("old", "x-max-length", 1)
	r.send(message.New("", "old", persistent, "kept"))
	_, err := r.Topology.DeclareQueue(queue.Spec{Name: "mine", Exclusive: true})
	r.must(err)
	before := r.broker.Export()
	d := Definitions{Exchanges: []ExchangeDefinition{{"/", exchange.Spec{Name: "amq.topic", Type: "fanout", Durable: true}}}}
	for _, name := range []string{"old", "mine", "amq.left-over", "new"} {
		d.Queues = append(d.Queues, QueueDefinition{VHost: "/", Spec: queue.Spec{Name: name, Durable: true}})
		d.Bindings = append(d.Bindings, BindingDefinition{"/", Binding{Source: "amq.topic", Destination: name}})
	}
	_, tried, err := r.broker.TryImport(d)
	r.must(err)
	r.wantExport(before)
	omissions, err := r.broker.Import(d)
	r.must(err)
	if len(omissions) != 6 || !reflect.DeepEqual(tried, omissions) {
		t.Fatalf("the trial left out %v, and the import %v", tried, omissions)
	}
	r.restart(true, 0)
	before.Queues = append([]QueueDefinition{{VHost: "/", Spec: d.Queues[3].WithType(queue.TypeClassic)}}, before.Queues...)
	before.Bindings = []BindingDefinition{d.Bindings[3], d.Bindings[0]}
	r.wantExport(before)
	if _, found := r.get("old"); !found {
		t.Fatal("the message is gone")
	}
}

func TestOddImportsApplyAndOutlastARestart(t *testing.T) {
	r, d := newRig(t, roomyBudget), oneOfEach()
	d.VHosts, d.Queues, d.Bindings = slices.Repeat(d.VHosts, 2), slices.Repeat(d.Queues, 2), slices.Repeat(d.Bindings, 2)
	d.Exchanges = append(d.Exchanges, d.Exchanges[0],
		ExchangeDefinition{"/", exchange.Spec{Name: "amq.topic", Type: "topic", Durable: true}},
		ExchangeDefinition{"/", exchange.Spec{Name: "brief", Type: "fanout", AutoDelete: true}})
	d.Queues = append(d.Queues, QueueDefinition{VHost: "/", Spec: queue.Spec{Name: "brief"}},
		QueueDefinition{VHost: "/", Spec: queue.Spec{Name: queue.GeneratedPrefix + "1", Durable: true}})
	d.Bindings = append(d.Bindings, BindingDefinition{"/", Binding{Source: "amq.topic", Destination: "brief"}},
		BindingDefinition{"/", Binding{Source: "brief", Destination: "brief", ToExchange: true}},
		BindingDefinition{"/", Binding{Source: "brief", Destination: queue.GeneratedPrefix + "1"}})
	r.apply(d)
	exported := r.broker.Export()
	r.restart(true, 0)
	r.wantExport(exported)
	r.apply(exported)
}

func TestArgumentsAreRefusedUnlessARestartCanReadThem(t *testing.T) {
	r := newRig(t, roomyBudget)
	for _, levels := range []int{message.MaxNesting, message.MaxNesting - 1} {
		deep := nested(levels)
		_, err := r.Topology.DeclareQueue(queue.Spec{Name: "q", Durable: true, Arguments: deep})
		r.declare("plain")
		for _, err := range []error{
			err, r.Topology.DeclareExchange(exchange.Spec{Name: "x", Type: "topic", Durable: true, Arguments: deep}),
			r.Topology.Bind(Binding{Source: "amq.topic", Destination: "plain", Arguments: deep}),
		} {
			if errors.Is(err, fault.Precondition) != (levels == message.MaxNesting) {
				t.Errorf("%d levels: %v", levels, err)
			}
		}
		r.restart(false, 0)
	}
}

func TestADeletedVHostLeavesNothingBehind(t *testing.T) {
	for _, budget := range []int64{roomyBudget, tinyBudget} {
		r := newRig(t, budget)
		r.setPolicy("p", "^q$", "delayed-retry-type", "all", "delayed-retry-min", 1000)
		r.must(r.Topology.DeclareExchange(exchange.Spec{Name: "x", Type: "fanout", Durable: true}))
		for _, name := range []string{"q", "other"} {
			r.declare(name)
			r.must(r.Topology.Bind(Binding{Source: "x", Destination: name}))
		}
		now := message.New("x", "", persistent, padded("now", 40_000))
		later := message.New("x", "", withHeaders("x-deliver-in", 1000).WithText(message.MessageID, "id"), "later")
		scheduled := r.send(later, now, now, now)[0].Scheduled
		retried, _ := r.get("q")
		unacked, _ := r.get("q")
		r.settle(queue.Failed, retried)
		consumer, err := r.consume("other", queue.Consumer{Prefetch: 1})
		r.must(err)
		client := r.attach(r.Session, "c")

		vhost := Key{Kind: KindVHost, VHost: "/"}
		r.must(r.broker.Delete(vhost))
		r.apply(firstDefinitions(access.NewGuest())) // the old session is not one of the new vhost
		r.settle(queue.Failed, unacked)
		r.must(r.Consumers.Cancel(consumer.from))
		_, publishErr := r.publish(later)
		_, declareErr := r.Topology.DeclareQueue(queue.Spec{Name: "q", Durable: true})
		_, repliesErr := r.Consumers.ConsumeReplies(&queue.Consumer{Sink: consumer}, func(*Subscription) {})
		if slices.Contains([]error{publishErr, declareErr, repliesErr, r.Scheduled.Release(scheduled)}, nil) || client.reason == "" {
			t.Errorf("the old session still works: %v, %v, %v, %q", publishErr, declareErr, repliesErr, client.reason)
		}
		r.must(r.Close())
		if totals := r.broker.DeletedVHosts(); totals.Received != 4 || totals.Queues.Published != 6 {
			t.Errorf("%+v", totals)
		}
		r.advance(time.Minute)
		r.must(r.broker.Delete(vhost))
		r.quiesce()
		if r.broker.Footprint().Paged != 0 || !errors.Is(r.broker.Delete(vhost), fault.NotFound) {
			t.Errorf("%+v", r.broker.Footprint())
		}
		r.wantOnlyGuestStored()
	}
}

func TestAProtectedVHostKeepsItsMessagesThroughACrash(t *testing.T) {
	r, key := newRig(t, roomyBudget), Key{Kind: KindVHost, VHost: "/"}
	r.declare("q")
	r.send(message.New("", "q", persistent, "kept"))
	r.apply(Definitions{VHosts: []VHost{{Name: "/", Protected: true}}})
	r.restart(true, 0)
	if err := r.broker.Delete(key); !errors.Is(err, fault.Precondition) {
		t.Fatalf("deleted a protected vhost: %v", err)
	}
	if _, found := r.get("q"); !found {
		t.Fatal("the message is gone")
	}
	r.apply(Definitions{VHosts: []VHost{{Name: "/"}}})
	r.must(r.broker.Delete(key))
}

func TestAVHostCanBeDeletedUnderLoad(t *testing.T) {
	r := newRig(t, tinyBudget)
	r.expireInto(20, 9000, "x-message-ttl", 0)
	var busy, all sync.WaitGroup
	for _, use := range []func() error{
		func() error { return errorOf(r.publish(message.New("", "q", withHeaders("x-deliver-in", 1), "a"))) },
		func() error { return errorOf(r.Backlog.Replay(t.Context(), "dead", Selection{})) },
		func() error { return errorOf(r.Scheduled.List(ScheduledFilter{Exchange: new("")}, schedule.ID{}, 9)) },
		func() error { return errorOf(r.Backlog.Browse(t.Context(), "dead", Query{Limit: 9})) },
		func() error { r.clock.Add(int64(time.Millisecond)); return errorOf(r.broker.VHost("/")) },
	} {
		busy.Add(1)
		all.Go(func() {
			err := errors.Join(use(), use(), use())
			busy.Done()
			for err == nil {
				err = use()
			}
			if !errors.Is(err, fault.AccessRefused) && !errors.Is(err, fault.NotFound) {
				t.Error(err)
			}
		})
	}
	busy.Wait()
	r.must(r.broker.Delete(Key{Kind: KindVHost, VHost: "/"}))
	all.Wait()
	r.wantOnlyGuestStored()
}

func TestADeletedUserTakesItsRecordsAlong(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.apply(oneOfEach())
	r.must(r.broker.Delete(Key{Kind: KindUser, User: "ann"}))
	r.restart(true, 0)
	r.apply(Definitions{Users: oneOfEach().Users})
	_, err := r.broker.Connect("ann", "v")
	if d := r.broker.Accounts(); len(d.Permissions) != 1 || len(d.TopicPermissions) != 0 || len(d.Limits) != 1 || !errors.Is(err, fault.AccessRefused) {
		t.Fatalf("%v, and left: %+v", err, d)
	}
}
