package poll

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front/tablejson"
	"github.com/cairnmq/cairnmq/internal/schedule"
	pb "github.com/cairnmq/cairnmq/proto/cairnmq/v1"
)

// maxSendWeight is the most that Options.SendBudget counts for.
const maxSendWeight = 128 << 20

func (s service) Send(ctx context.Context, request *pb.SendRequest) (*pb.SendResponse, error) {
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

// publish uses one batch, so that nothing changes between the checks and the
// publishes, and they survive a crash together.
func (s service) publish(session *broker.Session, messages []message.Message) ([]*pb.SendResult, error) {
	batch := session.NewBatch()
	defer batch.End()
	if err := batch.Pace(); err != nil {
		return nil, err
	}
	if err := s.weigh(batch, messages); err != nil {
		return nil, err
	}
	results := make([]*pb.SendResult, len(messages))
	var epoch broker.Epoch
	var confirmed int64
	for i, m := range messages {
		const mandatory = true                      // so that a delayed message with no route is reported now, not dropped later
		published, _ := batch.Publish(m, mandatory) // Weigh has found no error
		if results[i], epoch = resultOf(published), max(epoch, published.Epoch); !published.Refused {
			confirmed++
		}
	}
	batch.End()
	if err := s.Broker.Wait(epoch); err != nil {
		return nil, err
	}
	session.CountConfirms(confirmed)
	return results, nil
}

func (s service) weigh(batch *broker.Batch, messages []message.Message) error {
	total, limit := int64(0), min(s.SendBudget, maxSendWeight)
	for i, m := range messages {
		weight, err := batch.Weigh(m)
		switch total += weight; {
		case errors.Is(err, fault.Precondition):
			return fmt.Errorf("messages[%d]: %w", i, err)
		case err != nil:
			return err
		case total > limit && i > 0:
			return invalid("messages take more than %d bytes, counting each queue's copy: send fewer at once", limit)
		}
	}
	return nil
}

func resultOf(published broker.Published) *pb.SendResult {
	result := &pb.SendResult{Status: pb.SendResult_QUEUED}
	if published.Scheduled != (schedule.ID{}) {
		result.Status, result.Id = pb.SendResult_SCHEDULED, published.Scheduled.String()
	}
	switch {
	case published.Refused:
		result.Status = pb.SendResult_REFUSED
	case !published.Routed:
		result.Status = pb.SendResult_UNROUTABLE
	}
	return result
}
