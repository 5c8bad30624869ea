package api

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"
)

// charts is the samples that a client asked for: of lengths, and of counts of events.
type charts struct{ lengths, events span }

// span is in rounds of the sampler. The zero span has no samples.
type span struct{ age, step int }

func (c *call) charts() (charts, error) {
	lengths, lengthsErr := c.span("lengths")
	events, eventsErr := c.span("msg_rates")
	return charts{lengths, events}, cmp.Or(lengthsErr, eventsErr)
}

func (c *call) span(prefix string) (span, error) {
	const period = int(samplePeriod / time.Second)
	age, ageErr := c.number(prefix+"_age", 0, 1, math.MaxInt32)
	step, stepErr := c.number(prefix+"_incr", period, 1, math.MaxInt32)
	if age == 0 {
		return span{}, ageErr
	}
	if age/period > roundsKept {
		c.remark(fmt.Sprintf("%s_age is %d, and samples are kept for %d seconds", prefix, age, roundsKept*period))
	}
	return span{min(age/period, roundsKept), max(step/period, 1)}, stepErr
}

// samples returns how many one object can have in all its charts, not counting the chart of what streams keep.
func (c charts) samples() int {
	return c.lengths.samples()*int(inStreams) + c.events.samples()*int(measures-flowIn)
}

func (s span) samples() int {
	if s == (span{}) {
		return 0
	}
	return s.age/s.step + 1
}

// remarkOnSamples tells a client that asks for samples which a route does not have.
func (c *call) remarkOnSamples(r route) {
	for _, parameter := range []string{"lengths_age", "msg_rates_age", "data_rates_age", "node_stats_age"} {
		if c.query.Has(parameter) && !slices.Contains(r.parameters, parameter) {
			c.remark("ignored " + parameter + ": only the lengths and message rates of queues, vhosts and the overview have samples")
		}
	}
}

// trend is live numbers, with what the sampler knows of their past.
type trend struct {
	now, lastChange reading
	period          time.Duration
	charts          charts
	// past has a reading for each of times, newest first.
	past  []reading
	times []time.Time
}

type details struct {
	Rate    float64  `json:"rate"`
	Samples []sample `json:"samples,omitempty"`
	Avg     *float64 `json:"avg,omitempty"`
	AvgRate *float64 `json:"avg_rate,omitempty"`
}

type sample struct {
	Sample    int64 `json:"sample"`
	Timestamp int64 `json:"timestamp"`
}

func perSecond(change int64, in time.Duration) float64 {
	if in <= 0 {
		return 0
	}
	return math.Round(float64(change)/in.Seconds()*10) / 10
}

func (t *trend) details(m measure) details {
	d, wanted := details{Rate: perSecond(t.lastChange[m], t.period)}, t.charts.lengths
	if m.countsEvents() {
		// A count falls when a new exchange or channel takes the name of an old one.
		d.Rate, wanted = max(d.Rate, 0), t.charts.events
	}
	if wanted == (span{}) {
		return d
	}
	sum, oldest := 0.0, 0
	for age := 0; age <= wanted.age && age < len(t.past); age += wanted.step {
		d.Samples = append(d.Samples, sample{t.past[age][m], t.times[age].UnixMilli()})
		sum, oldest = sum+float64(t.past[age][m]), age
	}
	d.Avg = new(sum / float64(len(d.Samples)))
	d.AvgRate = new(perSecond(t.past[0][m]-t.past[oldest][m], t.times[0].Sub(t.times[oldest])))
	return d
}

type lengths struct {
	Messages        int64   `json:"messages"`
	MessagesDetails details `json:"messages_details"`
	Ready           int64   `json:"messages_ready"`
	ReadyDetails    details `json:"messages_ready_details"`
	Unacked         int64   `json:"messages_unacknowledged"`
	UnackedDetails  details `json:"messages_unacknowledged_details"`
	Delayed         int64   `json:"messages_delayed"`
}

func (t *trend) lengths() lengths {
	return lengths{
		t.now[messages], t.details(messages), t.now[ready], t.details(ready), t.now[unacked], t.details(unacked),
		t.now[messages] - t.now[ready] - t.now[unacked],
	}
}

type channelStats struct {
	Publish           int64   `json:"publish"`
	PublishDetails    details `json:"publish_details"`
	DeliverGet        int64   `json:"deliver_get"`
	DeliverGetDetails details `json:"deliver_get_details"`
}

func (t *trend) channelStats() channelStats {
	return channelStats{t.now[flowIn], t.details(flowIn), t.now[flowOut], t.details(flowOut)}
}

type queueStats struct {
	channelStats
	Deliver             int64   `json:"deliver"`
	DeliverDetails      details `json:"deliver_details"`
	DeliverNoAck        int64   `json:"deliver_no_ack"`
	DeliverNoAckDetails details `json:"deliver_no_ack_details"`
	Get                 int64   `json:"get"`
	GetDetails          details `json:"get_details"`
	GetNoAck            int64   `json:"get_no_ack"`
	GetNoAckDetails     details `json:"get_no_ack_details"`
	GetEmpty            int64   `json:"get_empty"`
	GetEmptyDetails     details `json:"get_empty_details"`
	Redeliver           int64   `json:"redeliver"`
	RedeliverDetails    details `json:"redeliver_details"`
	Ack                 int64   `json:"ack"`
	AckDetails          details `json:"ack_details"`
	DeadLetter          int64   `json:"dead_letter"`
	DeadLetterDetails   details `json:"dead_letter_details"`
	DropRepeat          int64   `json:"drop_repeat"`
	DropRepeatDetails   details `json:"drop_repeat_details"`
}

func (t *trend) queueStats() queueStats {
	return queueStats{
		t.channelStats(), t.now[delivered], t.details(delivered), t.now[deliveredNoAck], t.details(deliveredNoAck),
		t.now[got], t.details(got), t.now[gotNoAck], t.details(gotNoAck), t.now[gotEmpty], t.details(gotEmpty),
		t.now[redelivered], t.details(redelivered), t.now[acked], t.details(acked), t.now[deadLettered], t.details(deadLettered),
		t.now[droppedRepeats], t.details(droppedRepeats),
	}
}

type vhostStats struct {
	queueStats
	Confirm                 int64   `json:"confirm"`
	ConfirmDetails          details `json:"confirm_details"`
	DropUnroutable          int64   `json:"drop_unroutable"`
	DropUnroutableDetails   details `json:"drop_unroutable_details"`
	ReturnUnroutable        int64   `json:"return_unroutable"`
	ReturnUnroutableDetails details `json:"return_unroutable_details"`
}

func (t *trend) vhostStats() vhostStats {
	return vhostStats{
		t.queueStats(), t.now[confirmed], t.details(confirmed),
		t.now[droppedUnroutable], t.details(droppedUnroutable), t.now[returnedUnroutable], t.details(returnedUnroutable),
	}
}
