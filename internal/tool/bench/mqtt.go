package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
)

const (
	mqttBody             = 100
	sessionWindow        = 1000
	broadcastWindow      = 100
	broadcastSubscribers = 1000

	// MaxWindow is the most for Options.Window: each message in flight needs a packet id of its own.
	MaxWindow = maxPacketID
)

// measureSession sends at QoS 1 to one connected, persistent session.
func measureSession(r *run) (Result, error) {
	return r.publishToSubscribers(1, cmp.Or(r.Window, sessionWindow), 1)
}

// measureBroadcast sends at QoS 0 to many subscribers.
func measureBroadcast(r *run) (Result, error) {
	return r.publishToSubscribers(0, cmp.Or(r.Window, broadcastWindow), cmp.Or(r.Scale, broadcastSubscribers))
}

func (r *run) publishToSubscribers(qos byte, window, subscribers uint64) (_ Result, err error) {
	name := fmt.Sprintf("bench%08x", rand.Uint32()) // a broker need accept only letters and digits in a client id
	f := &mqttFlow{
		qos: qos, window: window, topic: []byte("bench/" + name),
		payload: newPayload(mqttBody, rand.Uint64()), roomMade: make(chan struct{}, 1),
	}
	kind := CleanSession
	if qos > 0 {
		kind = PersistentSession
	}
	for i := range subscribers {
		id := fmt.Sprint(name, "s", i)
		c, dialErr := r.dialMQTT(r.ctx, id, kind)
		if dialErr != nil {
			return Result{}, dialErr
		}
		if kind == PersistentSession {
			defer func() { err = errors.Join(err, r.discardSession(id)) }()
		}
		defer c.Close()
		if err := c.Subscribe(string(f.topic), qos); err != nil {
			return Result{}, err
		}
		f.subscribers = append(f.subscribers, &subscriber{MQTTClient: c, verifier: verifier{payload: f.payload, stride: 1}})
		r.progress.update("%s subscribed", grouped(i+1))
	}
	f.publisher, err = r.dialMQTT(r.ctx, name, CleanSession)
	if err != nil {
		return Result{}, err
	}
	defer f.publisher.Close()
	return r.driveMQTT(f)
}

func (r *run) dialMQTT(ctx context.Context, clientID string, kind SessionKind) (*MQTTClient, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, stallTimeout, errSilent)
	defer cancel()
	return r.broker.dialMQTT(ctx, clientID, kind)
}

// discardSession ends a persistent session in the only way that MQTT 3.1.1 has: a clean one takes its place.
func (r *run) discardSession(clientID string) error {
	c, err := r.dialMQTT(context.WithoutCancel(r.ctx), clientID, CleanSession)
	if err != nil {
		return fmt.Errorf("the session of %s may be left: %w", clientID, err)
	}
	c.Close()
	return nil
}

func (r *run) driveMQTT(f *mqttFlow) (Result, error) {
	var workers []worker
	for _, s := range f.subscribers {
		workers = append(workers, worker{&s.link, []task{f.listen(s)}})
	}
	publish := func(ctx context.Context) error { return f.publish(ctx, r.Duration) }
	workers = append(workers, worker{&f.publisher.link, []task{f.readAcks, publish}})

	stopWatch, start := r.watch(), clock()
	err := drive(r.ctx, workers, f.status, r.progress)
	stopWatch()

	var latency histogram
	end := start
	for _, s := range f.subscribers {
		latency.merge(&s.latency)
		end = max(end, s.lastAt)
	}
	// QoS 0 allows a broker to drop messages, so there a loss is a figure and not a failure.
	allowedLoss := errors.Is(err, errStalled) && f.qos == 0 && latency.count > 0
	if err != nil && !allowedLoss {
		return Result{}, err
	}
	return Result{
		Rate:     perSecond(latency.count, end-start),
		Latency:  latency.percentiles(),
		Messages: latency.count,
		Lost:     f.sent.Load()*uint64(len(f.subscribers)) - latency.count,
	}, nil
}
