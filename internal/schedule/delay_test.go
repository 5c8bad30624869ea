package schedule

import (
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

const (
	nowSeconds = 1_900_000_000
	nowMillis  = nowSeconds * 1000
	now        = nowSeconds * int64(time.Second)
)

func dueBy(header string, value message.Value) (int64, error) {
	if header == DeliverIn {
		return Due(value, message.Value{}, now)
	}
	return Due(message.Value{}, value, now)
}

func TestTimesInHeaders(t *testing.T) {
	for _, c := range []struct {
		header string
		value  message.Value
		millis int64
	}{
		{DeliverIn, message.Int(1500), 1500},
		{DeliverIn, message.String("1500"), 1500},
		{DeliverIn, message.String("1500.9"), 1500},
		{DeliverIn, message.Float(1500.9), 1500},
		{DeliverIn, message.Float(0.9), 0},
		{DeliverIn, message.Int(1 << 32), 1 << 32},
		{DeliverIn, message.Int(message.MaxMillis), message.MaxMillis},
		{DeliverIn, message.Int(math.MinInt64), 0},
		{DeliverIn, message.Float(-1e300), 0},
		{DeliverAt, message.Int(nowMillis + 1), 1},
		{DeliverAt, message.String("1900000000001"), 1},
		{DeliverAt, message.Timestamp(nowSeconds + 2), 2000},
		{DeliverAt, message.Int(nowMillis + message.MaxMillis), message.MaxMillis},
		{DeliverAt, message.Int(nowMillis - 1), 0},
		{DeliverAt, message.Int(math.MinInt64), 0},
		{DeliverAt, message.Timestamp(0), 0},
	} {
		if due, err := dueBy(c.header, c.value); err != nil || due != now+c.millis*int64(time.Millisecond) {
			t.Errorf("%s %s: due in %v: %v", c.header, c.value, time.Duration(due-now), err)
		}
	}
}

func TestWhatIsNoTimeIsRefusedByName(t *testing.T) {
	common := []message.Value{
		message.String(""), message.String("soon"), message.String("5s"), message.String("NaN"), message.String("-Inf"),
		message.Float(math.NaN()), message.Float(math.Inf(1)), message.Float(1e300), message.Int(math.MaxInt64),
		message.Bool(true), message.Void(), message.Array(message.Int(1)), message.Timestamp(-1), message.Timestamp(math.MaxInt64),
	}
	for header, own := range map[string][]message.Value{
		DeliverIn: {message.Int(message.MaxMillis + 1), message.Timestamp(5)},
		DeliverAt: {message.Int(nowMillis + message.MaxMillis + 1), message.Timestamp(nowMillis)},
	} {
		for _, value := range append(own, common...) {
			if _, err := dueBy(header, value); !errors.Is(err, fault.Precondition) || !strings.Contains(err.Error(), header) {
				t.Errorf("%s %s gave %v", header, value, err)
			}
		}
	}
	if _, err := Due(message.Int(1), message.Int(1), now); !errors.Is(err, fault.Precondition) {
		t.Errorf("both headers gave %v", err)
	}
}

func TestParseID(t *testing.T) {
	id := ID{Due: now, ID: 42}
	if parsed, err := ParseID(id.String()); parsed != id || err != nil {
		t.Errorf("%s came back as %s: %v", id, parsed, err)
	}
	for _, text := range []string{"", id.String()[1:], id.String() + "0", strings.Repeat("f", 32), strings.Repeat("z", 32)} {
		if _, err := ParseID(text); !errors.Is(err, fault.Precondition) {
			t.Errorf("%q gave %v", text, err)
		}
	}
}
