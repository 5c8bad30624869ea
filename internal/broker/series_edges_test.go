package broker

import (
	"errors"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/mqttsession"
	"github.com/cairnmq/cairnmq/internal/schedule"
)

func TestASeriesCanBeDeclaredAgainWhenOnlyItsLastRunIsLeft(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.declare("q")
	daily := func(name, body string) message.Message {
		return namedFor("q", name, body, "x-schedule-every", millis(24*time.Hour), "x-schedule-until", int(startOfTests.Add(30*time.Hour).UnixMilli()))
	}
	r.send(daily("s", "first"))
	r.advance(20 * time.Hour)
	r.send(daily("s", "again"))
	if _, err := r.publish(daily("new", "never")); !errors.Is(err, fault.Precondition) {
		t.Errorf("a new series that would never run gives %v", err)
	}
	r.advance(48 * time.Hour)
	r.wantDrained("q", "again")
}

func TestRunningASeriesNowNeedsTheRightToAllItsKeys(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.declare("q")
	r.must(r.Topology.Bind(Binding{Source: "amq.topic", Destination: "q", Key: "denied"}))
	m := message.New("amq.topic", "allowed", withHeaders(schedule.NameHeader, "s", "x-schedule-every", 1000), "run")
	id := r.send(m.WithHeaders(message.Field{Name: "CC", Value: message.Array(message.String("denied"))}))[0].Scheduled
	r.apply(Definitions{TopicPermissions: []TopicPermission{{VHost: "/", User: "guest", Exchange: "amq.topic", Write: "^allowed$", Read: Everything}}})
	if err := r.Scheduled.RunNow(id); !errors.Is(err, fault.AccessRefused) {
		t.Errorf("the error is %v", err)
	}
	r.wantDrained("q")
}

func TestAStoredWillWithAScheduleNameIsPublishedWithoutIt(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.watchWills()
	will := &mqttsession.Will{Message: onTopic("a", persistent), Delay: time.Minute}
	device := r.arrive(mqttsession.Request{ClientID: "a", Expiry: time.Hour, Will: will})
	will.Message = onTopic("a", withHeaders(schedule.NameHeader, "old")) // as the first release would have taken it
	device.Close(time.Hour, false)
	r.restart(false, 0)
	r.advance(time.Minute)
	r.wantWills("a")
}
