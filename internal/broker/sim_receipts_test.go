package broker

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

// Some seeds end with rounds of SQS's calls, on a queue of their own. Each of those calls answers only after its
// commit, so only the last one before a crash is in doubt. The client then does what a real one would: it makes that
// call again. After every round, what the queue shows as ready and as in flight must be exactly what the model has.

const (
	receiptRounds = 14
	// One seed in so many has those rounds.
	receiptSeeds = 5

	simMaxReceives = 3
	simRetention   = time.Minute
	simQueueDelay  = 2 * time.Second
)

// parcel is a message that has been sent, and has not left its queue. Its times are by the clock.
type parcel struct {
	group                       string
	due, until, firstReceivedAt int64
	receives                    int64
	// handle is empty if the answer to the last receive was lost.
	handle string
}

type courier struct {
	*simulation
	name, dead             string
	fifo, expires, grouped bool
	queueDelay             time.Duration

	// parcels and letters are by number, which is the order of sending. A letter has its count of receives.
	parcels map[int]*parcel
	letters map[int]int64
	last    int
	// again, unless nil, settles the call that a crash has left in doubt.
	again func()
}

func (s *simulation) playReceiptRounds() {
	if s.seed%receiptSeeds != 2 {
		return
	}
	s.crowdKeys(false)
	c := s.newCourier(s.seed / receiptSeeds)
	for end := s.round + receiptRounds; s.round < end && !s.t.Failed(); s.round++ {
		s.reseed(0)
		s.beginCall()
		s.stepForward(pick(s.random, 0, time.Second, 5*time.Second, 20*time.Second))
		s.endRound()
		c.compare()
		for range 5 {
			c.call()
			s.quiesce()
			c.compare()
		}
		if s.chance(40) {
			s.armFault()
		}
		c.call()
		s.endRound()
		if again := c.again; again != nil {
			c.again = nil
			again()
			s.quiesce()
		}
		c.compare()
	}
	c.finish()
}

func (s *simulation) newCourier(variant uint64) *courier {
	c := &courier{simulation: s, name: "post", dead: "lost", parcels: map[int]*parcel{}, letters: map[int]int64{}}
	attributes := map[string]string{}
	c.fifo, c.expires = variant%2 == 1, variant%3 == 0
	c.grouped = c.fifo || variant%4 == 0
	if c.fifo {
		c.name, c.dead, attributes["FifoQueue"] = "post.fifo", "lost.fifo", "true"
	}
	s.must(s.Attributes.Create(c.dead, attributes, nil))
	attributes["RedrivePolicy"] = fmt.Sprintf(`{"deadLetterTargetArn":"arn:aws:sqs:us-east-1:000000000000:%s","maxReceiveCount":%d}`, c.dead, simMaxReceives)
	switch {
	case c.expires:
		attributes["MessageRetentionPeriod"] = fmt.Sprint(simRetention.Seconds())
	case variant%3 == 1:
		c.queueDelay, attributes["DelaySeconds"] = simQueueDelay, fmt.Sprint(simQueueDelay.Seconds())
	}
	s.must(s.Attributes.Create(c.name, attributes, nil))
	return c
}

func (c *courier) now() int64 { return c.clock.Load() }

func (c *courier) numbers() []int { return slices.Sorted(maps.Keys(c.parcels)) }

func (c *courier) inFlight(p *parcel) bool { return p.until > c.now() }

func (c *courier) isSpent(p *parcel) bool { return p.receives == simMaxReceives && !c.inFlight(p) }

func (c *courier) call() {
	switch n := c.random.IntN(100); {
	case n < 25:
		c.sendSome()
	case n < 65:
		c.receive(ReceiveCall{
			Max: pick(c.random, 1, 3, 10, 10), Visibility: pick(c.random, time.Second, 4*time.Second, 30*time.Second), AttemptID: fmt.Sprint(c.random.Uint64()),
		})
	case n < 85:
		c.deleteSome()
	case n < 98:
		c.changeOne()
	default:
		c.purgeAll()
	}
}

func (c *courier) sendSome() {
	var outgoing []Outgoing
	sent := map[int]*parcel{}
	for range 1 + c.random.IntN(10) {
		c.last++
		p, properties := &parcel{due: c.now() + int64(c.queueDelay)}, persistent
		if c.grouped {
			p.group = fmt.Sprint("group", pick(c.random, 0, 0, c.random.IntN(4)))
			properties = withHeaders(queue.PartitionKeyHeader, p.group, queue.DeduplicationHeader, strconv.Itoa(c.last))
		}
		o := Outgoing{Message: message.New("", c.name, properties, padded(strconv.Itoa(c.last), pick(c.random, 8, 8, 8, 20000)))}
		if !c.fifo && !c.expires && c.chance(20) {
			o.Delay, o.HasDelay = pick(c.random, 0, 3*time.Second), true
			p.due = c.now() + int64(o.Delay)
		}
		sent[c.last], outgoing = p, append(outgoing, o)
	}
	if c.grouped && !c.fifo && c.fault == nil && c.chance(30) {
		c.must(c.Attributes.EnsureFair(c.name))
	}
	c.trace("send up to %d", c.last)
	_, err := c.Sender.Send(c.name, outgoing)
	if c.await(err) {
		maps.Copy(c.parcels, sent)
		return
	}
	c.again = func() {
		counts, _ := c.counts(c.name)
		letters, _ := c.counts(c.dead)
		arrived := counts.Ready+counts.Unacked+counts.Delayed+letters.Ready > int64(len(c.parcels)+len(c.letters))
		if !arrived || c.fifo {
			results, err := c.Sender.Send(c.name, outgoing)
			c.must(err)
			if slices.ContainsFunc(results, func(r Sent) bool { return r.Repeat != arrived }) {
				c.failf("sending again gives %+v, and the first arrived: %v", results, arrived)
			}
		}
		maps.Copy(c.parcels, sent)
	}
}

// mayGo reports whether a receive that has already been given some messages may be given another.
func (c *courier) mayGo(n int, given []int) bool {
	p := c.parcels[n]
	if p == nil || p.due > c.now() || c.inFlight(p) || c.isSpent(p) {
		return false
	}
	for earlier, other := range c.parcels {
		if c.fifo && earlier < n && other.group == p.group && !c.isSpent(other) && !slices.Contains(given, earlier) {
			return false
		}
	}
	return true
}

func (c *courier) receive(ask ReceiveCall) {
	got, err := c.Visibility.Receive(c.t.Context(), c.name, ask)
	// A key may still be held by a letter that is on its way out.
	for tries := 0; err == nil && len(got) == 0 && c.fault == nil && slices.ContainsFunc(c.numbers(), func(n int) bool { return c.mayGo(n, nil) }); tries++ {
		if tries > len(c.parcels) {
			c.failf("a receive gets nothing, though a message may go")
		}
		c.quiesce()
		got, err = c.Visibility.Receive(c.t.Context(), c.name, ask)
	}
	if c.await(err) {
		c.bookReceive(ask, got)
		return
	}
	c.again = func() {
		unheard := slices.DeleteFunc(c.shown(stateInFlight), func(n int) bool { return c.parcels[n] != nil && c.inFlight(c.parcels[n]) })
		if !c.fifo {
			for _, n := range unheard {
				c.bookDelivery(n, ask, nil).handle = ""
			}
			return
		}
		repeated, err := c.Visibility.Receive(c.t.Context(), c.name, ask)
		c.must(err)
		if given := c.bookReceive(ask, repeated); len(unheard) > 0 && !slices.Equal(slices.Sorted(slices.Values(given)), unheard) {
			c.failf("a receive took %v, and its repeat gives %v", unheard, given)
		}
	}
}

func (c *courier) bookReceive(ask ReceiveCall, got []Received) (given []int) {
	for _, one := range got {
		n, _ := strconv.Atoi(idOf(one.Message))
		p := c.bookDelivery(n, ask, given)
		if one.Receives != p.receives || one.FirstReceivedAt.UnixNano() != p.firstReceivedAt {
			c.failf("%d comes as receive %d, first at %v, and is %+v", n, one.Receives, one.FirstReceivedAt, *p)
		}
		p.handle, given = one.Handle, append(given, n)
	}
	c.trace("received %v for %v", given, ask.Visibility)
	return given
}

func (c *courier) bookDelivery(n int, ask ReceiveCall, given []int) *parcel {
	p := c.parcels[n]
	if !c.mayGo(n, given) || len(given) == ask.Max {
		c.failf("%d is received after %v, and is %+v at %d", n, given, p, c.now())
	}
	if p.receives == 0 {
		p.firstReceivedAt = c.now()
	}
	p.receives, p.until = p.receives+1, c.now()+int64(ask.Visibility)
	return p
}

func (c *courier) someWithHandles(most int) (numbers []int) {
	numbers = slices.DeleteFunc(c.numbers(), func(n int) bool { return c.parcels[n].handle == "" })
	c.random.Shuffle(len(numbers), func(i, j int) { numbers[i], numbers[j] = numbers[j], numbers[i] })
	return numbers[:min(len(numbers), most)]
}

// isRefused checks what became of a handle. Only a FIFO queue refuses one, and only once it has lapsed.
func (c *courier) isRefused(n int, result error) bool {
	refused := c.fifo && !c.inFlight(c.parcels[n])
	if refused != errors.Is(result, queue.ErrLapsed) || !refused && result != nil {
		c.failf("the handle of %d, which is %+v at %d, gets: %v", n, *c.parcels[n], c.now(), result)
	}
	return refused
}

// untilHeard makes a call that may be repeated, and books its answer.
func (c *courier) untilHeard(call func() error, book func()) {
	if c.await(call()) {
		book()
		return
	}
	c.again = func() {
		c.must(call())
		book()
	}
}

func (c *courier) deleteSome() {
	numbers := c.someWithHandles(1 + c.random.IntN(10))
	var handles []string
	for _, n := range numbers {
		handles = append(handles, c.parcels[n].handle)
	}
	c.trace("delete %v", numbers)
	var results []error
	c.untilHeard(func() (err error) {
		results, err = c.Visibility.Delete(c.name, handles)
		return err
	}, func() {
		for i, n := range numbers {
			if !c.isRefused(n, results[i]) {
				delete(c.parcels, n)
			}
		}
	})
}

func (c *courier) changeOne() {
	for _, n := range c.someWithHandles(1) {
		change := VisibilityChange{Handle: c.parcels[n].handle, Timeout: pick(c.random, 0, 0, 2*time.Second, time.Minute)}
		if c.fault != nil { // Giving a message back cannot be repeated.
			change.Timeout += time.Second
		}
		c.trace("hide %d for %v", n, change.Timeout)
		var results []error
		c.untilHeard(func() (err error) {
			results, err = c.Visibility.Change(c.name, []VisibilityChange{change})
			return err
		}, func() {
			if !c.isRefused(n, results[0]) {
				c.parcels[n].until = c.now() + int64(change.Timeout)
			}
		})
	}
}

func (c *courier) purgeAll() {
	c.trace("purge")
	c.untilHeard(func() error {
		_, err := c.Visibility.Purge(c.name)
		return err
	}, func() { clear(c.parcels) })
}
