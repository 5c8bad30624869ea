package broker

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/mailbox"
	"github.com/cairnmq/cairnmq/internal/mqttsession"
	"github.com/cairnmq/cairnmq/queue"
)

// device is an MQTT client without a socket. It acks nothing by itself.
type device struct {
	*mqttsession.Handle
	r       *rig
	session *Session

	mu       sync.Mutex
	received []mailbox.Delivery
	released []uint16
}

func (d *device) Deliver(delivery mailbox.Delivery) mailbox.Verdict {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.received = append(d.received, delivery)
	return mailbox.Sent
}

func (d *device) Release(packetID uint16) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.released = append(d.released, packetID)
}

func (d *device) Flush()     {}
func (d *device) Evict(bool) {}

const deviceWindow = 100

func (r *rig) arrive(a mqttsession.Request, subscriptions ...mailbox.Subscription) *device {
	r.t.Helper()
	session, err := r.broker.Connect("guest", "/")
	r.must(err)
	d := &device{r: r, session: session}
	d.Handle, err = session.OpenMQTT(d, a)
	r.must(err)
	d.use(func(box *mailbox.Mailbox) { box.Attach(d, deviceWindow) })
	d.subscribe(subscriptions...)
	return d
}

func (d *device) subscribe(subscriptions ...mailbox.Subscription) {
	d.r.t.Helper()
	for _, s := range subscriptions {
		outcomes, err := d.Subscribe([]*mailbox.Subscription{&s})
		d.r.must(err)
		d.r.must(outcomes[0].Err)
		if s.Share == "" {
			d.r.must(d.SendRetained(d.session.NewBatch(), outcomes[0].Subscription, func() {}))
		}
	}
}

func (d *device) unsubscribe(s mailbox.Subscription) {
	d.r.must(errorOf(d.Unsubscribe([]*mailbox.Subscription{&s})))
}

// wantDropped compares the counts of what sessions have dropped in this run.
func (r *rig) wantDropped(want queue.Totals) {
	r.t.Helper()
	r.quiesce()
	info, err := r.broker.VHost("/")
	r.must(err)
	all := info.Totals.Queues
	if got := (queue.Totals{Missed: all.Missed, Absent: all.Absent, Abandoned: all.Abandoned, Dropped: all.Dropped}); got != want {
		r.t.Fatalf("dropped %+v, want %+v", got, want)
	}
}

func (d *device) use(do func(*mailbox.Mailbox)) {
	batch := d.session.NewBatch()
	defer batch.End()
	d.r.must(errorOf(d.Use(batch, do)))
}

func (d *device) publish(m message.Message, packetID uint16) {
	batch := d.session.NewBatch()
	_, err := d.Publish(batch, m, packetID, deviceWindow)
	d.r.must(cmp.Or(err, batch.Commit()))
}

func (d *device) take() (taken []mailbox.Delivery) {
	d.r.quiesce()
	d.mu.Lock()
	defer d.mu.Unlock()
	taken, d.received = d.received, nil
	return taken
}

// want compares what has come, each as its body and the time that it has left.
func (d *device) want(want ...string) {
	d.r.t.Helper()
	var got []string
	for _, delivery := range d.take() {
		got = append(got, idOf(delivery.Message))
		if delivery.Expiry >= 0 {
			got[len(got)-1] += " " + delivery.Expiry.String()
		}
	}
	if !slices.Equal(got, want) {
		d.r.t.Fatalf("received %q, want %q", got, want)
	}
}

func onTopic(body string, properties message.Properties) message.Message {
	return message.New(mqttsession.TopicExchange, "t", properties, body)
}

func retainedOn(key, body string, properties message.Properties) message.Message {
	var builder message.Builder
	builder.Start([]byte(mqttsession.TopicExchange), []byte(key))
	builder.UseProperties(properties, message.FromMQTT|message.Retain)
	return builder.Finish(nil, []byte(body))
}

func livingFor(d time.Duration) message.Properties {
	return persistent.WithText(message.Expiration, fmt.Sprint(d.Milliseconds()))
}

func lasting(clientID string) mqttsession.Request {
	return mqttsession.Request{ClientID: clientID, Expiry: time.Hour}
}

func everything(qos byte) mailbox.Subscription { return mailbox.Subscription{Filter: "#", QoS: qos} }

func sharing(qos byte) mailbox.Subscription {
	return mailbox.Subscription{Share: "g", Filter: "#", QoS: qos}
}

func underEachBudget(t *testing.T, test func(t *testing.T, r *rig)) {
	for _, budget := range []int64{roomyBudget, tinyBudget} {
		t.Run(fmt.Sprint("budget ", budget), func(t *testing.T) { test(t, newRig(t, budget)) })
	}
}

// acrossDowntime runs a test whose time passes with the broker running, stopped, and without power.
func acrossDowntime(t *testing.T, test func(t *testing.T, r *rig, pass func(time.Duration))) {
	for _, how := range []string{"running", "stopped", "cut"} {
		t.Run(how, func(t *testing.T) {
			underEachBudget(t, func(t *testing.T, r *rig) {
				test(t, r, func(d time.Duration) {
					r.quiesce()
					if how == "running" {
						r.advance(d)
					} else {
						r.restart(how == "cut", d)
					}
				})
			})
		})
	}
}

func (r *rig) watchWills() {
	r.declare("wills")
	r.must(r.Topology.Bind(Binding{Source: mqttsession.TopicExchange, Destination: "wills", Key: "#"}))
}

func (r *rig) wantWills(want ...string) {
	r.t.Helper()
	if got := idsOf(r.drainAtRest("wills")); !slices.Equal(got, want) {
		r.t.Fatalf("the wills are %q, want %q", got, want)
	}
}

func (r *rig) arriveWithWill(clientID string, expiry, delay time.Duration) *device {
	return r.arrive(mqttsession.Request{ClientID: clientID, Expiry: expiry, Will: &mqttsession.Will{Message: onTopic(clientID, persistent), Delay: delay}})
}

func TestAWillWaitsForItsDelayOrTheEndOfItsSession(t *testing.T) {
	acrossDowntime(t, func(_ *testing.T, r *rig, pass func(time.Duration)) {
		r.watchWills()
		r.arriveWithWill("delayed", time.Hour, time.Minute).Close(time.Hour, false)
		r.arriveWithWill("expired", 2*time.Minute, time.Hour).Close(2*time.Minute, false)
		r.arriveWithWill("revoked", time.Hour, time.Minute).Close(time.Hour, true)
		r.arriveWithWill("back", time.Hour, time.Minute).Close(time.Hour, false)
		r.arriveWithWill("fresh", time.Hour, time.Minute).Close(time.Hour, false)
		pass(time.Minute - 1)
		r.wantWills()
		r.arrive(lasting("back"))
		r.arrive(mqttsession.Request{ClientID: "fresh", Fresh: true})
		r.wantWills("fresh")
		pass(1)
		r.wantWills("delayed")
		pass(time.Minute)
		r.wantWills("expired")
		pass(2 * time.Hour)
		r.wantWills()
	})
}

func TestTheDelayOfAWillBeginsWhenTheBrokerIsBackFromACrash(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.watchWills()
	r.arriveWithWill("a", time.Hour, time.Minute)
	r.restart(true, 2*time.Hour)
	r.restart(true, time.Minute-1)
	r.wantWills()
	r.advance(1)
	r.wantWills("a")
}

func TestAWillIsPublishedOnceWhereverThePowerIsCut(t *testing.T) {
	cutAtEveryWrite(t, func(r *rig) func() {
		r.watchWills()
		for i := range 40 {
			r.arriveWithWill(fmt.Sprint(i), time.Hour, time.Second).Close(time.Hour, false)
		}
		return func() {
			r.clock.Add(int64(time.Second))
			r.broker.shard.Tasks().Drain()
			r.quiesce()
		}
	}, func(after *rig, _ bool) {
		after.advance(time.Minute)
		wills := idsOf(after.drainAtRest("wills"))
		slices.Sort(wills)
		if len(wills) != 40 || len(slices.Compact(wills)) != 40 {
			after.t.Fatalf("the wills are %q", wills)
		}
	})
}

func TestASessionLastsUntilItsExpiry(t *testing.T) {
	acrossDowntime(t, func(t *testing.T, r *rig, pass func(time.Duration)) {
		r.arrive(lasting("early"), everything(1)).Close(time.Hour, true)
		r.arrive(lasting("late"), everything(1)).Close(time.Hour, true)
		r.send(onTopic("a", persistent))
		pass(time.Hour - 1)
		early := r.arrive(lasting("early"))
		early.want("a")
		pass(1)
		late := r.arrive(lasting("late"))
		late.want()
		if !early.Resumed || late.Resumed {
			t.Fatalf("resumed: %t before the expiry, and %t at it", early.Resumed, late.Resumed)
		}
	})
}

func TestWaitingAndRetainedMessagesExpire(t *testing.T) {
	acrossDowntime(t, func(_ *testing.T, r *rig, pass func(time.Duration)) {
		r.arrive(lasting("away"), everything(2)).Close(time.Hour, true)
		publisher := r.arrive(mqttsession.Request{ClientID: "publisher"})
		publisher.publish(retainedOn("a", "first", livingFor(time.Minute)), 0)
		publisher.publish(retainedOn("b", "lasting", persistent), 0)
		publisher.publish(retainedOn("c", "long", livingFor(3*time.Minute)), 0)
		publisher.publish(retainedOn("d", "short", livingFor(time.Second)), 0)
		pass(time.Minute)
		r.arrive(lasting("away")).want("lasting", "long 2m0s")
		r.arrive(mqttsession.Request{ClientID: "new"}, everything(1)).want("lasting", "long 2m0s")
	})
}

// A message that expires before one ahead of it takes another path through the store.
var aheadOfTheExpiring = map[string]message.Properties{"in order": livingFor(time.Second), "ahead of its turn": persistent}

func TestASentMessageDoesNotExpireAndAnUnsentOneDoes(t *testing.T) {
	for name, first := range aheadOfTheExpiring {
		for qos := byte(1); qos <= 2; qos++ {
			t.Run(fmt.Sprint(name, " at QoS ", qos), func(t *testing.T) {
				acrossDowntime(t, func(t *testing.T, r *rig, pass func(time.Duration)) {
					d := r.arrive(lasting("a"), everything(qos))
					r.send(onTopic(padded("first", 1<<20), first)) // which fills the first read after a restart
					r.quiesce()
					r.send(onTopic("second", livingFor(time.Minute)))
					sent := d.take()
					d.Close(time.Hour, true)
					r.send(onTopic("kept", persistent), onTopic("unsent", livingFor(time.Minute)))
					pass(2 * time.Minute)
					r.wantDropped(queue.Totals{Dropped: queue.Deaths{Expired: 1}})
					pass(time.Minute)
					again := r.arrive(lasting("a")).take()
					if len(again) != 3 || idOf(again[2].Message) != "kept" {
						t.Fatalf("got %d messages, want the two that were sent and the one that does not expire", len(again))
					}
					for i, want := range sent {
						if got := again[i]; got.Message != want.Message || got.PacketID != want.PacketID || got.Manner != mailbox.Again {
							t.Errorf("%s had the id %d, and %s came with %d in manner %d", idOf(want.Message), want.PacketID, idOf(got.Message), got.PacketID, got.Manner)
						}
					}
				})
			})
		}
	}
}

// witness cuts the power, on a copy of the disk, at the moment of each delivery.
type witness struct {
	*device
	cuts chan *disk
}

func (w witness) Deliver(mailbox.Delivery) mailbox.Verdict {
	w.cuts <- w.r.disk.afterPowerCut(0, 0)
	return mailbox.Sent
}

func TestAQoS2MessageIsKnownAsSentBeforeItLeaves(t *testing.T) {
	r := newRig(t, roomyBudget)
	d := r.arrive(lasting("a"), everything(2))
	r.send(onTopic("first", persistent)) // which puts the lane's delivery mark ahead
	d.want("first")
	d.Close(time.Hour, true)
	r.send(onTopic("second", livingFor(time.Minute)))
	r.quiesce()
	w := witness{&device{r: r, session: r.Session}, make(chan *disk, 2)}
	var err error
	w.Handle, err = r.OpenMQTT(w, lasting("a"))
	r.must(err)
	w.use(func(box *mailbox.Mailbox) { box.Attach(w, deviceWindow) })
	<-w.cuts
	after := openRig(t, <-w.cuts, roomyBudget, startOfTests.Add(2*time.Minute).UnixNano())
	after.arrive(lasting("a")).want("first", "second 0s")
}

// An earlier release may have sent such a message without marking it. A client
// that still held the id would take a later message for a repeat.
func TestTheIDOfAnExpiredQoS2MessageBelowTheDeliveryMarkIsReleased(t *testing.T) {
	for name, first := range aheadOfTheExpiring {
		t.Run(name, func(t *testing.T) {
			underEachBudget(t, func(t *testing.T, r *rig) {
				d := r.arrive(lasting("a"), everything(2))
				r.send(onTopic("first", first))
				id := d.take()[0].PacketID + 1
				d.Close(time.Hour, true)
				r.send(onTopic("second", livingFor(time.Minute)))
				r.restart(true, 2*time.Minute)
				d = r.arrive(lasting("a"))
				d.take()
				if !slices.Contains(d.released, id) {
					t.Fatalf("released %v, and not %d", d.released, id)
				}
			})
		})
	}
}

func TestAnEndedSessionLeavesNoKeys(t *testing.T) {
	for name, end := range map[string]func(*rig, *device){
		"expired":     func(r *rig, d *device) { d.Close(time.Hour, false); r.advance(time.Hour) },
		"left":        func(_ *rig, d *device) { d.Close(0, true) },
		"replaced":    func(r *rig, _ *device) { r.arrive(mqttsession.Request{ClientID: "a", Fresh: true}) },
		"after a cut": func(r *rig, _ *device) { r.restart(true, 0); r.advance(time.Hour) },
		"with vhost":  func(*rig, *device) {},
	} {
		t.Run(name, func(t *testing.T) {
			underEachBudget(t, func(_ *testing.T, r *rig) {
				d := r.arrive(lasting("a"), everything(2), sharing(1))
				d.publish(onTopic(padded("large", 40_000), persistent), 7)
				r.send(slices.Repeat([]message.Message{onTopic(padded("small", 500), persistent), onTopic("brief", livingFor(9*time.Hour))}, 200)...)
				deliveries := d.take()
				d.use(func(box *mailbox.Mailbox) {
					for _, delivery := range deliveries[:2] {
						box.Received(delivery.PacketID)
					}
				})
				r.quiesce()
				end(r, d)
				r.quiesce()
				if name == "with vhost" {
					d.publish(retainedOn("k", "kept", persistent), 0)
				} else if kinds := r.storedKinds(); strings.Trim(kinds, "di") != "" || strings.Count(kinds, "d") != 3 { // guest, the vhost and the permission
					r.t.Fatalf("keys of kinds %q are left", kinds)
				} else {
					return
				}
				r.must(r.broker.Delete(Key{Kind: KindVHost, VHost: "/"}))
				r.wantOnlyGuestStored()
			})
		})
	}
}
