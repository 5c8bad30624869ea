//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/cairnmq/cairnmq/internal/tool/bench"
)

type mqttIdleCommand struct {
	Subscribers int    `default:"10000" help:"How many, each with a clean session and a topic of its own."`
	URL         string `and:"peer" help:"Measure the broker at this mqtt:// URL instead. It should be newly started: one that has been busy has memory to reuse."`
	PID         int    `and:"peer" help:"That broker's process id on this machine."`
}

func (c *mqttIdleCommand) Run(ctx context.Context, l *launcher) error {
	if c.Subscribers < 1 {
		return errors.New("--subscribers must be above zero")
	}
	if c.URL == "" {
		return l.each(ctx, func(ctx context.Context, b *broker) error { return c.measure(ctx, b.mqtt, b.process) })
	}
	peer, err := bench.ParseURL(c.URL)
	if err != nil || !peer.SpeaksMQTT() {
		return errors.New("--url must be mqtt[s]://USER:PASSWORD@HOST:PORT")
	}
	return c.measure(ctx, peer, process(c.PID))
}

func (c *mqttIdleCommand) measure(ctx context.Context, target bench.Broker, p process) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	before, err := p.memory()
	if err != nil {
		return err
	}
	name := fmt.Sprintf("idle%08x", rand.Uint32())
	topic := func(i int) string { return fmt.Sprintf("bench/%s/%d", name, i) }
	clients := make([]*bench.MQTTClient, c.Subscribers)
	for i := range clients {
		clients[i], err = target.DialMQTT(ctx, fmt.Sprint(name, "s", i), bench.CleanSession)
		if err == nil {
			err = clients[i].Subscribe(topic(i), 0)
		}
		if err != nil {
			return err
		}
	}
	after, err := p.memoryAfter(ctx, 2*time.Second)
	if err != nil {
		return err
	}

	// A broker that had let subscribers go would look small, so each must still get a message.
	for i, client := range clients {
		if err := clients[0].Publish(topic(i), 0, []byte(name)); err != nil {
			return err
		}
		got, err := client.Receive()
		if err != nil {
			return fmt.Errorf("subscriber %d got no message: %w", i, err)
		}
		if string(got.Topic) != topic(i) || string(got.Payload) != name {
			return fmt.Errorf("subscriber %d got %q on %q", i, got.Payload, got.Topic)
		}
	}
	fmt.Printf("%.1f KiB for each of %d subscribers (from %d to %d MiB)\n",
		kibibytesEach(before, after, c.Subscribers), c.Subscribers, before.resident>>20, after.resident>>20)
	return nil
}
