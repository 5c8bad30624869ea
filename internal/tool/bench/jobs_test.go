package bench

import (
	"errors"
	"testing"
	"time"
)

func TestTheScenariosOfJobsPassTheirOwnChecks(t *testing.T) {
	amqp, _ := startBroker(t)
	for _, name := range []string{"keys", "deduplicated", "limit"} {
		result, err := Measure(t.Context(), name, Target{amqp, "classic"}, Options{Duration: 50 * time.Millisecond, Scale: 50, Rate: 1000}, NoProgress())
		if err != nil || result.Messages == 0 {
			t.Errorf("%s: got %+v and %v", name, result, err)
		}
	}
}

func TestAKeyMustKeepItsOrderAndWaitForItsAck(t *testing.T) {
	order := keyOrder{last: make([]keyDelivery, 1)}
	must(t, order.check(5, 1))
	if err := order.check(6, 2); !errors.Is(err, errOverLimit) {
		t.Errorf("before the ack: got %v", err)
	}
	order.acked = 1
	if err := order.check(4, 2); !errors.Is(err, errReordered) {
		t.Errorf("an earlier message: got %v", err)
	}
	must(t, order.check(6, 2))
}

func TestAPaceIsCheckedOverEverySpan(t *testing.T) {
	const ms = time.Millisecond
	for want, arrivals := range map[time.Duration][]time.Duration{
		0:        {50 * ms, 150 * ms, 400 * ms},
		170 * ms: {0, 500 * ms, 510 * ms, 530 * ms, 900 * ms},
	} {
		if got, err := checkPace(arrivals, 0, 10); got != want || err != nil {
			t.Errorf("%v: got %v and %v, want %v", arrivals, got, err, want)
		}
	}
	if _, err := checkPace([]time.Duration{0, 89 * ms}, 0, 10); !errors.Is(err, errOverLimit) {
		t.Errorf("got %v", err)
	}
}
