package bench

import (
	"cmp"
	"fmt"
	"strings"
)

const (
	manyFlows    = 50
	fanoutQueues = 20
	latencyRate  = 5000
)

type scenario struct {
	name    string
	measure func(*run) (Result, error)
	// paced scenarios set their own rate, so brokers are compared by p99.
	paced bool
	// optional scenarios run only when they are named.
	optional bool
	// onStream scenarios use a stream, whatever type of queue the others use.
	onStream bool
	// mqtt scenarios are for a broker with an MQTT URL, and the others for one with an AMQP URL.
	mqtt bool
}

var scenarios = []scenario{
	{name: "transient", measure: separateFlows(1, transient)},
	{name: "durable", measure: separateFlows(1, durable)},
	{name: "durable-small", measure: separateFlows(1, durableSmall)},
	{name: "serial", measure: separateFlows(1, serial)},
	{name: "many", measure: separateFlows(manyFlows, serial)},
	{name: "fanout", measure: measureFanout},
	{name: "topic", measure: measureTopic},
	{name: "fill", measure: filling((*run).backlog)},
	{name: "drain", measure: draining((*run).backlog)},
	{name: "latency", measure: measureLatency, paced: true},
	{name: "delay", measure: measureDelay, paced: true, optional: true},
	{name: "expiry", measure: measureExpiry, paced: true, optional: true},
	{name: "schedule", measure: measureSchedule, optional: true},
	{name: "queues", measure: measureQueues, optional: true},
	{name: "fill-json", measure: filling((*run).backlogOfOrders), optional: true},
	{name: "drain-json", measure: draining((*run).backlogOfOrders), optional: true},
	{name: "fill-queues", measure: filling((*run).backlogOverQueues), optional: true},
	{name: "drain-queues", measure: draining((*run).backlogOverQueues), optional: true},
	{name: "fill-ttl", measure: filling((*run).backlogWithTTLs), optional: true},
	{name: "drain-ttl", measure: draining((*run).backlogWithTTLs), optional: true},
	{name: "headers", measure: measureHeaders, optional: true},
	{name: "large", measure: measureLarge, optional: true},
	{name: "keys", measure: measureKeys, optional: true},
	{name: "deduplicated", measure: measureDeduplicated, optional: true},
	{name: "limit", measure: measureLimit, optional: true},
	{name: "stream-write", measure: measureStreamWrite, optional: true, onStream: true},
	{name: "stream-read", measure: measureStreamRead, optional: true, onStream: true},
	{name: "session", measure: measureSession, mqtt: true},
	{name: "broadcast", measure: measureBroadcast, mqtt: true},
}

func findScenario(name string, broker Broker) (scenario, error) {
	var names []string
	for _, s := range scenarios {
		switch {
		case s.name == name && s.mqtt == broker.mqtt:
			return s, nil
		case s.name == name && s.mqtt:
			return scenario{}, fmt.Errorf("the scenario %q needs an mqtt:// URL", name)
		case s.name == name:
			return scenario{}, fmt.Errorf("the scenario %q needs an amqp:// URL", name)
		case s.mqtt == broker.mqtt:
			names = append(names, s.name)
		}
	}
	return scenario{}, fmt.Errorf("there is no scenario %q: choose from %s", name, strings.Join(names, ", "))
}

// selectScenarios returns the named scenarios or, for no names, those of the broker's protocol that are not optional.
func selectScenarios(names []string, broker Broker) (selected []scenario, err error) {
	for _, s := range scenarios {
		if len(names) == 0 && !s.optional && s.mqtt == broker.mqtt {
			selected = append(selected, s)
		}
	}
	for _, name := range names {
		s, err := findScenario(name, broker)
		if err != nil {
			return nil, err
		}
		selected = append(selected, s)
	}
	return selected, nil
}

// Scenario describes one to a program that runs it by Measure.
type Scenario struct {
	Name string
	MQTT bool
	// Paced says that it sets its own rate, so that only its latency tells brokers apart.
	Paced bool
	// Optional says that a Suite runs it only when it is named.
	Optional bool
}

// Scenarios lists them all.
func Scenarios() (all []Scenario) {
	for _, s := range scenarios {
		all = append(all, Scenario{Name: s.name, MQTT: s.mqtt, Paced: s.paced, Optional: s.optional})
	}
	return all
}

func separateFlows(n int, w workload) func(*run) (Result, error) {
	return func(r *run) (Result, error) {
		w := w
		if w.durable && w.window > 1 {
			w.window = cmp.Or(r.Window, w.window)
		}
		flows := make([]flow, n)
		for i := range flows {
			flows[i] = w.toQueue(r.topology.queue())
		}
		return r.stream(flows...)
	}
}

func measureFanout(r *run) (Result, error) {
	f := flow{workload: durable, exchange: r.topology.exchange("fanout")}
	for range fanoutQueues {
		queue := r.topology.queue()
		r.topology.bind(queue, f.exchange, "")
		f.queues = append(f.queues, queue)
	}
	return r.stream(f)
}

func measureLatency(r *run) (Result, error) {
	return r.stream(durable.toQueue(r.topology.queue()).paced(cmp.Or(r.Rate, latencyRate), r.Duration))
}
