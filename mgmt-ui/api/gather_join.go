package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"math"
	"reflect"
	"slices"

	"github.com/cairnmq/cairnmq/internal/base/fault"
)

// This file puts together the parts that are read whole. gather.go fetches them.

func (p part) decode(body io.Reader, into any) error {
	if err := json.NewDecoder(body).Decode(into); err != nil {
		return fault.Unavailable.Errorf("shard %d has not finished its answer: %v", p.shard, err)
	}
	return nil
}

// joinArrays is for the few short lists that take no paging. It drops repeats, and their text puts them in order.
func (c *call) joinArrays() ([]rawItem, error) {
	all := []rawItem{}
	for _, p := range c.parts {
		items, err := c.readItems(p)
		if err != nil {
			return nil, err
		}
		all = append(all, items...)
	}
	slices.SortFunc(all, func(a, b rawItem) int { return bytes.Compare(a, b) })
	return slices.CompactFunc(all, func(a, b rawItem) bool { return bytes.Equal(a, b) }), nil
}

func (c *call) readItems(p part) (items []rawItem, _ error) {
	text, err := c.readPartWhole(p)
	err = cmp.Or(err, p.decode(bytes.NewReader(text), &items))
	return items, err
}

// readPartWhole reserves memory for the text, and as much again for what is made of it.
func (c *call) readPartWhole(p part) ([]byte, error) {
	text, err := c.readAll(p.Body, p.ContentLength)
	if _, isRefusal := errors.AsType[refusal](err); err != nil && !isRefusal {
		return nil, fault.Unavailable.Errorf("shard %d has not finished its answer: %v", p.shard, err)
	}
	return text, cmp.Or(err, c.reserve(int64(len(text))))
}

// rawItem is a piece of a shard's answer.
type rawItem []byte

func (r *rawItem) UnmarshalJSON(text []byte) error {
	*r = bytes.Clone(text)
	return nil
}

func (r rawItem) writeJSON(w *jsonWriter, wanted columns) {
	if wanted == nil {
		w.raw(string(r))
		return
	}
	var value any
	decoder := json.NewDecoder(bytes.NewReader(r))
	decoder.UseNumber()
	w.err = cmp.Or(w.err, decoder.Decode(&value))
	w.write(reflect.ValueOf(&value), wanted)
}

// joinedExport has the catalog as one shard exports it, and in place of that shard's objects those of all.
type joinedExport struct {
	definitions
	Parameters []rawItem `json:"parameters"`
	Policies   []rawItem `json:"policies"`
	Queues     []rawItem `json:"queues"`
	Exchanges  []rawItem `json:"exchanges"`
	Bindings   []rawItem `json:"bindings"`
}

func (c *call) joinExports() (joinedExport, error) {
	all := joinedExport{Parameters: []rawItem{}, Policies: []rawItem{}, Queues: []rawItem{}, Exchanges: []rawItem{}, Bindings: []rawItem{}}
	all.RabbitVersion, all.product = rabbitMQVersion, c.product()
	all.setCatalog(c.broker.Accounts())
	for _, p := range c.parts {
		var its struct{ Parameters, Policies, Queues, Exchanges, Bindings []rawItem }
		text, err := c.readPartWhole(p)
		if err := cmp.Or(err, p.decode(bytes.NewReader(text), &its)); err != nil {
			return all, err
		}
		all.Parameters, all.Policies = append(all.Parameters, its.Parameters...), append(all.Policies, its.Policies...)
		all.Queues, all.Exchanges = append(all.Queues, its.Queues...), append(all.Exchanges, its.Exchanges...)
		all.Bindings = append(all.Bindings, its.Bindings...)
	}
	c.offerDownload()
	return all, nil
}

func (c *call) addUpOverviews() (sum overview, _ error) {
	for i, p := range c.parts {
		var its overview
		if err := p.decode(io.LimitReader(p.Body, maxSmallPart), &its); err != nil {
			return sum, err
		}
		if i == 0 {
			sum = its
			continue
		}
		addUp(reflect.ValueOf(&sum.QueueTotals).Elem(), reflect.ValueOf(its.QueueTotals))
		addUp(reflect.ValueOf(&sum.Stats).Elem(), reflect.ValueOf(its.Stats))
		addUp(reflect.ValueOf(&sum.Objects).Elem(), reflect.ValueOf(its.Objects))
	}
	return sum, nil
}

// addUp adds each count and rate of a struct to that of another of its type.
func addUp(sum, more reflect.Value) {
	switch {
	case sum.Type() == reflect.TypeFor[details]():
		sum.Addr().Interface().(*details).add(more.Interface().(details))
	case sum.CanInt():
		sum.SetInt(sum.Int() + more.Int())
	default:
		for i := range sum.NumField() {
			addUp(sum.Field(i), more.Field(i))
		}
	}
}

// add pairs the samples by their age, since each shard takes its own. One whose leader is new has fewer.
func (d *details) add(more details) {
	if len(more.Samples) > len(d.Samples) {
		*d, more = more, *d
	}
	d.Rate = math.Round((d.Rate+more.Rate)*10) / 10
	for i, s := range more.Samples {
		d.Samples[i].Sample += s.Sample
	}
	if more.Avg != nil {
		*d.Avg, *d.AvgRate = *d.Avg+*more.Avg, *d.AvgRate+*more.AvgRate
	}
}
