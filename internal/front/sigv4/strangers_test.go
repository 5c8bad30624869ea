package sigv4

import (
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/budget"
)

func TestAStrangersBodyReachesTheFrontWhole(t *testing.T) {
	r := newRig(t)
	for _, size := range []int{0, 1, pieceSize - 1, pieceSize, pieceSize + 1, 5 * pieceSize} {
		sent := strings.Repeat("0123456", size)[:size]
		for _, length := range []int64{int64(size), -1} {
			request := sign(unsigned(sent), r.key, sent, time.Now())
			request.ContentLength, request.Body = length, io.NopCloser(iotest.HalfReader(request.Body))
			if _, got, err := r.check(request); err != nil || string(got) != sent {
				t.Errorf("of %d bytes, announced as %d, came %d: %v", size, length, len(got), err)
			}
		}
	}
}

func TestAStrangersBodyThatCannotBeReadIsRefused(t *testing.T) {
	r := newRig(t)
	cutOff := signed(r.key)
	cutOff.Body = io.NopCloser(io.MultiReader(cutOff.Body, iotest.ErrReader(io.ErrUnexpectedEOF)))
	r.wantRefused(cutOff, ErrIncomplete, "unexpected EOF")

	tooLarge := signed(r.key)
	tooLarge.Body = http.MaxBytesReader(nil, tooLarge.Body, 5)
	if _, err := r.Begin(tooLarge); !errors.As(err, new(*http.MaxBytesError)) {
		t.Errorf("got %v", err)
	}

	calls := &r.Broker.Shares().Calls
	huge := strings.Repeat("x", int(calls.Limit))
	r.wantRefused(sign(unsigned(huge), r.key, huge, time.Now()), ErrThrottled, "have not logged in")
	if calls.Held() != 0 {
		t.Errorf("%d bytes are still held", calls.Held())
	}
}

func TestStrangersWhoDawdlePushOutOnlyEachOther(t *testing.T) {
	inBubble(t, func(r *rig) {
		calls := &r.Broker.Shares().Calls
		var all sync.WaitGroup
		var dawdlers []net.Conn
		for range 20 {
			request, far, slot := onConnection(signed(r.key))
			request.Body, request.ContentLength, dawdlers = slot, -1, append(dawdlers, far)
			all.Go(func() { r.wantRefused(request, ErrIncomplete) })
			if _, err := far.Write(make([]byte, calls.Limit/10)); err != nil {
				r.t.Errorf("a newcomer was cut off: %v", err)
			}
			synctest.Wait()
			if calls.Used() != 0 || calls.Held() == 0 || calls.Held() > calls.Limit/2 {
				r.t.Errorf("of %d bytes, %d are counted and %d held", calls.Limit, calls.Used(), calls.Held())
			}
		}
		if _, err := dawdlers[0].Write([]byte("x")); !errors.Is(err, io.ErrClosedPipe) {
			r.t.Errorf("the oldest is still connected: %v", err)
		}
		large := strings.Repeat("x", int(calls.Limit*2/5))
		r.wantAdmitted(sign(unsigned(large), r.key, large, time.Now()), identityOf(r.key))
		all.Wait() // it has pushed out the rest
		if calls.Held() != 0 {
			r.t.Errorf("%d bytes are still held", calls.Held())
		}
	})
}

func TestStrangersAreReadAtALimitedRateAfterABurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s strangers
		timeToRead := func(count, size int) time.Duration {
			start := time.Now()
			var reading sync.WaitGroup
			for range count {
				reading.Go(func() {
					if _, _, err := s.read(&budget.Share{}, strings.NewReader(strings.Repeat("a", size)), int64(size), nil); err != nil {
						t.Error(err)
					}
				})
			}
			reading.Wait()
			return time.Since(start)
		}
		if took := timeToRead(8, 1<<20); took != 0 {
			t.Errorf("a burst took %v", took)
		}
		if took := timeToRead(100, pieceSize-1); took != 0 {
			t.Errorf("small calls waited %v behind it", took)
		}
		if took := timeToRead(16, 1<<20).Round(time.Millisecond); took != time.Second/8 {
			t.Errorf("16 MiB more took %v", took)
		}
	})
}
