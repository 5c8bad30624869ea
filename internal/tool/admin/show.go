package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"
)

// jobs is a queue's keys, limits and de-duplication.
type jobs struct {
	AtLimit  string                                   `json:"at_limit"`
	Limited  *struct{ Rate, Concurrency, Keys int64 } `json:"limited_ms"`
	KeysFull bool                                     `json:"keys_full"`
	IDsFull  bool                                     `json:"ids_full"`
	IDs      int64                                    `json:"deduplication_ids"`
	Keys     *struct {
		Keys    int64
		InRetry int64 `json:"in_retry"`
	} `json:"key_totals"`
	Stats struct {
		Repeats int64 `json:"drop_repeat"`
	} `json:"message_stats"`
}

// state is one word for the gravest thing that holds the queue back.
func (q queue) state() string {
	switch {
	case q.Paused:
		return "paused"
	case q.IDsFull:
		return "ids-full"
	case q.KeysFull:
		return "keys-full"
	case q.AtLimit != "":
		return "limited:" + q.AtLimit
	}
	return q.State
}

func (j jobs) timeLimited() string {
	if j.Limited == nil {
		return ""
	}
	return roughly(j.Limited.Rate + j.Limited.Concurrency + j.Limited.Keys).String()
}

func roughly(millis int64) time.Duration { return seconds(time.Duration(millis) * time.Millisecond) }

var limitsInWords = map[string]string{
	"rate":        "its rate limit",
	"concurrency": "its limit on concurrency",
	"keys":        "its keys: every ready message waits for its own",
}

var waitsInWords = map[string]string{
	"concurrency": "an ack",
	"retry":       "a retry",
	"rate":        "its rate limit",
	"turn":        "its turn",
}

type queueDetail struct {
	queue
	ConsumerDetails []struct {
		Tag     string `json:"consumer_tag"`
		Unbound bool
	} `json:"consumer_details"`
	Effective []setting `json:"effective_settings"`
	Defaults  []setting `json:"default_settings"`
	Ignored   []setting `json:"ignored_settings"`
	SQS       sqsDetail
	// TopKeys is nil for a user who may not read the queue.
	TopKeys []struct {
		Key string
		counts
		WaitsFor string `json:"waits_for"`
	} `json:"top_keys"`
}

type setting struct {
	Name, Source, Reason string
	Value                any
}

// ShowQueue prints one queue: what holds it back, its settings, and the keys with most waiting.
func (c *Console) ShowQueue(ctx context.Context, name string) error {
	var document json.RawMessage
	if err := c.call(ctx, c.queueRoute(http.MethodGet, name), &document); err != nil {
		return err
	}
	if c.JSON {
		return writeJSON(c.Out, document)
	}
	var q queueDetail
	if err := decode(document, &q); err != nil {
		return err
	}
	if err := writeTable(c.Out, slices.Concat(q.statusRows(), q.settingRows(), q.SQS.rows())); err != nil || len(q.TopKeys) == 0 {
		return err
	}
	_, err := fmt.Fprintln(c.Out)
	return cmp.Or(err, writeTable(c.Out, q.keyRows()))
}

func (q queueDetail) statusRows() (rows []row) {
	add := func(wanted bool, title, format string, args ...any) {
		if wanted {
			rows = append(rows, row{title, fmt.Sprintf(format, args...)})
		}
	}
	add(true, "Queue", "%s, %s, in vhost %s", q.Name, q.Type, q.VHost)
	add(true, "State", "%s", q.state())
	add(q.IDsFull, "ALARM", "it refuses new ids: their share of memory is full")
	add(q.KeysFull, "ALARM", "it starts no new key: their share of memory is full")
	add(q.AtLimit != "", "Held by", "%s", cmp.Or(limitsInWords[q.AtLimit], q.AtLimit))
	add(true, "Messages", "%d ready, %d unacked, %d delayed, %d held, %d stranded", q.Ready, q.Unacked, q.Delayed, q.Held, q.Stranded)
	add(q.OldestAge != nil && *q.OldestAge > 0, "Oldest", "entered %s ago", q.oldest())
	add(q.Scheduled != nil && *q.Scheduled > 0, "Scheduled", "%s for it at the default exchange", q.scheduled())
	add(true, "Consumers", "%d", q.Consumers)
	for _, consumer := range q.ConsumerDetails {
		add(consumer.Unbound, "Unbound", "'%s' needs no acks, so the limit on concurrency does not bind it", consumer.Tag)
	}
	if spent := q.Limited; spent != nil {
		add(true, "Limited", "%v by rate, %v by concurrency, %v by keys", roughly(spent.Rate), roughly(spent.Concurrency), roughly(spent.Keys))
	}
	add(q.Stats.Repeats+q.IDs > 0, "Repeats", "%d dropped, %d ids remembered", q.Stats.Repeats, q.IDs)
	if q.Keys != nil {
		add(true, "Keys", "%d with messages out or waiting, %d waiting for a retry", q.Keys.Keys, q.Keys.InRetry)
		add(q.TopKeys == nil, "Top keys", "not shown without the right to read the queue")
	}
	return rows
}

func (q queueDetail) settingRows() (rows []row) {
	for _, s := range append(q.Effective, q.Defaults...) {
		if s.Name != "queue-type" {
			rows = append(rows, row{"Setting", fmt.Sprintf("%s (%s)", spell(object{s.Name: s.Value}), s.Source)})
		}
	}
	for _, s := range q.Ignored {
		rows = append(rows, row{"Ignored", fmt.Sprintf("%s (%s): %s", spell(object{s.Name: s.Value}), s.Source, s.Reason)})
	}
	return rows
}

// keyRows puts keys in quotes, so that none passes for the row of the messages without a key.
func (q queueDetail) keyRows() []row {
	rows := []row{{"KEY", "READY", "UNACKED", "DELAYED", "WAITS-FOR"}}
	for _, k := range q.TopKeys {
		name := strconv.Quote(k.Key)
		if k.Key == "" {
			name = "(none)"
		}
		rows = append(rows, row{name, k.Ready, k.Unacked, k.Delayed, cmp.Or(waitsInWords[k.WaitsFor], k.WaitsFor)})
	}
	return rows
}
