package footprint_test

import (
	"strings"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/broker"
)

func TestDelayedMessagesStayOnDiskAndTheirFIFOIDsTakeUnder32Bytes(t *testing.T) {
	const count, batch = 40_000, 1000
	r := newRig(t)
	r.must(r.Attributes.Create("q.fifo", map[string]string{"FifoQueue": "true", "DelaySeconds": "900"}, nil))
	body, messages := strings.Repeat("x", 256), make([]broker.Outgoing, batch)
	for sent := 0; sent < count; sent += batch {
		for i := range messages {
			messages[i] = broker.Outgoing{Message: message.New("", "q.fifo", eachWithID(sent+i), body), Delay: time.Hour, HasDelay: i%4 == 0}
		}
		_, err := r.Sender.Send("q.fifo", messages)
		r.must(err)
	}
	if heap := r.compare("while they wait"); heap > count*int64(len(body))/2 {
		t.Errorf("they take %d KiB", heap>>10)
	}
	if each := r.broker.Shares().IDs.Held() / count; each < 16 || each >= 32 {
		t.Errorf("an id takes %d bytes", each)
	}
	r.advance(5 * time.Minute)
	r.wantNoIDs("when the window has passed")
}
