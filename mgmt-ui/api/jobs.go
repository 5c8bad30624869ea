package api

import (
	"strings"
	"unicode/utf8"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front/tablejson"
	"github.com/cairnmq/cairnmq/queue"
)

// jobsView is a queue's keys, limits and de-duplication. A queue that uses none of them has none of these fields.
type jobsView struct {
	AtLimit  string       `json:"at_limit,omitempty" jsonschema:"what keeps the ready messages from a consumer that has room: rate, concurrency or keys"`
	Limited  *limitedView `json:"limited_ms,omitempty" jsonschema:"the time spent at each of those limits since the broker started"`
	Keys     *keyTotals   `json:"key_totals,omitempty"`
	KeysFull bool         `json:"keys_full,omitempty" jsonschema:"set while the queue starts no new key, because the share of memory for keys is full"`
	IDs      int64        `json:"deduplication_ids,omitempty" jsonschema:"how many ids are remembered to drop repeats"`
	IDsFull  bool         `json:"ids_full,omitempty" jsonschema:"set while the queue refuses new ids, because the share of memory for ids is full"`
}

type limitedView struct {
	Rate        int64 `json:"rate"`
	Concurrency int64 `json:"concurrency"`
	Keys        int64 `json:"keys"`
}

type keyTotals struct {
	Keys        int   `json:"keys" jsonschema:"those that have messages out, or waiting behind them"`
	InRetry     int   `json:"in_retry" jsonschema:"the keys that wait for a retry"`
	MostWaiting int64 `json:"most_waiting" jsonschema:"how many messages wait behind the key that has the most"`
}

func viewJobs(q *broker.QueueInfo) jobsView {
	view := jobsView{AtLimit: string(q.AtLimit), KeysFull: q.KeysFull, IDs: q.IDs, IDsFull: q.IDsFull}
	if limited := q.Totals.Limited; q.HasJobs() && q.Type() != queue.TypeStream {
		view.Limited = &limitedView{limited.Rate.Milliseconds(), limited.Concurrency.Milliseconds(), limited.Keys.Milliseconds()}
	}
	if q.HasKeys {
		view.Keys = &keyTotals{q.Keys, q.KeysInRetry, q.MostWaiting}
	}
	return view
}

type keyView struct {
	Key     string `json:"key" jsonschema:"empty for the messages that have none; a long one is shortened"`
	Ready   int64  `json:"messages_ready"`
	Unacked int64  `json:"messages_unacknowledged"`
	Delayed int64  `json:"messages_delayed"`
	Why     string `json:"waits_for" jsonschema:"concurrency, retry, rate or turn"`
}

// topKeys returns nil for a queue without keys. So it does for a user who may not read the queue, since a key is part of a message.
func (c *call) topKeys(q *broker.QueueInfo) []keyView {
	if !q.HasKeys || !c.broker.PrincipalOf(c.user, q.VHost).Allows(access.Read, q.Name) {
		return nil
	}
	keys, _ := c.broker.TopKeys(q.VHost, q.Name) // a queue that has just gone has none
	return orEmpty(convert(keys, func(k queue.KeyStatus) keyView {
		return keyView{readableKey(k.Key), k.Waiting, k.Out, k.InRetry, string(k.Why)}
	}))
}

// readableKey shows a key as a header is shown. A long one has been cut before its last "...",
// perhaps inside a character, and that must not make the whole of it base64.
func readableKey(key string) string {
	dots := strings.LastIndex(key, "...")
	for cut := dots; cut > max(dots-utf8.UTFMax, 0); cut-- {
		if text := key[:cut] + key[dots:]; utf8.ValidString(text) {
			return text
		}
	}
	return tablejson.Readable(key)
}
