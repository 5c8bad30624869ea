package cluster

import (
	"slices"
	"strings"
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestTheCheckerOfHistoriesFindsEachKindOfFault(t *testing.T) {
	sent := []harness.Publishing{{Channel: 1, Sent: 10, Confirmed: 20, Delay: 0}, {Channel: 1, Sent: 11, Confirmed: 20, Delay: 0}, {Channel: 2, Sent: 12, Confirmed: 25, Delay: 0}, {Channel: 2, Sent: 30, Confirmed: 0, Delay: 0}, {Channel: 3, Sent: 5, Confirmed: 6, Delay: 100}}
	inOrder := func(ids ...int) (deliveries []harness.Arrival) {
		for i, id := range ids {
			deliveries = append(deliveries, harness.Arrival{ID: id, At: 200, Redelivered: slices.Contains(ids[:i], id)})
		}
		return deliveries
	}
	for _, sound := range [][]int{{0, 1, 2, 3, 4}, {2, 4, 0, 1}, {0, 1, 0, 1, 2, 4}} {
		harness.Must(t, (&harness.History{Publishes: sent, Deliveries: inOrder(sound...)}).Check())
	}
	for want, deliveries := range map[string][]harness.Arrival{
		"is lost":           inOrder(0, 2, 4),
		"never sent":        inOrder(0, 1, 2, 4, 9),
		"its channel":       inOrder(1, 0, 2, 4),
		"after its confirm": inOrder(0, 2, 3, 1, 4),
		"came again as new": append(inOrder(0, 1, 2, 4), harness.Arrival{ID: 1, At: 300, Redelivered: false}),
		"came 1ns early":    append(inOrder(0, 1, 2), harness.Arrival{ID: 4, At: 104, Redelivered: false}),
	} {
		if err := (&harness.History{Publishes: sent, Deliveries: deliveries}).Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTheCheckerOfJobsFindsEachKindOfFault(t *testing.T) {
	first, second := harness.Job{Key: 1}, harness.Job{Key: 1, Number: 1}
	rejected, acked, next := harness.JobDelivery{Job: first}, harness.JobDelivery{Job: first, Acked: true}, harness.JobDelivery{Job: second, Acked: true}
	retried := harness.JobDelivery{Job: first, Redelivered: true, Acked: true}
	resumed := harness.JobDelivery{Job: first, Redelivered: true, Acked: true, Channel: 1}
	check := func(deliveries ...harness.JobDelivery) error {
		return (&harness.JobHistory{Confirmed: []harness.Job{first, second}, Deliveries: deliveries}).Check()
	}
	harness.Must(t, check(rejected, retried, next, resumed))
	for want, err := range map[string]error{
		"is lost":           check(acked),
		"queued twice":      check(acked, harness.JobDelivery{Job: first, Sending: 1, Redelivered: true}, next),
		"came again as new": check(rejected, acked, next),
		"before the ack":    check(rejected, next, resumed),
		"after a later one": check(acked, next, retried),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
