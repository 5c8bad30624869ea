package poll

import (
	"cmp"
	"context"
	"time"

	"github.com/cairnmq/cairnmq/internal/broker"
	pb "github.com/cairnmq/cairnmq/proto/cairnmq/v1"
	"github.com/cairnmq/cairnmq/queue"
)

const (
	defaultInvisible, maxInvisible = 30 * time.Second, 12 * time.Hour
	// The default is below the 30 s at which many clients and proxies give up.
	defaultWait, maxWait = 20 * time.Second, time.Minute
)

func (s service) Receive(ctx context.Context, request *pb.ReceiveRequest) (*pb.ReceiveResponse, error) {
	reply := &pb.ReceiveResponse{}
	poll, err := pollOf(request)
	err = s.act(ctx, request.Vhost, err, func(session *broker.Session) error {
		leased, err := session.Leases.Receive(ctx, request.Queue, poll)
		if err != nil {
			return err
		}
		if err := chargeReply(ctx, leased); err != nil {
			putBack(session, request.Queue, leased)
			return err
		}
		for _, one := range leased {
			reply.Messages = append(reply.Messages, received(one))
		}
		return nil
	})
	return reply, err
}

func chargeReply(ctx context.Context, leased []broker.Leased) error {
	// This is for a message's receipt, and its fields while they are not encoded.
	const overhead = 128
	if len(leased) == 0 {
		return nil
	}
	var size int64
	for _, one := range leased {
		size += int64(one.Message.Size()) + overhead
	}
	return callerIn(ctx).memory.Grow(size)
}

// putBack returns messages that the caller will not be sent, without counting an attempt.
func putBack(session *broker.Session, queueName string, leased []broker.Leased) {
	receipts := make([]string, len(leased))
	for i, one := range leased {
		receipts[i] = one.Receipt
	}
	_, _ = session.Leases.Settle(queueName, receipts, queue.Interrupted) // a lease that this cannot end lapses
}

func pollOf(request *pb.ReceiveRequest) (broker.Poll, error) {
	count := 1
	if request.MaxMessages != nil {
		count = int(*request.MaxMessages)
	}
	invisible, invisibleErr := duration("invisibleDuration", request.InvisibleDuration, defaultInvisible, maxInvisible)
	wait, waitErr := duration("wait", request.Wait, defaultWait, maxWait)
	err := cmp.Or(checkQueue(request.Queue), invisibleErr, waitErr)
	switch {
	case err != nil:
	case count < 1 || count > maxBatch:
		err = invalid("maxMessages is %d, and must be from 1 to %d", count, maxBatch)
	case invisible == 0:
		err = invalid("invisibleDuration must be above 0s, or no receipt would be of use")
	}
	return broker.Poll{Max: count, Invisible: invisible, Wait: wait}, err
}

func (s service) Ack(ctx context.Context, request *pb.AckRequest) (*pb.AckResponse, error) {
	failed, err := s.settle(ctx, request, queue.Acked)
	return &pb.AckResponse{Failed: failed}, err
}

func (s service) Reject(ctx context.Context, request *pb.RejectRequest) (*pb.RejectResponse, error) {
	if request.Error != "" {
		failed, err := s.apply(ctx, request, queue.Settlement{Outcome: queue.Discarded, Error: request.Error}, nil)
		return &pb.RejectResponse{Failed: failed}, err
	}
	failed, err := s.settle(ctx, request, queue.Discarded)
	return &pb.RejectResponse{Failed: failed}, err
}

func (s service) ChangeInvisibleDuration(ctx context.Context, request *pb.ChangeInvisibleDurationRequest) (*pb.ChangeInvisibleDurationResponse, error) {
	if request.Outcome != pb.ChangeInvisibleDurationRequest_OUTCOME_UNSPECIFIED || request.Error != "" {
		settlement, err := settlementOf(request)
		failed, err := s.apply(ctx, request, settlement, err)
		return &pb.ChangeInvisibleDurationResponse{Failed: failed}, err
	}
	invisible, err := duration("invisibleDuration", request.InvisibleDuration, 0, maxInvisible)
	if request.InvisibleDuration == nil {
		err = invalid("invisibleDuration is required: 0s gives the messages back")
	}
	failed, err := s.withReceipts(ctx, request, err, func(session *broker.Session) ([]broker.FailedReceipt, error) {
		if invisible == 0 {
			return session.Leases.Settle(request.Queue, request.Receipts, queue.Returned)
		}
		return session.Leases.Extend(request.Queue, request.Receipts, invisible)
	})
	return &pb.ChangeInvisibleDurationResponse{Failed: failed}, err
}

func settlementOf(request *pb.ChangeInvisibleDurationRequest) (queue.Settlement, error) {
	wait, err := duration("invisibleDuration", request.InvisibleDuration, 0, tenYears)
	settlement := queue.Settlement{Wait: wait, HasWait: request.InvisibleDuration != nil, Error: request.Error}
	switch request.Outcome {
	case pb.ChangeInvisibleDurationRequest_RETRY:
		settlement.Outcome = queue.Failed
	case pb.ChangeInvisibleDurationRequest_DEFER:
		settlement.Outcome = queue.Deferred
		if !settlement.HasWait {
			err = invalid("invisibleDuration is required with the outcome DEFER")
		}
	case pb.ChangeInvisibleDurationRequest_OUTCOME_UNSPECIFIED:
		err = invalid("error needs an outcome: RETRY or DEFER")
	default:
		err = invalid("outcome is %d, and must be RETRY or DEFER", request.Outcome)
	}
	return settlement, err
}

type receiptsRequest interface {
	GetVhost() string
	GetQueue() string
	GetReceipts() []string
}

func (s service) settle(ctx context.Context, request receiptsRequest, outcome queue.Outcome) ([]*pb.FailedReceipt, error) {
	return s.withReceipts(ctx, request, nil, func(session *broker.Session) ([]broker.FailedReceipt, error) {
		return session.Leases.Settle(request.GetQueue(), request.GetReceipts(), outcome)
	})
}

func (s service) apply(ctx context.Context, request receiptsRequest, settlement queue.Settlement, badArgument error) ([]*pb.FailedReceipt, error) {
	if size := len(settlement.Error); size > queue.MaxErrorBytes {
		badArgument = invalid("error has %d bytes, and may have %d", size, queue.MaxErrorBytes)
	}
	return s.withReceipts(ctx, request, badArgument, func(session *broker.Session) ([]broker.FailedReceipt, error) {
		return session.Leases.Apply(request.GetQueue(), request.GetReceipts(), settlement)
	})
}

func (s service) withReceipts(ctx context.Context, request receiptsRequest, badArgument error, use func(*broker.Session) ([]broker.FailedReceipt, error)) (failed []*pb.FailedReceipt, err error) {
	err = cmp.Or(checkQueue(request.GetQueue()), checkBatch("receipts", len(request.GetReceipts())), badArgument)
	err = s.act(ctx, request.GetVhost(), err, func(session *broker.Session) error {
		failures, err := use(session)
		for _, one := range failures {
			failed = append(failed, &pb.FailedReceipt{Receipt: one.Receipt, Reason: one.Err.Error()})
		}
		return err
	})
	return failed, err
}
