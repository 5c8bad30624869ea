package broker

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/mailbox"
	"github.com/cairnmq/cairnmq/internal/mqttsession"
	"github.com/cairnmq/cairnmq/queue"
)

// sendJobs publishes messages whose ids count from 0, and returns the ids.
func (r *rig) sendJobs(count, size int) (ids []string) {
	var jobs []message.Message
	for i := range count {
		ids, jobs = append(ids, fmt.Sprint(i)), append(jobs, onTopic(padded(fmt.Sprint(i), size), persistent))
	}
	r.send(jobs...)
	r.quiesce()
	return ids
}

// work acks all that comes at QoS 1, until nothing more does.
func (d *device) work() (done []mailbox.Delivery) {
	for taken := d.take(); len(taken) > 0; taken = d.take() {
		done = append(done, taken...)
		d.use(func(box *mailbox.Mailbox) {
			for _, delivery := range taken {
				box.Acknowledge(delivery.PacketID, 1)
			}
		})
	}
	return done
}

func (d *device) wantWork(want ...string) {
	d.r.t.Helper()
	var got []string
	for _, delivery := range d.work() {
		got = append(got, idOf(delivery.Message))
	}
	if !slices.Equal(got, want) {
		d.r.t.Fatalf("got %q, want %q", got, want)
	}
}

func TestAShareInheritsFromAnEndedMember(t *testing.T) {
	const count = 3 * deviceWindow
	for qos, inherited := range map[byte]int{1: count, 2: count - deviceWindow} { // what was sent at QoS 2 may have arrived
		acrossDowntime(t, func(t *testing.T, r *rig, pass func(time.Duration)) {
			dying := r.arrive(lasting("dying"), sharing(qos))
			r.send(slices.Repeat([]message.Message{onTopic(padded("a", 500), persistent)}, count)...)
			r.quiesce()
			dying.Close(time.Minute, true)
			r.arrive(lasting("successor"), sharing(qos)).Close(time.Hour, true)
			pass(time.Minute)
			got, want := r.vhost.mqtt.Sums().Backlog, int64(inherited)
			if got != want {
				t.Fatalf("at QoS %d the successor has %d messages, want %d", qos, got, want)
			}
			r.wantDropped(queue.Totals{Abandoned: count - want})
		})
	}
}

func TestAShareTakesIdleMembersInTurn(t *testing.T) {
	r := newRig(t, roomyBudget)
	first := r.arrive(mqttsession.Request{ClientID: "first"}, sharing(1))
	unacked := onTopic("a", message.Properties{})
	r.send(slices.Repeat([]message.Message{unacked}, 50)...)
	first.take()
	second := r.arrive(mqttsession.Request{ClientID: "second"}, sharing(1))
	for range 4 {
		r.send(unacked)
	}
	first.want("a", "a")
	second.want("a", "a")
}

func TestAMemberThatUnsubscribesHandsOverWhatWaitsAndAtItsEndTheRest(t *testing.T) {
	acrossDowntime(t, func(_ *testing.T, r *rig, pass func(time.Duration)) {
		leaving := r.arrive(lasting("leaving"), sharing(1))
		jobs := r.sendJobs(3*deviceWindow, 500)
		staying := r.arrive(lasting("staying"), sharing(1))
		leaving.unsubscribe(sharing(1))
		staying.wantWork(jobs[deviceWindow:]...)
		leaving.Close(time.Minute, true)
		staying.Close(time.Hour, true)
		pass(time.Minute)
		r.arrive(lasting("staying")).wantWork(jobs[:deviceWindow]...)
		r.wantDropped(queue.Totals{})
		r.wantDefinitions(2)
	})
}

func TestAMemberThatUnsubscribesKeepsWhatItsGroupMightDrop(t *testing.T) {
	for name, join := range map[string]func(*rig){
		"nobody":        func(*rig) {},
		"one at QoS 0":  func(r *rig) { r.arrive(lasting("other"), sharing(0)) },
		"one away":      func(r *rig) { r.arrive(lasting("other"), sharing(1)).Close(time.Hour, true) },
		"another group": func(r *rig) { r.arrive(lasting("other"), mailbox.Subscription{Share: "h", Filter: "#", QoS: 1}) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, roomyBudget)
			leaving := r.arrive(lasting("leaving"), sharing(1))
			jobs := r.sendJobs(2*deviceWindow, 0)
			join(r)
			leaving.unsubscribe(sharing(1))
			leaving.wantWork(jobs...)
		})
	}
}

func TestEachGroupOfAnEndedMemberGetsItsOwnCopies(t *testing.T) {
	acrossDowntime(t, func(_ *testing.T, r *rig, pass func(time.Duration)) {
		other := mailbox.Subscription{Share: "h", Filter: "t", QoS: 1}
		r.arrive(lasting("dying"), sharing(1), other, everything(1)).Close(time.Minute, true)
		jobs := r.sendJobs(10, 0)
		r.arrive(lasting("g"), sharing(1)).Close(time.Hour, true)
		r.arrive(lasting("h"), other).Close(time.Hour, true)
		pass(time.Minute)
		r.arrive(lasting("g")).wantWork(jobs...)
		r.arrive(lasting("h")).wantWork(jobs...)
		r.wantDropped(queue.Totals{Abandoned: 10}) // those of the plain subscription
	})
}

// The client has a new session while the old one hands over.
func TestAHandoverLosesAndRepeatsNothingWhereverThePowerIsCut(t *testing.T) {
	var jobs []string
	cutAtEveryWrite(t, func(r *rig) func() {
		r.arrive(lasting("a"), sharing(1)).Close(time.Hour, true)
		jobs = r.sendJobs(3, 25<<10)
		r.arrive(lasting("b"), sharing(1)).Close(time.Hour, true)
		return func() { r.arrive(mqttsession.Request{ClientID: "a", Fresh: true, Expiry: time.Minute}, everything(1)) }
	}, func(after *rig, _ bool) {
		after.arrive(mqttsession.Request{ClientID: "a", Fresh: true})
		after.arrive(lasting("b")).wantWork(jobs...)
		after.wantDefinitions(2)
	})
}

func TestAStopWaitsForTheHandoverOfASessionThatIsNotStored(t *testing.T) {
	underEachBudget(t, func(_ *testing.T, r *rig) {
		fleeting := r.arrive(mqttsession.Request{ClientID: "a"}, sharing(1))
		jobs := r.sendJobs(20, 300<<10)
		r.arrive(lasting("b"), sharing(1)).Close(time.Hour, true)
		fleeting.Close(0, true)
		r.restart(false, 0)
		r.arrive(lasting("b")).wantWork(jobs...)
	})
}

func TestWhatNoMemberCanTakeIsCounted(t *testing.T) {
	const count = 2 * deviceWindow
	for name, row := range map[string]struct {
		join func(*rig)
		want queue.Totals
	}{
		"nobody":            {func(*rig) {}, queue.Totals{Abandoned: count}},
		"one away at QoS 0": {func(r *rig) { r.arrive(lasting("b"), sharing(0)).Close(time.Hour, true) }, queue.Totals{Absent: count}},
	} {
		t.Run(name, func(t *testing.T) {
			underEachBudget(t, func(_ *testing.T, r *rig) {
				dying := r.arrive(mqttsession.Request{ClientID: "a"}, sharing(1))
				r.sendJobs(count, 0)
				row.join(r)
				dying.Close(0, true)
				r.wantDropped(row.want)
			})
		})
	}
}

func TestAShareFillsEveryAbsentMemberBeforeItDrops(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.arrive(lasting("full"), sharing(1)).Close(time.Hour, true)
	r.sendJobs(offlineMessages, 0)
	r.arrive(lasting("empty"), sharing(1)).Close(time.Hour, true)
	r.sendJobs(offlineMessages+1, 0)
	r.wantDropped(queue.Totals{Dropped: queue.Deaths{MaxLen: 1}})
}
