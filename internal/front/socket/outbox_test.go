package socket

import (
	"io"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/budget"
)

// consumer is an outbox with a queue before it, and a client behind it that reads only when it is told to.
type consumer struct {
	Outbox
	client   net.Conn
	queue    []string // guarded by the outbox's lock
	received atomic.Int64
	broken   atomic.Bool
	evicted  atomic.Bool
}

func newConsumer(t *testing.T, all *Outboxes) *consumer {
	near, far := net.Pipe()
	c := &consumer{client: far}
	c.Attach(near, c, all)
	t.Cleanup(func() {
		_ = far.Close()
		c.Finish(func(*Parcel) {})
	})
	return c
}

// newOutboxes fails the test if anything is still charged at its end.
func newOutboxes(t *testing.T, limit int64) *Outboxes {
	all := NewOutboxes(&budget.Share{Limit: limit})
	t.Cleanup(func() {
		if all.share.Used() != 0 || len(all.bodies) != 0 || all.waiting.Load() != 0 {
			t.Errorf("%d bytes, %d bodies and %d who wait are left", all.share.Used(), len(all.bodies), all.waiting.Load())
		}
	})
	return all
}

func (c *consumer) Broken(error)     { c.broken.Store(true) }
func (c *consumer) Overdrawn(string) { c.evicted.Store(true) }
func (c *consumer) Resume()          { c.enqueue() }

// enqueue adds to the queue, and delivers as much of it as the outbox admits.
func (c *consumer) enqueue(bodies ...string) *consumer {
	c.Lock()
	c.queue = append(c.queue, bodies...)
	for len(c.queue) > 0 && !c.SealedLocked() && c.AdmitLocked(len(c.queue[0]), c.queue[0]) {
		c.ParcelLocked().AppendText(c.queue[0])
		c.queue = c.queue[1:]
	}
	c.Unlock()
	c.Flush()
	return c
}

func (c *consumer) Write(p []byte) (int, error) {
	c.received.Add(int64(len(p)))
	return len(p), nil
}

// readAll has the client read all that comes, at once.
func (c *consumer) readAll() *consumer {
	go func() { _, _ = io.Copy(c, c.client) }()
	return c
}

func (c *consumer) wantReceived(t *testing.T, bytes int) {
	t.Helper()
	synctest.Wait()
	if got := c.received.Load(); got != int64(bytes) {
		t.Fatalf("the client has %d bytes, want %d", got, bytes)
	}
}

// texts returns bodies that each have memory of their own.
func texts(count, size int) []string {
	bodies := make([]string, count)
	for i := range bodies {
		bodies[i] = strings.Repeat("x", size)
	}
	return bodies
}

func TestAnOutboxKeepsOrderAndResumesWhatItRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := newOutboxes(t, 0)
		c := newConsumer(t, all)
		var bodies []string
		for size := 1; size < 2<<20; size = size*3 + 1 {
			bodies = append(bodies, strings.Repeat(string(rune('a'+size%26)), size), "|")
		}
		want := strings.Join(bodies, "")
		c.enqueue(bodies...)
		synctest.Wait()
		if used := all.share.Used(); len(c.queue) == 0 || used < deliveryBudget {
			t.Fatalf("%d were refused, and %d bytes charged", len(c.queue), used)
		}
		got := make([]byte, len(want))
		if _, err := io.ReadFull(c.client, got); err != nil || string(got) != want {
			t.Fatalf("other bytes came: %v", err)
		}
	})
}

func TestAFailedWriteSealsTheOutboxAndRefundsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := newOutboxes(t, 0)
		c := newConsumer(t, all)
		for _, text := range texts(3, 2*smallBytes) {
			c.Reply(func(p *Parcel) { p.AppendText(text) })
			c.Flush()
		}
		if used := all.share.Used(); used < 6*smallBytes {
			t.Fatalf("the replies are charged as %d bytes", used)
		}
		_ = c.client.Close()
		synctest.Wait()
		if !c.broken.Load() || !c.sealed || all.share.Used() != 0 {
			t.Fatalf("sealed is %v, and %d bytes are charged", c.sealed, all.share.Used())
		}
	})
}

func TestStuckClientsHoldABoundedTotalAndStopNoSmallMessage(t *testing.T) {
	const limit, clients = 2 << 20, 40
	for _, size := range []int{100, 10 << 10, 50 << 10, 512 << 10} {
		synctest.Test(t, func(t *testing.T) {
			all := newOutboxes(t, limit)
			for range clients {
				newConsumer(t, all).enqueue(texts(max(300<<10/size, 1), size)...)
			}
			synctest.Wait()
			if used := all.share.Used(); used < limit || used > 2*limit+clients*2*guaranteedBytes {
				t.Errorf("with messages of %d bytes they hold %d", size, used)
			}
			newConsumer(t, all).readAll().enqueue(texts(1000, 1000)...).wantReceived(t, 1000*1000)
		})
	}
}

func TestABodyThatIsFannedOutIsChargedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit, size = 2 << 20, 1 << 20
		all := newOutboxes(t, limit)
		body := texts(1, size)
		for range 50 {
			if c := newConsumer(t, all).enqueue(body...); len(c.queue) > 0 {
				t.Fatal("a body that was in memory already had to wait")
			}
			synctest.Wait()
		}
		if used := all.share.Used(); used > limit+50*thriftyWriteSize {
			t.Errorf("they hold %d bytes", used)
		}
	})
}

func TestWhatIsOnlyOfferedIsRefusedSoonerWhileTheShareIsFull(t *testing.T) {
	const size, ownLimit = 1 << 10, 1 << 20
	for limit, want := range map[int64]int{0: ownLimit, 512 << 10: smallBytes} {
		synctest.Test(t, func(t *testing.T) {
			all := newOutboxes(t, limit)
			newConsumer(t, all).enqueue(texts(1, 512<<10)...)
			c, body := newConsumer(t, all), texts(1, size)[0]
			c.Lock()
			defer c.Unlock()
			for c.OfferLocked(size, body, ownLimit) {
				c.ParcelLocked().AppendText(body)
			}
			if got := c.SizeLocked(); got != want {
				t.Errorf("with a share of %d it took %d bytes, want %d", limit, got, want)
			}
		})
	}
}

func TestAClientThatHasBeenQuickDoesNotWaitForStuckOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 512 << 10
		all := newOutboxes(t, 2<<20)
		quick := newConsumer(t, all).readAll().enqueue(texts(1, size)...)
		quick.wantReceived(t, size)
		for range 20 {
			newConsumer(t, all).enqueue(texts(1, size)...)
		}
		quick.enqueue(texts(20, size)...).wantReceived(t, 21*size)

		// These fill the fund for the promising, as clients do whose socket buffers took their first message.
		for range 3 {
			c := newConsumer(t, all)
			c.sent = size
			c.enqueue(texts(1, size)...)
		}
		quick.enqueue(texts(5, size)...).wantReceived(t, 26*size)
	})
}

func TestAModestMessageDoesNotWaitForHugeOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit, modest = 1 << 20, 100 << 10
		all := newOutboxes(t, limit)
		for range 5 {
			newConsumer(t, all).enqueue(texts(1, limit)...)
		}
		newConsumer(t, all).readAll().enqueue(texts(5, modest)...).wantReceived(t, 5*modest)
	})
}

func TestStuckClientsAreClosedOnlyForSomebodyWhoWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 1 << 20
		all := newOutboxes(t, size)
		stuck := newConsumer(t, all).enqueue(texts(1, size)...)
		time.Sleep(time.Hour)
		synctest.Wait() // for the check that falls due at this very instant
		if stuck.evicted.Load() {
			t.Fatal("a client was closed that was in nobody's way")
		}
		newcomer := newConsumer(t, all).readAll().enqueue(texts(3, size)...)
		newcomer.wantReceived(t, 0)
		time.Sleep(stuckRecheck)
		newcomer.wantReceived(t, 3*size)
		if !stuck.evicted.Load() {
			t.Fatal("the stuck client was not told")
		}
	})
}

func TestANewcomerDoesNotWaitForEveryStuckClientAheadOfIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 256 << 10
		all := newOutboxes(t, 4*size)
		for range 40 {
			newConsumer(t, all).enqueue(texts(1, size)...)
		}
		newcomer := newConsumer(t, all).readAll().enqueue(texts(10, size)...)
		time.Sleep(all.StuckAfter + stuckRecheck)
		newcomer.wantReceived(t, 10*size)
	})
}

func TestASlowClientThatKeepsReadingIsNotClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 4 * watchedPiece
		all := newOutboxes(t, size)
		slow := newConsumer(t, all).enqueue(texts(1, size)...)
		waiting := newConsumer(t, all).readAll().enqueue(texts(1, size)...)
		for range size / watchedPiece {
			time.Sleep(all.StuckAfter - time.Second)
			if _, err := io.CopyN(io.Discard, slow.client, watchedPiece); err != nil {
				t.Fatal(err)
			}
		}
		waiting.wantReceived(t, size)
	})
}

func TestRoomThatIsKeptForAMessageThatHasGoneIsPassedOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 1 << 20
		all := newOutboxes(t, size)
		holder := newConsumer(t, all).enqueue(texts(1, size)...)
		next := newConsumer(t, all).readAll().enqueue(texts(1, size)...)
		newConsumer(t, all).enqueue(texts(1, size)...).queue = nil
		holder.readAll()
		next.wantReceived(t, 0)
		time.Sleep(grantTimeout)
		next.wantReceived(t, size)
	})
}

func TestClientsThatFetchLargeMessagesWaitOnceTheirFundIsFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 1 << 20
		all := newOutboxes(t, size)
		fetch := func() (*consumer, <-chan struct{}) {
			c, body := newConsumer(t, all), texts(1, size)[0]
			granted := c.AwaitRoomToFetch()
			if granted == nil {
				c.Reply(func(p *Parcel) {
					c.ChargeFetchedLocked(size, body)
					p.AppendText(body)
				})
				c.Flush()
			}
			return c, granted
		}
		_, first := fetch()
		inFund, second := fetch()
		_, third := fetch()
		if first != nil || second != nil || third == nil {
			t.Fatalf("the three had to wait for %v, %v and %v", first, second, third)
		}
		inFund.readAll()
		<-third
	})
}

func TestASlowReaderOfSmallMessagesIsNotClosedForWhatOthersHold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 1 << 20
		all := newOutboxes(t, 2*size)
		small := newConsumer(t, all).enqueue(texts(100, 1000)...)
		for range 8 {
			newConsumer(t, all).enqueue(texts(1, size)...)
		}
		time.Sleep(time.Hour)
		if small.evicted.Load() || all.waiting.Load() > 0 {
			t.Fatalf("closed is %v, and %d still wait", small.evicted.Load(), all.waiting.Load())
		}
	})
}

func TestALargeMessageDoesNotWaitForEverBehindSmallOnes(t *testing.T) {
	const limit, size = 1 << 20, 512 << 10
	for _, overdrawn := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			all := newOutboxes(t, limit)
			var stuck []*consumer
			for !all.share.Full() || overdrawn && !all.overdrawn() {
				stuck = append(stuck, newConsumer(t, all).enqueue(texts(50, 1000)...))
				synctest.Wait()
			}
			newcomer := newConsumer(t, all).readAll().enqueue(texts(3, size)...)
			time.Sleep(all.StuckAfter + stuckRecheck)
			newcomer.wantReceived(t, 3*size)
			if closed := slices.ContainsFunc(stuck, func(c *consumer) bool { return c.evicted.Load() }); closed != overdrawn {
				t.Errorf("overdrawn is %v, but closed is %v", overdrawn, closed)
			}
		})
	}
}
