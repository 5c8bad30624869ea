package shard

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"time"

	"github.com/cairnmq/cairnmq/queue"
)

// Why a receipt settles nothing.
var (
	ErrStaleReceipt   = errors.New("stale: its lease has lapsed or was settled, or the broker has restarted")
	ErrUnknownReceipt = errors.New("unknown: it is not a receipt of this queue")
)

// A receipt is three numbers: the queue's id, the broker's run, and the lease's id.
const receiptSize = 3 * 8

func (q *Queue) receipt(lease uint64) string {
	encoded := make([]byte, 0, receiptSize)
	for _, number := range []uint64{q.id, q.vhost.shard.run, lease} {
		encoded = binary.BigEndian.AppendUint64(encoded, number)
	}
	return base64.RawURLEncoding.EncodeToString(encoded)
}

func (q *Queue) leaseOf(receipt string) (lease uint64, err error) {
	decoded, err := base64.RawURLEncoding.DecodeString(receipt)
	switch {
	case err != nil || len(decoded) != receiptSize || binary.BigEndian.Uint64(decoded) != q.id:
		return 0, ErrUnknownReceipt
	case binary.BigEndian.Uint64(decoded[8:]) != q.vhost.shard.run:
		return 0, ErrStaleReceipt
	}
	return binary.BigEndian.Uint64(decoded[16:]), nil
}

// FailedReceipt is a receipt that had no effect, and why.
type FailedReceipt struct {
	Receipt string
	Err     error
}

// Settle ends leases, and returns once that is on disk.
func (l Leases) Settle(name string, receipts []string, outcome queue.Outcome) ([]FailedReceipt, error) {
	s := l.actor.vhost.shard
	var ticket Ticket
	failed, err := l.each(name, receipts, func(e *queueEngine, lease uint64, now int64) bool {
		ticket = s.openTicket()
		return e.SettleLease(lease, outcome, now)
	})
	return failed, cmp.Or(err, s.Wait(ticket))
}

// Extend makes leases last for so long from now.
func (l Leases) Extend(name string, receipts []string, invisible time.Duration) ([]FailedReceipt, error) {
	return l.each(name, receipts, func(e *queueEngine, lease uint64, now int64) bool {
		return e.MoveLease(lease, now+int64(invisible), now)
	})
}

func (l Leases) each(name string, receipts []string, use func(e *queueEngine, lease uint64, now int64) bool) (failed []FailedReceipt, err error) {
	err = l.actor.readMessages(name, streamIsNotLeased, func(e *queueEngine, now int64) error {
		for _, receipt := range receipts {
			lease, err := e.of.leaseOf(receipt)
			if err == nil && !use(e, lease, now) {
				err = ErrStaleReceipt
			}
			if err != nil {
				failed = append(failed, FailedReceipt{receipt, err})
			}
		}
		return nil
	})
	return failed, err
}
