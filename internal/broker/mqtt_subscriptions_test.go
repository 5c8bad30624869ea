package broker

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/mailbox"
	"github.com/cairnmq/cairnmq/internal/mqttsession"
)

func withID(share, filter string, identifier uint32) mailbox.Subscription {
	return mailbox.Subscription{Share: share, Filter: filter, QoS: 1, Identifier: identifier}
}

// wantIdentified compares, in any order, each delivery's body and identifiers.
func (d *device) wantIdentified(want ...string) {
	d.r.t.Helper()
	var got []string
	for _, delivery := range d.work() {
		got = append(got, fmt.Sprint(idOf(delivery.Message), slices.Sorted(slices.Values(delivery.Identifiers))))
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		d.r.t.Fatalf("got %q, want %q", got, want)
	}
}

func TestEachCopyKeepsTheIdentifiersOfWhatBroughtIt(t *testing.T) {
	acrossDowntime(t, func(_ *testing.T, r *rig, pass func(time.Duration)) {
		notOwn := withID("", "+", 4)
		notOwn.NoLocal = true
		d := r.arrive(lasting("a"), withID("g1", "t", 1), withID("g2", "t", 2), withID("", "t", 3), notOwn)
		r.send(onTopic("a", persistent))
		d.unsubscribe(withID("g1", "t", 0))
		d.unsubscribe(withID("g2", "t", 0))
		d.publish(retainedOn("t", "b", persistent), 0)
		d.subscribe(withID("", "t", 5), withID("", "#", 6), withID("", "t.#", 0))
		r.send(onTopic("c", persistent))
		d.unsubscribe(notOwn)
		r.send(onTopic("d", persistent))
		d.Close(time.Hour, true)
		pass(time.Minute)
		r.arrive(lasting("a")).wantIdentified("a[1]", "a[2]", "a[3 4]", "b[3]", "b[5]", "b[6]", "b[]", "c[4 5 6]", "d[5 6]")
		r.quiesce()
		r.wantDefinitions(4) // the session and three subscriptions: the former ones have gone with their messages
	})
}

func TestALiveCopyHasTheIdentifierOfItsGroup(t *testing.T) {
	r := newRig(t, roomyBudget)
	d := r.arrive(mqttsession.Request{ClientID: "a"}, mailbox.Subscription{Share: "g1", Filter: "t", Identifier: 1}, mailbox.Subscription{Share: "g2", Filter: "t", Identifier: 2})
	r.send(onTopic("a", persistent))
	d.wantIdentified("a[1]", "a[2]")
}

func TestIdentifiersHoldWhenACrashTakesTheLastSequencesBack(t *testing.T) {
	r := newRig(t, roomyBudget)
	d := r.arrive(lasting("a"), withID("", "t", 1))
	r.send(onTopic("a", persistent))
	r.send(slices.Repeat([]message.Message{onTopic("transient", message.Properties{})}, 5)...)
	d.subscribe(withID("", "t", 2))
	r.restart(true, 0)
	r.send(onTopic("b", persistent))
	r.restart(true, 0)
	r.arrive(lasting("a")).wantIdentified("a[1]", "b[2]")
}

func TestNoLocalPassesOverAClientsOwnRetainedMessageAndWill(t *testing.T) {
	acrossDowntime(t, func(_ *testing.T, r *rig, pass func(time.Duration)) {
		notOwn := mailbox.Subscription{Filter: "#", QoS: 1, NoLocal: true}
		r.arrive(mqttsession.Request{ClientID: "a"}).publish(retainedOn("a", "of a", persistent), 0)
		b := r.arrive(mqttsession.Request{ClientID: "b", Expiry: time.Hour, Will: &mqttsession.Will{Message: onTopic("will of b", persistent), Delay: time.Second}}, notOwn)
		b.publish(retainedOn("b", "of b", persistent), 0)
		b.wantWork("of a")
		b.Close(time.Hour, false)
		pass(time.Minute)
		r.arrive(lasting("b")).want()
		r.arrive(mqttsession.Request{ClientID: "a", Fresh: true}, notOwn).want("of b")
		r.arrive(mqttsession.Request{ClientID: "a", Fresh: true}, everything(1)).want("of a", "of b")
	})
}
