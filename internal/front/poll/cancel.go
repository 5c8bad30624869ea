package poll

import (
	"cmp"
	"context"
	"errors"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front/tablejson"
	"github.com/cairnmq/cairnmq/internal/schedule"
	pb "github.com/cairnmq/cairnmq/proto/cairnmq/v1"
)

func (s service) Cancel(ctx context.Context, request *pb.CancelRequest) (*pb.CancelResponse, error) {
	cancelled := 0
	filter := broker.ScheduledFilter{Exchange: &request.Exchange, MessageID: request.MessageId, RoutingKey: request.RoutingKey, Name: request.Name}
	id, err := checkCancel(request)
	err = s.act(ctx, request.Vhost, err, func(session *broker.Session) (err error) {
		if request.Id == "" {
			cancelled, err = session.Scheduled.CancelAll(filter)
			return err
		}
		err = session.Scheduled.Cancel(filter, id)
		if err == nil {
			cancelled = 1
		} else if errors.Is(err, fault.NotFound) {
			return nil
		}
		return err
	})
	return &pb.CancelResponse{Cancelled: int32(cancelled)}, err
}

// checkCancel returns the request's id, if it has one.
func checkCancel(request *pb.CancelRequest) (id schedule.ID, err error) {
	hasFilter := request.MessageId != "" || request.RoutingKey != nil || request.Name != ""
	if hasFilter == (request.Id != "") {
		return id, invalid("give either id, or one or more of messageId, routingKey and name")
	}
	if request.Id != "" {
		id, err = schedule.ParseID(request.Id)
		if err != nil {
			return id, invalid("id is %.40q, which no Send has returned", request.Id)
		}
	}
	return id, cmp.Or(tablejson.CheckShort("exchange", request.Exchange), tablejson.CheckShort("messageId", request.MessageId),
		tablejson.CheckShort("routingKey", request.GetRoutingKey()), tablejson.CheckShort("name", request.Name))
}
