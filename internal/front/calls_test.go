package front

import (
	"errors"
	"testing"

	"github.com/cairnmq/cairnmq/internal/base/budget"
)

func TestCallsThatWaitLeaveRoomForThoseThatSettle(t *testing.T) {
	calls := Calls{Share: &budget.Share{Limit: 8 * callWeight}}
	var open []*Call
	admitted := func(settles bool) (count int) {
		for ; ; count++ {
			call, err := calls.Begin(settles)
			if errors.Is(err, ErrBusy) {
				return count
			}
			open = append(open, call)
		}
	}
	if waiting, settling := admitted(false), admitted(true); waiting != 6 || settling != 10 {
		t.Errorf("%d calls that wait were admitted, and %d that settle", waiting, settling)
	}
	for _, call := range open {
		call.End()
	}
	if used := calls.Share.Used(); used != 0 {
		t.Errorf("%d bytes are left", used)
	}
}

func TestALargePayloadKeepsOutOnlyOtherLargeOnes(t *testing.T) {
	const limit = 1 << 20
	calls := Calls{Share: &budget.Share{Limit: limit}}
	grow := func(bytes int64) (*Call, error) {
		call, err := calls.Begin(false)
		if err != nil {
			t.Fatal(err)
		}
		return call, call.Grow(bytes)
	}
	largest, alone := grow(limit)
	small, beside := grow(smallPayload)
	second, refused := grow(smallPayload + 1)
	if alone != nil || beside != nil || !errors.Is(refused, ErrBusy) {
		t.Errorf("the three got %v, %v and %v", alone, beside, refused)
	}
	for _, call := range []*Call{largest, small, second} {
		call.End()
	}
	if calls.Share.Used() != 0 || calls.large.Load() != 0 {
		t.Errorf("%d bytes are left, %d of them large", calls.Share.Used(), calls.large.Load())
	}
}
