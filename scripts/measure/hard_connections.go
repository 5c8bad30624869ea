//go:build linux

package main

// These hard clients misuse connections: they stop halfway, fail again and again, or all come at once.

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/front/amqp/wire"
	"github.com/cairnmq/cairnmq/internal/front/mqtt/packet"
	"github.com/cairnmq/cairnmq/internal/tool/bench"
)

const (
	halfSenders, largestMessage = 2000, 16 << 20
	// atOnce is how many hard clients of a kind are busy at a time.
	atOnce = 16
	users  = 500
)

// leaveHalfOpen connects to each listener, and falls silent within the handshake.
func leaveHalfOpen(ctx context.Context, b *broker) (string, error) {
	const each = 3000
	var conns []net.Conn
	for address, opening := range map[string]string{b.amqpAddress: wire.ProtocolHeader, b.mqttAddress: "\x10\xff\x7f", b.httpAddress: "GET / HT"} {
		for range each {
			conn, err := net.Dial("tcp", address)
			if err != nil {
				return "", err
			}
			context.AfterFunc(ctx, func() { _ = conn.Close() })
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
	return fmt.Sprintf("All %d were closed within %v", len(conns), time.Since(start).Round(time.Second)), nil
}

// halfSender is a client of either protocol.
type halfSender interface {
	Socket() net.Conn
	Listen(time.Duration) error
}

// sendHalves has each client send the start of a message and fall silent.
func sendHalves(ctx context.Context, dial func(i int) (halfSender, error), half []byte) (string, error) {
	senders := make([]halfSender, halfSenders)
	_, err := inParallel(halfSenders, atOnce, func(i int) (err error) {
		senders[i], err = dial(i)
		if err == nil {
			_ = senders[i].Socket().SetWriteDeadline(time.Now().Add(10 * time.Second))
			_, _ = senders[i].Socket().Write(half) // the broker may close it meanwhile
		}
		return err
	})
	if err := errors.Join(err, sleep(ctx, aftermath)); err != nil {
		return "", err
	}
	closed, reason := 0, ""
	for _, sender := range senders {
		if err := sender.Listen(time.Millisecond); err != nil {
			closed++
			if refusal, told := errors.AsType[*bench.Refusal](err); told {
				reason = fmt.Sprintf(": %d %s", refusal.Code, refusal.Text)
			}
		}
	}
	return fmt.Sprintf("%d of %d were closed%s", closed, halfSenders, reason), nil
}

// sendHalvesOverAMQP stops after so many bytes, in the middle of a frame.
func sendHalvesOverAMQP(bytes int) hardRun {
	return func(ctx context.Context, b *broker) (string, error) {
		c, err := b.amqp.Dial(ctx)
		if err != nil {
			return "", err
		}
		half := c.Frames(toQueue("nowhere", make([]byte, largestMessage)))[:bytes]
		return sendHalves(ctx, func(int) (halfSender, error) { return b.amqp.Dial(ctx) }, half)
	}
}

func sendHalvesOverMQTT(ctx context.Context, b *broker) (string, error) {
	start := packet.Outgoing{Topic: []byte("nowhere"), PayloadSize: largestMessage - 1<<10}
	return sendHalves(ctx, func(i int) (halfSender, error) {
		return b.mqtt.DialMQTT(ctx, fmt.Sprint("half-", i), bench.CleanSession)
	}, append(start.AppendTo(nil), make([]byte, largestMessage/2)...))
}

// neverCommit has some clients publish empty messages, and some large ones, until each is refused.
func neverCommit(ctx context.Context, b *broker) (string, error) {
	const queue, bytesPerRoundTrip = "uncommitted", 1 << 20
	var last atomic.Pointer[bench.Refusal]
	_, err := inParallel(atOnce, atOnce, func(i int) error {
		c, err := b.amqp.Dial(ctx)
		if err != nil {
			return err
		}
		defer c.Close()
		c.DeclareQueue(queue)
		c.BeginTransaction()
		m := bench.Message{Key: queue, Body: make([]byte, i%4*16<<10)}
		for err == nil {
			for range bytesPerRoundTrip / (len(m.Body) + 100) {
				c.Publish(m)
			}
			_, err = c.Ready(queue)
		}
		if refusal, refused := errors.AsType[*bench.Refusal](err); refused && refusedAtLimit(err) {
			last.Store(refusal)
			return nil
		}
		return err
	})
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("All were refused, the last with %d %s", last.Load().Code, last.Load().Text), nil
}

func churn(ctx context.Context, b *broker) (string, error) {
	start := time.Now()
	done, err := inParallel(10_000, atOnce, func(int) error { return b.comeAndGo(ctx) })
	return fmt.Sprintf("%d came and went, %.0f/s", done, float64(done)/time.Since(start).Seconds()), err
}

// failWhileLogIsFull makes the broker log far more than a pipe holds, while nobody reads its log.
func failWhileLogIsFull(ctx context.Context, b *broker) (string, error) {
	const failures, notFound = 1000, 404
	// A login is logged too, so all connect first: the lines that meet the full pipe must be those of publishes.
	clients := make([]*bench.Client, failures)
	_, err := inParallel(failures, 1, func(i int) (err error) {
		clients[i], err = b.amqp.Dial(ctx)
		return err
	})
	if err != nil {
		return "", err
	}
	b.logReading.Lock()
	context.AfterFunc(ctx, b.logReading.Unlock)
	done, err := inParallel(failures, 1, func(i int) error {
		c := clients[i]
		c.Confirm()
		c.Publish(bench.Message{Exchange: fmt.Sprint(strings.Repeat("missing", 30), i)})
		err := c.Wait()
		if refusal, refused := errors.AsType[*bench.Refusal](err); refused && refusal.Code == notFound {
			return nil
		}
		return errors.Join(errors.New("a publish to a missing exchange did not get 404"), err)
	})
	return fmt.Sprint(done, " publishes got 404"), err
}

func userName(i int) string { return fmt.Sprint("user-", i) }

func permission(user, pattern string) object {
	return object{"user": user, "vhost": "/", "configure": pattern, "write": pattern, "read": pattern}
}

// addUsers imports them already hashed, so the broker has seen none of the passwords, as after a restart.
// Each user's password is its name.
func addUsers(ctx context.Context, b *broker) error {
	accounts, permissions := make([]object, users), make([]object, users)
	_, _ = inParallel(users, runtime.NumCPU(), func(i int) error {
		password := access.NewPassword(userName(i))
		accounts[i] = object{
			"name": userName(i), "tags": []string{},
			"hashing_algorithm": password.Algorithm, "password_hash": base64.StdEncoding.EncodeToString([]byte(password.Hash)),
		}
		permissions[i] = permission(userName(i), ".*")
		return nil
	})
	return b.importDefinitions(ctx, object{"users": accounts, "permissions": permissions})
}

// logInAtOnce fails unless every user gets in at the first try.
func logInAtOnce(ctx context.Context, b *broker) (string, error) {
	start, failures := time.Now(), make(chan error, users)
	_, _ = inParallel(users, users, func(i int) error {
		if _, err := b.amqp.As(userName(i), userName(i)).Dial(ctx); err != nil {
			failures <- err
		}
		return nil
	})
	refused := len(failures)
	outcome := fmt.Sprintf("%d of %d logged in within %v", users-refused, users, time.Since(start).Round(100*time.Millisecond))
	if refused > 0 {
		return outcome, fmt.Errorf("%d correct logins failed, such as: %w", refused, <-failures)
	}
	return outcome, nil
}
