package metrics

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"

	"github.com/cairnmq/cairnmq/internal/broker"
)

func TestTimeAtALimitIsInSeconds(t *testing.T) {
	j, q := newJobs(), broker.QueueInfo{VHost: "/"}
	q.Name, q.Totals.Limited.Rate = "calls", 1250*time.Millisecond
	j.startVHost(q.VHost)
	j.add(&q)
	var page strings.Builder
	must(t, j.limits.writeTo(encoder{&page, expfmt.NewFormat(expfmt.TypeTextPlain)}, func(string) bool { return true }))
	if want := `cairnmq_queue_limited_seconds_total{limit="rate",queue="calls",vhost="/"} 1.25` + "\n"; !strings.Contains(page.String(), want) {
		t.Errorf("no %s in:\n%s", want, &page)
	}
}

func TestOnlyTheQueuesWithTheFullestKeysAreRanked(t *testing.T) {
	const queues = 101
	j := newJobs()
	j.startVHost("/")
	for i := range int64(queues) {
		var q broker.QueueInfo
		q.Name, q.MostWaiting = fmt.Sprint(i), i*37%queues
		j.add(&q)
	}
	var got, want []int64
	for _, q := range j.toRank {
		got = append(got, q.mostWaiting)
	}
	for rank := range int64(maxRankedQueues) {
		want = append(want, queues-1-rank)
	}
	if !slices.Equal(got, want) {
		t.Errorf("the ranked queues have %v waiting, want %v", got, want)
	}
}
