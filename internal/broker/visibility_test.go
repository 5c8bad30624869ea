package broker

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/internal/attribute"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

func (r *rig) setAttributes(name, key, value string) {
	r.must(r.Attributes.Update(name, func(s attribute.Set) (attribute.Set, error) { return s.With(map[string]string{key: value}) }))
}

func describeHidden(got []Received) string {
	var all []string
	for _, one := range got {
		all = append(all, fmt.Sprintf("%s#%d", idOf(one.Message), one.Receives))
	}
	return strings.Join(all, " ")
}

// wantHidden compares what one receive gets with a text such as "a#1 b#2".
func (r *rig) wantHidden(name string, call ReceiveCall, want string) []Received {
	r.t.Helper()
	got, err := r.Visibility.Receive(r.t.Context(), name, call)
	r.must(err)
	if text := describeHidden(got); text != want {
		r.t.Fatalf("received %q, want %q", text, want)
	}
	return got
}

func (r *rig) deleteHidden(name string, one Received) {
	r.t.Helper()
	results, err := r.Visibility.Delete(name, []string{one.Handle})
	r.must(errors.Join(append(results, err)...))
}

type hiddenOrNot struct {
	got []Received
	err error
}

// parkReceive returns once a Receive waits, for longer than any test.
func (r leaseRig) parkReceive(ctx context.Context) <-chan hiddenOrNot {
	before, done := r.info("q").Consumers, make(chan hiddenOrNot, 1)
	go func() {
		got, err := r.Visibility.Receive(ctx, "q", ReceiveCall{Max: 10, Visibility: leaseTime, Wait: time.Minute})
		done <- hiddenOrNot{got, err}
	}()
	for r.info("q").Consumers == before {
		runtime.Gosched()
	}
	return done
}

func TestAParkedReceiveIsAnsweredOnlyWithWhatACrashKeepsHidden(t *testing.T) {
	withLeaseRig(t, func(r leaseRig) {
		call := r.parkReceive(r.t.Context())
		_, err := r.publish(message.New("", "q", persistent, "a"))
		r.must(err)
		first := <-call
		r.must(first.err)
		r.restart(true, time.Second)
		r.wantHidden("q", ReceiveCall{Max: 1}, "")
		call = r.parkReceive(r.t.Context())
		r.advance(leaseTime - time.Second)
		if second := <-call; describeHidden(first.got) != "a#1" || describeHidden(second.got) != "a#2" {
			r.t.Fatalf("received %+v, and then %+v", first, second)
		}
		r.deleteHidden("q", first.got[0])
		r.restart(true, time.Hour)
		r.wantDrained("q")
	})
}

func TestAReceiveThatIsCancelledOrLosesItsQueueTakesNothing(t *testing.T) {
	withLeaseRig(t, func(r leaseRig) {
		ctx, cancel := context.WithCancel(r.t.Context())
		call := r.parkReceive(ctx)
		cancel()
		r.put("a")
		if left := <-call; len(left.got) > 0 {
			r.t.Fatalf("a caller that has left gets %+v", left)
		}
		old := r.wantHidden("q", ReceiveCall{Max: 1, Visibility: time.Hour}, "a#1")

		call = r.parkReceive(r.t.Context())
		_, err := r.Topology.DeleteQueue("q", false, false)
		r.must(err)
		if ended := <-call; !errors.Is(ended.err, fault.NotFound) {
			r.t.Fatalf("after a deletion: %+v", ended)
		}
		r.declare("q")
		results, err := r.Visibility.Delete("q", []string{old[0].Handle, "", "nonsense"})
		r.must(err)
		for i, result := range results {
			if !errors.Is(result, ErrUnknownHandle) {
				r.t.Errorf("handle %d gets %v", i, result)
			}
		}
	})
}

// More are in flight than one hold revives, and every call must wait until they all are.
func TestNothingInFlightIsTakenOrPurgedWhileItIsRevived(t *testing.T) {
	const hidden = 3000
	r := newRig(t, roomyBudget)
	r.declare("q")
	var burst []message.Message
	for i := range hidden + 1 {
		burst = append(burst, message.New("", "q", persistent, strconv.Itoa(i)))
	}
	r.send(burst...)
	for left := hidden; left > 0; {
		got, err := r.Visibility.Receive(t.Context(), "q", ReceiveCall{Max: min(left, 250), Visibility: time.Hour, Wait: time.Minute})
		r.must(err)
		left -= len(got)
	}
	for _, call := range []func(){
		func() {
			if got, _ := r.get("q"); got.From == nil || idOf(got.Message) != strconv.Itoa(hidden) {
				t.Errorf("a get takes %+v", got)
			}
		},
		func() {
			if purged, err := r.Backlog.Purge("q"); err != nil || purged.Ready != 1 {
				t.Errorf("a purge removes %+v: %v", purged, err)
			}
		},
		func() {
			if purged, err := r.Visibility.Purge("q"); err != nil || purged != (queue.Counts{Unacked: hidden}) {
				t.Errorf("a purge by SQS's rules removes %+v: %v", purged, err)
			}
		},
	} {
		r.must(r.broker.Close())
		r.start()
		var err error
		r.Session, err = r.broker.Connect("guest", "/")
		r.must(err)
		call()
	}
	r.restart(true, 2*time.Hour)
	r.wantDrained("q")
	if kinds := kindsOn(t, r.disk); strings.Contains(kinds, "y") {
		t.Errorf("receipts are left among the kinds %q", kinds)
	}
}

func TestTwoQueuesMayRedriveToEachOther(t *testing.T) {
	r := newRig(t, roomyBudget)
	names := []string{"a", "b"}
	for _, name := range names {
		r.declare(name)
	}
	for i, name := range names {
		r.setAttributes(name, "RedrivePolicy", fmt.Sprintf(`{"deadLetterTargetArn":"arn:aws:sqs:us-east-1:000000000000:%s","maxReceiveCount":1}`, names[1-i]))
	}
	r.send(message.New("", "a", persistent, "m"))
	for i := range 5 {
		r.wantHidden(names[i%2], ReceiveCall{Max: 1, Wait: time.Minute}, fmt.Sprint("m#", i+1))
		r.wantHidden(names[i%2], ReceiveCall{Max: 1}, "")
	}
}
