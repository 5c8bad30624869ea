package storage

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestKillLeavesAFIFOQueueWholeAndInOrder(t *testing.T) {
	endpoint := harness.Private(t).Endpoint(t)
	t.Logf("-crash-seed=%d", *crashSeed)
	random := rand.New(rand.NewPCG(*crashSeed, 0))
	traffic := harness.StartFIFOTraffic(t, endpoint.URL)
	for range *crashRounds {
		traffic.AwaitProgress(20 + random.IntN(60))
		time.Sleep(time.Duration(random.Int64N(int64(30 * time.Millisecond))))
		harness.Must(t, endpoint.Crash())
	}
	traffic.AwaitProgress(20)
	harness.Must(t, traffic.Finish().Check())
}
