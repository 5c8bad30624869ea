package amqp

import (
	"testing"

	"github.com/cairnmq/cairnmq/internal/broker"
)

func TestChannelsShareTheRoomThatIsKeptForUnackedDeliveries(t *testing.T) {
	for channels, keeps := range map[int]bool{1: true, 20: true, 1000: false} {
		var u unacked
		for tag := range uint64(1000) {
			u.add(unackedEntry{tag: tag + 1, from: new(broker.Subscription)})
		}
		u.take(make([]unackedEntry, 0, 1000), 0, 998)
		u.shrink(channels)
		if _, found := u.find(999); !found || u.live != 2 || cap(u.entries) >= 1000 != keeps {
			t.Errorf("as one of %d channels it has %d entries in room for %d", channels, u.live, cap(u.entries))
		}
	}
}
