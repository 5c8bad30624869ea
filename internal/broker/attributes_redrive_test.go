package broker

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/internal/attribute"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

// letLapse receives all that a queue has, lets those timeouts lapse, and returns the bodies and the highest count of receives.
func (r *rig) letLapse(name string) (bodies []string, receives int64) {
	r.t.Helper()
	r.quiesce()
	received, err := r.Visibility.Receive(context.Background(), name, ReceiveCall{Max: 10, Visibility: time.Second})
	r.must(err)
	for _, one := range received {
		bodies, receives = append(bodies, one.Message.Body()), max(receives, one.Receives)
	}
	r.advance(2 * time.Second)
	return bodies, receives
}

func (r *rig) wantLapsed(name string, wantReceives int64, want ...string) {
	r.t.Helper()
	if bodies, receives := r.letLapse(name); !slices.Equal(bodies, want) || receives != wantReceives {
		r.t.Fatalf("%s gives %v at receive %d, want %v at %d", name, bodies, receives, want, wantReceives)
	}
}

// redriveToEnd returns a move task once it has ended.
func (r *rig) redriveToEnd(source, destination string) RedriveInfo {
	r.t.Helper()
	_, err := r.Redrives.Start(source, destination, 0)
	r.must(err)
	r.broker.tasks.running.Wait()
	all, err := r.Redrives.List(source, 1)
	r.must(err)
	return all[0]
}

func (r *rig) sendInOneGroup(name string, bodies ...string) {
	for _, body := range bodies {
		r.send(message.New("", name, withHeaders(queue.PartitionKeyHeader, "group", "x-deduplication-header", body), body))
	}
}

func TestARedriveKeepsTheOrderAndStartsTheCountAnew(t *testing.T) {
	for _, kind := range []string{"", ".fifo"} {
		r := newRig(t, roomyBudget)
		source, dead := "q"+kind, "dead"+kind
		r.createWith(dead)
		r.createWith(source, "RedrivePolicy", redrivePolicyTo(dead, 2))
		r.sendInOneGroup(source, "a", "b", "c")
		// Both rounds are within the window in which a FIFO queue remembers these ids.
		for _, destination := range []string{"", source} {
			r.wantLapsed(source, 1, "a", "b", "c")
			r.wantLapsed(source, 2, "a", "b", "c")
			r.wantLapsed(source, 0)
			r.wantLapsed(dead, 3, "a", "b", "c")
			if task := r.redriveToEnd(dead, destination); task.Status != "COMPLETED" || task.Moved != 3 || task.ToMove != 3 || task.Destination != destination {
				t.Fatalf("the task is %+v", task)
			}
		}
		r.restart(true, 0)
		r.wantLapsed(dead, 0)
		r.wantLapsed(source, 1, "a", "b", "c")
	}
}

func TestARedrivenMessageCanGoDownAChainOfDeadLetterQueuesAgain(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.createWith("last")
	r.createWith("second", "RedrivePolicy", redrivePolicyTo("last", 1))
	r.createWith("first", "RedrivePolicy", redrivePolicyTo("second", 1))
	r.sendInOneGroup("first", "a")
	for range 2 {
		r.wantLapsed("first", 1, "a")
		r.wantLapsed("first", 0)
		r.wantLapsed("second", 2, "a")
		r.wantLapsed("second", 0)
		r.redriveToEnd("last", "first")
	}
}

func TestARedriveRunsAloneAndSaysHowItEnded(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.createWith("dead")
	r.createWith("other.fifo")
	r.createWith("q", "RedrivePolicy", redrivePolicyTo("dead", 1))
	r.sendInOneGroup("dead", "a", "b", "c")
	starting := func(s *Session, source, destination string, perSecond int) error {
		_, err := s.Redrives.Start(source, destination, perSecond)
		return err
	}
	r.wantRefusalOf(fault.NotFound, "absent", starting(r.Session, "absent", "", 0))
	r.wantRefusalOf(fault.NotFound, "absent", starting(r.Session, "dead", "absent", 0))
	r.wantRefusalOf(attribute.ErrParameter, "Dead Letter Queue", starting(r.Session, "q", "", 0))
	r.wantRefusalOf(attribute.ErrParameter, "same queue type", starting(r.Session, "dead", "other.fifo", 0))
	r.wantRefusalOf(attribute.ErrParameter, "cannot be the same", starting(r.Session, "dead", "dead", 0))
	r.wantRefusalOf(attribute.ErrParameter, "1 to 500", starting(r.Session, "dead", "q", 501))
	r.wantRefusalOf(fault.AccessRefused, "amq.default", starting(r.sessionWithRights("reader", "", "", ".*"), "dead", "q", 0))
	if task := r.redriveToEnd("dead", ""); task.Status != "FAILED" || task.FailureReason != "CouldNotDetermineMessageSource" || task.Moved != 0 {
		t.Errorf("for messages that never died the task is %+v", task)
	}

	// The clock stands still, so this task cannot get past its first message.
	slow, err := r.Redrives.Start("dead", "q", 1)
	r.must(err)
	r.wantRefusalOf(attribute.ErrParameter, "already a task running", starting(r.Session, "dead", "", 0))
	_, err = r.sessionWithRights("stranger", "", ".*", "").Redrives.Cancel(slow.Handle)
	r.wantRefusalOf(fault.AccessRefused, "read", err)
	moved, err := r.Redrives.Cancel(slow.Handle)
	if err != nil || moved > 1 || r.info("q").Ready != moved || r.info("dead").Ready != 3-moved {
		t.Errorf("the cancelled task has moved %d, %v", moved, err)
	}
	_, err = r.Redrives.Cancel(slow.Handle)
	r.wantRefusalOf(attribute.ErrParameter, "Only active", err)
	_, err = r.Redrives.Cancel("unknown")
	r.wantRefusalOf(fault.NotFound, "does not exist", err)
	if all, err := r.Redrives.List("dead", 10); err != nil || len(all) != 2 || all[0].Status != "CANCELLED" || all[0].PerSecond != 1 {
		t.Errorf("the tasks are %+v, %v", all, err)
	}

	_, err = r.Topology.DeleteQueue("dead", false, false)
	r.must(err)
	r.createWith("dead")
	if all, err := r.Redrives.List("dead", 10); err != nil || len(all) > 0 {
		t.Errorf("a new queue of that name has the tasks %+v, %v", all, err)
	}
}
