//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/front/amqp/wire"
	"github.com/cairnmq/cairnmq/internal/front/mqtt/packet"
)

const (
	endless = math.MaxInt

	fillBytesPerSecond = 50 << 20

	halfSenders, largestMessage = 2000, 16 << 20
	// atOnce is how many hard clients of a kind are busy at a time.
	atOnce = 16
)

// inParallel does a job so many times, or until it fails.
func inParallel(count int, job func(i int) error) (done int64, _ error) {
	var next, finished atomic.Int64
	var working sync.WaitGroup
	var failure atomic.Pointer[error]
	for range atOnce {
		working.Go(func() {
			for i := int(next.Add(1)) - 1; i < count && failure.Load() == nil; i = int(next.Add(1)) - 1 {
				if err := job(i); err != nil {
					failure.CompareAndSwap(nil, &err)
					return
				}
				finished.Add(1)
			}
		})
	}
	if working.Wait(); failure.Load() != nil {
		return finished.Load(), *failure.Load()
	}
	return finished.Load(), nil
}

func keepOpen(ctx context.Context, conn io.Closer) {
	context.AfterFunc(ctx, func() { _ = conn.Close() })
}

// consumeRaw starts a consumer without a prefetch limit.
func (b *broker) consumeRaw(ctx context.Context, queue string) (net.Conn, error) {
	conn, err := b.dialRaw()
	if err == nil {
		keepOpen(ctx, conn)
		_, err = conn.Write(wire.Begin(nil, 1, wire.BasicConsume).Short(0).ShortString(queue).ShortString("").Bits().Table(message.Table{}).End())
	}
	return conn, err
}

// awaitSteadyQueue returns how many messages are ready, once that has stopped changing.
func (b *broker) awaitSteadyQueue(ctx context.Context, queue string) (ready int, _ error) {
	_, channel, err := b.open()
	for before := -1; err == nil && ready != before; {
		var status amqp.Queue
		if err = sleep(ctx, time.Second); err == nil {
			status, err = channel.QueueDeclarePassive(queue, true, false, false, false, nil)
		}
		before, ready = ready, status.Messages
	}
	return ready, err
}

func appendPublish(dst []byte, queue string, size int) []byte {
	dst = wire.Begin(dst, 1, wire.BasicPublish).Short(0).ShortString("").ShortString(queue).Bits().End()
	return wire.AppendContentHeader(dst, 1, message.Properties{}.WithPersistence().Encoded(), size)
}

// fillGently queues thousands of messages at a pace that leaves the bystander's figure to what follows.
func (b *broker) fillGently(ctx context.Context, queue string, thousands, size int) error {
	conn, err := b.dialRaw()
	if err != nil {
		return err
	}
	keepOpen(ctx, conn)
	thousand := bytes.Repeat(wire.AppendBody(appendPublish(nil, queue, size), 1, make([]byte, size), frameMax), 1000)
	err = b.withQueue(queue, func(*amqp.Channel) error { return nil })
	for ; thousands > 0 && err == nil; thousands-- {
		_, err = conn.Write(thousand)
		time.Sleep(time.Duration(len(thousand)) * time.Second / fillBytesPerSecond)
	}
	return err
}

func neverRead(ctx context.Context, b *broker) (string, error) {
	const queue, consumers, thousands = "unread", 50, 400
	for range consumers {
		if err := b.withQueue(queue, func(*amqp.Channel) error {
			_, err := b.consumeRaw(ctx, queue)
			return err
		}); err != nil {
			return "", err
		}
	}
	if err := b.fillGently(ctx, queue, thousands, 1024); err != nil {
		return "", err
	}
	ready, err := b.awaitSteadyQueue(ctx, queue)
	return fmt.Sprintf("%d consumers were passed over, with %d of %d messages left", consumers, ready, thousands*1000), err
}

func neverAck(ctx context.Context, b *broker) (string, error) {
	const queue, thousands = "unacked", 5000
	if err := b.fillGently(ctx, queue, thousands, 10); err != nil {
		return "", err
	}
	conn, err := b.consumeRaw(ctx, queue)
	if err != nil {
		return "", err
	}
	go func() { _, _ = io.Copy(io.Discard, conn) }()
	ready, err := b.awaitSteadyQueue(ctx, queue)
	return fmt.Sprintf("it was given %d of %d messages, and hung up", thousands*1000-ready, thousands*1000), errors.Join(err, conn.Close())
}

// leaveHalfOpen connects to each listener, and falls silent within the handshake.
func leaveHalfOpen(ctx context.Context, b *broker) (string, error) {
	const each = 3000
	var conns []net.Conn
	for address, opening := range map[string]string{b.amqpAddress: wire.ProtocolHeader, b.mqttAddress: "\x10\xff\x7f", b.httpURL[len("http://"):]: "GET / HT"} {
		for range each {
			conn, err := net.Dial("tcp", address)
			if err != nil {
				return "", err
			}
			keepOpen(ctx, conn)
			_, _ = io.WriteString(conn, opening) // a failure shows below
			conns = append(conns, conn)
		}
	}
	start := time.Now()
	for _, conn := range conns {
		_ = conn.SetReadDeadline(start.Add(time.Minute))
		if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
			return "", err
		}
	}
	return fmt.Sprintf("all %d were closed within %v", len(conns), time.Since(start).Round(time.Second)), nil
}

// sendHalves has each client send the start of a message and fall silent, and returns their connections.
func sendHalves(ctx context.Context, dial func(i int) (net.Conn, error), half []byte) ([]net.Conn, error) {
	conns := make([]net.Conn, halfSenders)
	_, err := inParallel(halfSenders, func(i int) (err error) {
		if conns[i], err = dial(i); err == nil {
			keepOpen(ctx, conns[i])
			_ = conns[i].SetWriteDeadline(time.Now().Add(10 * time.Second))
			_, _ = conns[i].Write(half) // the broker may close it meanwhile
		}
		return err
	})
	return conns, errors.Join(err, sleep(ctx, aftermath))
}

// sendHalvesOverAMQP stops after so many bytes, in the middle of a frame.
func sendHalvesOverAMQP(bytes int) func(context.Context, *broker) (string, error) {
	return func(ctx context.Context, b *broker) (string, error) {
		half := wire.AppendBody(appendPublish(nil, "nowhere", largestMessage), 1, make([]byte, largestMessage), frameMax)[:bytes]
		conns, err := sendHalves(ctx, func(int) (net.Conn, error) { return b.dialRaw() }, half)
		if err != nil {
			return "", err
		}
		told, last := 0, ""
		for _, conn := range conns {
			if reason := closeReason(conn); reason != "" {
				told, last = told+1, reason
			}
		}
		return fmt.Sprintf("%d of %d were told %q", told, len(conns), last), nil
	}
}

func sendHalvesOverMQTT(ctx context.Context, b *broker) (string, error) {
	half := appendText(binary.AppendUvarint([]byte{byte(packet.TypePublish) << 4}, largestMessage), "nowhere")
	conns, err := sendHalves(ctx, func(i int) (net.Conn, error) {
		return b.dialMQTT(fmt.Sprint("half-", i), true)
	}, append(half, make([]byte, largestMessage/2)...))
	if err != nil {
		return "", err
	}
	closed := 0
	for _, conn := range conns {
		_ = conn.SetReadDeadline(time.Now().Add(time.Millisecond))
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
			closed++
		}
	}
	return fmt.Sprintf("%d of %d were closed", closed, len(conns)), nil
}

// neverCommit has some clients publish empty messages, and some large ones, until each is refused.
func neverCommit(_ context.Context, b *broker) (string, error) {
	var codes sync.Map
	_, err := inParallel(atOnce, func(i int) error {
		return b.withQueue("uncommitted", func(channel *amqp.Channel) error {
			closed, err := channel.NotifyClose(make(chan *amqp.Error, 1)), channel.Tx()
			for body := make([]byte, i%4*16<<10); err == nil; {
				err = channel.Publish("", "uncommitted", false, false, amqp.Publishing{Body: body})
			}
			if refusal := <-closed; refusal != nil {
				codes.Store(refusal.Code, refusal.Reason)
				return nil
			}
			return err
		})
	})
	outcome := "they were told"
	for code, reason := range codes.Range {
		outcome += fmt.Sprintf(" %v %q", code, reason)
	}
	return outcome, err
}

func churn(_ context.Context, b *broker) (string, error) {
	start := time.Now()
	visits, err := inParallel(10_000, func(int) error { return b.visit() })
	return fmt.Sprintf("%d visits, %.0f/s", visits, float64(visits)/time.Since(start).Seconds()), err
}

// define makes so many durable objects, or with endless as many as the broker takes.
func (b *broker) define(count int, object func(channel *amqp.Channel, i int) error) (string, error) {
	channels := make(chan *amqp.Channel, atOnce)
	for range atOnce {
		_, channel, err := b.open()
		if err != nil {
			return "", err
		}
		channels <- channel
	}
	start := time.Now()
	made, err := inParallel(count, func(i int) error {
		channel := <-channels
		err := object(channel, i)
		if err == nil {
			channels <- channel
		}
		return err
	})
	outcome := fmt.Sprintf("%d were made, %.0f/s", made, float64(made)/time.Since(start).Seconds())
	if refusal, refused := errors.AsType[*amqp.Error](err); refused && refusal.Server && count == endless {
		return fmt.Sprintf("%s, and then %d %q", outcome, refusal.Code, refusal.Reason), nil
	}
	return outcome, err
}

func declareQueues(count int) func(context.Context, *broker) (string, error) {
	return func(_ context.Context, b *broker) (string, error) {
		return b.define(count, func(channel *amqp.Channel, i int) error {
			name := fmt.Sprint("queue-", i)
			if _, err := channel.QueueDeclare(name, true, false, false, false, nil); err != nil {
				return err
			}
			return channel.Publish("", name, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: kibibyte})
		})
	}
}

// bindKeys binds one queue by many topics, and then deletes it.
func bindKeys(count int) func(context.Context, *broker) (string, error) {
	return func(_ context.Context, b *broker) (outcome string, _ error) {
		const queue = "bound"
		err := b.withQueue(queue, func(channel *amqp.Channel) (err error) {
			outcome, err = b.define(count, func(channel *amqp.Channel, i int) error {
				return channel.QueueBind(queue, fmt.Sprintf("region%d.device%d.*", i%1000, i), "amq.topic", false, nil)
			})
			if err == nil {
				_, err = channel.QueueDelete(queue, false, false, false)
			}
			return err
		})
		return outcome, err
	}
}
