package client_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/cairnmqtest"
	"github.com/cairnmq/cairnmq/client"
)

// Programs use Cancel as a value and through interfaces, so not even an optional parameter may join it.
var _ func(*client.Client, context.Context, string, string) (int, error) = (*client.Client).Cancel

func named(name, body string, delay time.Duration) client.Message {
	return client.Message{Name: name, Body: []byte(body), Delay: delay}
}

// drain takes all that is ready in a queue.
func (r *rig) drain(queue string) (bodies []string, leases []*client.Lease) {
	r.t.Helper()
	leases, err := r.Receive(r.ctx, queue, 1000, 0, client.WithWait(0))
	must(r.t, err)
	for _, lease := range leases {
		bodies = append(bodies, string(lease.Body))
		must(r.t, lease.Ack(r.ctx))
	}
	return bodies, leases
}

func (r *rig) wantBodies(queue string, want ...string) {
	r.t.Helper()
	got, _ := r.drain(queue)
	equal(r.t, "bodies", got, want)
}

func TestANameMovesAReminderUnlessItIsToBeKept(t *testing.T) {
	b := cairnmqtest.Start(t)
	r := newRig(t, b.URL(), client.Queue{})
	must(t, r.Publish(r.ctx, "", r.queue, named("cart", "first", time.Hour)))
	must(t, r.Publish(r.ctx, "", r.queue, named("cart", "moved", 3*time.Hour)))
	late := named("cart", "dropped", time.Minute)
	late.KeepExisting = true
	must(t, r.Publish(r.ctx, "", r.queue, late))
	b.Advance(2 * time.Hour)
	r.wantBodies(r.queue)
	b.Advance(time.Hour)
	got := r.next(r.queue)
	equal(t, "the reminder", []any{string(got.Body), got.Name, len(got.Headers)}, []any{"moved", "", 0})

	must(t, r.Publish(r.ctx, "", r.queue, named("cart", "later", time.Hour)))
	must(t, r.Publish(r.ctx, "", r.queue, named("cart", "now", 0)))
	b.Advance(time.Hour)
	r.wantBodies(r.queue, "now")
}

func TestRunsCarryTheirNominalTimes(t *testing.T) {
	b := cairnmqtest.Start(t)
	r := newRig(t, b.URL(), client.Queue{})
	// India has no daylight saving, and 05:30 there is midnight in UTC.
	const day = 24 * time.Hour
	first := b.Now().Truncate(day).Add(2 * day)
	must(t, r.Publish(r.ctx, "", r.queue, client.Message{
		Name: "nightly", DeliverAt: first.Add(-time.Hour),
		Recurrence: client.Recurrence{Cron: "30 5 * * *", Zone: "Asia/Kolkata", Until: first.Add(2 * day), Missed: client.MissedSkip},
	}))
	b.Advance(7 * day)
	equal(t, "from a consumer", r.next(r.queue).ScheduledAt.UTC(), first.UTC())
	_, leases := r.drain(r.queue)
	equal(t, "further runs", len(leases), 2)
	for i, lease := range leases {
		equal(t, "from the long poll", lease.ScheduledAt.UTC(), first.Add(time.Duration(i+1)*day).UTC())
	}
	r.send("plain")
	equal(t, "of a plain message", r.next(r.queue).ScheduledAt, time.Time{})
}

func TestASeriesThatIsPublishedAgainKeepsItsTime(t *testing.T) {
	b := cairnmqtest.Start(t)
	r := newRig(t, b.URL(), client.Queue{})
	hourly := client.Message{Name: "sync", Body: []byte("old"), Recurrence: client.Recurrence{Every: time.Hour}}
	must(t, r.Publish(r.ctx, "", r.queue, hourly))
	b.Advance(90 * time.Minute)
	hourly.Body = []byte("new")
	must(t, r.Publish(r.ctx, "", r.queue, hourly))
	b.Advance(30 * time.Minute)
	bodies, leases := r.drain(r.queue)
	equal(t, "runs", bodies, []string{"old", "new"})
	equal(t, "time between them", leases[1].ScheduledAt.Sub(leases[0].ScheduledAt), time.Hour)
}

func TestALeaseSaysWhenItsMessageEnteredTheQueue(t *testing.T) {
	b := cairnmqtest.Start(t)
	r := newRig(t, b.URL(), client.Queue{})
	earliest := b.Now().Add(time.Hour - time.Second)
	must(t, r.Publish(r.ctx, "", r.queue, client.Message{Delay: time.Hour}))
	b.Advance(time.Hour)
	latest := b.Now().Add(time.Second)
	b.Advance(time.Hour)
	_, leases := r.drain(r.queue)
	if entered := leases[0].EnteredAt; entered.Before(earliest) || entered.After(latest) {
		t.Errorf("it entered at %v, want from %v to %v", entered, earliest, latest)
	}
}

func TestCancelMatchingTakesOnlyWhatHasAllItsFields(t *testing.T) {
	b := cairnmqtest.Start(t)
	r := newRig(t, b.URL(), client.Queue{})
	for _, queue := range []string{r.queue, r.dead} {
		must(t, r.Publish(r.ctx, "", queue, client.Message{ID: "order-1", Body: []byte("by id"), Delay: time.Hour}))
		must(t, r.Publish(r.ctx, "", queue, named("cart", "by name", 2*time.Hour)))
		must(t, r.Publish(r.ctx, "", queue, client.Message{Name: "sync", Recurrence: client.Recurrence{Every: time.Hour}}))
	}
	for which, want := range map[client.Match]int{
		{ID: "order-1", RoutingKey: r.queue}: 1,
		{Name: "cart", RoutingKey: r.dead}:   1,
		{Name: "sync"}:                       2,
		{Name: "cart", ID: "order-1"}:        0,
	} {
		cancelled, err := r.CancelMatching(r.ctx, "", which)
		must(t, err)
		equal(t, "cancelled of "+which.Name+which.ID, cancelled, want)
	}
	wantSays(t, errOf(r.CancelMatching(r.ctx, "", client.Match{RoutingKey: r.queue})), "needs an ID or a Name")
	b.Advance(2 * time.Hour)
	r.wantBodies(r.queue, "by name")
	r.wantBodies(r.dead, "by id")
}

func TestABadScheduleSaysWhatIsWrong(t *testing.T) {
	r := newRig(t, cairnmqtest.Start(t).URL(), client.Queue{})
	for want, recurrence := range map[string]client.Recurrence{
		"x-schedule-cron":   {Cron: "0 0 30 2 *"},
		"x-schedule-every":  {Every: -time.Second},
		"x-schedule-zone":   {Cron: "@daily", Zone: "Europe/Atlantis"},
		"x-schedule-missed": {Cron: "@daily", Missed: "some"},
		"Cron has 300":      {Cron: strings.Repeat("1", 300)},
	} {
		wantSays(t, r.Publish(r.ctx, "", r.queue, client.Message{Name: "job", Recurrence: recurrence}), want)
	}
	daily := client.Recurrence{Cron: "@daily"}
	wantSays(t, r.Publish(r.ctx, "", r.queue, client.Message{Recurrence: daily}), "needs a Name")
	wantSays(t, r.Publish(r.ctx, "", r.queue, client.Message{KeepExisting: true}), "needs a Name")
	wantSays(t, errOf(r.Request(r.ctx, "", r.queue, client.Message{Name: "job", Recurrence: daily})), "cannot have a Recurrence")
	r.wantBodies(r.queue)
}

func TestAnOlderBrokerIsSentNoNameAndNoNarrowerCancel(t *testing.T) {
	r := newRig(t, newProxy(t, cairnmqtest.Start(t).URL(), "cairnmq.schedule").url, client.Queue{})
	wantIs(t, r.Publish(r.ctx, "", r.queue, named("cart", "", 0)), client.ErrNeedsCairnMQ)
	r.wantBodies(r.queue)
	must(t, r.Publish(r.ctx, "", r.queue, client.Message{ID: "order-1", Delay: time.Hour}))
	for _, which := range []client.Match{{Name: "cart"}, {ID: "order-1", RoutingKey: r.queue}} {
		wantIs(t, errOf(r.CancelMatching(r.ctx, "", which)), client.ErrNeedsCairnMQ)
	}
	cancelled, err := r.CancelMatching(r.ctx, "", client.Match{ID: "order-1"})
	must(t, err)
	equal(t, "cancelled by the id alone", cancelled, 1)
}
