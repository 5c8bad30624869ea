package poll

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front"
	"github.com/cairnmq/cairnmq/internal/front/tablejson"
	"github.com/cairnmq/cairnmq/internal/schedule"
	pb "github.com/cairnmq/cairnmq/proto/cairnmq/v1"
)

// maxSendWeight is the most that Options.SendBudget counts for.
const maxSendWeight = 128 << 20

func (s service) Send(ctx context.Context, request *pb.SendRequest) (*pb.SendResponse, error) {
	var size int64
	for _, m := range request.Messages {
		size += int64(len(m.Body))
	}
	// A compressed request has been charged for less than it holds.
	if err := callerIn(ctx).memory.GrowTo(size); err != nil {
		return nil, s.refusal(err)
	}
	reply := &pb.SendResponse{}
	messages, err := s.messagesOf(request)
	err = s.act(ctx, request.Vhost, err, func(session *broker.Session) (err error) {
		reply.Results, err = s.publish(session, messages)
		return err
	})
	return reply, err
}

func (s service) messagesOf(request *pb.SendRequest) ([]message.Message, error) {
	err := cmp.Or(tablejson.CheckShort("exchange", request.Exchange), tablejson.CheckShort("routingKey", request.RoutingKey),
		checkBatch("messages", len(request.Messages)))
	if err != nil {
		return nil, err
	}
	messages, now := make([]message.Message, len(request.Messages)), s.Broker.Now()
	for i, m := range request.Messages {
		properties, err := propertiesOf(m, now)
		if int64(len(m.Body)) > s.MaxMessageSize {
			err = invalid("body has %d bytes, and may have %d", len(m.Body), s.MaxMessageSize)
		}
		if err != nil {
			return nil, invalid("messages[%d].%v", i, err)
		}
		messages[i] = message.New(request.Exchange, request.RoutingKey, properties, string(m.Body))
	}
	return messages, nil
}

func (s service) publish(session *broker.Session, messages []message.Message) ([]*pb.SendResult, error) {
	limit := min(s.SendBudget, maxSendWeight)
	published, err := front.PublishAll(s.Broker, session, messages, limit)
	switch refused, ofOne := errors.AsType[*front.MessageError](err); {
	case ofOne && errors.Is(err, fault.Precondition):
		return nil, fmt.Errorf("messages[%d]: %w", refused.Index, err)
	case errors.Is(err, front.ErrTooHeavy):
		return nil, invalid("messages take more than %d bytes, counting each queue's copy: send fewer at once", limit)
	case err != nil:
		return nil, err
	}
	results := make([]*pb.SendResult, len(published))
	for i := range published {
		results[i] = resultOf(published[i])
	}
	return results, nil
}

func resultOf(published broker.Published) *pb.SendResult {
	result := &pb.SendResult{Status: pb.SendResult_QUEUED, Repeat: published.Repeat, Kept: published.Kept}
	if published.Scheduled != (schedule.ID{}) {
		result.Status, result.Id = pb.SendResult_SCHEDULED, published.Scheduled.String()
	}
	switch {
	case published.Refused:
		result.Status, result.Reason = pb.SendResult_REFUSED, published.Refusal()
	case !published.Routed:
		result.Status = pb.SendResult_UNROUTABLE
	}
	return result
}
