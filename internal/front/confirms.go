package front

// This file answers publishers in order, and only when their messages are safe.
//
// The broker says of each publish which commit will hold it, or that it needs none, as a transient message does.
// The answer must wait for that commit. It must also wait for the answers before it: AMQP's ack may stand for
// all earlier numbers, and MQTT requires the order. Meanwhile the reader has to go on, or a commit would hold one message.
//
//	reader:     Add, Add, Add ... Burst.End
//	                 gathered --------> submitted --------> outbox
//	after the commit:                            Committed
//
// The reader gathers a burst's answers without a lock, and submits them together once the gate is free. Whoever then
// finds the first ones committed sends them: the reader if they need no wait, and else the goroutine that tells of the commit.

import (
	"slices"

	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front/socket"
)

// keptAnswers is how much room for answers is kept while none waits.
const keptAnswers = 1024

// Confirms holds the answers, of a protocol's own type, that wait for commits.
// Only the connection's reader may call Add and Last.
type Confirms[A any] struct {
	broker *broker.Broker
	burst  *Burst
	out    *socket.Outbox
	send   func(ready []A)

	gathered answers[A]
	// awaited is the latest commit that it has asked to hear of.
	awaited broker.Ticket

	// The outbox's lock guards these.
	submitted answers[A]
	finished  bool
}

// answers has the commit of each answer at the same index. Invariant: commits never fall,
// since an answer that follows another has to wait for the other's commit too.
type answers[A any] struct {
	list    []A
	commits []broker.Ticket
}

func (a *answers[A]) latest() (commit broker.Ticket) {
	if n := len(a.commits); n > 0 {
		return a.commits[n-1]
	}
	return commit
}

func (a *answers[A]) add(commit broker.Ticket, answer A) {
	a.list, a.commits = append(a.list, answer), append(a.commits, commit.Max(a.latest()))
}

func (a *answers[A]) dropFirst(n int) {
	if n == len(a.list) && cap(a.list) > keptAnswers && n < keptAnswers/4 {
		*a = answers[A]{}
		return
	}
	a.list, a.commits = slices.Delete(a.list, 0, n), slices.Delete(a.commits, 0, n)
}

// Init makes it ready. The function appends answers to the outbox, which is locked, and must not keep the slice.
func (c *Confirms[A]) Init(b *broker.Broker, burst *Burst, out *socket.Outbox, sendLocked func(ready []A)) {
	c.broker, c.burst, c.out, c.send = b, burst, out, sendLocked
}

// Add has an answer sent after a commit, and after all that were added before it.
func (c *Confirms[A]) Add(commit broker.Ticket, answer A) {
	if len(c.gathered.list) == 0 {
		c.burst.confirming = append(c.burst.confirming, c)
	}
	c.gathered.add(commit, answer)
}

// Last returns the burst's last answer if that waits for the given commit anyway, or else nil.
// A protocol whose answers can stand for several publishes may change it, in place of adding one.
func (c *Confirms[A]) Last(commit broker.Ticket) *A {
	n := len(c.gathered.list)
	if n == 0 || c.gathered.latest().Before(commit) {
		return nil
	}
	return &c.gathered.list[n-1]
}

// WaitingLocked returns the submitted answers that have not been sent. The outbox must be locked.
func (c *Confirms[A]) WaitingLocked() []A { return c.submitted.list }

func (c *Confirms[A]) submit() {
	latest := c.gathered.latest()
	c.out.Lock()
	if !c.finished {
		for i, answer := range c.gathered.list {
			c.submitted.add(c.gathered.commits[i], answer)
		}
		c.sendReadyLocked()
	}
	c.out.Unlock()
	c.gathered.dropFirst(len(c.gathered.list))
	if c.awaited.Before(latest) {
		c.awaited = latest
		c.broker.Notify(latest, c)
	}
}

// Committed is for the broker, which calls it after a commit that was asked for.
func (c *Confirms[A]) Committed() {
	c.out.Lock()
	c.sendReadyLocked()
	c.out.Unlock()
	c.out.Flush()
}

func (c *Confirms[A]) sendReadyLocked() {
	ready := 0
	for ready < len(c.submitted.list) && c.broker.Committed(c.submitted.commits[ready]) {
		ready++
	}
	if ready > 0 {
		c.send(c.submitted.list[:ready])
		c.submitted.dropFirst(ready)
	}
}

// Finish waits for the commits of all that has been submitted, and appends those answers, so that a publisher
// which is being closed need not send its messages again. Nothing is sent afterwards. Any goroutine may call it.
func (c *Confirms[A]) Finish() {
	c.out.Lock()
	latest := c.submitted.latest()
	c.out.Unlock()
	_ = c.broker.Wait(latest) // if the store has failed, what it has not committed gets no answer
	c.out.Lock()
	defer c.out.Unlock()
	c.sendReadyLocked()
	c.submitted, c.finished = answers[A]{}, true
}
