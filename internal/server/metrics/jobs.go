package metrics

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/queue"
)

// The families in this file are only for queues that have keys, a limit or de-duplication.
//
// No label has a key. Prometheus keeps a series for every value that a label has ever had, and a
// key is often a customer's id, which whoever may scrape need not be allowed to read. So the keys
// with the most waiting go by their rank, and the API has their names.

// maxRankedQueues bounds the queues whose keys are ranked in a scrape.
const maxRankedQueues = 20

var jobFamilies = []family[broker.QueueInfo]{
	{"cairnmq_queue_repeats_dropped_total", "Messages that were not queued, because their id had been seen.", counter,
		func(q *broker.QueueInfo) int64 { return q.Totals.Repeats }},
	{"cairnmq_queue_ids", "Ids that are remembered to drop repeats.", gauge,
		func(q *broker.QueueInfo) int64 { return q.IDs }},
	{"cairnmq_queue_ids_full", "1 while new ids are refused, because their share of memory is full.", gauge,
		func(q *broker.QueueInfo) int64 { return oneIf(q.IDsFull) }},
}

var keyFamilies = []family[broker.QueueInfo]{
	{"cairnmq_queue_keys", "Keys that have messages out, or waiting behind them.", gauge,
		func(q *broker.QueueInfo) int64 { return int64(q.Keys) }},
	{"cairnmq_queue_keys_in_retry", "Keys that wait for a retry.", gauge,
		func(q *broker.QueueInfo) int64 { return int64(q.KeysInRetry) }},
	{"cairnmq_queue_key_most_waiting", "Messages that wait behind the key that has the most.", gauge,
		func(q *broker.QueueInfo) int64 { return q.MostWaiting }},
	{"cairnmq_queue_keys_full", "1 while no new key is started, because their share of memory is full.", gauge,
		func(q *broker.QueueInfo) int64 { return oneIf(q.KeysFull) }},
}

// limit is one of a queue's.
type limit struct {
	holds bool
	spent time.Duration
}

var limitFamilies = []family[limit]{
	{"cairnmq_queue_at_limit", "1 while the limit keeps ready messages from a consumer that has room.", gauge,
		func(l *limit) int64 { return oneIf(l.holds) }},
	{"cairnmq_queue_limited_seconds_total", "Time spent at the limit.", counter,
		func(l *limit) int64 { return l.spent.Milliseconds() }},
}

var rankFamilies = []family[queue.KeyStatus]{
	{"cairnmq_queue_top_key_waiting", "Messages that wait behind one of the keys that have the most.", gauge,
		func(k *queue.KeyStatus) int64 { return k.Waiting }},
}

// jobs has the samples of those families.
type jobs struct {
	queues, keys *table[broker.QueueInfo]
	limits       *table[limit]
	ranks        *table[queue.KeyStatus]
	// toRank has the queues with the most waiting behind one key, the most first.
	toRank []keyedQueue
}

type keyedQueue struct {
	vhost, name string
	mostWaiting int64
}

func newJobs() *jobs {
	return &jobs{
		queues: newTable(jobFamilies, "queue", "vhost"), keys: newTable(keyFamilies, "queue", "vhost"),
		limits: newTable(limitFamilies, "limit", "queue", "vhost"), ranks: newTable(rankFamilies, "queue", "rank", "vhost", "waits_for"),
	}
}

func (j *jobs) startVHost(name string) {
	j.queues.startSection(name)
	j.keys.startSection(name)
}

func (j *jobs) add(q *broker.QueueInfo) {
	j.queues.add(q.Name, q)
	if q.Type() == queue.TypeStream {
		return
	}
	j.limits.startSection(q.Name, q.VHost)
	addLimit := func(which queue.Limit, spent time.Duration) {
		j.limits.add(string(which), &limit{q.AtLimit == which, spent})
	}
	addLimit(queue.ConcurrencyLimit, q.Totals.Limited.Concurrency)
	addLimit(queue.KeyLimit, q.Totals.Limited.Keys)
	addLimit(queue.RateLimit, q.Totals.Limited.Rate)
	if q.HasKeys {
		j.keys.add(q.Name, q)
	}
	if q.MostWaiting > 0 {
		j.toRank = append(j.toRank, keyedQueue{q.VHost, q.Name, q.MostWaiting})
		slices.SortStableFunc(j.toRank, func(a, b keyedQueue) int { return cmp.Compare(b.mostWaiting, a.mostWaiting) })
		j.toRank = j.toRank[:min(len(j.toRank), maxRankedQueues)]
	}
}

// rankKeys follows the last add.
func (j *jobs) rankKeys(b *broker.Broker) {
	for _, q := range j.toRank {
		keys, _ := b.TopKeys(q.vhost, q.name) // a queue that has just gone has none
		for i := range keys {
			j.ranks.startSection(strconv.Itoa(i+1), q.vhost, string(keys[i].Why))
			j.ranks.add(q.name, &keys[i])
		}
	}
}
