package shard

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/queue"
)

// Why a receipt settles nothing.
var (
	ErrStaleReceipt   = errors.New("stale: its lease has lapsed or was settled, or the broker has restarted")
	ErrUnknownReceipt = errors.New("unknown: it is not a receipt of this queue")
)

// A receipt is three numbers: the queue's id, the vhost's run, and the lease's id.
const receiptSize = 3 * 8

func (q *Queue) receipt(lease uint64) string {
	encoded := make([]byte, 0, receiptSize)
	for _, number := range []uint64{q.id, q.vhost.run, lease} {
		encoded = binary.BigEndian.AppendUint64(encoded, number)
	}
	return base64.RawURLEncoding.EncodeToString(encoded)
}

func (q *Queue) leaseOf(receipt string) (lease uint64, err error) {
	decoded, err := base64.RawURLEncoding.DecodeString(receipt)
	switch {
	case err != nil || len(decoded) != receiptSize || binary.BigEndian.Uint64(decoded) != q.id:
		return 0, ErrUnknownReceipt
	case binary.BigEndian.Uint64(decoded[8:]) != q.vhost.run:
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

// Apply is Settle for a settlement. It may wait for reads, so a crash may find it done for only the first receipts.
func (l Leases) Apply(name string, receipts []string, settlement queue.Settlement) (failed []FailedReceipt, err error) {
	s := l.actor.vhost.shard
	if err := s.checkSettlements(fault.Unsupported, "an outcome or an error"); err != nil {
		return nil, err
	}
	var e *queueEngine
	err = l.actor.readMessages(name, streamIsNotLeased, func(found *queueEngine, _ int64) error {
		e = found
		return nil
	})
	if err != nil {
		return nil, err
	}
	batch := l.actor.NewBatch()
	defer batch.End()
	for _, receipt := range receipts {
		lease, refusal := e.of.leaseOf(receipt)
		if refusal == nil {
			held, err := batch.applyToLease(e, lease, settlement)
			if err != nil {
				return nil, err
			}
			if held {
				continue
			}
		}
		failed = append(failed, FailedReceipt{receipt, cmp.Or(refusal, ErrStaleReceipt)})
	}
	batch.Enter()
	return failed, batch.Commit()
}

// applyToLease reports false if the lease was over.
func (b *Batch) applyToLease(e *queueEngine, lease uint64, settlement queue.Settlement) (held bool, err error) {
	if err := b.Pace(); err != nil {
		return false, err
	}
	var progress queue.Progress
	err = b.withDisk(e, func() (done bool) {
		progress = e.ApplyToLease(lease, settlement, b.now)
		return progress != queue.AwaitDisk
	})
	return progress == queue.GoOn, err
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
