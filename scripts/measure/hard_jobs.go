//go:build linux

package main

// These hard clients give a queue more keys or ids than it can remember, or have it forget many at once.

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/tool/bench"
)

const (
	// endlessKeys would take the whole of the memory limit at 90 bytes each.
	endlessKeys = 3_000_000
	parkedKeys  = 100_000
	// messagesOfParkedKey is more than a key keeps in memory.
	messagesOfParkedKey = 12
)

// sendEndlessKeys gives each key a backlog, so that a fair queue has a reason to remember it.
func sendEndlessKeys(ctx context.Context, b *broker) (string, error) {
	const messagesEach, served = 2, 10 * jobsAtOnce
	c, err := b.openJobs(ctx, len(tinyBody), fairKeys)
	if err != nil {
		return "", err
	}
	if err := c.sendAll(0, endlessKeys*messagesEach, func(n int) message.Properties { return ofKey(customer(n / messagesEach)) }); err != nil {
		return "", err
	}
	outcome := fmt.Sprintf("%d keys have messages", endlessKeys)
	c.work(jobsAtOnce)
	for range served {
		tag, _, err := c.ReceiveNumber()
		if err != nil {
			return outcome, err
		}
		c.Ack(tag)
	}
	return outcome, c.Wait()
}

// failEndlessKeys goes on until the queue starts no new key.
func failEndlessKeys(ctx context.Context, b *broker) (string, error) {
	c, err := b.openJobs(ctx, len(tinyBody), append(longRetry, oneAtATime)...)
	if err != nil {
		return "", err
	}
	c.work(jobsAtOnce)
	for sent := 0; ; sent += jobsAtOnce {
		if err := c.sendAll(sent, sent+jobsAtOnce, func(n int) message.Properties { return ofKey(customer(n)) }); err != nil {
			return "", err
		}
		for n := sent; n < sent+jobsAtOnce; n++ {
			delivered, err := c.HasDelivery(holdTime)
			if err != nil {
				return "", err
			}
			if !delivered {
				return fmt.Sprintf("%d keys wait for a retry, and no more were started", n), c.wantReady(sent + jobsAtOnce - n)
			}
			tag, err := c.want(n)
			if err != nil {
				return "", err
			}
			c.Requeue(tag)
		}
	}
}

// sendEndlessIDs goes on until the queue refuses, and then wants it still to know the first.
func sendEndlessIDs(ctx context.Context, b *broker) (string, error) {
	c, err := b.openJobs(ctx, len(tinyBody), longWindow)
	if err != nil {
		return "", err
	}
	var sent int
	for ; c.Nacked() == 0; sent += jobsAtOnce {
		if _, err := inBatches(c.Client, jobsAtOnce, jobsAtOnce, func(i int) { c.send(sent+i, withID(sent+i)) }); err != nil {
			return orRefusal(fmt.Sprint(sent, " ids were taken"), err)
		}
	}
	nacked := c.Nacked()
	outcome := fmt.Sprintf("%d ids were taken, and then messages were nacked", sent-nacked)
	c.send(0, withID(0))
	err = c.wantReady(sent - nacked)
	if err == nil && c.Nacked() > nacked {
		err = errors.New("a repeat was nacked")
	}
	return outcome, err
}

// sendLongKeys leaves each key with one message out and one waiting. The keys differ only at their ends.
func sendLongKeys(ctx context.Context, b *broker) (string, error) {
	const keys, length, atOnce = 3000, 100_000, 10
	c, err := b.openJobs(ctx, len(tinyBody), oneAtATime)
	if err != nil {
		return "", err
	}
	c.work(0)
	stem := strings.Repeat("k", length)
	if _, err := inBatches(c.Client, 2*keys, atOnce, func(n int) { c.send(n, ofKey(stem+customer(n/2))) }); err != nil {
		return orRefusal("It sent long keys", err)
	}
	for key := range keys {
		if _, err := c.want(2 * key); err != nil {
			return "", err
		}
	}
	return fmt.Sprint(keys, " keys have a message out"), c.wantReady(keys)
}

// parkManyKeys has the first message of each key wait for a retry, and the others behind it.
func parkManyKeys(ctx context.Context, b *broker) error {
	c, err := b.openJobs(ctx, len(tinyBody), append(longRetry, oneAtATime)...)
	if err != nil {
		return err
	}
	defer c.Close()
	c.work(jobsAtOnce)
	for first := 0; first < parkedKeys; first += jobsAtOnce {
		if err := c.failOncePerKey(first, first+jobsAtOnce); err != nil {
			return err
		}
	}
	const behind = parkedKeys * messagesOfParkedKey
	if err := c.sendAll(0, behind, func(n int) message.Properties { return ofKey(customer(n % parkedKeys)) }); err != nil {
		return err
	}
	// A new key is served only when all that is ahead of it has been parked.
	c.send(behind, ofKey(customer(parkedKeys)))
	if served, err := c.HasDelivery(time.Minute); !served {
		return errors.Join(errors.New("a new key was not served: the share for keys may be too small"), err)
	}
	tag, err := c.want(behind)
	c.Ack(tag)
	return errors.Join(err, c.wantReady(behind))
}

// dropParkedKeys wants a key that was blocked to be free afterwards.
func dropParkedKeys(drop func(*bench.Client, string)) hardRun {
	return func(ctx context.Context, b *broker) (string, error) {
		c, err := b.newJobClient(ctx, len(tinyBody))
		if err != nil {
			return "", err
		}
		start := time.Now()
		drop(c.Client, jobQueue)
		c.DeclareQueue(jobQueue, append(longRetry, oneAtATime)...)
		if err := c.wantReady(0); err != nil {
			return "", err
		}
		outcome := fmt.Sprint("Answered after ", time.Since(start).Round(time.Millisecond))
		c.work(1)
		c.send(0, ofKey(customer(0)))
		_, err = c.want(0)
		return outcome, errors.Join(err, sleep(ctx, holdTime))
	}
}
