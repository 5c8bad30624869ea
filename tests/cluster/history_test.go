package cluster

import (
	"slices"
	"strings"
	"testing"
	"time"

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

func TestTheCheckerOfAFIFOQueueFindsEachKindOfFault(t *testing.T) {
	first := harness.FIFOSend{Job: harness.Job{Key: 1}, FIFOIdentity: harness.FIFOIdentity{MessageID: "a", Sequence: 7}}
	second := harness.FIFOSend{Job: harness.Job{Key: 1, Number: 1}, FIFOIdentity: harness.FIFOIdentity{MessageID: "b", Sequence: 9}}
	for want, spoil := range map[string]func(*harness.FIFOHistory){
		"":                    func(*harness.FIFOHistory) {},
		"is lost":             func(h *harness.FIFOHistory) { h.Receives = h.Receives[:2] },
		"is known both as":    func(h *harness.FIFOHistory) { h.Sends[2].MessageID = "c" },
		"sequence number 9":   func(h *harness.FIFOHistory) { h.Receives[1].Messages[0].Sequence = 9 },
		"queued twice":        func(h *harness.FIFOHistory) { h.Receives[1].Messages[0].Sending = 1 },
		"after its delete":    func(h *harness.FIFOHistory) { h.Deleted[first.Job] = 15 },
		"the receive count 1": func(h *harness.FIFOHistory) { h.Receives[1].Messages[0].Receives = 1 },
		"before the delete":   func(h *harness.FIFOHistory) { slices.Reverse(h.Receives[1:]) },
		"behind a later one":  func(h *harness.FIFOHistory) { slices.Reverse(h.Receives[0].Messages) },
	} {
		got := func(s harness.FIFOSend, receives int, done bool) harness.FIFOMessage {
			return harness.FIFOMessage{Job: s.Job, FIFOIdentity: s.FIFOIdentity, Receives: receives, Done: done}
		}
		h := harness.FIFOHistory{
			Sends: []harness.FIFOSend{first, second, first},
			Receives: []harness.FIFOReceive{
				{Began: 10, Messages: []harness.FIFOMessage{got(first, 1, false), got(second, 1, false)}},
				{Began: 20, Messages: []harness.FIFOMessage{got(first, 2, true)}},
				{Began: 30, Messages: []harness.FIFOMessage{got(second, 2, true)}},
			},
			Deleted: map[harness.Job]time.Duration{first.Job: 25, second.Job: 35},
		}
		spoil(&h)
		if err := h.Check(); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
