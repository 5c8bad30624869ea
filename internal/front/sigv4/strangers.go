package sigv4

// A key's id is no secret, and a request that names one has to be read to its end before it can be refused. If
// such bodies were charged like any call's, somebody with no credential could send them slowly, fill the share for
// calls, and so lock everybody out. Therefore the first request on a connection, a stranger's, is read here:
//
//   - Strangers have memory of their own, which the share shows and does not count.
//   - When that is full, the one who has been sending longest is disconnected. A real client
//     sends its body at once, so those who dawdle push out only each other.
//   - A body whose signature is wrong is dropped before the refusal, which takes its time.
//   - Beyond their first pieces, all bodies together are read at a limited rate. Otherwise hundreds whose
//     bytes have arrived would all be ready to run, and other clients would wait behind them for a processor.
//
// Nobody waits for room. On HTTP/2 an unread body would use up the window that the bodies ahead of it need.

import (
	"container/list"
	"crypto/sha256"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/front/socket"
)

const (
	// strangerWeight is about what a request takes beside its body.
	strangerWeight = 24 << 10
	// pieceSize is how much room is taken ahead of the bytes that fill it.
	pieceSize = 16 << 10
	// pieceTime allows 128 MiB a second. After a lull, the pieces of burstTime, 8 MiB, are read at once.
	pieceTime = time.Second / (128 << 20 / pieceSize)
	burstTime = time.Second / 16
)

// strangers are the requests that are being read, on connections that have not logged in.
type strangers struct {
	mu    sync.Mutex
	held  int64
	byAge list.List // of *stranger, oldest first
	// lastTurn is when the latest piece may be read.
	lastTurn time.Time
}

type stranger struct {
	hangUp func()
	// The lock of the strangers guards these.
	held  int64
	place *list.Element
	gone  bool
}

// verifyStranger does the whole check, and leaves the body for the front to read again.
func (c *Claim) verifyStranger() error {
	r := c.request
	hangUp := func() {
		if slot := socket.SlotIn(r.Context()); slot != nil {
			_ = slot.Close() // which ends the read that it is waiting in
		}
	}
	body, sum, err := c.checker.strangers.read(&c.checker.Broker.Shares().Calls, r.Body, r.ContentLength, hangUp)
	if err != nil {
		return err
	}
	if wrong := c.compare(sum); wrong != nil {
		return c.conclude(wrong)
	}
	r.Body = rereadBody{&body, r.Body}
	return c.conclude(nil)
}

type rereadBody struct {
	io.Reader
	io.Closer
}

// read returns a body and its digest. The length is -1 if it is not known.
func (s *strangers) read(share *budget.Share, from io.Reader, length int64, hangUp func()) (body net.Buffers, sum digest, _ error) {
	newcomer, hash := &stranger{hangUp: hangUp}, sha256.New()
	defer s.leave(share, newcomer)
	size := int64(pieceSize)
	if length >= 0 {
		size = min(size, length+1) // one byte more lets the last read find the end
	}
	for weight := strangerWeight + size; s.grow(share, newcomer, weight); weight = size {
		piece, err := fill(from, make([]byte, size))
		hash.Write(piece)
		body = append(body, piece)
		if errors.Is(err, io.EOF) {
			return body, digest(hash.Sum(nil)), nil
		} else if err != nil {
			return nil, sum, refuse(ErrIncomplete, "the request's body cannot be read: %w", err)
		}
		time.Sleep(s.nextTurn(time.Now()))
	}
	return nil, sum, refuse(ErrThrottled, "too many requests are arriving on connections that have not logged in: try again later")
}

// nextTurn returns how long to wait before one more piece is read.
func (s *strangers) nextTurn(now time.Time) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	wait := max(s.lastTurn.Sub(now), -burstTime) + pieceTime
	s.lastTurn = now.Add(wait)
	return max(wait, 0)
}

// fill is not io.ReadFull, whose error is the same for a body that has ended and for one that was cut off.
func fill(from io.Reader, room []byte) (filled []byte, err error) {
	total := 0
	for total < len(room) && err == nil {
		var n int
		n, err = from.Read(room[total:])
		total += n
	}
	return room[:total], err
}

// grow takes more memory for a stranger, from the oldest ones if need be. It reports false if this one has had to go.
//
// They may hold half as much as the share. That is more bodies than the front could take, which charges each three times.
func (s *strangers) grow(share *budget.Share, who *stranger, bytes int64) (stays bool) {
	var ousted []*stranger
	s.mu.Lock()
	if !who.gone {
		if who.place == nil {
			who.place = s.byAge.PushBack(who)
		}
		s.chargeLocked(share, who, bytes)
	}
	for share.Limit > 0 && s.held > share.Limit/2 {
		oldest := s.byAge.Front().Value.(*stranger)
		s.removeLocked(share, oldest)
		ousted = append(ousted, oldest)
	}
	stays = !who.gone
	s.mu.Unlock()
	for _, other := range ousted {
		if other != who { // which is not waiting in a read, and so can be told why
			other.hangUp()
		}
	}
	return stays
}

func (s *strangers) leave(share *budget.Share, who *stranger) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.removeLocked(share, who)
}

func (s *strangers) removeLocked(share *budget.Share, who *stranger) {
	s.byAge.Remove(who.place) // this does nothing the second time
	s.chargeLocked(share, who, -who.held)
	who.gone = true
}

func (s *strangers) chargeLocked(share *budget.Share, who *stranger, bytes int64) {
	who.held += bytes
	s.held += bytes
	share.Overdraw(bytes)
}
